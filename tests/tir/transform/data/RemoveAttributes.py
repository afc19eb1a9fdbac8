# Only the body stays.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        with T.attr(0, "pragma_note", 1):
            A[0] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        A[0] = 1.0
