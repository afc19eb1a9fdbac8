"""LLVM IR as text: statements, vector maths, the native entries and the support library."""
