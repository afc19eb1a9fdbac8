from tvm_tirx.script import tirx as T

n = T.dynamic("n")
ALLOCATE = next(iter([T.local_scalar]))  # Known only as the file runs.


def larger(a, b):
    return T.max(a, b)


@T.jit
def fill(A: T.Tensor((n,), "int32"), *, VALUE: T.constexpr):
    for i in range(n):
        A[i] = VALUE


@T.function
def largest(A: T.Tensor((n,), "int32")) -> T.int32:
    best = ALLOCATE("int32")
    best = A[0]
    for i in range(1, n):
        best = larger(best, A[i])
    return best
