"""Functions that do the same to every lane of a vector: maths, and conversions of narrow floats."""
