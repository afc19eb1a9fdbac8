"""Weights: reading them, and the block of bytes that compiled code finds them in."""
