"""What a Relax function writes for the names of Python, NumPy and PyTorch."""

from __future__ import annotations

from tvmscript_tx.relax.op.registry import list_spellings
from tvmscript_tx.transpiler.advice import Habits

_OF_ONE = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor isfinite isinf isnan log negative rsqrt
    sigmoid sign sin sinh sqrt square tan tanh trunc nn.relu nn.silu
"""
_OF_TWO = "add divide floor_divide matmul maximum minimum multiply power subtract"

_EXACT = {
    **{name.rpartition(".")[2]: f"R.{name}({{0}})" for name in _OF_ONE.split()},
    **{name: f"R.{name}({{0}}, {{1}})" for name in _OF_TWO.split()},
    "len": "{0}.shape[0]",
}

_SYNONYMS = {
    "abs": "absolute fabs",
    "astype": "cast to type",
    "clip": "clamp",
    "concat": "cat concatenate",
    "const": "array asarray constant tensor",
    "divide": "div true_divide",
    "expand_dims": "unsqueeze",
    "matmul": "bmm dot mm",
    "max": "amax",
    "min": "amin",
    "multiply": "mul",
    "negative": "neg",
    "nn.leakyrelu": "leaky_relu",
    "permute_dims": "permute",
    "power": "pow",
    "reshape": "view",
    "subtract": "sub",
    "variance": "var",
    "where": "if_then_else",
}

_SIMILAR = {
    **{
        name.removeprefix("nn."): f"R.{name}"
        for name in list_spellings()
        if "." not in name.removeprefix("nn.")
    },
    **{habit: f"R.{name}" for name, habits in _SYNONYMS.items() for habit in habits.split()},
    **dict.fromkeys(("T", "t"), "R.permute_dims({0})"),
    "float": 'R.astype({0}, "float32")',
    "half": 'R.astype({0}, "float16")',
    "int": 'R.astype({0}, "int32")',
    "long": 'R.astype({0}, "int64")',
    **{
        f"{habit}/{count + 1}": f"R.{name}({{0}}, [{', '.join(f'{{{each + 1}}}' for each in range(count))}])"
        for habit, name in (("view", "reshape"), ("reshape", "reshape"), ("permute", "permute_dims"))
        for count in range(2, 7)
    },
    "transpose/1": "R.permute_dims({0})",
    "transpose/2": "R.permute_dims({0}, {1})",
    "max/2": "R.maximum({0}, {1})",
    "min/2": "R.minimum({0}, {1})",
    "size": "{0}.shape[{1}]",
    "dim": "{0}.ndim",
    "true": "True",
    "false": "False",
}

_LACKING = """
    Else If SeqExpr Then arg emit emit_match_cast emit_var_binding ext_dev func_name func_ret_struct_info
    func_ret_ty func_ret_type func_ret_value hexagon metal opencl rewriter rocm vpi vulkan webgpu
"""

OF_TENSORS = Habits(
    _EXACT,
    _SIMILAR,
    {
        "transpose": "write `R.permute_dims(x, axes)`, with the new order of all the axes",
        **dict.fromkeys(("contiguous", "clone", "copy", "detach"), "leave it out: a tensor never changes"),
    },
    "write it with the operators of `R`, or as a TensorIR function that `R.call_tir` calls",
    frozenset(_LACKING.split()),
    {
        "int": "T.int64",
        "float": "T.float32",
        "bool": "T.bool",
        **dict.fromkeys(("ndarray", "array", "Tensor", "Buffer"), 'R.Tensor((16,), "float32")'),
    },
    "R",
)
