@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((4,), "int32"), a: T.Buffer((4,), "int32"), b: T.Buffer((2, 2), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        with T.sblock("root"):
            p = T.sblock_alloc_buffer((4,), "int32")
            q = T.sblock_alloc_buffer((4,), "int32")
            r = T.sblock_alloc_buffer((4,), "int32")
            for i in range(4):
                p[i] = x[i] * 2
            for i in range(4):
                a[i] = p[i] + 1
            for i in range(4):
                q[i] = a[i] * 2
            for i in range(4):
                r[i] = q[i] + 1
            for i, j in T.grid(2, 2):
                b[i, j] = r[i * 2 + j]

# After:
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((4,), "int32"), a: T.Buffer((4,), "int32"), b: T.Buffer((2, 2), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        with T.sblock("root"):
            T.reads()
            T.writes()
            r = T.decl_buffer((4,), "int32", data=b.data)
            Module.fused_loops(x, a)
            Module.fused_loops(a, r)

    @T.prim_func(private=True, s_tir=True)
    def fused_loops(x: T.Buffer((4,), "int32"), a: T.Buffer((4,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.kernel": True})
        p = T.sblock_alloc_buffer((4,), "int32")
        for i in range(4):
            p[i] = x[i] * 2
        for i in range(4):
            a[i] = p[i] + 1
