"""The operators directly under `R`, and `R.ccl`."""
