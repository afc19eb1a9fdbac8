@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scale(x: T.Buffer((4,), "float32"), w: T.Buffer((4,), "float32"), y: T.Buffer((4,), "float32")):
        T.func_attr({"tx.weights": [1]})
        inverse = T.alloc_buffer((4,), "float32")
        for i in range(4):
            inverse[i] = T.float32(1.0) / w[i]
        for i in range(4):
            y[i] = x[i] * inverse[i]

    @T.prim_func
    def main(x: T.Buffer((4,), "float32"), w: T.Buffer((4,), "float32"), y: T.Buffer((4,), "float32")):
        T.func_attr({"tx.bound": [1], "tx.weights": [1]})
        Module.scale(x, w, y)

# After:
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def scale(
        x: T.Buffer((4,), "float32"),
        y: T.Buffer((4,), "float32"),
        inverse: T.Buffer((4,), "float32"),
    ):
        T.func_attr({"tx.weights": [2]})
        for i in range(4):
            y[i] = x[i] * inverse[i]

    @T.prim_func
    def main(
        x: T.Buffer((4,), "float32"),
        y: T.Buffer((4,), "float32"),
        prepared: T.Buffer((128,), "uint8"),
    ):
        T.func_attr({"tx.prepare": "main_prepare", "tx.source_places": [[1, 0]], "tx.prepared_places": []})
        inverse = T.decl_buffer((4,), "float32", data=T.address_of(prepared[0]))
        Module.scale(x, y, inverse)

    @T.prim_func(private=True)
    def scale_prepare(w: T.Buffer((4,), "float32"), inverse: T.Buffer((4,), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i in range(4):
            inverse[i] = 1.0 / w[i]

    @T.prim_func(private=True)
    def main_prepare(source: T.Buffer((128,), "uint8"), prepared: T.Buffer((128,), "uint8")):
        T.func_attr({"tirx.noalias": True})
        w = T.decl_buffer((4,), "float32", data=T.address_of(source[0]))
        inverse = T.decl_buffer((4,), "float32", data=T.address_of(prepared[0]))
        Module.scale_prepare(w, inverse)
