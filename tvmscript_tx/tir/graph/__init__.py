"""Passes on a graph: the one TensorIR function that a straight run of Relax becomes."""
