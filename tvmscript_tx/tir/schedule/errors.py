"""The refusal of a step."""

from __future__ import annotations

from tvmscript_tx.analysis.accesses import Access
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.node import Node


class ScheduleError(RuntimeError):
    """A step would change what the function computes, or does not apply. The schedule is as it was."""

    def __init__(self, message: str, at: Node | Access | None = None) -> None:
        """`at` is the block, loop or access that forbids the step."""
        self.span: Span | None = None if at is None else at.span
        super().__init__(f"{self.span}: {message}" if self.span else message)
