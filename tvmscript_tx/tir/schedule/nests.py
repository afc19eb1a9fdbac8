"""What steps ask of the loops that they rebuild."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.queries import own_jumps
from tvmscript_tx.ir import build
from tvmscript_tx.tir.schedule.cursor import LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError


def check_plain_loop(loop: LoopCursor, *, from_zero: bool = True) -> None:
    """It counts by one to a fixed end, and carries nothing that other loops in its place would lose."""
    stmt = loop.stmt
    if stmt.annotations or stmt.thread:
        raise ScheduleError(f"{loop} has an annotation or a thread, which this step would lose", stmt)
    if stmt.step is not None and build.constant(stmt.step) != 1:
        raise ScheduleError(f"{loop} does not count in steps of one", stmt)
    if from_zero and not loop.facts.equal(stmt.start, 0):
        raise ScheduleError(f"{loop} does not start at zero", stmt)
    if ir.Break in own_jumps(stmt.body):
        raise ScheduleError(f"{loop} has a `break`", stmt)
    check_fixed_bounds(loop, within=loop)


def check_fixed_bounds(loop: LoopCursor, within: LoopCursor) -> None:
    """The bounds of `loop` may be evaluated again, anywhere in `within`."""
    header = loop.stmt.replace(body=ir.sequence())
    read = {each.storage for each in collect_accesses(header, owners=loop.owners)}
    accesses = collect_accesses(within.stmt, owners=loop.owners) if read else []
    if has_effect(header) or any(each.may_write and each.storage in read for each in accesses):
        raise ScheduleError(f"the bounds of {loop} may change while {within} runs", loop.stmt)


def check_only_child(outer: LoopCursor, inner: LoopCursor) -> None:
    if outer.stmt.body is not inner.stmt:
        raise ScheduleError(f"{inner} is not the whole body of {outer}", inner.stmt)
