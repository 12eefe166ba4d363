"""Tables, statistics and pictures."""
