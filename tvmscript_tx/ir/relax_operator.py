"""The record of a Relax operator. Passes ask it for traits, and never for its name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Flag, IntEnum, auto
from typing import NamedTuple, Protocol, cast

from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.operators import Effect, Op, Operator
from tvmscript_tx.ir.relax import Function, If, SeqExpr, TupleGetItem
from tvmscript_tx.ir.types import Type


class Trait(Flag):
    """What holds of every call of an operator."""

    NONE = 0
    COMPUTES = auto()
    """It is a tensor operator: a pure function of its operands, which can be folded."""
    VIEW = auto()
    """Its result may share the memory of its first operand."""
    IDENTITY = auto()
    """On one CPU it gives its operand."""
    COMMUTATIVE = auto()
    """It is a sum or a product, so a pattern matches its two operands in either order."""
    OVERWRITES = auto()
    """It may change an argument, even if it counts as pure."""
    DESTINATION_PASSING = auto()
    """Its results are allocated first, and passed to `args[0]` after the inputs in `args[1]`."""
    ALLOCATES = auto()
    """It gives memory for others to write, so two equal calls are not one value."""
    DATA_DEPENDENT = auto()
    """The elements of its operands decide its shape or its steps."""
    INTERPRETED = auto()
    """It needs the values themselves, so it never becomes native code."""
    DISTRIBUTED = auto()
    """It needs several workers, so it cannot run."""


class OpPattern(IntEnum):
    """How a result reads its operands, which decides what it fuses with. Numbered as in TVM."""

    ELEMWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    COMM_REDUCE = 3
    OUT_ELEMWISE_FUSABLE = 4
    TUPLE = 7
    OPAQUE = 8


class Arguments(NamedTuple):
    """A call as a script writes it. Values are nodes, plain Python values, and lists and tuples of those."""

    positional: Sequence[object]
    keywords: Mapping[str, object]


class RelaxOperator(Operator, Protocol):
    """An operator named `relax.*`. A call of it is pure unless its effect is `Effect.OPAQUE`."""

    @property
    def traits(self) -> Trait: ...

    @property
    def op_pattern(self) -> OpPattern: ...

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
    traits: Trait = Trait.NONE
    run: Callable[..., object] | None = None
    """Its meaning, from a `CallSite` and the operands' values; see `relax.interpreter`."""
    op_pattern: OpPattern = OpPattern.OPAQUE


def relax_operator(callee: Expr) -> RelaxOperator | None:
    """The table entry of `callee`, if it is one of Relax's operators."""
    if type(callee) is Op and callee.name.startswith("relax."):
        return cast(RelaxOperator, callee.definition)
    return None


def has_trait(call: Call, trait: Trait) -> bool:
    """Whether `call` is of an operator that has `trait`, or any of a union. A function has none."""
    operator = relax_operator(call.op)
    return operator is not None and bool(operator.traits & trait)


def is_computation(expr: object) -> bool:
    """Whether normal form binds `expr` to a variable. A call of a scalar intrinsic stays in its place."""
    if type(expr) is Call:
        return type(expr.op) is not Op or expr.op.name.startswith("relax.")
    return type(expr) in (TupleGetItem, If, Function, SeqExpr)


def reused_arguments(call: Call, count: int) -> Sequence[int]:
    """For each of the `count` results of a call, the argument that it overwrites, or -1 if it is new."""
    indices: Sequence[int] = call.attrs.get("inplace_indices") or [-1] * count
    return indices
