"""Warns of an allocated buffer that is read although nothing ever writes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx.analysis.accesses import ALLOCATE, READ, Access
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Note, Span
from tvmscript_tx.ir.expr import Var


def find_uninitialized_reads(accesses: Sequence[Access]) -> Iterator[Diagnostic]:
    """One warning for each such buffer, at its first read."""
    unwritten: dict[Var, Span | None] = {
        each.buffer: each.buffer.span or each.span for each in accesses if each.kind is ALLOCATE
    }
    written = {each.storage for each in accesses if each.may_write}
    for access in accesses:
        if access.kind is READ and (buffer := access.storage) in unwritten and buffer not in written:
            allocation = unwritten.pop(buffer)
            yield Diagnostic(
                "never-written",
                f"`{buffer.name}` is read, but nothing ever writes it",
                access.span or NOWHERE,
                "store into it first: new memory holds arbitrary values",
                (Note("it is allocated here", allocation),) if allocation else (),
                "warning",
            )
