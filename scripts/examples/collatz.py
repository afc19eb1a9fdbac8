"""Control flow and mutable scalars, in the newest spelling."""

from tvm_tirx.script import tirx as T

n = T.dynamic("n")


@T.function
def collatz(steps: T.Tensor((n,), "int32")):
    """steps[i] is how many steps take i + 1 to 1."""
    for i in T.parallel(n):
        value: T.int64 = i + 1
        count: T.int32 = 0
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            count += 1
        steps[i] = count
