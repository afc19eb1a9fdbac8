"""The picture of a model: its operators, and the kernels that they were fused into."""
