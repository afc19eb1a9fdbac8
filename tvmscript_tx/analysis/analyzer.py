"""`Analyzer`: index arithmetic for a program's own questions, with TVM's methods.

As in TVM, and as for sizes here, its answers hold where no signed value overflows.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Expr, Range, Var

_INFINITY = 2**63 - 1


class _Bound(NamedTuple):
    min_value: int
    max_value: int


class ConstIntBound(_Bound):
    """Both ends are included."""

    POS_INF, NEG_INF = _INFINITY, -_INFINITY


class Analyzer:
    """Simplifies and proves, with what it has been told about variables."""

    def __init__(self) -> None:
        self._facts = SIZE_FACTS

    def bind(self, var: Var, expr: Range | Expr | int, allow_override: bool = False) -> None:
        """`var` has this value, or lies in this range."""
        if isinstance(expr, Range):
            self._facts = self._facts.with_range(_expr(var), expr.start, build.add(expr.start, expr.extent))
        else:
            self._facts = self._facts.with_value(_expr(var), build.cast(_expr(expr), var.dtype))

    def update(self, var: Var, info: ConstIntBound, override: bool = False) -> None:
        self._facts = self._facts.with_range(_expr(var), info.min_value, info.max_value + 1)

    @contextmanager
    def constraint_scope(self, constraint: Expr | bool) -> Iterator[None]:
        outer = self._facts
        self._facts = outer.assuming(_expr(constraint))
        try:
            yield
        finally:
            self._facts = outer

    def simplify(self, expr: Expr | int, steps: int = 2) -> Expr:
        """There is one normal form, so `steps` changes nothing."""
        return self._facts.simplify(_expr(expr))

    rewrite_simplify = canonical_simplify = simplify

    def can_prove(self, expr: Expr | bool, strength: object = None) -> bool:
        return self._facts.proves(_expr(expr))

    def can_prove_equal(self, lhs: Expr | int, rhs: Expr | int) -> bool:
        return self._facts.equal(*build.match_dtypes(_expr(lhs), _expr(rhs)))

    def const_int_bound(self, expr: Expr | int) -> ConstIntBound:
        ends = self._facts.interval(_expr(expr))
        return ConstIntBound(*(int(min(max(end, -_INFINITY), _INFINITY)) for end in ends))


def _expr(value: object) -> Any:
    """A script's value wraps its node, and `a == b` stands for one."""
    node = value.as_operand() if hasattr(value, "as_operand") else value
    if not isinstance(node, Expr | int | float):
        raise TypeError(f"expected an expression or a number, not {value!r}")
    return build.as_expr(node)
