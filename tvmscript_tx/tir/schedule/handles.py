"""What a schedule gives its user to name a loop, a block or a sampled number by."""

from __future__ import annotations

from tvmscript_tx.ir.expr import Var


class Handle:
    """Only a schedule knows what it stands for, so it is also valid in that schedule's copies."""

    def same_as(self, other: object) -> bool:
        return self is other


class LoopRV(Handle):
    """Names a loop for as long as the loop's variable exists."""


class BlockRV(Handle):
    """Names a block, wherever it moves and however it is rewritten."""


RandomVariable = Handle | Var
"""A sampled number is a variable, so that expressions can use it."""
