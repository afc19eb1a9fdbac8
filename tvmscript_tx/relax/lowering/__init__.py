"""From Relax to TensorIR: each straight run of bindings becomes one function."""
