"""Recognises a loop nest that only gives its operand another shape."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, Facts
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64


def find_copy_in_order(nest: ir.Stmt) -> ir.BufferStore | None:
    """The store of a nest that copies each element to the same row-major position of another buffer."""
    store, facts = _enter(nest)
    if not isinstance(store, ir.BufferStore) or not isinstance(load := store.value, ir.BufferLoad):
        return None
    offset = _offset(store)
    if facts.equal(_offset(load), offset):
        return store
    # The usual way to write one: each index of the input is a digit of the position in the output.
    for size, index in zip(reversed(load.buffer.shape), reversed(load.indices), strict=True):
        if not facts.equal(build.cast(index, INT64), offset % build.cast(size, INT64)):
            return None
        offset //= build.cast(size, INT64)
    return store


def is_reshape(nest: ir.Stmt) -> bool:
    """Whether it makes all of its target a copy of all of its operand, so that a view would serve."""
    loops = list(ir.find(nest, ir.For))
    store = next(ir.find(nest, ir.BufferStore))
    if not isinstance(load := store.value, ir.BufferLoad) or load.buffer is store.buffer:
        return False
    if load.predicate is not None or store.predicate is not None or load.dtype != load.buffer.dtype:
        return False
    if store.buffer.dtype != load.dtype or not (is_compact(load.buffer) and is_compact(store.buffer)):
        return False
    before, after = (
        build.product(build.cast(size, INT64) for size in each.buffer.shape) for each in (load, store)
    )
    if not SIZE_FACTS.equal(before, after) or any(each.step is not None for each in loops):
        return False
    position: ir.Expr = build.const(0, INT64)
    for loop in loops:
        position = position * build.cast(loop.stop, INT64) + build.cast(loop.var, INT64)
    return (
        all(build.constant(each.start) == 0 for each in loops)
        and SIZE_FACTS.equal(build.product(build.cast(each.stop, INT64) for each in loops), after)
        and _enter(nest)[1].equal(position, _offset(store))
        and find_copy_in_order(nest) is not None
    )


def _enter(nest: ir.Stmt) -> tuple[ir.Stmt | None, Facts]:
    """The body of a perfect nest that has instances and reduces nothing, and what holds in it."""
    buffers = dict.fromkeys(ir.find(nest, ir.Buffer))
    facts = SIZE_FACTS.with_sizes(size for buffer in buffers for size in buffer.shape)
    while isinstance(nest, ir.For | ir.Block):
        if isinstance(nest, ir.For):
            if facts.equal(nest.start, nest.stop):
                return None, facts
            is_unit = facts.difference(nest.stop, nest.start) == 1
            facts = facts.with_value(nest.var, nest.start) if is_unit else facts.with_loop(nest)
        else:
            for axis in nest.axes:
                if axis.kind is not ir.AxisKind.SPATIAL or axis.value is None:
                    return None, facts
                facts = facts.with_value(axis.var, axis.value)
            if nest.predicate is not None:
                return None, facts
        nest = nest.body
    return nest, facts


def _offset(element: ir.BufferLoad | ir.BufferStore) -> ir.Expr:
    offset: ir.Expr = build.const(0, INT64)
    for size, index in zip(element.buffer.shape, element.indices, strict=True):
        offset = offset * build.cast(size, INT64) + build.cast(index, INT64)
    return offset
