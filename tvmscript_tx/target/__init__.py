"""The machine that code is compiled for."""
