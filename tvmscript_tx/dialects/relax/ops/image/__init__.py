"""Private. The operators of `R.image`."""
