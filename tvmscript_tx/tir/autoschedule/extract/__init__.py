"""Reads loop nests as stages, however they are spelt."""
