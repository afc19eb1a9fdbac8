# The queries become launches.
@I.ir_module
class Before:
    @T.prim_func
    def main(A: T.Buffer((2, 4), "float32")):
        T.device_entry()
        b = T.cta_id([2])
        t = T.thread_id([4])
        A[b, t] = 1


# After:
@I.ir_module
class After:
    @T.prim_func
    def main(A: T.Buffer((2, 4), "float32")):
        with T.launch_thread("blockIdx.x", 2) as b:
            with T.launch_thread("threadIdx.x", 4) as t:
                A[b, t] = 1.0
