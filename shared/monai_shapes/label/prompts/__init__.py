"""Masks from boxes and clicks."""
