"""What TVM calls the kernel of each operator, and its blocks. Schedules look both up by name."""

from __future__ import annotations

from tvmscript_tx.relax.op.table import Definition
from tvmscript_tx.relax.op.tensor.arithmetic import Unary
from tvmscript_tx.relax.op.tensor.reductions import ArgExtreme, Reduction

_KERNELS = {
    "astype": "cast",
    "clip": "tir_clip",
    "concat": "concatenate",
    "flatten": "reshape",
    "nn.batch_flatten": "reshape",
    "nn.leakyrelu": "leaky_relu",
    "permute_dims": "transpose",
}

_LAST_STAGES = {
    **dict.fromkeys(("astype", "clip", "nn.relu", "nn.leakyrelu", "nn.prelu", "nn.softplus"), "compute"),
    **dict.fromkeys(("reshape", "flatten", "nn.batch_flatten"), "T_reshape"),
    **dict.fromkeys(("full", "full_like", "ones", "ones_like", "zeros", "zeros_like"), "T_full"),
    **dict.fromkeys(("tril", "triu"), "trilu"),
    **dict.fromkeys(("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d"), "pool_max"),
    **dict.fromkeys(("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d"), "pool_sum"),
    **{f"nn.adaptive_avg_pool{rank}d": "adaptive_pool_sum" for rank in (1, 2, 3)},
    "expand_dims": "expand_dims",
    "matmul": "matmul",
    "nn.conv1d": "conv1d_ncw",
    "nn.conv2d": "conv2d_nchw",
    "nn.conv3d": "conv3d_ncdhw",
    "split": "T_split_sections",
    "strided_slice": "T_strided_slice_with_axes",
}
"""For the stage that the library names after its operator. Any other's name starts with `T_`."""

_OTHER_STAGES = {
    "astype": "T_cast",
    "log_softmax": "compute",
    "mean": "T_divide",
    "mean_sum": "{}_red",
    "pad": "pad_temp",
    "softmax": "T_softmax_norm",
    "softmax_exp": "T_softmax_exp",
    "softmax_max": "T_softmax_maxelem",
    "softmax_sum": "T_softmax_expsum",
    "transpose": "T_transpose",
}


def name_kernel(definition: Definition) -> str:
    own = definition.__name__
    return f"tir_{own}" if definition.cls is Unary else _KERNELS.get(definition.spelling, own)


def name_stage(definition: Definition, stage: str, operand: str) -> str:
    """The block for one of the library's stages. A reduction's is named after the tensor that it reads."""
    spelling, own = definition.spelling, definition.__name__
    reduces = issubclass(definition.cls, Reduction | ArgExtreme)
    if spelling == "nn.pad":
        return "PadInput"
    if stage == "average":
        return "adaptive_pool_avg" if "adaptive" in own else "pool_avg"
    if stage == "view" and reduces:
        return "expand_dims"
    if stage not in (own, "view") or (stage in _OTHER_STAGES and spelling != "astype"):
        return _OTHER_STAGES.get(stage, stage).format(operand)
    if reduces:
        return f"{operand}_red"
    if stage == "view" and spelling not in _LAST_STAGES:
        return "T_squeeze" if own == "squeeze" else "T_reshape"
    return "compute" if definition.cls is Unary else _LAST_STAGES.get(spelling, f"T_{own}")
