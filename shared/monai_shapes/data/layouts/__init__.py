"""Which files make up a data set."""
