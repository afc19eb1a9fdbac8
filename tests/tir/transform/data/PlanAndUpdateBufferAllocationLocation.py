# Each iteration needs only one row of `Tmp`.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32")):
        Tmp = T.alloc_buffer((4, 8), "float32", annotations={"tx.movable": True})
        for i in range(4):
            for j in range(8):
                Tmp[i, j] = A[i, j]
            for k in range(8):
                A[i, k] = Tmp[i, 7 - k]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4, 8), "float32")):
        for i in range(4):
            Tmp = T.alloc_buffer((1, 8), "float32", annotations={"tx.movable": True})
            for j in range(8):
                Tmp[T.Cast("int64", i) - T.Cast("int64", i), j] = A[i, j]
            for k in range(8):
                A[i, k] = Tmp[T.Cast("int64", i) - T.Cast("int64", i), 7 - k]
