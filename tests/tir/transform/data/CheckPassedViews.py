# The callee trusts a shape that the memory may not have.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(a: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), "float32")
        V = T.decl_buffer((4,), "float32", data=A.data)
        Before.fill(V)

    @T.prim_func(private=True, s_tir=True)
    def fill(X: T.Buffer((4,), "float32")):
        X[3] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A_handle: T.handle):
        n = T.int32()
        A = T.match_buffer(A_handle, (n,), "float32")
        V = T.decl_buffer((4,), "float32", data=A.data)
        T.evaluate(T.if_then_else(T.int64(4) <= T.Cast("int64", n), After.fill(V), T.tx.fail(T.Tuple(), "IndexError", "`V` is outside the memory of `A`, whose shape is ", "(", n, ",)")))

    @T.prim_func(private=True, s_tir=True)
    def fill(X: T.Buffer((4,), "float32")):
        X[3] = 1.0
