"""How each kind of operand and attribute is taken from a script. An entry names the kind by an annotation."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.elements import constant_elements
from tvmscript_tx.ir.expr import Cast, Expr, FloatImm, IntImm, StringImm
from tvmscript_tx.ir.relax import Constant, ShapeExpr, ShapeType, TensorType, Tuple, TupleGetItem
from tvmscript_tx.ir.tir_extras import IndexMap
from tvmscript_tx.ir.traversal import Rules, rewrite
from tvmscript_tx.ir.types import PrimType, TupleType
from tvmscript_tx.relax.convert import to_dtype, to_expr, to_shape
from tvmscript_tx.relax.op.operands import shape_info, tensor_info
from tvmscript_tx.tir.te.term import Term


class Unsuitable(Exception):
    """A value is not of the kind that its parameter takes."""


class OperandKind(NamedTuple):
    wanted: str
    convert: Callable[[object], Expr]
    """From what a script passes to the call's argument."""
    view: Callable[[Expr], object]
    """From that argument to what the type rule is given."""


class AttributeKind(NamedTuple):
    wanted: str
    convert: Callable[[object], object]


def _view_tensor(arg: Expr) -> object:
    if not isinstance(ty := arg.ty, TensorType):
        raise Unsuitable
    return tensor_info(ty)


def _view_shape(arg: Expr) -> object:
    if not isinstance(arg.ty, ShapeType):
        raise Unsuitable
    return shape_info(arg)


def _view_scalar(arg: Expr) -> object:
    if not isinstance(arg.ty, PrimType):
        raise Unsuitable
    return Term(arg)


def _view_tensor_or_scalar(arg: Expr) -> object:
    return Term(arg) if isinstance(arg.ty, PrimType) else _view_tensor(arg)


def _view_integer(arg: Expr) -> object:
    if not (isinstance(arg.ty, PrimType) and arg.dtype.is_integer):
        raise Unsuitable
    return Term(build.cast(arg, INT64))


def _view_each(view: Callable[[Expr], object]) -> Callable[[Expr], object]:
    def view_fields(arg: Expr) -> object:
        if isinstance(arg, Tuple):
            return [view(field) for field in arg.fields]
        if not isinstance(ty := arg.ty, TupleType):
            raise Unsuitable
        return [view(TupleGetItem(arg, index)) for index in range(len(ty.fields))]

    return view_fields


def _to_tuple(value: object) -> Expr:
    if isinstance(value, ShapeExpr):
        return Tuple(value.values)
    converted = to_expr(value)
    return Tuple((converted,)) if isinstance(converted.ty, PrimType | TensorType) else converted


OPERAND_KINDS = {
    "TensorInfo": OperandKind("a tensor", to_expr, _view_tensor),
    "Sequence[TensorInfo]": OperandKind("a tuple of tensors", _to_tuple, _view_each(_view_tensor)),
    "TensorInfo | Term": OperandKind("a tensor", to_expr, _view_tensor_or_scalar),
    "Shaped": OperandKind("a shape", to_shape, _view_shape),
    "Term": OperandKind("a number", to_expr, _view_scalar),
    "Integer": OperandKind("an integer", to_expr, _view_integer),
    "Sequence[Integer]": OperandKind("a list of integers", _to_tuple, _view_each(_view_integer)),
}
Integer = Term
"""As an annotation: an operand that must be an integer. The type rule gets it in int64."""


def _plain(value: object) -> object:
    """A constant as Python's own, whether it is a node or one of NumPy's scalars."""
    if isinstance(value, IntImm | FloatImm | StringImm):
        return value.value
    if isinstance(value, Constant) and value.tensor_ty.ndim == 0:
        return constant_elements(value)[0]
    item = getattr(value, "item", None)
    return item() if callable(item) and getattr(value, "ndim", None) == 0 else value


def _to_int(value: object) -> int:
    if not isinstance(value := _plain(value), int) or abs(value) >= 2**63:
        raise Unsuitable
    return int(value)


def _to_float(value: object) -> float:
    if not isinstance(value := _plain(value), int | float):
        raise Unsuitable
    return float(value)


def _to_bool(value: object) -> bool:
    # Older printers write an unset flag as None.
    if (value := _plain(value)) not in (None, False, True):
        raise Unsuitable
    return bool(value)


def _to_str(value: object) -> str:
    if not isinstance(value := _plain(value), str):
        raise Unsuitable
    return str(value)


def _to_each(convert: Callable[[object], object]) -> Callable[[object], object]:
    def convert_items(value: object) -> object:
        if isinstance(value, ShapeExpr | Tuple):
            value = value.values if isinstance(value, ShapeExpr) else value.fields
        return tuple(map(convert, value if isinstance(value, Sequence) else [value]))

    return convert_items


def _to_known_dtype(value: object) -> object:
    if (dtype := to_dtype(value)) is None:
        raise Unsuitable
    return dtype


def _widen(index: IntImm | Cast) -> Expr:
    return build.cast(index.value, INT64) if index.dtype.is_integer else index


def _to_index_map(value: object) -> IndexMap:
    """A lambda, or what `T.index_map` made of one, as the bare function in int64."""
    if isinstance(value, IndexMap):
        wide = {var: build.variable(var.name) for var in value.initial if var.dtype != INT64}
        if not wide and value.inverse_index_map is None and not value.separators:
            return value
        rules: Rules = {IntImm: _widen, Cast: _widen}
        return rewrite(IndexMap(value.initial, value.final), rules, replacing=wide)
    if not callable(value):
        raise Unsuitable
    from inspect import signature

    params = tuple(map(build.variable, signature(value).parameters))
    results = value(*params)
    indices = map(to_expr, results if isinstance(results, Sequence) else [results])
    return IndexMap(params, tuple(build.cast(index, INT64) for index in indices))


def _to_number(value: object) -> object:
    return _to_int(value) if isinstance(_plain(value), int) else _to_float(value)


def _to_int_or_ints(value: object) -> object:
    return _to_each(_to_int)(value) if isinstance(value, Sequence | Tuple | ShapeExpr) else _to_int(value)


_ATTRIBUTE_KINDS = {
    "int": AttributeKind("a constant integer", _to_int),
    "float": AttributeKind("a constant number", _to_float),
    "int | float": AttributeKind("a constant number", _to_number),
    "bool": AttributeKind("True or False", _to_bool),
    "str": AttributeKind("a string", _to_str),
    "Ints": AttributeKind("a list of constant integers", _to_each(_to_int)),
    "int | Ints": AttributeKind("a constant integer or a list of them", _to_int_or_ints),
    "tuple[float, ...]": AttributeKind("a list of constant numbers", _to_each(_to_float)),
    "DType": AttributeKind('a dtype such as "float32"', _to_known_dtype),
    "DType | None": AttributeKind('a dtype such as "float32"', to_dtype),
    "IndexMap": AttributeKind("a function from indices to indices", _to_index_map),
}


def attribute_kind(annotation: str) -> AttributeKind:
    """The kind for an annotation: one above or a `Literal` of strings, perhaps with `| None`."""
    if annotation in _ATTRIBUTE_KINDS:
        return _ATTRIBUTE_KINDS[annotation]
    if annotation.endswith(" | None"):
        kind = attribute_kind(annotation.removesuffix(" | None"))
        return kind._replace(convert=lambda value: None if value is None else kind.convert(value))
    assert annotation.startswith("Literal["), annotation
    choices = re.findall(r"'(\w*)'", annotation)

    def choose(value: object) -> str:
        if (choice := _to_str(value)) not in choices:
            raise Unsuitable
        return choice

    return AttributeKind("one of " + ", ".join(f'"{choice}"' for choice in choices), choose)
