"""The text of one LLVM function while it is written: blocks, values, stack slots and exits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tvmscript_tx.backend import abi
from tvmscript_tx.backend.module import ModuleText
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import Var

CONTEXT = "%context"


class ModuleState:
    """What the functions of one module share."""

    def __init__(self, module: ModuleText) -> None:
        self.module = module
        self.externals: dict[str, Span | None] = {}
        self.recursive: frozenset[str] = frozenset()
        self._symbols: dict[tuple[str, str], str] = {}

    def define_once(self, kind: str, before: str, after: str) -> str:
        """Define the symbol that goes between two texts. Equal definitions share one, and compile once."""
        symbol = self._symbols.setdefault((before, after), f"@tx.{kind}.{len(self._symbols)}")
        return self.module.define(symbol, lambda: f"{before}{symbol}{after}")


class Mask(NamedTuple):
    """The lanes for which the code being written may have an effect."""

    operand: str
    lanes: int
    some_lane_is_on: bool = False


class LoopExits(NamedTuple):
    on_continue: str
    on_break: str


class Frame:
    """One function. Values are numbered, not named, so that equal code has equal text."""

    def __init__(self, unit: ModuleState, outlined: bool = False, in_task: bool = False) -> None:
        self.unit, self.module = unit, unit.module
        self.outlined, self.in_task = outlined, in_task
        self.values: dict[Var, str] = {}
        """The operand of each variable; for a buffer, its data pointer."""
        self.origins: dict[str, str] = {}
        """For each pointer of known origin, the parameter or allocation that it points into."""
        self.exclusive: set[str] = set()
        """The origins that overlap no other."""
        self.stack_bytes: dict[str, int] = {}
        self.stack_used = 0
        self.has_streamed = False
        self.loops: list[LoopExits] = []
        self.mask: Mask | None = None
        self.span: Span | None = None
        self.stack_limit: str | None = None
        """Recursive functions hand it on, which is quicker than asking for it."""
        self.block = "body"
        self._count = 0
        self._slots: list[str] = []
        self._prologue: list[str] = []
        self._prologue_block = "entry"
        self._lines: list[str] = []
        self._heap_slots: list[str] = []

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def op(self, instruction: str) -> str:
        """Append an instruction, and give its value."""
        name = self.name()
        self._lines.append(f"{name} = {instruction}")
        return name

    def intrinsic(self, result: str, name: str, *arguments: str) -> str:
        """Call `llvm.NAME` with typed operands. LLVM declares it, and works out its overload."""
        call = f"call {result} @llvm.{name}({', '.join(arguments)})"
        if result != "void":
            return self.op(call)
        self.do(call)
        return ""

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def leave(self, label: str) -> None:
        """Jump away. What is written next is unreachable."""
        self.jump(label)
        self.start(self.label())

    def branch(self, condition: str, if_true: str, if_false: str) -> None:
        self.do(f"br i1 {condition}, label %{if_true}, label %{if_false}")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        """What is written within runs only if `condition` holds."""
        inside, after = self.label(), self.label()
        self.branch(condition, inside, after)
        self.start(inside)
        yield
        self.jump(after)
        self.start(after)

    @contextmanager
    def use_mask(self, mask: Mask | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """What is written within runs once, when the function starts."""
        lines, block = self._lines, self.block
        self._lines, self.block = self._prologue, self._prologue_block
        yield
        self._prologue_block, self._lines, self.block = self.block, lines, block

    def fail(self, kind: str, *parts: abi.MessagePart) -> None:
        """Raise the exception named `kind`."""
        self.do(abi.raise_error(self.module, CONTEXT, kind, parts))
        self.leave("failed")

    def pass_on_failure(self, status: str) -> None:
        after = self.label()
        self.branch(self.op(f"icmp eq i32 {status}, {abi.SUCCESS}"), after, "failed")
        self.start(after)

    def position(self, span: Span | None = None) -> str:
        """Where `span` is, or else the current statement, as the end of a message."""
        span = span or self.span
        return f" at {span.file_and_line}" if span else ""

    def slot(self, type_: str, alignment: int = 8, initial: str | None = None) -> str:
        """Stack memory. It is in the entry block, where LLVM can turn it into registers."""
        name = self.name()
        self._slots.append(f"{name} = alloca {type_}, align {alignment}")
        if initial is not None:
            self._slots.append(f"store {type_} {initial}, ptr {name}")
        return name

    def heap_slot(self) -> str:
        """A slot for a heap pointer that is released however the function ends."""
        self._heap_slots.append(self.slot("ptr", initial="null"))
        return self._heap_slots[-1]

    def add_origin(self, pointer: str, exclusive: bool) -> str:
        self.origins[pointer] = pointer
        if exclusive:
            self.exclusive.add(pointer)
        return pointer

    def offset(self, pointer: str, element: str, count: str) -> str:
        """The pointer `count` elements on. It may lie outside the array, as a masked lane's does."""
        if count == "0":
            return pointer
        moved = self.op(f"getelementptr {element}, ptr {pointer}, i64 {count}")
        if pointer in self.origins:
            self.origins[moved] = self.origins[pointer]
        return moved

    def finish(self, parameters: Sequence[str], attributes: str = "") -> str:
        """The definition, from the parameter list on."""
        self.jump("done")
        for label in "done", "failed":
            self.start(label)
            self.jump("exit")
        self.start("exit")
        status = self.op(f"phi i32 [{abi.SUCCESS}, %done], [{abi.FAILURE}, %failed]")
        if self.has_streamed:  # Nothing else orders such stores before those that follow.
            self.do("fence seq_cst")
        for slot in self._heap_slots:
            self.do(abi.release(self.module, self.op(f"load ptr, ptr {slot}")))
        self.do(f"ret i32 {status}")
        lines = ["entry:", *self._slots, *self._prologue, "br label %body", "body:", *self._lines]
        header = f"({', '.join([f'ptr {CONTEXT}', *parameters])}) nounwind {attributes}{{"
        return "\n  ".join([header, *lines]) + "\n}"
