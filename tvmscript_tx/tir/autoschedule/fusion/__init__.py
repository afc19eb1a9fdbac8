"""Turns stages into fewer or better ones."""
