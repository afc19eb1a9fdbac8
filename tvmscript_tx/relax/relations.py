"""How two Relax types relate: whether a value of one fits the other, and what they have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, IntImm, Var
from tvmscript_tx.ir.relax import ANY_TYPE, AnyType, DTensorType, ShapeType, TensorType, ValuedPrimType
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.keys import NoKey, make_key
from tvmscript_tx.relax.types import (
    as_relax_type,
    bare_variable,
    own_sizes,
    same_device,
    shape_values,
    with_sizes,
)


class Fit(IntEnum):
    """Whether a value has a wanted type, from the worst answer to the best."""

    NEVER = 0
    SOMETIMES = 1
    """Both types state a size, and the two agree only for some values of their variables."""
    UNKNOWN = 2
    """Too little is known of the value."""
    ALWAYS = 3


def fit(wanted: Type, actual: Type) -> Fit:
    """Whether a value of type `actual` also has the type `wanted`."""
    if wanted is actual or isinstance(wanted, AnyType):
        return Fit.ALWAYS
    if isinstance(actual, AnyType):
        return Fit.UNKNOWN
    if isinstance(wanted, TensorType) and isinstance(actual, TensorType):
        return _tensor_fit(wanted, actual)
    if isinstance(wanted, ShapeType) and isinstance(actual, ShapeType):
        return _shape_fit(wanted, actual)
    if isinstance(wanted, TupleType) and isinstance(actual, TupleType):
        return _all_fit(wanted.fields, actual.fields)
    if isinstance(wanted, PrimType) and isinstance(actual, PrimType):
        return Fit.ALWAYS if wanted.dtype is actual.dtype else Fit.NEVER
    if isinstance(wanted, FuncType) and isinstance(actual, FuncType):
        return _function_fit(wanted, actual)
    if isinstance(wanted, DTensorType) and isinstance(actual, DTensorType):
        if not structural_equal(wanted.device_mesh, actual.device_mesh):
            return Fit.NEVER
        placed = _fact_fit(wanted.placement or None, actual.placement or None)
        return min(placed, _tensor_fit(wanted.tensor_ty, actual.tensor_ty))
    return Fit.ALWAYS if structural_equal(wanted, actual) else Fit.NEVER


def is_base_of(base: Type, derived: Type) -> bool:
    return fit(base, derived) is Fit.ALWAYS


def _fact_fit(wanted: object, actual: object, unknown: object = None) -> Fit:
    if wanted in (unknown, actual):
        return Fit.ALWAYS
    return Fit.UNKNOWN if actual == unknown else Fit.NEVER


def _all_fit(wanted: Sequence[Type], actual: Sequence[Type]) -> Fit:
    return min(map(fit, wanted, actual), default=Fit.ALWAYS) if len(wanted) == len(actual) else Fit.NEVER


def _tensor_fit(wanted: TensorType, actual: TensorType) -> Fit:
    result = min(_fact_fit(wanted.dtype, actual.dtype), _shape_fit(wanted, actual))
    if wanted.vdevice is None or wanted.vdevice is actual.vdevice:
        return result
    if actual.vdevice is None:
        return min(result, Fit.UNKNOWN)
    if not same_device(wanted.vdevice, actual.vdevice):
        return Fit.NEVER
    return result if wanted.vdevice.memory_scope == actual.vdevice.memory_scope else min(result, Fit.UNKNOWN)


def _shape_fit(wanted: TensorType | ShapeType, actual: TensorType | ShapeType) -> Fit:
    rank = _fact_fit(wanted.ndim, actual.ndim, unknown=-1)
    if rank is Fit.NEVER:
        return rank
    ours, theirs = shape_values(wanted), shape_values(actual)
    if ours is None:
        held = wanted.shape if isinstance(wanted, TensorType) else None
        return (
            rank if held is None or (isinstance(actual, TensorType) and held is actual.shape) else Fit.UNKNOWN
        )
    return Fit.UNKNOWN if theirs is None else min(map(size_fit, ours, theirs), default=Fit.ALWAYS)


def size_fit(a: Expr, b: Expr) -> Fit:
    """Whether two sizes are equal."""
    if a is b:
        return Fit.ALWAYS
    if type(a) is IntImm and type(b) is IntImm:
        return Fit.ALWAYS if a.value == b.value else Fit.NEVER
    with suppress(NoKey):
        if make_key(a) == make_key(b):
            return Fit.ALWAYS
    a, b = build.match_dtypes(a, b)
    variables = list(dict.fromkeys([*find(a, Var), *find(b, Var)]))
    difference = SIZE_FACTS.with_sizes(variables).difference(a, b)
    if difference is not None:
        return Fit.NEVER if difference else Fit.ALWAYS
    # No proof is no refutation, so look for sizes at which the two really differ.
    example = {var: build.const(1009 + 94 * index, var.dtype) for index, var in enumerate(variables)}
    return (
        Fit.SOMETIMES
        if SIZE_FACTS.difference(substitute(a, example), substitute(b, example))
        else Fit.UNKNOWN
    )


def _function_fit(wanted: FuncType, actual: FuncType) -> Fit:
    if wanted.purity and not actual.purity:
        return Fit.NEVER
    if wanted.params is None or actual.params is None:
        return min(fit(wanted.ret, actual.ret), Fit.ALWAYS if wanted.params is None else Fit.UNKNOWN)
    taken, given = (TupleType(tuple(map(as_relax_type, each))) for each in (actual.params, wanted.params))
    sizes = match_sizes([(taken, given)])
    result = min(fit(with_sizes(taken, sizes), given), fit(wanted.ret, with_sizes(actual.ret, sizes)))
    return Fit.UNKNOWN if result is Fit.SOMETIMES else result


def pair_sizes(pairs: Iterable[tuple[Type, Type]]) -> Iterator[tuple[Expr, Expr]]:
    """Each size that a pattern states, with the one in its place in the type that is matched with it."""
    pending = list(pairs)[::-1]
    while pending:
        pattern, actual = pending.pop()
        if isinstance(pattern, TupleType) and isinstance(actual, TupleType):
            pending += list(zip(pattern.fields, actual.fields, strict=False))[::-1]
        elif type(pattern) is type(actual):
            values = own_sizes(actual) if isinstance(actual, ValuedPrimType) else shape_values(actual)
            if values is not None and len(values) == len(own_sizes(pattern)):
                yield from zip(own_sizes(pattern), values, strict=True)


def match_sizes(pairs: Iterable[tuple[Type, Type]]) -> dict[Var, Expr]:
    """The value of each variable that is a whole size of a pattern, from the type that is matched with it."""
    sizes: dict[Var, Expr] = {}
    for size, value in pair_sizes(pairs):
        if (var := bare_variable(size)) and var not in sizes:
            sizes[var] = build.cast(value, var.dtype)
    return sizes


def solve_sizes(equations: Iterable[tuple[Expr, Expr]]) -> dict[Var, Expr]:
    """Values for the variables that are a whole side of an equation, in terms of those that remain."""
    solved: dict[Var, Expr] = {}
    for equation in equations:
        left, right = (substitute(side, solved) for side in equation)
        for one, other in (left, right), (right, left):
            if (var := bare_variable(one)) and not any(each is var for each in find(other, Var)):
                new = {var: build.cast(other, var.dtype)}
                solved = {old: substitute(value, new) for old, value in solved.items()} | new
                break
    return solved


def join(a: Type, b: Type) -> Type:
    """The most that can be said of a value that has one type or the other."""
    if isinstance(a, PrimType) and isinstance(b, PrimType) and a.dtype is b.dtype:
        return a if structural_equal(a, b) else PrimType(a.dtype)
    if fit(a, b) is Fit.ALWAYS:
        return a
    if fit(b, a) is Fit.ALWAYS:
        return b
    if isinstance(a, TupleType) and isinstance(b, TupleType) and len(a.fields) == len(b.fields):
        return TupleType(tuple(map(join, a.fields, b.fields)))
    if isinstance(a, ShapeType) and isinstance(b, ShapeType):
        return ShapeType(None, a.ndim if a.ndim == b.ndim else -1)
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        return TensorType(
            a.shape if _shape_fit(a, b) is Fit.ALWAYS else None,
            a.dtype if a.dtype == b.dtype else None,
            a.vdevice if structural_equal(a.vdevice, b.vdevice) else None,
            a.ndim if a.ndim == b.ndim else -1,
        )
    if isinstance(a, FuncType) and isinstance(b, FuncType):
        params = a.params if structural_equal(a.params, b.params) else None
        return FuncType(params, join(a.ret, b.ret), a.purity and b.purity)
    return ANY_TYPE
