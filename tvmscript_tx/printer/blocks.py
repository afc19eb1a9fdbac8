"""Blocks and their axes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.stmt import AxisKind, Block, BlockAxis, Stmt
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.printer.buffers import declaration, write_definition
from tvmscript_tx.printer.code import call, list_of, quote, tuple_of
from tvmscript_tx.printer.expressions import is_zero
from tvmscript_tx.printer.spellings import TIRX
from tvmscript_tx.printer.statements import write_indented_suite, write_suite
from tvmscript_tx.printer.writer import Printer, statement

_REMAP_LETTERS = {AxisKind.SPATIAL: "S", AxisKind.REDUCE: "R"}


def has_block(body: Stmt) -> bool:
    return any(isinstance(each, Block) for each in inner_statements(body))


def is_implicit_root(block: Block) -> bool:
    """Whether reading a function's body without `block` would put just this block around it."""
    has_header = block.axes or block.match_buffers or block.reads or block.writes or block.annotations
    if has_header or block.predicate is not None or block.init or not block.realized or block.name != "root":
        return False
    if block.alloc_buffers:
        return True
    return bool(block.body.axes) if isinstance(block.body, Block) else has_block(block.body)


def write_allocations(printer: Printer, block: Block) -> None:
    for buffer in block.alloc_buffers:
        printer.refuse_in("a buffer that belongs to a block", TIRX)
        write_definition(printer, buffer, declaration(printer, printer.spelling.block_alloc, buffer.ty))


@statement(Block)
def _block(printer: Printer, node: Block) -> Steps[None]:
    printer.refuse_in("a block", TIRX)
    spelling = printer.spelling
    printer.line(
        f"with {call(spelling.block, quote(node.name), no_realize=None if node.realized else 'True')}:"
    )
    with printer.indent():
        _write_axes(printer, node.axes)
        if node.predicate is not None:
            printer.line(call("T.where", printer.code(node.predicate)))
        write_allocations(printer, node)
        for each in node.match_buffers:
            printer.write(each)
        printer.line(call("T.reads", *printer.codes(node.reads)))
        printer.line(call("T.writes", *printer.codes(node.writes)))
        if node.annotations:
            printer.line(call(spelling.block_attr, printer.attributes(node.annotations)))
        if node.init is not None:
            yield write_indented_suite(printer, "with T.init()", node.init)
        yield write_suite(printer, node.body)


def _write_axes(printer: Printer, axes: Sequence[BlockAxis]) -> None:
    for remappable, group in groupby(axes, lambda axis: _repeats_its_loop(printer, axis)):
        run = list(group)
        if remappable and len(run) > 1:
            letters = quote("".join(_REMAP_LETTERS[axis.kind] for axis in run))
            loops = list_of([printer.code(axis.value) for axis in run if axis.value is not None])
            names = ", ".join(printer.names.define(axis.var) for axis in run)
            printer.line(f"{names} = {call('T.axis.remap', letters, loops)}")
        else:
            for axis in run:
                printer.write(axis)


def _repeats_its_loop(printer: Printer, axis: BlockAxis) -> bool:
    return (
        axis.kind in _REMAP_LETTERS
        and isinstance(axis.value, Var)
        and axis.value.dtype is axis.var.dtype
        and structural_equal(printer.loops.get(axis.value), (axis.domain.start, axis.domain.stop))
    )


@statement(BlockAxis)
def _axis(printer: Printer, node: BlockAxis) -> None:
    start, stop = node.domain.start, node.domain.start if node.domain.stop is None else node.domain.stop
    domain = printer.code(stop) if is_zero(start) else tuple_of(printer.codes((start, stop)))
    value = [] if node.value is None else [printer.code(node.value)]
    dtype = None if node.var.dtype is stop.dtype else quote(node.var.dtype)
    code = call(f"T.axis.{node.kind.value}", domain, *value, dtype=dtype)
    printer.line(f"{printer.names.define(node.var)} = {code}")
