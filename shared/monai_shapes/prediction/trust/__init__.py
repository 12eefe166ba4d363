"""Which masks to trust: the Dice to expect of each, and whether its image is like those in training."""
