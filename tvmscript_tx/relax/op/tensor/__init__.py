"""The operators directly under `R`."""
