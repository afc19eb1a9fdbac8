"""Says what an exception means for the expression that raised it, and what to write in its place."""
