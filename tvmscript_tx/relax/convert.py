"""From the Python values that scripts and passes write to Relax's nodes."""

from __future__ import annotations

import re
from numbers import Integral, Real
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import BOOL, FLOAT32, FLOAT64, INT32, INT64, VOID, DType
from tvmscript_tx.ir.elements import pack
from tvmscript_tx.ir.expr import Expr, IntImm, StringImm
from tvmscript_tx.ir.function import FunctionName
from tvmscript_tx.ir.relax import (
    Constant,
    ConstantData,
    DeviceMesh,
    ShapeExpr,
    TensorType,
    Tuple,
    ValuedPrimType,
)
from tvmscript_tx.ir.types import UNIT_TYPE, PrimType, Type
from tvmscript_tx.relax.types import map_leaves


def describe_value(value: object) -> str:
    """A value, for a message that says it is of the wrong kind."""
    if isinstance(value, Expr):
        return f"a value of type {value.ty!r}"
    if isinstance(value, Type):
        return f"the type {value!r}"
    return (
        repr(value) if value is None or isinstance(value, str | Real) else f"a Python {type(value).__name__}"
    )


def to_expr(value: object) -> Expr:
    """A sequence becomes a tuple, an integer an int64 scalar, and a float a float64 scalar."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, tuple | list):
        return Tuple(tuple(map(to_expr, value)))
    if isinstance(value, FunctionName):
        return value.global_var
    if isinstance(value, str):
        return StringImm(value)
    if isinstance(value, bool):
        return build.const(value, BOOL)
    if isinstance(value, Integral):
        return _int64(int(value))
    if isinstance(value, Real):
        return build.const(float(value), FLOAT64)
    raise Mistake(
        "type-mismatch",
        f"expected a Relax value, but found {describe_value(value)}",
        "write an array as `R.const(...)`",
    )


def _int64(value: int) -> IntImm:
    if INT64.wrap(value) != value:
        raise Mistake("type-mismatch", f"{value} does not fit in int64")
    return IntImm(INT64, value)


def to_size(value: object) -> Expr:
    """An integer or an integer scalar, as int64."""
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        return _int64(int(value))
    if isinstance(value, Expr) and isinstance(value.ty, PrimType) and value.dtype.is_integer:
        return build.cast(value, INT64)
    raise Mistake("type-mismatch", f"a size is an integer, but found {describe_value(value)}")


def to_shape(value: object) -> Expr:
    """A sequence of sizes as a shape. An expression that is not a size is left for its user to check."""
    if isinstance(value, Tuple | tuple | list):
        return ShapeExpr(tuple(map(to_size, value)))
    if isinstance(value, Expr) and not isinstance(value.ty, PrimType):
        return value
    return ShapeExpr((to_size(value),))


def to_dtype(value: object) -> DType | None:
    """A dtype by its name, or NumPy's; None where the script says that it is unknown."""
    if value is None:
        return None
    name = getattr(value, "value", value) if isinstance(value, Expr) else getattr(value, "name", value)
    if isinstance(name, type):
        name = name.__name__
    if not isinstance(name, str):
        raise Mistake(
            "unknown-dtype", f"{describe_value(value)} is not a dtype", 'write a name such as "float32"'
        )
    dtype = DType(name)
    return None if dtype is VOID else dtype


def to_placement(text: object, mesh: DeviceMesh) -> str:
    """For each axis of the mesh, "R" if it replicates the tensor, or "S[i]" if it shards axis i."""
    if text == "":
        return ""
    parts = [part.replace(" ", "") for part in text.split(",")] if isinstance(text, str) else []
    if len(parts) != len(mesh.shape) or not all(re.fullmatch(r"R|S\[\d+\]", part) for part in parts):
        raise Mistake(
            "type-mismatch",
            f"{describe_value(text)} is not a placement on a mesh of shape {mesh.shape}",
            'write "R" or "S[axis]" for each axis of the mesh, with commas between',
        )
    return ", ".join(parts)


def to_type(value: object) -> Type:
    """The type of a value that an operator is told of. None is the empty tuple's."""
    ty = UNIT_TYPE if value is None else getattr(value, "bare_type", value)  # Such as `T.handle`.
    ty = PrimType(ty) if isinstance(ty, DType) else ty  # A bare `T.int64`.
    if not isinstance(ty, Type):
        raise Mistake(
            "bad-annotation",
            f"expected a Relax type, but found {describe_value(value)}",
            'write one such as `R.Tensor((3, 4), "float32")`, `R.Shape`, `R.Prim("int64")` or `R.Any`',
        )
    return map_leaves(ty, lambda leaf: PrimType(leaf.dtype) if isinstance(leaf, ValuedPrimType) else leaf)


def const(value: object, dtype: object = None) -> Constant:
    """A tensor from a number, nested lists or an array. Without `dtype`, 64-bit data gets 32 bits."""
    wanted = to_dtype(dtype)
    if value is ...:
        problem = "this script was printed without the elements of its large constants"
        raise Mistake("damaged-data", problem, "print it with `script(show_meta=True)`")
    if isinstance(value, Constant):  # A tensor of `metadata`.
        return value if wanted in (None, value.data.dtype) else _array_constant(value.data, wanted)
    if hasattr(value, "__array__"):
        return _array_constant(value, wanted)
    shape, elements = _flatten(value)
    if wanted is None:
        whole = all(isinstance(each, int) for each in elements) and elements
        wanted = FLOAT32 if not whole else BOOL if all(type(each) is bool for each in elements) else INT32
    return Constant(pack(elements, wanted), TensorType(to_shape(shape), wanted))


def _array_constant(value: object, dtype: DType | None) -> Constant:
    import numpy

    array = numpy.asarray(value)
    own = DType(array.dtype.name)
    dtype = dtype or {INT64: INT32, FLOAT64: FLOAT32}.get(own, own)
    if dtype is not own and (dtype in ("float16", "float32", "float64") or _fits(array, own, dtype)):
        array, own = array.astype(str(dtype)), dtype
    content = ConstantData.from_array(array).content if dtype is own else pack(array.ravel().tolist(), dtype)
    return Constant(content, TensorType(to_shape(array.shape), dtype))


def _fits(array: Any, own: DType, dtype: DType) -> bool:
    """Whether NumPy's cast between integers keeps every element."""
    low, high = dtype.limits
    are_integers = own.is_integer and dtype.is_integer and dtype.bits >= 8 and not dtype.is_vector
    return bool(are_integers and array.size and low <= int(array.min()) and int(array.max()) <= high)


def _flatten(value: object) -> tuple[list[int], list[float]]:
    shape: list[int] = []
    level = [value]
    while level and all(isinstance(each, list | tuple) for each in level):
        rows = [each for each in level if isinstance(each, list | tuple)]
        if any(len(row) != len(rows[0]) for row in rows):
            raise Mistake("type-mismatch", "the rows of a constant differ in length")
        shape.append(len(rows[0]))
        level = [item for row in rows for item in row]
    return shape, [_number(each) for each in level]


def _number(value: object) -> float:
    number = getattr(value, "value", None) if isinstance(value, Expr) else value
    if isinstance(number, int | float):
        return number
    if isinstance(number, Real):
        return int(number) if isinstance(number, Integral) else float(number)
    raise Mistake("type-mismatch", f"a constant holds numbers, but found {describe_value(value)}")
