"""Layers that become private functions of their own, in the place of inlined code."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.relax import Function, MatchCast, SeqExpr, ShapeExpr, TensorType
from tvmscript_tx.ir.traversal import find, free_vars, substitute
from tvmscript_tx.ir.types import PrimType, TupleType
from tvmscript_tx.nn.tensor import Tensor, require_builder, unwrap, wrap_nested
from tvmscript_tx.relax.block_builder import normaliser_of
from tvmscript_tx.relax.convert import to_expr
from tvmscript_tx.relax.op.overloading import call_value
from tvmscript_tx.relax.types import definable_sizes, find_variables


class SubroutineMixin:
    """With `define_subroutine`, `forward` calls a function of its tensor arguments and then its weights.

    Every call is traced, and layers share a function only if their traces are equal.
    """

    define_subroutine = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if inspect.isfunction(forward := vars(cls).get("forward")):
            setattr(cls, "forward", _allow_outlining(forward))  # noqa: B010

    def parameters(self) -> Iterable[Tensor | Var]:
        raise NotImplementedError


def _allow_outlining(forward: Callable[..., object]) -> Callable[..., object]:
    @wraps(forward)
    def call(self: SubroutineMixin, *args: object, **keywords: object) -> object:
        if not self.define_subroutine:
            return forward(self, *args, **keywords)
        return _outline(self, forward, inspect.signature(forward).bind(self, *args, **keywords))

    return call


def _outline(layer: SubroutineMixin, forward: Callable[..., object], bound: inspect.BoundArguments) -> object:
    builder = require_builder()
    arguments: dict[Var, Expr] = {}  # By the variable that stands for each in the trace.
    for name, given in bound.arguments.items():
        if isinstance(value := unwrap(given), Expr) and isinstance(value.ty, TensorType | TupleType):
            arguments[param := Var(name, value.ty)] = value
            bound.arguments[name] = Tensor(_expr=param) if isinstance(given, Tensor) else param
    arguments |= {var: var for var in unwrap(list(layer.parameters()))}

    normaliser, is_dataflow = normaliser_of(builder), builder.current_block_is_dataflow()
    with normaliser.unwind_on_exit():
        normaliser.begin_scope(arguments)
        normaliser.begin_block(is_dataflow)
        returned = forward(*bound.args, **bound.kwargs)
        result = to_expr(unwrap(returned))
        result = builder.emit_output(result) if is_dataflow else normaliser.normalize_argument(result)
        body = SeqExpr((normaliser.end_block(),), result)

    _add_captured(arguments, body)
    params = {var: Var(var.name, var.ty) for var in arguments}  # A packed weight is a dataflow variable.
    function = Function(tuple(params.values()), substitute(body, params))
    sizes = {size: size.replace() for var in arguments for size in definable_sizes(var.ty)}
    function = substitute(function, sizes)
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(layer).__name__).lower()
    call = call_value(builder.add_func(function, name), *arguments.values())
    return call if isinstance(returned, Expr) else wrap_nested(call, name)


def _add_captured(arguments: dict[Var, Expr], body: Expr) -> None:
    """Pass what the trace uses besides: other values, and one shape of the sizes that no type defines."""
    used = free_vars(body)
    arguments |= {var: var for var in used if var not in arguments and not isinstance(var.ty, PrimType)}
    used += [size for var in arguments for size in find_variables(var.ty)]
    patterns = [*arguments, *(cast.var for cast in find(body, MatchCast))]
    defined = {size for var in patterns for size in definable_sizes(var.ty)}
    if sizes := [var for var in dict.fromkeys(used) if isinstance(var.ty, PrimType) and var not in defined]:
        shape = ShapeExpr(tuple(sizes))
        arguments[Var("sizes", shape.ty)] = shape
