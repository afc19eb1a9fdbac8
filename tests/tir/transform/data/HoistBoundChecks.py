# One test selects a copy of the loop that has no check.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((64,), "float32"), n: T.int32):
        for i in range(n):
            T.evaluate(T.if_then_else(T.Cast("int64", i) >= 0 and T.Cast("int64", i) < 64, 0, T.tx.fail("int32", "IndexError", "`A[", T.Cast("int64", i), "]` is outside ", "the shape ", "(", "64", ",)")))
            A[i] = 1.0


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((64,), "float32"), n: T.int32):
        if T.Cast("int64", n) <= 64:
            for i in range(n):
                A[i] = 1.0
        else:
            for i in range(n):
                T.evaluate(T.if_then_else(T.Cast("int64", i) >= 0 and T.Cast("int64", i) < 64, 0, T.tx.fail("int32", "IndexError", "`A[", T.Cast("int64", i), "]` is outside ", "the shape ", "(", "64", ",)")))
                A[i] = 1.0
