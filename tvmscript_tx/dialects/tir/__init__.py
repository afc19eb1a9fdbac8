"""Private. The TensorIR dialect: the values, frames, hooks and names behind `T`."""
