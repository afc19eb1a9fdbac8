# Past three nests, each gets a function.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((8,), "float32")):
        for i in range(8):
            A[i] = A[i] + 1
        for j in range(8):
            A[j] = A[j] + 2
        for k in range(8):
            A[k] = A[k] + 3
        for l in range(8):
            A[l] = A[l] + 4


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((8,), "float32")):
        for i in T.serial(8, annotations={"tx.own_function": True}):
            A[i] = A[i] + 1.0
        for j in T.serial(8, annotations={"tx.own_function": True}):
            A[j] = A[j] + 2.0
        for k in T.serial(8, annotations={"tx.own_function": True}):
            A[k] = A[k] + 3.0
        for l in T.serial(8, annotations={"tx.own_function": True}):
            A[l] = A[l] + 4.0
