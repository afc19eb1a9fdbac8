"""The base class of table entries, with the checks that their type rules share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Select
from tvmscript_tx.ir.relax_operator import OpPattern, Trait
from tvmscript_tx.relax.op.operands import Result, Shaped, TensorInfo, unknown_shape, unknown_size
from tvmscript_tx.tir.te.term import Like, Shape, Term, difference, select, size, spell_shape

Ints = tuple[int, ...]


class Requirement(NamedTuple):
    """What a type rule could not decide, and so is checked when the call runs."""

    condition: Term
    message: tuple[str | Term, ...]


def _list_broadcast_sources(extent: Term) -> list[Term]:
    """The sizes that broadcast to `extent`, which is `a if a != 1 else b if b != 1 else ...` of them."""
    found, rest = [], extent.expr
    while isinstance(rest, Select) and structural_equal(rest.condition, Term(rest.false_value).eq(1).expr):
        found.append(Term(rest.false_value))
        rest = rest.true_value
    return [*found, Term(rest)]


class Entry:
    """One call of an operator, with its attributes as fields. `table` says how to write a subclass."""

    # A subclass overrides these without an annotation, which would make them attributes of the call.
    traits = Trait.NONE
    op_pattern = OpPattern.OPAQUE

    def __init__(self, spelling: str, fields: dict[str, object], *, lowering: bool = False) -> None:
        vars(self).update(fields)
        self.spelling = spelling
        self.name = spelling.rpartition(".")[2]
        self.lowering = lowering
        self.written: Sequence[Expr] = ()  # The call's own arguments, whatever values they have now.
        self.requirements: list[Requirement] = []
        self.results: list[TensorInfo] = []  # What `infer` gave; `lower` may rely on it.

    @staticmethod
    def respell(args: list[object], keywords: dict[str, object]) -> None:
        """Rewrite, in place, arguments that are spelled as another release of TVM takes them."""

    def settle(self) -> None:
        """Refuse wrong attributes, and put the others in their one canonical form."""

    def complete(self, operands: dict[str, object]) -> None:
        """Fill in operands whose default depends on the others, as the script gave them."""

    def conclude(self, result: Result) -> None:
        """Check the sizes of what `infer` gave, and keep it for `lower`."""
        for each in result if isinstance(result, Sequence) else [result]:
            if not isinstance(each, TensorInfo) or each.ndim < 0:
                continue
            if self.lowering:
                each = each.with_shape(extent.simplify() for extent in each.shape)
                self.results.append(each)
            for extent in each.shape:
                if extent.value is None or extent.value < 0:
                    self.require(extent >= 0, "the result would have a size of ", extent)

    @property
    def out_shape(self) -> Shape:
        return self.results[0].shape

    @property
    def out_type(self) -> DType:
        dtype = self.results[0].dtype
        assert dtype is not None
        return dtype

    def wrong(self, problem: str, help: str | None = None, code: str = "wrong-arguments") -> Mistake:
        return Mistake(code, f"`R.{self.spelling}`: {problem}", help)

    def mismatch(self, problem: str, help: str | None = None) -> Mistake:
        return self.wrong(problem, help, "shape-mismatch")

    def require(self, condition: Term, *message: str | Term) -> None:
        """Refuse the call if `condition` on sizes is false: now if that is known, otherwise when it runs."""
        if condition.value == 0:
            raise self.mismatch("".join(map(str, message)))
        if condition.value is None and self.lowering:
            self.requirements.append(Requirement(condition, message))

    def same(self, a: Like, b: Like, what: str, *context: Shaped) -> Term:
        """The size that `a` and `b` must both be. `what` names the two, and `context` holds their shapes."""
        a, b = size(a), size(b)
        gap = difference(a, b)
        if gap:
            shapes = f" (the shapes are {' and '.join(map(str, context))})" if context else ""
            raise self.mismatch(f"{what} must be equal, and are {a} and {b}{shapes}")
        if gap is None:
            self.require(a.eq(b), f"{what} must be equal, and are ", a, " and ", b)
        return b if b.value is not None else a

    def require_rank(self, x: Shaped, ndim: int, what: str) -> Shape:
        """The sizes of an operand that must have `ndim` axes."""
        if x.ndim < 0:
            return unknown_shape(ndim)
        if x.ndim != ndim:
            raise self.mismatch(f"`{what}` must have rank {ndim}, and its shape is {x}")
        return x.shape

    def require_shape(self, x: Shaped, shape: Sequence[Term], what: str) -> None:
        """Require an operand to have exactly `shape`."""
        if x.ndim < 0:
            return
        if x.ndim != len(shape) or any(difference(a, b) for a, b in zip(x.shape, shape, strict=True)):
            raise self.mismatch(f"`{what}` must have shape {spell_shape(shape)}, and has {x}")
        for axis, (found, wanted) in enumerate(zip(x.shape, shape, strict=True)):
            self.same(found, wanted, f"axis {axis} of `{what}` and the size that the other operands give it")

    def axis_of(self, axis: int, ndim: int) -> int:
        """`axis` counted from the front."""
        if not -ndim <= axis < ndim:
            advice = f"use an axis from {-ndim} to {ndim - 1}" if ndim else None
            raise self.wrong(f"a tensor of rank {ndim} has no axis {axis}", advice)
        return axis % ndim

    def axes_of(self, axes: Iterable[int] | None, ndim: int) -> Ints:
        """Distinct axes counted from the front; all of them for None."""
        found = tuple(range(ndim) if axes is None else (self.axis_of(axis, ndim) for axis in axes))
        for position, axis in enumerate(found):
            if axis in found[:position]:
                raise self.wrong(f"axis {axis} is named twice")
        return found

    def common_dtype(self, *operands: TensorInfo) -> DType | None:
        """The dtype that all the operands must have; None if that of one is unknown."""
        known = list(dict.fromkeys(each.dtype for each in operands if each.dtype is not None))
        if len(known) > 1:
            problem = f"the operands must have one dtype, and have {known[0]} and {known[1]}"
            raise self.wrong(problem, f'convert one with `R.astype(x, "{known[0]}")`', "type-mismatch")
        return known[0] if all(each.dtype is not None for each in operands) else None

    def floats(self, x: TensorInfo, what: str = "x") -> None:
        if x.dtype is not None and not x.dtype.is_float:
            advice = f'convert it with `R.astype({what}, "float32")`'
            raise self.wrong(f"`{what}` must hold floats, and holds {x.dtype}", advice, "type-mismatch")

    def integers(self, x: TensorInfo, what: str = "indices") -> None:
        if x.dtype is not None and not x.dtype.is_integer:
            advice = f'convert it with `R.astype({what}, "int64")`'
            raise self.wrong(f"`{what}` must hold integers, and holds {x.dtype}", advice, "type-mismatch")

    def at_least(self, least: int, **attributes: int | Ints) -> None:
        for name, value in attributes.items():
            if any(each < least for each in (value if isinstance(value, tuple) else (value,))):
                raise self.wrong(f"`{name}` must be at least {least}, and is {value}")

    def within(self, limit: int, **attributes: Ints) -> None:
        """Refuse numbers so large that arithmetic on sizes would overflow."""
        for name, values in attributes.items():
            if any(abs(each) > limit for each in values):
                raise self.wrong(f"`{name}` must be within {limit} of zero, and is {values}")

    def scale_size(self, extent: Term, count: int) -> Term:
        """`extent * count`, which must not overflow."""
        if count > 1:
            self.require(
                extent <= INT64.limits[1] // count, f"{count} times ", extent, " is too large a size"
            )
        return extent * count

    def per_axis(self, values: Ints, rank: int, what: str) -> Ints:
        """An attribute that gives one number for every axis, or one for all."""
        if len(values) not in (1, rank):
            raise self.wrong(f"`{what}` must have 1 or {rank} numbers, and has {len(values)}")
        return values * (rank // len(values))

    def broadcast(self, *operands: Shaped) -> Shaped:
        """The shape that the operands stretch to, by NumPy's rule."""
        first = operands[0]
        if first.source is not None and all(
            each.source is first.source or not each.ndim for each in operands
        ):
            return first
        if any(each.ndim < 0 for each in operands):
            return Shaped(None)
        ndim = max(each.ndim for each in operands)
        sizes = [size(1)] * ndim
        for each in operands:
            for axis, extent in enumerate(each.shape, ndim - each.ndim):
                sizes[axis] = self._broadcast_size(sizes[axis], extent, operands)
        return Shaped(sizes)

    def _broadcast_size(self, a: Term, b: Term, operands: Sequence[Shaped]) -> Term:
        if a.value == 1:
            return b
        if b.value == 1 or difference(a, b) == 0:
            return a
        if a.value is not None and b.value is not None:
            shapes = " and ".join(map(str, operands))
            advice = "counted from the last axis, sizes must be equal or 1"
            raise self.mismatch(f"the shapes {shapes} do not broadcast: {a} is not {b}", advice)
        if not self.lowering:
            return unknown_size()
        # Each size enters once, so that the expression does not double along a chain of operators.
        old = _list_broadcast_sources(a)
        new = [
            each
            for each in _list_broadcast_sources(b)
            if not any(difference(each, other) == 0 for other in old)
        ]
        if not new:
            return a
        self.require(a.eq(b) | a.eq(1) | b.eq(1), "the sizes ", a, " and ", b, " do not broadcast")
        if a.value is not None or b.value is not None:
            return a if a.value is not None else b
        for each in new:
            a = select(each.eq(1), a, each)
        return a

    def require_broadcast_to(self, x: Shaped, target: Shaped, what: str) -> None:
        """Require that broadcasting `x` gives exactly `target`."""
        if x.ndim < 0 or target.ndim < 0:
            return
        pairs = list(zip(reversed(x.shape), reversed(target.shape), strict=False))
        if x.ndim > target.ndim or any(a.value not in (1, None) and difference(a, b) for a, b in pairs):
            raise self.mismatch(f"`{what}` has shape {x}, which does not broadcast to {target}")
        for a, b in pairs:
            if a.value != 1 and difference(a, b) != 0:
                self.require(a.eq(b) | a.eq(1), f"the size of `{what}`, ", a, ", does not broadcast to ", b)
