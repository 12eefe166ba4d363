"""Decoding image files, and writing masks onto their grids."""
