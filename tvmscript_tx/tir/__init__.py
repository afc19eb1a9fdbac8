"""The TensorIR compiler: tensor expressions, schedules, the automatic scheduler and lowering."""
