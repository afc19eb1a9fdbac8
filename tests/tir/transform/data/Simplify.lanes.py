@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((16,), "int32x4"), n: T.int32):
        for i in range(4):
            A[0] = T.Select(T.Ramp(i * 4, 1, 4) < T.Broadcast(16, 4), A[1], A[2])
            A[1] = T.Select(T.Ramp(i * 4, 1, 4) < T.Broadcast(15, 4), A[1], A[2])
            A[2] = T.Select(T.Ramp(T.max(n, 0), 1, 4) >= T.Broadcast(0, 4), A[1], A[2])

# After:
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((16,), "int32x4"), n: T.int32):
        for i in range(4):
            A[0] = A[1]
            A[1] = T.Select(T.Ramp(i * 4, 1, 4) < T.Broadcast(15, 4), A[1], A[2])
            A[2] = T.Select(T.Ramp(T.max(n, 0), 1, 4) >= T.Broadcast(0, 4), A[1], A[2])
