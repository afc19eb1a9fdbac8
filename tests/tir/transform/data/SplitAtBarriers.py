# One loop over the threads on each side of the barrier.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        T.func_attr({"tx.unified_threads": True})
        S = T.alloc_buffer((4,), "float32", scope="shared")
        for t in T.thread_binding(4, thread="threadIdx.x"):
            S[t] = A[t]
            T.tvm_storage_sync("shared")
            A[t] = S[3 - t]


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((4,), "float32")):
        S = T.alloc_shared((4,), "float32")
        for t in range(4):
            S[t] = A[t]
        for t in range(4):
            A[t] = S[3 - t]
