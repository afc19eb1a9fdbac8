# The extent is read once.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(N: T.Buffer((1,), "int32")):
        B = T.decl_buffer((N[0],), "int32", data=N.data)
        B[0] = 7


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(N: T.Buffer((1,), "int32")):
        size: T.let[T.int32] = N[0]
        B = T.decl_buffer((size,), "int32", data=N.data)
        B[0] = 7
