"""What every step of the scheduler is told."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, within


class Context(NamedTuple):
    target: Target
    memory: Memory
    facts: Facts
    report: list[str]
    may_fork: bool = True
    """False inside a parallel loop."""

    def say(self, stage: Stage, outcome: str) -> None:
        self.report.append(f"{stage.name}: {outcome}")

    def inside(self, axes: Iterable[Axis]) -> Context:
        """The context in the body of loops over `axes`, which may be parallel."""
        return self._replace(facts=within(self.facts, axes), may_fork=False)
