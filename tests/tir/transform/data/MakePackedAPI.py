# The count and the kind of the arguments are checked before the call.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(x: T.float64):
        T.evaluate(x)


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(x: T.float64):
        T.evaluate(x)

    @T.prim_func(private=True)
    def main_packed(args: T.handle, count: T.int32, result: T.handle):
        T.func_attr({"tx.packed": "main", "tx.unoptimized": False})
        assert count == 1, ("TypeError", ["Expected 1 arguments", " when calling:\n  `main(x: float64)`"])
        x_type_index: T.let[T.int32] = T.tx.get_field("int32", args, 0, "type_index")
        assert x_type_index == 3 or x_type_index == 1 or x_type_index == 2, ("TypeError", ["Mismatched type on argument #0", " when calling:\n  `main(x: float64)`", ",\n  expected float"])
        x: T.let[T.float64] = T.Select(x_type_index == 3, T.tx.get_field("float64", args, 0, "value"), T.Select((T.tx.get_field("int32", args, 0, "flags") & 8) != 0, T.Cast("float64", T.tx.get_field("uint64", args, 0, "value")), T.Cast("float64", T.tx.get_field("int64", args, 0, "value"))))
        After.main(x)
