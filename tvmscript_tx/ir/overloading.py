"""Python's operators, declared once for nodes and for everything that stands for one.

Each operator goes by the name that the operator table gives it, such as `add` or `less_equal`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

if TYPE_CHECKING:
    from tvmscript_tx.ir.expr import Expr

R = TypeVar("R")

Meaning = Literal["scalar", "relax", "te", "index_map", "type"]
MEANINGS: dict[Meaning, Callable[..., Any]] = {}
"""Carries out a node's operator or method, given its name and operands. Higher packages add theirs."""


def _unary(name: str) -> Callable[[Operators[R]], R]:
    return lambda self: self.apply_operator(name, self)


def _binary(name: str) -> Callable[[Operators[R], object], R]:
    return lambda self, other: self.apply_operator(name, self, other)


def _reflected(name: str) -> Callable[[Operators[R], object], R]:
    return lambda self, other: self.apply_operator(name, other, self)


class Operators(Generic[R]):
    """An expression, or what stands for one, such as a script's value. Its operators give an `R`."""

    __slots__ = ()
    __array_ufunc__ = None  # So that a NumPy scalar on the left leaves the operation to us.

    def as_operand(self) -> Expr:
        """The node that this stands for."""
        raise NotImplementedError

    def apply_operator(self, name: str, *operands: object) -> R:
        """The operator `name` on `operands`, of which this is one; `NotImplemented` if another is foreign."""
        raise NotImplementedError

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("floor_mod"), _reflected("floor_mod")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __matmul__ = _binary("matmul")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __neg__, __invert__, __abs__ = _unary("negative"), _unary("bitwise_not"), _unary("abs")

    def equal(self, other: object) -> R:
        """The comparison `self == other`."""
        return self.apply_operator("equal", self, other)

    def astype(self, dtype: object) -> R:
        """This scalar or tensor, converted to `dtype`."""
        raise NotImplementedError


def build_operator(kind: Meaning, name: str, *operands: object) -> Any:
    if kind not in MEANINGS:
        if kind == "index_map":
            raise TypeError(f"for `IndexMap.{name}`, import `tvmscript_tx.analysis` first")
        raise TypeError(f"`{name}` takes scalars; for Relax's values, import `tvmscript_tx.relax` first")
    return MEANINGS[kind](name, *operands)
