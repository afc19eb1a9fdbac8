# Only `B` is written, and the call's length depends on `n`.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), n: T.int32):
        for i in range(n):
            B[0] = B[0] + A[1]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), n: T.int32):
        T.func_attr({"tx.entry": "main", "tx.writes": [1], "tx.is_long": T.fabs(T.Cast("float64", n)) * T.float64(2.0) >= T.float64(20000.0)})
        for i in range(n):
            B[0] = B[0] + A[1]
