# Each assignment becomes a binding.
@I.ir_module
class Before:
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        x: T.int32 = A[0]
        x = x + 1
        A[1] = x


# After:
@I.ir_module
class After:
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        x: T.let[T.int32] = A[0]
        x_1: T.let[T.int32] = x + 1
        A[1] = x_1
