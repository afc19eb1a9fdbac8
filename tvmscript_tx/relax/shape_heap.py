"""The codes that TVM's `vm.builtin` functions take with each size."""

EQUALS, STORE, SKIP, EQUALS_SLOT = range(4)
"""What matching does with a size."""

LITERAL, SLOT = range(2)
"""Where a size that is made comes from."""
