# The callee is given a pointer and its size.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        Before.fill(A)

    @T.prim_func(private=True, s_tir=True)
    def fill(x: T.handle):
        n = T.int32()
        X = T.match_buffer(x, (n,), "float32")
        X[n - 1] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        T.tx.call(After.fill, T.address_of(A[0]), 4)

    @T.prim_func(private=True, s_tir=True)
    def fill(X_handle: T.handle):
        n = T.int32()
        X = T.match_buffer(X_handle, (n,), "float32")
        X[n - 1] = 1.0
