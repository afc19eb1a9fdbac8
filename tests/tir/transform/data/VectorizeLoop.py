# The first loop becomes a vector. The lanes of the second depend on each other.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), S: T.Buffer((1,), "float32")):
        for i in T.vectorized(4):
            A[i] = A[i] + 1
        for j in T.vectorized(4):
            S[0] = S[0] + A[j]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32"), S: T.Buffer((1,), "float32")):
        A[T.Ramp(0, 1, 4)] = A[T.Ramp(0, 1, 4)] + T.Broadcast(T.float32(1.0), 4)
        for j in range(4):
            S[0] = S[0] + A[j]
