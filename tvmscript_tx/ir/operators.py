"""Operators: the record that describes one, and the node that calls refer to it by."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.node import node, note
from tvmscript_tx.ir.types import MISSING_TYPE, Type


class Effect(IntEnum):
    """What a call may do besides giving its value."""

    PURE = 0
    READS = 1
    OPAQUE = 2


class Operator(Protocol):
    """What every table entry says about its operator. Each dialect's entries say more."""

    @property
    def spelling(self) -> str:
        """Its name in a script, after the namespace: `exp`, `nn.relu`."""

    @property
    def effect(self) -> Effect: ...

    @property
    def doc(self) -> str: ...


class Intrinsic(NamedTuple):
    """A TensorIR operator. It runs on a CPU if it has `lower`, or is `native` to the code generator."""

    spelling: str
    doc: str
    infer: Callable[[Sequence[Expr]], Type] | None = None
    """Checks the arguments and gives the result's type. None where the script states that type."""
    effect: Effect = Effect.PURE
    lower: Callable[[Call], Expr] | None = None
    """The same value from simpler IR."""
    native: bool = False
    elementwise: bool = False
    """On vectors, it works on each lane by itself."""


@node
class Op(Expr):
    """A reference to an operator. There is one for each name, and it is a leaf."""

    name: str
    definition: Operator = note()

    @property
    def ty(self) -> Type:
        return MISSING_TYPE

    @staticmethod
    def get(name: str) -> Op:
        """The operator of this full name, such as `relax.add`."""
        if name not in _OPERATORS:
            guess = nearest(name, _OPERATORS)
            raise Mistake(
                "unknown-name", f"there is no operator {name!r}", guess and f"did you mean {guess!r}?"
            )
        return _OPERATORS[name]


_OPERATORS: dict[str, Op] = {}


def define_operator(name: str, definition: Operator) -> Op:
    """Add an operator under a full name that no other has."""
    if name in _OPERATORS:
        raise ValueError(f"the operator {name!r} is already defined")
    _OPERATORS[name] = op = Op(name, definition)
    return op


def defined_operators() -> list[Op]:
    return list(_OPERATORS.values())
