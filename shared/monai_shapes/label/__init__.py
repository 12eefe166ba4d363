"""MONAI Label: its server, prompts, the next image to label, and learning from submitted labels."""
