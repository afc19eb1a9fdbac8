"""Writes the loops of a stage, with one strategy for each kind."""
