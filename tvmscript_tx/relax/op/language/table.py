"""How one of the language's own operators is declared: by the function that scripts call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.attrs import NO_ATTRS, FrozenMap
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.operators import Effect, define_operator
from tvmscript_tx.ir.relax import EXTERN_FUNC_TYPE, AnyType, ExternFunc, Tuple
from tvmscript_tx.ir.relax_operator import Arguments, LanguageOperator, Trait
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.relax.convert import describe_value, to_expr, to_type
from tvmscript_tx.relax.inference import attach_type, callee_name, tuple_item
from tvmscript_tx.relax.op.registry import CALLABLES

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Expr])


class Parts(NamedTuple):
    """A call, but for its operator."""

    args: Sequence[Expr] = ()
    ty_args: Sequence[Type] = ()
    attrs: Mapping[str, object] = NO_ATTRS


def in_order(call: Call) -> Arguments:
    return Arguments(call.args, call.attrs)


def _give_operand(site: object, operand: object) -> object:
    return operand


def operator(
    spelling: str,
    infer: Callable[[Call], Type],
    arguments: Callable[[Call], Arguments] = in_order,
    *,
    run: Callable[..., object] | None = None,
    effect: Effect = Effect.PURE,
    traits: Trait = Trait.NONE,
    kernel_arguments: Callable[[Call], Sequence[Expr]] | None = None,
) -> Callable[[Callable[P, Parts]], Callable[P, Call]]:
    """Define `relax.<spelling>` from a function that takes a script's arguments.

    `run` is its meaning. One with the trait `IDENTITY` needs none, and a `DISTRIBUTED` one has none.
    """
    if Trait.IDENTITY in traits:
        run = _give_operand

    def define(parts: Callable[P, Parts]) -> Callable[P, Call]:
        entry = LanguageOperator(
            spelling, parts.__doc__ or "", effect, infer, arguments, kernel_arguments, traits, run
        )
        op = define_operator(f"relax.{spelling}", entry)

        @wraps(parts)
        def call(*args: P.args, **keywords: P.kwargs) -> Call:
            operands, ty_args, attrs = parts(*args, **keywords)
            return attach_type(Call(op, tuple(operands), FrozenMap(attrs), tuple(ty_args)))

        parts.__qualname__ = f"R.{spelling}"  # Python names it so when the arguments are wrong.
        return composite(spelling)(call)

    return define


def composite(spelling: str) -> Callable[[F], F]:
    """Offer a function as `R.<spelling>`."""

    def register(function: F) -> F:
        CALLABLES[spelling] = function
        return function

    return register


def to_callee(callee: object) -> Expr:
    """A function value; a string names a packed function."""
    return ExternFunc(callee) if isinstance(callee, str) else to_expr(callee)


def spell_callee(callee: Expr) -> object:
    """The reverse of `to_callee`."""
    return (
        callee.global_symbol if isinstance(callee, ExternFunc) and callee.ty is EXTERN_FUNC_TYPE else callee
    )


def argument_tuple(args: object) -> Tuple:
    """Arguments as one literal tuple, from a sequence, a value of tuple type, or a single value."""
    value = to_expr(args)
    if isinstance(value, Tuple):
        return value
    if isinstance(value.ty, TupleType):
        return Tuple(tuple(tuple_item(value, index) for index in range(len(value.ty.fields))))
    return Tuple((value,))


def to_types(types: object) -> tuple[Type, ...]:
    """`ty_args`, from one type, a sequence of them, or None."""
    if types is None:
        return ()
    return tuple(map(to_type, types)) if isinstance(types, tuple | list) else (to_type(types),)


def require(call: Call, position: int, kind: type[Type], what: str) -> None:
    """Refuse an operand whose type is known and is not of this class."""
    operand = call.args[position]
    if not isinstance(operand.ty, kind | AnyType):
        raise wrong(call, f"expects {what}, but is given {describe_value(operand)}")


def wrong(call: Call, problem: str, help: str | None = None) -> Mistake:
    return Mistake("type-mismatch", f"{callee_name(call.op)} {problem}", help)
