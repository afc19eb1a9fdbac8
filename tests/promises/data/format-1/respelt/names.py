from tvm.relax.dpl import *
from tvm.script import ir as I
from tvm.script import tirx as T


@T.prim_func
def respelt(X: T.Buffer((8,), "int32"), I: T.Buffer((8,), "int64")):
    t_1 = X[0]
    t_2 = X[1]
    for i in range(8):
        for i in range(2):
            X[i], X[7] = X[7], X[i]
        for i in range(3):
            I[i], I[7] = I[7], T.ceildiv(I[i], 3)
        if i < 4:
            X[i] = t_1 + T.ceildiv(X[i], 5)
    while T.abs(X[0]) > abs(-3):
        X[0] = X[0] // 2 + t_2 * 0


def later():
    import tvm_ffi
