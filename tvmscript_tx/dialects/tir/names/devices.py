"""Device intrinsics."""
