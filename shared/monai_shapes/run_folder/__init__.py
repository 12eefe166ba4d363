"""What a run stores, in every format version."""
