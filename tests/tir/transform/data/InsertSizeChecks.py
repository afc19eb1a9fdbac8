# The loop's bound could wrap.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((1,), "float32"), n: T.int32):
        for i in range(n * 2):
            A[0] = A[0] + 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((1,), "float32"), n: T.int32):
        assert T.tx.step_fits(n * 2), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:6"])
        assert T.tx.count_fits(2147483647, n, 2), ("OverflowError", ["a bound of the loop overflows int32; declare the sizes as int64 at <script>:6"])
        for i in range(n * 2):
            A[0] = A[0] + 1.0
