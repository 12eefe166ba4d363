"""What the numbers in mask files stand for."""
