"""Turns LLVM IR into calls: the JIT, the object cache and exported libraries."""
