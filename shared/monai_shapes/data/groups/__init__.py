"""Which images must share a fold."""
