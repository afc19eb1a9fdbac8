"""Subscripts of buffers: elements, vectors, regions, and the stores to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.warnings import check_truncation
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion
from tvmscript_tx.ir.build import Operand
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Add, Call, Cast, Expr, IntImm, Mul, Ramp, Range
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.promotion import an, check_lanes, convert, dtype_of, promote, to_expr
from tvmscript_tx.ir.stmt import BufferStore


class Slice(NamedTuple):
    start: Operand | None
    stop: Operand | None
    step: Operand | None


Subscript = Sequence[Operand | Slice]


def integer(value: Operand, what: str) -> Expr:
    """`value`, which `what` needs to be an integer or a vector of them."""
    expr = to_expr(value)
    if not expr.dtype.is_integer:
        advice = 'convert it with `T.Cast("int32", value)`; `//` divides to an integer'
        raise Mistake("type-mismatch", f"{what} must be an integer, not {expr.dtype}", advice)
    return expr


def scalar_integer(value: Operand, what: str) -> Expr:
    expr = integer(value, what)
    if expr.dtype.is_vector:
        raise Mistake("vector-lanes", f"{what} must be a scalar, not {expr.dtype}")
    return expr


def interval(start: Operand, stop: Operand, what: str) -> tuple[Expr, Expr]:
    """Two scalar integers in one dtype."""
    scalar_integer(start, what), scalar_integer(stop, what)
    return promote(start, stop)


def wrong_count(buffer: Buffer, count: int) -> Mistake:
    rank = len(buffer.shape)
    axes = "1 axis" if rank == 1 else f"{rank} axes"
    given = "1 index" if count == 1 else f"{count} indices"
    advice = "give one index for each axis" if rank else f"write `{buffer.name}[()]`"
    return Mistake("wrong-indices", f"`{buffer.name}` has {axes}, but is given {given}", advice)


def load(buffer: Buffer, subscript: Subscript, predicate: Expr | None = None) -> BufferLoad:
    """An element, or a vector where the last index is a vector or a slice."""
    shape = buffer.ty.shape
    if len(subscript) != len(shape):
        raise wrong_count(buffer, len(subscript))
    indices = [
        _ramp(each, extent) if isinstance(each, Slice) else integer(each, "an index")
        for each, extent in zip(subscript, shape, strict=True)
    ]
    for each in indices[:-1]:
        if each.dtype.is_vector:
            raise Mistake(
                "vector-lanes", f"only the last index of `{buffer.name}` can be a vector or a slice"
            )
    result = BufferLoad(buffer, tuple(indices), predicate, span=current_span())
    lanes = check_lanes(result.dtype.lanes)
    if predicate is not None and (not predicate.dtype.is_bool or predicate.dtype.lanes != lanes):
        message = f"the mask of {an(result.dtype)} access has a bool for each lane, but is {predicate.dtype}"
        raise Mistake("vector-lanes", message)
    return result


def store(target: BufferLoad, value: Operand) -> BufferStore:
    """Writes `value`, converted to the buffer's dtype, where `target` reads."""
    dtype, given = target.dtype, dtype_of(value)
    if (given.lanes, given.scalable) != (dtype.lanes, dtype.scalable):
        message = f"this stores {an(given)} where `{target.buffer.name}` takes {an(dtype)}"
        advice = None if given.is_vector else f"fill the lanes with `T.Broadcast(value, {dtype.lanes})`"
        raise Mistake("vector-lanes", message, advice)
    if given.is_float and dtype.is_integer:
        check_truncation(target, value)
    return BufferStore(
        target.buffer, target.indices, convert(value, dtype), target.predicate, span=current_span()
    )


def region(buffer: Buffer, subscript: Subscript) -> BufferRegion:
    """The box that `subscript` selects, with the whole of each axis that it leaves out."""
    shape = buffer.shape
    if len(subscript) > len(shape):
        raise wrong_count(buffer, len(subscript))
    padded = [*subscript, *[Slice(None, None, None)] * (len(shape) - len(subscript))]
    return BufferRegion(buffer, tuple(map(_range, padded, shape)))


def _range(index: Operand | Slice, extent: Expr) -> Range:
    if isinstance(index, Slice):
        start, stop = slice_bounds(index, extent)
        return Range(start, stop)
    index = integer(index, "an index")
    if not index.dtype.is_vector:
        return Range(index)
    if (
        type(index) is not Ramp
        or index.scalable
        or (stride := build.constant(index.stride)) is None
        or stride < 1
    ):
        return Range(build.const(0, extent.dtype), extent)
    return Range(index.base, build.add(index.base, (index.lanes - 1) * stride + 1))


def slice_bounds(index: Slice, extent: Expr) -> tuple[Expr, Expr]:
    start = 0 if index.start is None else index.start
    return interval(start, extent if index.stop is None else index.stop, "the bound of a slice")


def length(start: Expr, stop: Expr) -> Expr:
    """`stop - start`, simplified."""
    if type(stop) is IntImm and type(start) is IntImm:
        return build.sub(stop, start)
    if build.constant(start) == 0:
        return stop
    from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
    from tvmscript_tx.ir.equality import structural_equal

    if type(stop) is Add and structural_equal(stop.a, start):
        return stop.b
    return SIZE_FACTS.simplify(build.sub(stop, start))


def extent_of(axis: Range) -> Expr:
    return build.const(1, axis.start.dtype) if axis.stop is None else length(axis.start, axis.stop)


def lane_count(lanes: Operand) -> tuple[int, bool]:
    """The number of lanes, and whether it is a multiple of `T.vscale()`."""
    count, scalable = 1, False
    factors = [scalar_integer(lanes, "the number of lanes")]
    while factors:
        factor = factors.pop()
        if type(factor) is IntImm:
            count *= factor.value
        elif type(factor) is Mul:
            factors += factor.a, factor.b
        elif type(factor) is Cast:
            factors.append(factor.value)
        elif (
            not scalable
            and type(factor) is Call
            and type(factor.op) is Op
            and factor.op.name == "tirx.vscale"
        ):
            scalable = True
        else:
            raise Mistake("vector-lanes", "the number of a vector's lanes must be a constant", "use a loop")
    return check_lanes(count), scalable


def _ramp(index: Slice, extent: Expr) -> Expr:
    start, stop = slice_bounds(index, extent)
    step = IntImm(INT32, 1) if index.step is None else scalar_integer(index.step, "the step of a slice")
    stride = build.constant(step)
    if not stride:
        raise Mistake(
            "vector-lanes", "the step of a slice must be a constant other than zero", "use `T.ramp`"
        )
    if stride < 0 and (index.start is None or index.stop is None):
        raise Mistake("wrong-indices", "a slice with a negative step needs both its bounds")
    distance = length(start, stop)
    if type(distance) is IntImm:
        lanes, scalable = check_lanes(max(-(distance.value // -stride), 0)), False
    else:
        lanes, scalable = lane_count(distance if stride == 1 else build.floordiv(distance, step))
    if lanes == 1 and not scalable:
        return start
    return Ramp(start, build.cast(step, start.dtype), lanes, scalable)
