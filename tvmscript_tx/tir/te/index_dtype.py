"""Gives the sizes and the indices of a function one integer dtype."""

from __future__ import annotations

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad, BufferType
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, IntImm, Range, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import Bind, BlockAxis, BufferStore, For
from tvmscript_tx.ir.traversal import Rules, find, rewrite, walk, with_children
from tvmscript_tx.ir.types import PrimType


def set_index_dtype(function: PrimFunc, dtype: DType) -> PrimFunc:
    """Loops, block axes and symbolic sizes get `dtype`. Scalar parameters and stored values keep theirs."""
    indices = {each.var for each in walk(function) if isinstance(each, For | BlockAxis)}
    for ty in find(function, BufferType):
        indices.update(var for extent in ty.shape for var in find(extent, Var) if _is_integer(var))
    retyped = {
        var: build.variable(var.name, dtype) for var in indices - set(function.params) if var.dtype != dtype
    }

    def convert(value: Node) -> Node:
        return build.cast(value, dtype) if isinstance(value, Expr) and _is_integer(value) else value

    def convert_constants(at: tuple[Expr, ...]) -> tuple[Node, ...]:
        return tuple(convert(index) if isinstance(index, IntImm) else index for index in at)

    rules: Rules = {
        e.Cast: lambda cast: cast.value if cast.value.dtype == cast.dtype else cast,
        e.Binary: lambda both: (
            both if both.a.dtype == both.b.dtype else type(both)(*build.match_dtypes(both.a, both.b))
        ),
        e.Choice: _match_choice,
        BufferType: lambda ty: ty.replace(shape=tuple(map(convert, ty.shape))),
        **dict.fromkeys((Range, For, BlockAxis), lambda parent: with_children(parent, convert)),
        **dict.fromkeys((BufferLoad, BufferStore), lambda x: x.replace(indices=convert_constants(x.indices))),
    }
    return rewrite(rewrite(function, _PIN_DTYPES), rules, replacing=retyped)


def _is_integer(value: Expr) -> bool:
    return isinstance(value.ty, PrimType) and value.dtype.is_integer and not value.dtype.is_vector


def _match_choice(choice: e.Choice) -> Expr:
    if choice.true_value.dtype == choice.false_value.dtype:
        return choice
    return type(choice)(choice.condition, *build.match_dtypes(choice.true_value, choice.false_value))


def _pin(value: Node) -> Node:
    """A cast that does nothing yet, and converts the value back if its dtype changes."""
    return e.Cast(value.dtype, value) if isinstance(value, Expr) and _is_integer(value) else value


_PIN_DTYPES: Rules = {
    **dict.fromkeys((e.Call, e.Ramp, e.Broadcast), lambda parent: with_children(parent, _pin)),
    **dict.fromkeys((e.Let, Bind, BufferStore), lambda parent: parent.replace(value=_pin(parent.value))),
}
