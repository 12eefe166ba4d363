"""Pairing images with masks in folders that no table describes."""
