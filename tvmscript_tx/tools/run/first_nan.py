"""Finds the line that first makes a NaN, by running an unscheduled copy that checks every float it keeps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TypeVar

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.driver.compile import compile
from tvmscript_tx.ir import build, relax, stmt
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Call, Expr, IntImm, Shuffle, StringImm, Var
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.intrinsics import ISNAN
from tvmscript_tx.ir.traversal import rewrite
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.loading.scripts import EntryPoint
from tvmscript_tx.relax.op.language.calls import call_pure_packed
from tvmscript_tx.relax.packed import register_func
from tvmscript_tx.tools.run.arguments import Arguments
from tvmscript_tx.tools.run.calls import has_nan

_OBSERVER = "tvmscript_tx.refuse_nan"
_MARK = "NaN at site "
_Function = TypeVar("_Function", bound=BaseFunc)


def find_first_nan(target: EntryPoint, weights: str | None, arguments: Arguments) -> Diagnostic | None:
    """None if no line keeps a NaN when the loops run as written. The call may change `arguments`."""
    probes = _Probes()
    if isinstance(target.ir, IRModule):
        functions = {key: probes.instrument(function) for key, function in target.ir.functions.items()}
        checked: IRModule | BaseFunc = target.ir.replace(functions=functions)
    else:
        checked = probes.instrument(target.ir)
    register_func(_OBSERVER, _refuse_nan)
    try:
        compile(checked, weights, schedule=False, threads=1)[target.symbol](*arguments.values.values())
    except (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError) as error:
        if found := re.search(rf"{_MARK}(\d+)", str(error)):
            span, what = probes.sites[int(found[1])]
            advice = "look for 0 / 0, inf - inf, 0 * inf, or the root or logarithm of a negative number"
            message = f"the first NaN is made here, in {what}"
            return Diagnostic("made-nan", message, span, advice, severity="warning")
    return None


def _refuse_nan(value: object, mark: str) -> object:
    if has_nan([value]):
        raise FloatingPointError(mark)
    return value


class _Probes:
    """Adds the checks, and keeps the position of each."""

    def __init__(self) -> None:
        self.sites: list[tuple[Span, str]] = []

    def instrument(self, function: _Function) -> _Function:
        if isinstance(function, PrimFunc):
            kinds = (stmt.BufferStore, stmt.Bind, stmt.Return)
            rules = dict.fromkeys(kinds, self._check_statement)
            return rewrite(function, {**rules, stmt.Seq: lambda body: stmt.sequence(*body.stmts)})
        return rewrite(function, {relax.BindingBlock: self._check_block})

    def _mark(self, span: Span, what: str) -> StringImm:
        self.sites.append((span, what))
        return StringImm(f"{_MARK}{len(self.sites) - 1}")

    def _check_statement(self, node: stmt.BufferStore | stmt.Bind | stmt.Return) -> stmt.Stmt:
        value = node.value
        # What a pass wrote has no position, and the Relax line that calls it is named instead.
        if value is None or node.span is None or not isinstance(value.ty, PrimType):
            return node
        if not value.dtype.is_float or value.dtype.scalable:
            return node
        what = "the result"
        if not isinstance(node, stmt.Return):
            what = f"`{node.var.name if isinstance(node, stmt.Bind) else node.buffer.name}`"
        held = build.variable("value", value.dtype)
        mask = node.predicate if isinstance(node, stmt.BufferStore) else None
        lanes = map(_lanes, [build.call(ISNAN, held), *([] if mask is None else [mask])])
        is_nan = build.any_of(map(build.all_of, zip(*lanes, strict=False)))
        check = stmt.Assert(build.negation(is_nan), "RuntimeError", (self._mark(node.span, what),))
        return stmt.sequence(stmt.Bind(value, held, span=node.span), check, node.replace(value=held))

    def _check_block(self, block: relax.BindingBlock) -> relax.BindingBlock:
        return block.replace(
            bindings=tuple(new for old in block.bindings for new in self._check_binding(old))
        )

    def _check_binding(self, binding: relax.Binding) -> Iterator[relax.Binding]:
        """Pass an operator's result through Python. That also keeps it from being fused away."""
        var, value, span = binding.var, binding.value, binding.value.span or binding.span
        if span is None or not isinstance(value, Call) or not _may_hold_floats(value.ty):
            yield binding
            return
        held = Var(var.name, value.ty)
        yield relax.VarBinding(held, value, span=binding.span)
        observed = call_pure_packed(_OBSERVER, held, self._mark(span, f"`{var.name}`"), ty_args=value.ty)
        yield binding.replace(value=observed)


def _lanes(value: Expr) -> list[Expr]:
    if not value.dtype.is_vector:
        return [value]
    return [Shuffle((value,), (IntImm(INT32, lane),)) for lane in range(value.dtype.lanes)]


def _may_hold_floats(ty: Type) -> bool:
    if isinstance(ty, TupleType):
        return any(map(_may_hold_floats, ty.fields))
    return isinstance(ty, relax.TensorType) and (ty.dtype is None or not ty.dtype.is_integer)
