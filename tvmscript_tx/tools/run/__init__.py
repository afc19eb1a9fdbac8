"""Calling a function from the command line: making up its arguments, and timing it."""
