from tvm.script import tirx as T


@T.prim_func
def saxpy(a: T.float32, x: T.handle, y: T.handle):
    n = T.int64()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    for i in T.parallel(n):
        Y[i] = a * X[i] + Y[i]
