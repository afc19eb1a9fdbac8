# The store is guarded.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), k: T.int32):
        A[k] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), k: T.int32):
        T.evaluate(T.if_then_else(T.Cast("int64", k) >= 0 and T.Cast("int64", k) < 4, 0, T.tx.fail("int32", "IndexError", "`A[", T.Cast("int64", k), "]` is outside ", "the shape ", "(", "4", ",)")))
        A[k] = 1.0
