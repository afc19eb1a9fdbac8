"""What a TensorIR function writes for the names of Python, NumPy, PyTorch, Numba and C."""

from __future__ import annotations

from tvmscript_tx.transpiler.advice import Habits

_FUNCTIONS = """
    abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 floor isfinite isinf isnan log log10 log1p
    log2 rsqrt sigmoid sin sinh sqrt tan tanh trunc
"""
_DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_OF_ONE = {name: f"T.{name}({{0}})" for name in _FUNCTIONS.split()}
_OF_TWO = {
    name: f"T.{name}({{0}}, {{1}})"
    for name in ("atan2", "copysign", "fmod", "hypot", "logaddexp", "max", "min", "pow")
}

_EXACT = {
    **_OF_ONE,
    **_OF_TWO,
    **{f"{name}f": template for name, template in (_OF_ONE | _OF_TWO).items()},
    **{
        f"arc{name[1:]}": template for name, template in (_OF_ONE | _OF_TWO).items() if name[:2] in "ac as at"
    },
    **{name: f"T.{name}({{0}})" for name in _DTYPES.split()},
    **dict.fromkeys(("fabs", "fabsf", "absolute"), _OF_ONE["abs"]),
    **{f"{name}/3": f"T.{name}({{0}}, {{1}}, {{2}})" for name in ("max", "min")},
    "maximum": _OF_TWO["max"],
    "minimum": _OF_TWO["min"],
    "power": _OF_TWO["pow"],
    "expit": _OF_ONE["sigmoid"],
    "where": "T.if_then_else({0}, {1}, {2})",
    "rint": "T.nearbyint({0})",
}

_SIMILAR = {
    **dict.fromkeys(("clip", "clamp"), "T.min(T.max({0}, {1}), {2})"),
    **dict.fromkeys(("fmax", "fmaxf"), _OF_TWO["max"]),
    **dict.fromkeys(("fmin", "fminf"), _OF_TWO["min"]),
    **dict.fromkeys(("to", "type"), "T.Cast({1}, {0})"),
    **dict.fromkeys(("mul", "multiply"), "{0} * {1}"),
    **dict.fromkeys(("sub", "subtract"), "{0} - {1}"),
    **dict.fromkeys(("divide", "true_divide"), "{0} / {1}"),
    **dict.fromkeys(("mod", "remainder"), "{0} % {1}"),
    **dict.fromkeys(("neg", "negative"), "-{0}"),
    **dict.fromkeys(("inf", "INFINITY"), 'T.float32("inf")'),
    **dict.fromkeys(("nan", "NAN"), 'T.float32("nan")'),
    **dict.fromkeys(("pi", "M_PI"), "math.pi"),
    **dict.fromkeys(("range", "arange"), "range"),
    "FLT_MAX": 'T.max_value("float32")',
    "add": "{0} + {1}",
    "floor_divide": "{0} // {1}",
    "divmod": "({0} // {1}, {0} % {1})",
    "square": "{0} * {0}",
    "reciprocal": "1.0 / {0}",
    "expm1": "T.exp({0}) - 1.0",
    "relu": "T.max({0}, 0.0)",
    "round": "T.round({0})",
    "float": 'T.Cast("float32", {0})',
    "double": 'T.Cast("float64", {0})',
    "half": 'T.Cast("float16", {0})',
    "int": 'T.Cast("int32", {0})',
    "long": 'T.Cast("int64", {0})',
    "float/0": "T.float32",
    "int/0": "T.int32",
    "bool": "{0} != 0",
    "item": "{0}",
    "logical_and": "{0} and {1}",
    "logical_or": "{0} or {1}",
    "logical_not": "not {0}",
    "prange": "T.parallel",
    "ndindex": "T.grid",
    "true": "True",
    "false": "False",
}

_ALLOCATE = 'allocate a buffer with `T.alloc_buffer(shape, "float32")`, and fill it in a loop'
_BY_INDEX = "loop over the indices, as in `for i in range(A.shape[0]):`, and read `A[i]`"
_ACCUMULATE = "write a loop that updates an accumulator, as in `total = total + A[i]`"
_PROSE = {
    **dict.fromkeys(("zeros", "ones", "empty", "full", "array", "tensor", "malloc"), _ALLOCATE),
    **dict.fromkeys(("zeros_like", "ones_like", "empty_like", "copy", "clone"), _ALLOCATE),
    **dict.fromkeys(("enumerate", "zip"), _BY_INDEX),
    **dict.fromkeys(("sum", "mean", "prod", "dot", "matmul", "argmax", "argmin", "cumsum"), _ACCUMULATE),
    "reversed": "count down with `range(n - 1, -1, -1)`",
}

_LACKING = """
    CallEffectKind CommReducer DtypeConstructor ExecScope Iter IterVar Layout LetAnnotation
    LocalVectorAnnotation ProducerLoad Reduce SMEMPool ScopeIdDef TMEMPool alloc_cast_frag
    alloc_tcgen05_ldst_frag block_name_suffix_context call_ffi_kernel register_script_namespace scalar_wrapper
    scope_id tensormap_encode_tiled
"""

_BUFFER = 'T.Buffer((16,), "float32")'

OF_SCALARS = Habits(
    _EXACT,
    _SIMILAR,
    _PROSE,
    "write it with the operators and the functions of `T`",
    frozenset(_LACKING.split()),
    {
        "int": "T.int32",
        "float": "T.float32",
        "bool": "T.bool",
        **{name: f"T.{name}" for name in _DTYPES.split()},
        **dict.fromkeys(("ndarray", "array", "Tensor", "list"), _BUFFER),
    },
    "T",
)

OF_BUFFERS = Habits(
    {"len": "{0}.shape[0]"},
    {
        **dict.fromkeys(("ndim", "dim"), "len({0}.shape)"),
        **dict.fromkeys(("size", "numel"), "math.prod({0}.shape)"),
        "shape": "{0}.shape",
    },
    {
        **_PROSE,
        **dict.fromkeys(("max", "min", "amax", "amin", "any", "all"), _ACCUMULATE),
        **dict.fromkeys(("T", "transpose"), "swap the indices where it is read, as in `A[j, i]`"),
        **dict.fromkeys(
            ("reshape", "flatten", "ravel"), "`A.view(shape)` is the same memory in another shape"
        ),
    },
    "TensorIR computes one element at a time: loop over the indices, and use the functions of `T` on `A[i]`",
)
