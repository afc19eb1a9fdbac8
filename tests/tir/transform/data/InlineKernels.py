@I.ir_module
class Module:
    @T.prim_func(private=True)
    def double(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = A[i] * 2

    @T.prim_func(private=True)
    def permute(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = A[A[i]]

    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((4,), "int32"), result: T.Buffer((4,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        with T.sblock("root"):
            y = T.sblock_alloc_buffer((4,), "int32")
            Module.double(x, y)
            Module.permute(y, result)

# After:
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def permute(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = A[A[i]]

    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((4,), "int32"), result: T.Buffer((4,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        y = T.sblock_alloc_buffer((4,), "int32")
        for i in range(4):
            y[i] = x[i] * 2
        Module.permute(y, result)
