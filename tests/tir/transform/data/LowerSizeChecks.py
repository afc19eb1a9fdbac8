# The check becomes plain arithmetic.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((1,), "float32"), n: T.int32):
        assert T.tx.step_fits(n * 2), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:5"])
        assert T.tx.count_fits(2147483647, n, 2), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:5"])
        for i in range(n * 2):
            A[0] = A[0] + 1.0


# After:
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((1,), "float32"), n: T.int32):
        assert T.fabs(T.Cast("float64", n) * T.float64(2.0) - T.Cast("float64", n * 2)) < T.float64(2147483648.0), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:5"])
        assert T.float64(2.0) * T.max(T.fabs(T.Cast("float64", n)), T.float64(1.0)) <= T.float64(2147483647.0), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:5"])
        for i in range(n * 2):
            A[0] = A[0] + 1.0
