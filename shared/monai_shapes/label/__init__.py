"""MONAI Label: its server, and learning from submitted labels."""
