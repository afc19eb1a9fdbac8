# Blocks become a parallel loop, and both loops over `threadIdx.x` the same threads.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2, 4), "float32"), B: T.Buffer((2, 4), "float32")):
        for b in T.thread_binding(2, thread="blockIdx.x"):
            for t in T.thread_binding(4, thread="threadIdx.x"):
                A[b, t] = 1
            for u in T.thread_binding(4, thread="threadIdx.x"):
                B[b, u] = 2


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2, 4), "float32"), B: T.Buffer((2, 4), "float32")):
        T.func_attr({"tx.unified_threads": True})
        for b in T.parallel(2):
            for t in T.thread_binding(4, thread="threadIdx.x"):
                T.tvm_storage_sync("shared")
                A[b, t] = 1.0
                T.tvm_storage_sync("shared")
                T.tvm_storage_sync("shared")
                B[b, t] = 2.0
                T.tvm_storage_sync("shared")
