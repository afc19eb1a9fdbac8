# The product is not rounded before the sum.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "bfloat16")):
        A[0] = A[0] * A[1] + A[1]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "bfloat16")):
        A[0] = T.Cast("bfloat16", T.Cast("float32", A[0]) * T.Cast("float32", A[1]) + T.Cast("float32", A[1]))
