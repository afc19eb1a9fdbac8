"""Traces: the steps that a schedule has taken, to print, store and replay."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.tir.schedule.handles import BlockRV, Handle, LoopRV, RandomVariable
from tvmscript_tx.tir.schedule.instruction import Instruction, InstructionKind, instruction
from tvmscript_tx.tir.schedule.literals import from_json, to_json

DecisionProvider = Callable[[Instruction, list[object], list[object], object], object]


@instruction("EnterPostproc")
def enter_postproc() -> None:
    """Mark the steps that follow as ones that `remove_postproc` leaves out."""


class Trace:
    """Instructions in order, with the choice that each sampling step made."""

    def __init__(self, insts: Iterable[Instruction], decisions: Mapping[Instruction, object]) -> None:
        self.insts, self.decisions = list(insts), dict(decisions)

    def get_decision(self, inst: Instruction) -> object:
        return self.decisions.get(inst)

    def append(self, inst: Instruction, decision: object = None) -> None:
        self.insts.append(inst)
        if decision is not None:
            self.decisions[inst] = decision

    def pop(self) -> Instruction | None:
        if not self.insts:
            return None
        self.decisions.pop(self.insts[-1], None)
        return self.insts.pop()

    def with_decision(self, inst: Instruction, decision: object, remove_postproc: bool = False) -> Trace:
        return Trace(self._steps(remove_postproc), {**self.decisions, inst: decision})

    def simplified(self, remove_postproc: bool = False) -> Trace:
        """Without the queries and samples whose results nothing uses."""
        kept: list[Instruction] = []
        used: set[RandomVariable] = set()
        for inst in reversed(self._steps(remove_postproc)):
            if not inst.kind.is_pure or not used.isdisjoint(inst.outputs):
                kept.append(inst)
                used.update(_random_variables(inst.inputs))
        return Trace(kept[::-1], {inst: self.decisions[inst] for inst in kept if inst in self.decisions})

    def apply_to_schedule(
        self, sch: object, remove_postproc: bool = False, decision_provider: DecisionProvider | None = None
    ) -> None:
        """Take the same steps on another schedule."""
        replayed: dict[RandomVariable | None, RandomVariable] = {}
        for inst in self._steps(remove_postproc):
            inputs, decision = [_translate(each, replayed) for each in inst.inputs], self.get_decision(inst)
            if decision_provider is not None:
                decision = decision_provider(inst, inputs, inst.attrs, decision)
            outputs = _take_step(sch, inst.kind, inputs, inst.attrs, decision)
            replayed.update(zip(inst.outputs, outputs, strict=False))

    def as_python(self, remove_postproc: bool = False) -> list[str]:
        names = self._names()
        return [inst.as_python(names, self.get_decision(inst)) for inst in self._steps(remove_postproc)]

    def as_json(self, remove_postproc: bool = False) -> list[list[Any]]:
        steps, names = self._steps(remove_postproc), self._names()
        return [
            [
                [
                    inst.kind.name,
                    to_json(inst.inputs, names),
                    to_json(inst.attrs),
                    to_json(inst.outputs, names),
                ]
                for inst in steps
            ],
            [
                [index, to_json(self.decisions[inst])]
                for index, inst in enumerate(steps)
                if inst in self.decisions
            ],
        ]

    @staticmethod
    def apply_json_to_schedule(json_obj: Sequence[Any], sch: object) -> None:
        """Take the steps that `as_json` stored."""
        steps, decisions = json_obj[0], dict(json_obj[1])
        handles: dict[str, RandomVariable] = {}
        for index, (kind, inputs, attrs, names) in enumerate(steps):
            inputs = [from_json(each, handles) for each in inputs]
            outputs = _take_step(
                sch, InstructionKind.get(kind), inputs, [*map(from_json, attrs)], decisions.get(index)
            )
            handles.update(zip(names, outputs, strict=False))

    def show(self, style: str | None = None, black_format: bool = False) -> None:
        print(self)

    def __repr__(self) -> str:
        package = "tir" if any(inst.kind.method == "get_block" for inst in self.insts) else "s_tir"
        header = [f"# from tvm import {package}", f"def apply_trace(sch: {package}.Schedule) -> None:"]
        return "\n".join([*header, *(f"  {line}" for line in self.as_python() or ["pass"])])

    def _steps(self, remove_postproc: bool) -> list[Instruction]:
        if not remove_postproc:
            return self.insts
        return list(takewhile(lambda inst: inst.kind.primitive is not enter_postproc, self.insts))

    def _names(self) -> dict[RandomVariable, str]:
        outputs = (output for inst in self.insts for output in inst.outputs if output is not None)
        letters: dict[type, str] = {BlockRV: "b", LoopRV: "l"}
        return {output: f"{letters.get(type(output), 'v')}{index}" for index, output in enumerate(outputs)}


def _take_step(
    sch: object, kind: InstructionKind, inputs: Sequence[object], attrs: Sequence[object], decision: object
) -> list[RandomVariable]:
    positional, keywords = kind.call_arguments(inputs, attrs, decision)
    result = getattr(sch, kind.method)(*positional, **keywords)
    return result if isinstance(result, list) else [result]


def _random_variables(value: object) -> Iterator[RandomVariable]:
    if isinstance(value, Handle):
        yield value
    elif isinstance(value, Node):
        yield from find(value, Var)
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _random_variables(item)


def _translate(value: object, replayed: Mapping[Any, Any]) -> object:
    if isinstance(value, Handle):
        return replayed[value]
    if isinstance(value, Node):
        return substitute(value, replayed)
    if isinstance(value, Mapping):
        return {key: _translate(item, replayed) for key, item in value.items()}
    return [_translate(item, replayed) for item in value] if isinstance(value, list | tuple) else value
