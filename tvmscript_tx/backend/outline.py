"""Moving a loop into a function of its own, without losing what is known about its pointers."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.backend import abi
from tvmscript_tx.backend.calls import variable_type
from tvmscript_tx.backend.frame import CONTEXT, Frame
from tvmscript_tx.backend.stack import check_before_call
from tvmscript_tx.backend.values import is_literal


class _Capture(NamedTuple):
    type: str
    outside: str
    inside: str
    attribute: str = ""


class Outline:
    """A new function that sees the variables which `code` uses. Write its body in `frame`."""

    def __init__(self, outer: Frame, code: ir.Stmt, is_task: bool) -> None:
        self._outer = outer
        self.frame = Frame(outer.unit, outlined=True, in_task=is_task or outer.in_task)
        self.frame.span = outer.span
        self._captures: dict[str, _Capture] = {}
        used = [var for var in ir.free_vars(code) if var in outer.values]
        pointers = [outer.values[var] for var in used if variable_type(var) == "ptr"]
        # A pointer of unknown origin might point into any array.
        self._origins_are_known = all(pointer in outer.origins for pointer in pointers)
        for var in used:
            operand, type_ = outer.values[var], variable_type(var)
            self.frame.values[var] = self._pointer(operand) if type_ == "ptr" else self.share(type_, operand)

    def share(self, type_: str, operand: str, attribute: str = "") -> str:
        """The operand inside for a value of the outer function."""
        if is_literal(operand):
            return operand
        if operand not in self._captures:
            self._captures[operand] = _Capture(type_, operand, self.frame.name(), attribute)
        return self._captures[operand].inside

    def _pointer(self, operand: str) -> str:
        """Pass each array once, as `noalias` demands, and the pointers into it as distances."""
        outer = self._outer
        if not self._origins_are_known:
            return self.share("ptr", operand)
        origin = outer.origins[operand]
        exclusive = origin in outer.exclusive
        inside = self.frame.add_origin(self.share("ptr", origin, "noalias " * exclusive), exclusive)
        if operand == origin:
            return inside
        end, start = (outer.op(f"ptrtoint ptr {pointer} to i64") for pointer in (operand, origin))
        return self.frame.offset(inside, "i8", self.share("i64", outer.op(f"sub i64 {end}, {start}")))

    def call(self) -> None:
        """Finish the function, and run it here."""
        arguments = [f"ptr {CONTEXT}", *(f"{each.type} {each.outside}" for each in self._captures.values())]
        check_before_call(self._outer, self.frame, "a loop")
        self._outer.pass_on_failure(self._outer.op(f"call i32 {self._define()}({', '.join(arguments)})"))

    def run_in_parallel(self, count: str) -> None:
        """Finish the function, which does the iterations from `%begin` to `%end`, and give it to the pool."""
        outer, task, captures = self._outer, Frame(self._outer.unit), self._captures.values()
        body = self._define("i64 %begin", "i64 %end")
        layout = f"{{{', '.join(each.type for each in captures)}}}"
        closure, arguments = outer.slot(layout, abi.HEAP_ALIGNMENT), [f"ptr {CONTEXT}"]
        for position, each in enumerate(captures):
            address = outer.op(f"getelementptr {layout}, ptr {closure}, i32 0, i32 {position}")
            outer.do(f"store {each.type} {each.outside}, ptr {address}, align 1")
            address = task.op(f"getelementptr {layout}, ptr %closure, i32 0, i32 {position}")
            arguments.append(f"{each.type} {task.op(f'load {each.type}, ptr {address}, align 1')}")
        check_before_call(task, self.frame, "a loop")
        task.pass_on_failure(task.op(f"call i32 {body}({', '.join(arguments)}, i64 %begin, i64 %end)"))
        text = task.finish(["ptr %closure", "i64 %begin", "i64 %end"])
        symbol = outer.unit.define_once("task", "define internal i32 ", text)
        outer.pass_on_failure(outer.op(abi.parallel_for(outer.module, CONTEXT, symbol, closure, count)))

    def _define(self, *more: str) -> str:
        parameters = [f"{each.type} {each.attribute}{each.inside}" for each in self._captures.values()]
        text = self.frame.finish([*parameters, *more], "noinline ")
        return self.frame.unit.define_once("loop", "define internal i32 ", text)
