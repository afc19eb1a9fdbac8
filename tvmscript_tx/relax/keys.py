"""Quick keys for sizes and operands. Equal keys mean equal values; unequal ones prove nothing."""

from __future__ import annotations

from typing import Any

from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import Binary, IntImm, Var
from tvmscript_tx.ir.relax import Constant, ShapeExpr, TensorType, Tuple
from tvmscript_tx.ir.types import PrimType

_PLAIN = frozenset({int, bool, str, DType, type(None)})
_DEEPEST = 8
_LONGEST_CONSTANT = 64  # Bytes.


class NoKey(Exception):
    """The value is not of the common, simple kinds."""


def make_key(value: Any, depth: int = 0) -> object:
    """For a tensor that is a variable, this is its type's. It holds only while the sizes' variables live."""
    kind = type(value)
    if kind is IntImm:
        return value.value if value.dtype is INT64 else (value.value, value.dtype)
    if kind in _PLAIN:
        return kind, value
    if depth == _DEEPEST:
        raise NoKey
    if kind is tuple or kind is Tuple or kind is ShapeExpr:
        return kind, *[make_key(item, depth + 1) for item in value]
    if kind is float:
        return value.hex()
    if isinstance(value, Binary):
        return kind, make_key(value.a, depth + 1), make_key(value.b, depth + 1)
    if isinstance(value, Var) or (kind is Constant and len(value.content) <= _LONGEST_CONSTANT):
        ty = value.ty
        if type(ty) is PrimType:
            return Var, id(value)
        if type(ty) is TensorType and type(ty.shape) is ShapeExpr and ty.vdevice is None:
            return ty.dtype, make_key(ty.shape, depth + 1), value.content if kind is Constant else None
    raise NoKey
