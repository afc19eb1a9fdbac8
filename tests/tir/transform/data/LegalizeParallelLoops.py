# Nested loops collapse, and a sum becomes serial.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((32,), "float32"), S: T.Buffer((1,), "float32")):
        for i in T.parallel(4):
            for j in T.parallel(8):
                A[i * 8 + j] = 1
        for k in T.parallel(32):
            S[0] = S[0] + A[k]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((32,), "float32"), S: T.Buffer((1,), "float32")):
        for i_j in T.parallel(T.int64(32)):
            i: T.let[T.int32] = T.Cast("int32", T.truncdiv(i_j, 8))
            j: T.let[T.int32] = T.Cast("int32", T.truncmod(i_j, 8))
            A[i * 8 + j] = 1.0
        for k in range(32):
            S[0] = S[0] + A[k]
