"""Masks that another tool or a person made."""
