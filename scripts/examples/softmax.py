"""Softmax over the rows of a matrix of any size, as four plain blocks."""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def softmax(x: T.handle, y: T.handle):
    T.func_attr({"tirx.noalias": True})
    rows, columns = T.int64(), T.int64()
    X = T.match_buffer(x, (rows, columns), "float32")
    Y = T.match_buffer(y, (rows, columns), "float32")
    peak = T.sblock_alloc_buffer((rows,), "float32")
    powers = T.sblock_alloc_buffer((rows, columns), "float32")
    total = T.sblock_alloc_buffer((rows,), "float32")
    for i, k in T.grid(rows, columns):
        with T.sblock("peak"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                peak[vi] = T.min_value("float32")
            peak[vi] = T.max(peak[vi], X[vi, vk])
    for i, j in T.grid(rows, columns):
        with T.sblock("powers"):
            vi, vj = T.axis.remap("SS", [i, j])
            powers[vi, vj] = T.exp(X[vi, vj] - peak[vi])
    for i, k in T.grid(rows, columns):
        with T.sblock("total"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                total[vi] = T.float32(0)
            total[vi] = total[vi] + powers[vi, vk]
    for i, j in T.grid(rows, columns):
        with T.sblock("Y"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = powers[vi, vj] / total[vi]
