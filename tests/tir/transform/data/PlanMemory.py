@I.ir_module
class Module:
    @T.prim_func(private=True)
    def reverse(A: T.Buffer((8192,), "int32"), B: T.Buffer((8192,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.kernel": True})
        copy = T.alloc_buffer((8192,), "int32")
        for i in range(8192):
            copy[i] = A[i]
        for i in range(8192):
            B[i] = copy[8191 - i]

    @T.prim_func
    def main(x: T.Buffer((8192,), "int32"), result: T.Buffer((8192,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        y = T.alloc_buffer((8192,), "int32")
        Module.reverse(x.data, y.data)
        Module.reverse(y.data, result.data)

# After:
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def reverse(
        A: T.Buffer((8192,), "int32"),
        B: T.Buffer((8192,), "int32"),
        copy: T.Buffer((8192,), "int32"),
    ):
        T.func_attr({"tirx.noalias": True, "tx.kernel": True})
        for i in range(8192):
            copy[i] = A[i]
        for i in range(8192):
            B[i] = copy[8191 - i]

    @T.prim_func
    def main(x: T.Buffer((8192,), "int32"), result: T.Buffer((8192,), "int32")):
        T.func_attr({"tirx.noalias": True, "tx.graph": True})
        temporaries = T.alloc_buffer((T.int64(65536),), "uint8")
        y = T.decl_buffer((8192,), "int32", data=T.call_intrin(T.handle("uint8"), "tirx.handle_add_byte_offset", temporaries.data, T.int64(0)))
        copy = T.decl_buffer((32768,), "uint8", data=T.call_intrin(T.handle("uint8"), "tirx.handle_add_byte_offset", temporaries.data, T.int64(32768)))
        copy_1 = T.decl_buffer((8192,), "int32", data=copy.data)
        Module.reverse(x.data, y.data, copy_1.data)
        copy_2 = T.decl_buffer((8192,), "int32", data=copy.data)
        Module.reverse(y.data, result.data, copy_2.data)
