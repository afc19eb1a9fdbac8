"""`tvm.te`."""

import tvmscript_tx.relax  # noqa: F401  It gives `+` on whole tensors its meaning.
from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "dialects.tir.constructors": "abs acos acosh add all any asin asinh atan atanh ceil const cos cosh "
        "div erf exp floor floordiv floormod fmod if_then_else indexdiv indexmod isfinite isinf isnan log "
        "log10 log2 max_value min_value multiply nearbyint popcount power round rsqrt sigmoid sin sinh sqrt "
        "subtract tan tanh trunc truncdiv truncmod size_var=declare_size var=declare_size",
        "ir.index_map": "AXIS_SEPARATOR=IndexMap.AXIS_SEPARATOR",
        "tir.te.operations": "compute extern placeholder reduce_axis tag_scope",
        "tir.te.prim_func": "create_prim_func",
        "tir.te.reducers": "comm_reducer max min sum",
        "tir.te.tensor": "ComputeOp ExternOp Operation PlaceholderOp Reduce Tensor TensorSlice",
    },
    merged="operation tag tensor",
)
