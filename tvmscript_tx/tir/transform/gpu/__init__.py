"""GPU-style kernels as loops: blocks in parallel, and threads in turn between barriers."""
