"""Private. The operators of `R.vision`."""
