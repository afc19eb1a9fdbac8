# A quotient and its remainder meet again, and a sure condition goes.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((32,), "float32")):
        for i in range(32):
            if i < 40:
                A[i // 8 * 8 + i % 8] = 1


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((32,), "float32")):
        for i in range(32):
            A[i] = 1.0
