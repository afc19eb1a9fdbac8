# `X` is dead before `Y` is first written.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "float32")):
        X = T.alloc_buffer((1024,), "float32")
        Y = T.alloc_buffer((1024,), "float32")
        X[0] = A[0]
        A[1] = X[0]
        Y[0] = A[1]
        A[0] = Y[0]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "float32")):
        X = T.alloc_buffer((4096,), "uint8")
        X_1 = T.decl_buffer((1024,), "float32", data=X.data)
        Y = T.decl_buffer((1024,), "float32", data=X.data)
        X_1[0] = A[0]
        A[1] = X_1[0]
        Y[0] = A[1]
        A[0] = Y[0]
