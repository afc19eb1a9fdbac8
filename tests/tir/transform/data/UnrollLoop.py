# A loop of unknown length stays a loop.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((8,), "float32"), n: T.int32):
        for i in T.unroll(2, 5):
            A[i] = 1
        for j in T.unroll(n):
            A[j] = 2


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((8,), "float32"), n: T.int32):
        A[2] = 1.0
        A[3] = 1.0
        A[4] = 1.0
        for j in range(n):
            A[j] = 2.0
