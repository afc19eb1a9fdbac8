# Axes become values, and `init` a condition.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32"), S: T.Buffer((4,), "float32")):
        for i, k in T.grid(4, 8):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    S[vi] = 0
                S[vi] = S[vi] + A[vi, vk]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32"), S: T.Buffer((4,), "float32")):
        for i, k in T.grid(4, 8):
            T.attr(True, "tx.reduction", T.Cast("int64", k))
            if k == 0:
                S[i] = 0.0
            S[i] = S[i] + A[i, k]
