"""What every step of the scheduler is told."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.report import Remark, Strategy
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, assume_ranges
from tvmscript_tx.tir.autoschedule.weights import Weights


class Context(NamedTuple):
    target: Target
    memory: Memory
    weights: Weights
    facts: Facts
    report: list[Remark]
    may_fork: bool = True
    """False inside a parallel loop."""

    def remark(self, stage: Stage, strategy: Strategy, *details: str) -> None:
        self.report.append(Remark(stage.name, strategy, details, stage.span))

    def inside(self, axes: Iterable[Axis]) -> Context:
        """The context in the body of loops over `axes`, which may be parallel."""
        return self._replace(facts=assume_ranges(self.facts, axes), may_fork=False)
