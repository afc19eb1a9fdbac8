"""Warns of an allocated buffer that is read although nothing ever writes it."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx.analysis.warnings.accesses import Accesses
from tvmscript_tx.diagnostics import Diagnostic, Note
from tvmscript_tx.ir.stmt import BufferStore


def unwritten_reads(accesses: Accesses) -> Iterator[Diagnostic]:
    """One warning for each such buffer, at its first read."""
    written = {access.node.buffer for access in accesses.listed if isinstance(access.node, BufferStore)}
    unwritten = accesses.allocated.keys() - written - accesses.escaped
    for access in accesses.listed:
        if (buffer := access.node.buffer) in unwritten:
            unwritten.remove(buffer)
            allocation = accesses.allocated[buffer]
            yield Diagnostic(
                "never-written",
                f"`{buffer.name}` is read, but nothing ever writes it",
                access.span,
                "store into it first: new memory holds arbitrary values",
                (Note("it is allocated here", allocation),) if allocation else (),
                "warning",
            )
