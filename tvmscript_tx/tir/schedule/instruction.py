"""Instructions: the steps of a schedule as data, and the declaration of each kind of step."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.tir.schedule.handles import RandomVariable
from tvmscript_tx.tir.schedule.literals import python_literal

F = TypeVar("F", bound=Callable[..., object])
Arguments = dict[str, object]

DECISION = "decision"
"""The parameter through which a sampling step is told its choice."""
GENERATOR = "generator"
"""The parameter through which a sampling step gets the schedule's random numbers. Users do not see it."""


class InstructionKind(NamedTuple):
    """One kind of step. Its method on `Schedule`, its printing and its replay derive from this."""

    name: str
    primitive: Callable[..., object]
    signature: inspect.Signature
    inputs: tuple[str, ...]
    """The parameters that may hold handles. A last one written `*name` holds any number of inputs."""
    is_pure: bool
    """It changes nothing, so a trace can drop it if its outputs are unused."""
    gives_list: bool
    normalize: Callable[[Arguments], Arguments] | None

    @staticmethod
    def get(name: str) -> InstructionKind:
        if name not in KINDS:
            guess = nearest(name, KINDS)
            raise ValueError(f"there is no step {name!r}" + (f"; did you mean {guess!r}?" if guess else ""))
        return KINDS[name]

    def same_as(self, other: object) -> bool:
        return self is other

    @property
    def method(self) -> str:
        return self.primitive.__name__

    @property
    def attributes(self) -> list[str]:
        others = {DECISION, *(name.lstrip("*") for name in self.inputs)}
        return [name for name in self.signature.parameters if name not in others]

    def instantiate(self, arguments: Arguments, outputs: Sequence[RandomVariable | None]) -> Instruction:
        inputs: list[object] = []
        for name in self.inputs:
            value = arguments[name.lstrip("*")]
            if name[0] != "*":
                inputs.append(value)
            elif isinstance(value, Sequence):
                inputs += value
        return Instruction(self, inputs, [arguments[name] for name in self.attributes], outputs)

    def call_arguments(
        self, inputs: Sequence[object], attrs: Sequence[object], decision: object
    ) -> tuple[list[object], Arguments]:
        """What to pass to the method, by position and by keyword."""
        given = dict(zip(self.attributes, attrs, strict=True))
        for position, name in enumerate(self.inputs):
            given[name.lstrip("*")] = list(inputs[position:]) if name[0] == "*" else inputs[position]
        if decision is not None:
            given[DECISION] = decision
        parameters = self.signature.parameters.values()
        spread = [given.pop(each.name) for each in parameters if each.kind is each.VAR_POSITIONAL]
        positional = [item for value in spread if isinstance(value, list) for item in value]
        return positional, {each.name: given[each.name] for each in parameters if each.name in given}


KINDS: dict[str, InstructionKind] = {}


def instruction(
    name: str,
    *inputs: str,
    pure: bool = False,
    gives_list: bool = False,
    normalize: Callable[[Arguments], Arguments] | None = None,
) -> Callable[[F], F]:
    """Declare a primitive as a step of schedules, under TVM's name for it.

    A parameter annotated with `LoopCursor` or `BlockCursor` is given cursors for the user's handles, and for
    blocks' names. `normalize` sees those, and returns other forms for any remaining arguments, such as an
    index for a buffer's name; the trace records these.
    """

    def declare(primitive: F) -> F:
        signature = inspect.signature(primitive)
        visible = [each for each in signature.parameters.values() if each.name != GENERATOR]
        KINDS[name] = InstructionKind(
            name, primitive, signature.replace(parameters=visible), inputs, pure, gives_list, normalize
        )
        return primitive

    return declare


class Instruction:
    """One step as it was taken."""

    def __init__(
        self,
        kind: InstructionKind,
        inputs: Sequence[object],
        attrs: Sequence[object],
        outputs: Sequence[RandomVariable | None],
    ) -> None:
        self.kind, self.inputs, self.attrs, self.outputs = kind, list(inputs), list(attrs), list(outputs)

    def same_as(self, other: object) -> bool:
        return self is other

    def as_python(self, names: Mapping[RandomVariable, str], decision: object = None) -> str:
        positional, keywords = self.kind.call_arguments(self.inputs, self.attrs, decision)
        parts = [python_literal(value, names) for value in positional]
        parts += [f"{name}={python_literal(value, names)}" for name, value in keywords.items()]
        call = f"sch.{self.kind.method}({', '.join(parts)})"
        targets = ", ".join("_" if output is None else names.get(output, "_") for output in self.outputs)
        if len(self.outputs) == 1 and self.kind.gives_list:
            targets += ","
        return f"{targets} = {call}" if targets else call

    def __repr__(self) -> str:
        return self.as_python({})
