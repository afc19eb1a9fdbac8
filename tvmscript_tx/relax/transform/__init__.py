"""Passes over Relax functions."""
