"""Makes explicit the casts that annotations imply."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    Function,
    MatchCast,
    SeqExpr,
    as_sequence,
)
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.relax.relations import Fit, fit
from tvmscript_tx.relax.types import find_variables


def bindings_of(body: SeqExpr) -> list[Binding]:
    """The bindings in order. One whose annotation says more than its value's type becomes a cast."""
    return [_make_cast_explicit(binding) for block in body.blocks for binding in block.bindings]


def _make_cast_explicit(binding: Binding) -> Binding:
    value, var = binding.value, binding.var
    if isinstance(binding, MatchCast) or isinstance(value, Function) or fit(var.ty, value.ty) is Fit.ALWAYS:
        return binding
    return MatchCast(value=value, ty=var.ty, var=var, span=binding.span)


def uses(node: Node) -> Iterator[Var]:
    """The variables that `node` mentions, and those that their types do."""
    for var in find(node, Var):
        yield var
        yield from find_variables(var.ty)


def cast_result(function: Function) -> SeqExpr:
    """The function's body, with a cast of its result if the annotation says more than the types prove."""
    body = as_sequence(function.body)
    if fit(function.ret_ty, body.body.ty) is Fit.ALWAYS:
        return body
    result = Var("result", function.ret_ty)
    cast = MatchCast(value=body.body, ty=function.ret_ty, var=result, span=function.span)
    return SeqExpr((*body.blocks, BindingBlock((cast,))), result, span=body.span)
