# Only the arm that could leave its buffer becomes conditional.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), k: T.int32):
        A[0] = T.Select(k < 4, A[k], T.float32(0))
        A[1] = T.Select(k < 4, A[2], T.float32(0))


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), k: T.int32):
        A[0] = T.if_then_else(k < 4, A[k], T.float32(0.0))
        A[1] = T.Select(k < 4, A[2], T.float32(0.0))
