"""What the normaliser and the printer ask of a Relax operator's table entry."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, cast

from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.operators import Effect, Op, Operator
from tvmscript_tx.ir.relax import Function, If, SeqExpr, TupleGetItem
from tvmscript_tx.ir.types import Type


class Arguments(NamedTuple):
    """A call as a script writes it. Values are nodes, plain Python values, and lists and tuples of those."""

    positional: Sequence[object]
    keywords: Mapping[str, object]


class RelaxOperator(Operator, Protocol):
    """An operator named `relax.*`. A call of it is pure unless its effect is `Effect.OPAQUE`."""

    def infer_call(self, call: Call) -> Type:
        """The type of a call whose arguments have theirs. Raises `Mistake` if the call is wrong."""

    def arguments(self, call: Call) -> Arguments:
        """What to pass to `R.<spelling>` to get `call` again."""


class LanguageOperator(NamedTuple):
    """An operator that calls, allocates or moves. It sees devices and meshes, as tensor operators do not."""

    spelling: str
    doc: str
    effect: Effect
    infer_call: Callable[[Call], Type]
    arguments: Callable[[Call], Arguments]
    kernel_arguments: Callable[[Call], Sequence[Expr]] | None = None
    """If `call.args[0]` is a TensorIR function: what it is passed, with variables for the new results."""


def relax_operator(callee: Expr) -> RelaxOperator | None:
    """The table entry of `callee`, if it is one of Relax's operators."""
    if type(callee) is Op and callee.name.startswith("relax."):
        return cast(RelaxOperator, callee.definition)
    return None


def is_computation(expr: object) -> bool:
    """Whether normal form binds `expr` to a variable. A call of a scalar intrinsic stays in its place."""
    if type(expr) is Call:
        return type(expr.op) is not Op or expr.op.name.startswith("relax.")
    return type(expr) in (TupleGetItem, If, Function, SeqExpr)


def reused_arguments(call: Call, count: int) -> Sequence[int]:
    """For each of the `count` results of a call, the argument that it overwrites, or -1 if it is new."""
    indices: Sequence[int] = call.attrs.get("inplace_indices") or [-1] * count
    return indices
