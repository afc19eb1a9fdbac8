"""Finds the symbolic sizes of a signature in its arguments, and checks the rest against them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tvmscript_tx.ir import build as b
from tvmscript_tx.ir.dtype import FLOAT64, INT64, DType
from tvmscript_tx.ir.expr import Add, Binary, Cast, Comparison, Expr, IntImm, Mul, Sub, Var
from tvmscript_tx.ir.intrinsics import FABS
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.stmt import Bind
from tvmscript_tx.ir.traversal import children, find, fold
from tvmscript_tx.tir.transform.binder.checks import Checks
from tvmscript_tx.tir.transform.binder.messages import describe


class Size(NamedTuple):
    """A dimension, a stride or an offset: what the signature says, and what the argument has."""

    declared: Expr
    actual: Expr  # An int64.
    path: str
    position: int
    moot: Expr = b.FALSE  # Where this holds, any value would do, as for the stride of an axis of one.
    signed: bool = False


class Linear(NamedTuple):
    """`factor * var + offset`. A constant has no `var`."""

    var: Var | None
    factor: int
    offset: int


class Sizes:
    """The variables that are bound so far. `known` says where each came from, in a message's words."""

    def __init__(self, checks: Checks) -> None:
        self.known: dict[Var, str] = {}
        self._checks = checks
        self._settled: set[tuple[int, str]] = set()

    def take_parameter(self, param: Var) -> None:
        self.known[param] = param.name

    def bind_bare(self, sizes: Iterable[Size]) -> None:
        """Define each variable that is a size all by itself, at its first appearance that is not moot."""
        appearances: dict[Var, list[Size]] = {}
        for size in sizes:
            if (var := _bare(size.declared)) is not None and var not in self.known:
                appearances.setdefault(var, []).append(size)
        for var, (first, *later) in appearances.items():
            value, is_open = first.actual, first.moot
            for size in later:
                value = b.select(b.all_of([is_open, b.negation(size.moot)]), size.actual, value)
                is_open = b.all_of([is_open, size.moot])
            self._require_fit(first, value, var.dtype)
            self._define(var, first, value, first.path)

    def solve(self, sizes: Iterable[Size]) -> None:
        """Define each remaining variable from the first `factor * var + offset` that has it."""
        for size in sizes:
            form = _linear(size.declared)
            if form is None or form.var is None or form.var in self.known:
                continue
            _, factor, offset = form
            head, value = f"Invalid {size.path}", b.sub(size.actual, offset)
            text = f"({size.path} {'-' if offset > 0 else '+'} {abs(offset)})" if offset else size.path
            if factor != 1:
                exact = b.eq(b.floormod(value, factor), 0)
                self._checks.require(exact, head, size.position, f"{text} to be divisible by {factor}")
                value, text = b.floordiv(value, factor), f"({text} // {factor})"
            if not size.signed and (offset > 0 or factor < 0):
                tail = f"{form.var.name} = {text} to be non-negative"
                self._checks.require(b.ge(value, 0), head, size.position, tail)
            self._require_fit(size, size.actual, size.declared.dtype)
            if form.var.dtype != size.declared.dtype or (abs(factor) == 1 and offset < 0):
                self._require_fit(size, value, form.var.dtype)
            self._define(form.var, size, value, text)

    def check_repeated(self, sizes: Iterable[Size]) -> None:
        """Check the sizes that are a variable which something else defined."""
        self.check_rest([size for size in sizes if _bare(size.declared) is not None])

    def check_rest(self, sizes: Sequence[Size]) -> None:
        """Check every size that has neither defined a variable nor been checked."""
        for size in sizes:
            if (size.position, size.path) in self._settled:
                continue
            self._settled.add((size.position, size.path))
            wide = _widen(size.declared)
            equal = b.any_of([size.moot, b.all_of([b.eq(size.actual, wide), *map(_fits, find(wide, Mul))])])
            expected = describe(size.declared, self.known)
            if _bare(size.declared) is not None:
                self._checks.require(equal, f"Mismatched {size.path}", size.position, f"to match {expected}")
                continue
            self._checks.require(equal, f"Invalid {size.path}", size.position, expected)
            if not isinstance(size.declared, IntImm):
                self._require_fit(size, size.actual, size.declared.dtype)

    def _define(self, var: Var, size: Size, value: Expr, text: str) -> None:
        self._checks.add(Bind(b.cast(value, var.dtype), var))
        self.known[var] = text
        self._settled.add((size.position, size.path))

    def _require_fit(self, size: Size, value: Expr, dtype: DType) -> None:
        low, high = dtype.limits
        above = [b.ge(value, low)] if size.signed and dtype != INT64 else []
        below = [b.le(value, high)] if dtype.bits < 64 else []
        tail = f"to fit in {dtype}; declare the size as int64"
        self._checks.require(b.all_of(above + below), f"Invalid {size.path}", size.position, tail)


def _bare(declared: Expr) -> Var | None:
    form = _linear(declared)
    return form.var if form is not None and (form.factor, form.offset) == (1, 0) else None


def _linear(declared: Expr) -> Linear | None:
    def combine(node: Node, parts: list[Linear | None]) -> Linear | None:
        if isinstance(node, IntImm):
            return Linear(None, 0, node.value)
        if isinstance(node, Var) and node.dtype.is_integer:
            return Linear(node, 1, 0)
        if isinstance(node, Cast) and node.dtype.is_integer and node.dtype.bits >= node.value.dtype.bits:
            return parts[0]
        if not isinstance(node, Add | Sub | Mul) or (left := parts[0]) is None or (right := parts[1]) is None:
            return None
        both = left.var is not None and right.var is not None
        if both and (isinstance(node, Mul) or left.var is not right.var):
            return None
        if isinstance(node, Mul):
            factor, offset = (
                left.factor * right.offset + right.factor * left.offset,
                left.offset * right.offset,
            )
        else:
            sign = 1 if isinstance(node, Add) else -1
            factor, offset = left.factor + sign * right.factor, left.offset + sign * right.offset
        var = right.var if left.var is None else left.var
        return Linear(var if factor else None, factor, offset)

    return fold(declared, combine)


def _fits(product: Mul) -> Expr:
    """Whether a product is within int64."""
    estimate = b.mul(b.cast(product.a, FLOAT64), b.cast(product.b, FLOAT64))
    return b.lt(b.call(FABS, estimate), 2.0**63)


def _widen(declared: Expr) -> Expr:
    """A size computed in int64, so that a narrow one cannot pass by overflowing."""

    def is_arithmetic(node: Expr) -> bool:
        if isinstance(node, Cast):
            return node.value.dtype.is_integer and node.dtype.bits >= node.value.dtype.bits
        return isinstance(node, Binary) and not isinstance(node, Comparison) and node.dtype.kind == "int"

    def combine(node: Expr, parts: list[Expr]) -> Expr:
        if isinstance(node, Binary) and parts:
            return b.binary(type(node), *parts)
        return parts[0] if parts else b.cast(node, INT64)

    return fold(declared, combine, lambda node: children(node) if is_arithmetic(node) else ())
