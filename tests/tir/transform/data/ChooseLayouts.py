@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((3, 6), "float32"), w: T.Buffer((8, 3, 2), "float32"), y: T.Buffer((8, 5), "float32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True, "tx.weights": [1]})
        with T.sblock("root"):
            sums = T.sblock_alloc_buffer((8, 5), "float32")
            for f, i, c, k in T.grid(8, 5, 3, 2):
                with T.sblock("sums"):
                    vf, vi, vc, vk = T.axis.remap("SSRR", [f, i, c, k])
                    with T.init():
                        sums[vf, vi] = 0.0
                    sums[vf, vi] = sums[vf, vi] + x[vc, vi + vk] * w[vf, vc, vk]
            for f, i in T.grid(8, 5):
                with T.sblock("y"):
                    vf, vi = T.axis.remap("SS", [f, i])
                    y[vf, vi] = T.tanh(sums[vf, vi])

# After:
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(
        x: T.Buffer((3, 6), "float32"),
        w: T.Buffer((8, 3, 2), "float32"),
        y: T.Buffer((8, 5), "float32"),
    ):
        T.func_attr({"tirx.noalias": True, "tx.graph": True, "tx.weights": [1]})
        sums = T.sblock_alloc_buffer((5, 8), "float32")
        for i, f, c, k in T.grid(5, 8, 3, 2):
            with T.sblock("sums"):
                vi, vf, vc, vk = T.axis.remap("SSRR", [i, f, c, k])
                T.reads(x[vc, vi + vk], w[vf, vc, vk])
                T.writes(sums[vi, vf])
                with T.init():
                    sums[vi, vf] = 0.0
                sums[vi, vf] = sums[vi, vf] + x[vc, vi + vk] * w[vf, vc, vk]
        for f, i in T.grid(8, 5):
            with T.sblock("y"):
                vf, vi = T.axis.remap("SS", [f, i])
                T.reads(sums[vi, vf])
                T.writes(y[vf, vi])
                y[vf, vi] = T.tanh(sums[vi, vf])
