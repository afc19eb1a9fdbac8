"""Private. The operators of `R.nn`, and their gradients in `R.grad`."""
