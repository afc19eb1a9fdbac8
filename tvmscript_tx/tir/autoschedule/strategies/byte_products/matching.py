"""Recognises a sum of `(a - a_zero) * (b - b_zero)`, where `a` and `b` are proved to be bytes."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.analysis.queries import may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import fuse_axes, merge_axes, simplify_stage
from tvmscript_tx.tir.autoschedule.ranges import holds, value_range
from tvmscript_tx.tir.autoschedule.stage import Axis, Reduction, Stage, axes_used_by
from tvmscript_tx.tir.autoschedule.strategies.dot_products import match_factors

INT8, UINT8 = DType("int8"), DType("uint8")


class Factor(NamedTuple):
    """`value - zero_point`. The zero point is an int32, and the same for all terms of a sum."""

    value: Expr
    zero_point: Expr

    def shift_into(self, dtype: DType) -> int:
        """What must be added to the value, and to the zero point, for the value to fit this kind of byte."""
        return 0 if holds(dtype, value_range(self.value)) else 128 if dtype is UINT8 else -128


class ByteProduct(NamedTuple):
    """A stage with one reduce axis. `row` does not depend on `columns`, nor `matrix` on `rows`."""

    stage: Stage
    batches: tuple[Axis, ...]
    rows: Axis
    columns: Axis
    terms: Axis
    row: Factor
    matrix: Factor
    has_weights: bool
    """The matrix is the same on every call."""

    @property
    def reduction(self) -> Reduction:
        assert self.stage.reduction is not None
        return self.stage.reduction


def match_byte_product(stage: Stage, context: Context) -> ByteProduct | None:
    """The matrix is the factor that weights determine, or else the one that lies along the result's rows."""
    factors = _split_factors(stage)
    if not factors or axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)):
        return None
    if not all(context.memory.is_flat(each.buffer) for each in stage.accesses()):
        return None  # Its checks must stay where they are.
    stage = merge_axes(stage, context.facts)
    if not (factors := _split_factors(stage)):
        return None

    def rank(factor: Factor) -> tuple[bool, bool]:
        is_weight = context.weights.determine(factor.value, stage.all_axes)
        return is_weight, bool(axes_used_by(stage.axes[-1:], factor.value))

    row, matrix = sorted(factors, key=rank)
    of_row, of_matrix = (axes_used_by(stage.axes, each.value) for each in (row, matrix))
    own = [axis for axis in of_matrix if axis not in of_row]
    assert stage.reduction is not None
    if not own or len(stage.reduction.axes) != 1:
        return None
    rows, row_places = fuse_axes([axis for axis in stage.axes if axis not in of_matrix])
    columns, column_places = fuse_axes(own)
    batches, places = tuple(axis for axis in of_matrix if axis in of_row), row_places | column_places
    has_weights, [terms] = rank(matrix)[0], stage.reduction.axes
    row, matrix = (Factor(*(substitute(part, places) for part in each)) for each in (row, matrix))
    stage = simplify_stage(stage._replace(axes=(*batches, rows, columns)).substitute(places), context.facts)
    return ByteProduct(stage, batches, rows, columns, terms, row, matrix, has_weights)


def _split_factors(stage: Stage) -> list[Factor] | None:
    reduction = stage.reduction
    if reduction is None or reduction.combine is not e.Add or reduction.accumulator.dtype is not INT32:
        return None
    found = [_split_zero_point(each, reduction.axes) for each in match_factors(reduction.term) or ()]
    factors = [each for each in found if each]
    return factors if len(factors) == 2 and not may_fail(reduction.term) else None


def _split_zero_point(value: Expr, terms: tuple[Axis, ...]) -> Factor | None:
    """Arithmetic in int32 wraps in the same way on both sides of the identity, so a zero point may be any."""
    while (
        isinstance(value, e.Cast)
        and value.value.dtype.is_integer
        and holds(value.dtype, value_range(value.value))
    ):
        value = value.value
    if any(holds(each, value_range(value)) for each in (UINT8, INT8)):
        return Factor(value, build.const(0, INT32))
    if not isinstance(value, e.Add | e.Sub) or axes_used_by(terms, value.b):
        return None
    (a_low, a_high), (b_low, b_high) = value_range(value.a), value_range(value.b)
    if isinstance(value, e.Sub):
        b_low, b_high = -b_high, -b_low
    if value.dtype is not INT32 and not holds(value.dtype, (a_low + b_low, a_high + b_high)):
        return None
    inner, offset = _split_zero_point(value.a, terms), build.cast(value.b, INT32)
    move = build.add if isinstance(value, e.Sub) else build.sub
    return inner and inner._replace(zero_point=move(inner.zero_point, offset))
