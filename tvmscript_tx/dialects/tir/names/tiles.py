"""Tile primitives."""
