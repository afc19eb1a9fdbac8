"""The built-in plugins: `I` for modules, `T` for TensorIR and `R` for Relax."""
