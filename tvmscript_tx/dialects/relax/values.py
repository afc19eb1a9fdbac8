"""Relax's values as scripts see them, and the boundary between those and the IR.

A scalar is TensorIR's own `Value`, so that arithmetic on sizes is the same in both dialects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from itertools import chain, repeat
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple, NoReturn, cast

from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.builder.frames import GlobalFunction
from tvmscript_tx.diagnostics import Fix, Mistake
from tvmscript_tx.dialects.relax.places import to_mesh, to_vdevice
from tvmscript_tx.dialects.relax.types import TypeValue, is_constructor, to_type
from tvmscript_tx.dialects.tir.values import DTypeName, Value
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.types import PrimType, Type
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.op.overloading import apply_overload, call_value, items_of, known_items
from tvmscript_tx.relax.op.registry import ADAPTERS, apply_operator


class PendingCast(NamedTuple):
    """The result of `R.match_cast`, which means something only as a whole statement."""

    value: Expr
    ty: Type


class RelaxValue(Value):
    """A tensor, a tuple, a shape, a function, or a computation of any type that is not yet bound."""

    __slots__ = ()
    may_be_tensor = True

    def field(self, name: str) -> object:
        ty = self.node.ty
        if name in ("ty", "struct_info"):
            return TypeValue(ty)
        if name == "dtype":
            return ty.dtype or _Inspected(self.node)
        if name in ("shape", "ndim") and getattr(ty, name, None) not in (None, -1):
            return getattr(TypeValue(ty), name)
        if name in ("shape", "strides"):
            return _Inspected(self.node, "shape_i" if name == "shape" else "stride_i")
        if name in ("ndim", "byte_offset", "elem_offset"):
            return _inspect(name, self.node)
        return super().field(name)

    if not TYPE_CHECKING:  # `Value` declares these for scalars.
        ty = property(lambda self: self.field("ty"))
        dtype = property(lambda self: self.field("dtype"))

    def apply_operator(self, name: str, *operands: object) -> Value:
        nodes = list(map(unwrap_values, operands))
        if not all(isinstance(each.ty, PrimType) for each in nodes if isinstance(each, Expr)):
            is_known = all(isinstance(each, Expr | int | float) for each in nodes)
            return wrap_node(apply_overload(name, *nodes)) if is_known else cast(Value, NotImplemented)
        return super().apply_operator(name, *operands)

    def astype(self, dtype: object) -> Value:
        if isinstance(self.node.ty, PrimType):
            return super().astype(dtype)
        return wrap_node(apply_operator("astype", self.node, dtype))

    def __getitem__(self, key: object) -> Value:
        position = unwrap_values(key)
        position = getattr(position, "value", position)
        if not isinstance(position, int):
            raise Mistake(
                "wrong-indices",
                "only a tuple takes an index in Relax, and that must be a constant",
                "take part of a tensor with `R.take` or `R.strided_slice`",
            )
        if (known := known_items(self.node)) is not None and -len(known) <= position < len(known):
            return wrap_node(known[position])
        return wrap_node(tuple_item(self.node, position))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        advice = "make a new one, with `R.scatter_elements`, `R.slice_scatter` or `R.where`"
        raise Mistake("unsupported-syntax", "a Relax value cannot be changed", advice)

    def __iter__(self) -> Iterator[Value]:
        return map(wrap_node, items_of(self.node))

    def __len__(self) -> int:
        return len(items_of(self.node))

    def __call__(self, *args: object, **keywords: object) -> Value:
        if keywords:
            raise Mistake(
                "wrong-arguments", "a Relax function takes no keyword arguments", "pass them by position"
            )
        return wrap_node(call_value(self.node, *map(unwrap_values, args)))

    def __bool__(self) -> NoReturn:
        raise Mistake(
            "not-constant",
            "Python cannot test a value that is known only at run time",
            "test it with an `if` statement of the Relax function, or of an `@R.macro`",
        )

    def __hash__(self) -> int:
        return hash(self.node)


class _Inspected:
    """The dtype, the sizes or the strides of a tensor, where only the running function knows them."""

    def __init__(self, tensor: Expr, per_axis: str | None = None) -> None:
        self._tensor, self._per_axis = tensor, per_axis

    def __getitem__(self, axis: object) -> Value:
        if self._per_axis is None:
            raise Mistake("wrong-indices", "a dtype takes no index")
        return _inspect(self._per_axis, self._tensor, unwrap_values(axis))

    def __iter__(self) -> NoReturn:
        raise Mistake(
            "not-constant", "these sizes are known only at run time", "name them with `R.match_cast`"
        )

    def __getattr__(self, name: str) -> Value:
        if self._per_axis is not None or name not in ("type_code", "bits", "lanes"):
            raise AttributeError(f"this is known only at run time, and has no `{name}`")
        return _inspect(f"dtype_{name.removeprefix('type_')}", self._tensor)


def _inspect(field: str, *operands: object) -> Value:
    return wrap_node(apply_operator(f"inspect.tensor_{field}", *operands))


def wrap_node(node: Expr) -> Value:
    """A node as a script's value. A call gets the position of the statement that makes it."""
    if type(node) is Call and node.span is None and (span := current_span()):
        node = Call(node.op, node.args, node.attrs, node.ty_args, node.ty, span=span)
    return Value(node) if not is_computation(node) and isinstance(node.ty, PrimType) else RelaxValue(node)


def unwrap_values(value: object) -> object:
    """What a script passes, with its values as nodes: also in sequences, dicts and the results of lambdas."""
    if isinstance(value, Value):
        return value.node
    if value is None or isinstance(value, int | str | Node):
        return value
    if isinstance(value, PendingCast):
        raise Mistake("misplaced", "`R.match_cast` is not an operand", "assign it to a name first")
    if type(value) is tuple or type(value) is list:
        return type(value)(map(unwrap_values, value))
    if isinstance(value, GlobalFunction):
        return value.var
    if isinstance(value, Mapping):
        return {key: unwrap_values(item) for key, item in value.items()}
    if isinstance(value, TypeValue) or is_constructor(value):
        return to_type(value)
    if isinstance(value, DTypeName):
        return value.named_dtype
    return _on_nodes(value) if isinstance(value, FunctionType) else value


def _on_nodes(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function)
    def call(*nodes: Expr) -> object:
        return unwrap_values(function(*map(wrap_node, nodes)))

    return call


CLASSIC_KEYWORDS = {
    "out_sinfo": "out_ty",
    "sinfo_args": "ty_args",
    "type_args": "ty_args",
    "struct_info": "ty",
}
_PLACES: dict[str, Callable[[str], object]] = {"dst_vdevice": to_vdevice, "device_mesh": to_mesh}
"""The parameters for which a script names something of its module."""


def _resolve(parameter: str, value: object) -> object:
    return (
        _PLACES[parameter](value) if isinstance(value, str) and parameter in _PLACES else unwrap_values(value)
    )


def _advise_on_number(mistake: Mistake, args: Sequence[object]) -> None:
    """`R.add(x, 1)` fails on the dtype that the number is given."""
    numbers = [each for each in args if type(each) in (int, float)]
    dtypes = [each.node.ty.dtype for each in args if isinstance(each, RelaxValue)]
    if mistake.code == "type-mismatch" and len(args) == 2 and numbers and dtypes and dtypes[0]:
        constant = f'R.const({numbers[0]!r}, "{dtypes[0]}")'
        mistake.help, mistake.fix = f"write `{constant}`", Fix.replace(repr(numbers[0]), constant)


def for_scripts(function: Callable[..., Expr]) -> Callable[..., object]:
    """A function of nodes as one of a script's values. Outside a script, it gives the node itself."""
    code = getattr(getattr(function, "__wrapped__", None), "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()

    @wraps(function, updated=())
    def call(*args: object, **keywords: object) -> object:
        renamed = {CLASSIC_KEYWORDS.get(key, key): _resolve(key, value) for key, value in keywords.items()}
        try:
            node = function(*map(_resolve, chain(names, repeat("")), args), **renamed)
        except Mistake as mistake:
            _advise_on_number(mistake, args)
            raise
        return node if IRBuilder.active() is None else wrap_node(node)

    return call


ADAPTERS[Value] = for_scripts  # So that `relax.op.add` means `R.add` within a script.
