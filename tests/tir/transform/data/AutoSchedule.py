# An element-wise loop becomes vectors.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4096,), "float32")):
        for i in range(4096):
            A[i] = A[i] * 2


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4096,), "float32")):
        T.attr(0, "tx.generated", 1)
        A_flat = T.decl_buffer((T.int64(4096),), "float32", data=A.data)
        for i in T.serial(T.int64(512), annotations={"tx.final": True}):
            for lane in T.vectorized(T.int64(8), annotations={"tx.final": True}):
                A_flat[i * 8 + lane] = A_flat[i * 8 + lane] * 2.0
