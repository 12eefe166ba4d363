"""Measures of a mask against the truth."""
