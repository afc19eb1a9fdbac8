# A hint is dropped, and a mask becomes a constant.
@I.ir_module
class Before:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "uint32"), k: T.int32):
        if T.likely(k > 0):
            A[0] = T.tvm_warp_activemask()


# After:
@I.ir_module
class After:
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2,), "uint32"), k: T.int32):
        if k > 0:
            A[0] = T.uint32(4294967295)
