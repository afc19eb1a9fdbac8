# Two indices become one int64.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32")):
        for i, j in T.grid(4, 8):
            A[i, j] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32")):
        A_1 = T.decl_buffer((T.int64(32),), "float32", data=A.data)
        for i, j in T.grid(4, 8):
            A_1[T.Cast("int64", i) * 8 + T.Cast("int64", j)] = 1.0
