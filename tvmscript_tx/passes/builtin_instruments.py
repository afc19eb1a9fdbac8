"""Instruments and a pass that show what a pipeline does."""

from __future__ import annotations

from contextvars import ContextVar
from time import perf_counter

from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.passes.base import Pass, PassInfo, module_pass
from tvmscript_tx.passes.instrument import PassInstrument


class PrintBeforeAll(PassInstrument):
    def run_before_pass(self, module: IRModule, info: PassInfo, /) -> None:
        print(f"# Before {info.name}\n{module!r}")


class PrintAfterAll(PassInstrument):
    def run_after_pass(self, module: IRModule, info: PassInfo, /) -> None:
        print(f"# After {info.name}\n{module!r}")


def PrintIR(header: str = "") -> Pass:
    """A pass that prints the module, and leaves it as it is."""

    def print_module(module: IRModule, _context: object) -> IRModule:
        print(f"# {header}\n" * bool(header) + repr(module))
        return module

    return module_pass(print_module, name="PrintIR")


class PassTimingInstrument(PassInstrument):
    """Times each pass. Call `render` before the context is left."""

    def enter_pass_ctx(self) -> None:
        self._lines: list[str] = []
        self._running: list[tuple[int, float]] = []
        self._token = _TIMING.set(self)

    def exit_pass_ctx(self) -> None:
        _TIMING.reset(self._token)

    def run_before_pass(self, module: IRModule, info: PassInfo, /) -> None:
        self._lines.append("\t" * len(self._running) + info.name)
        self._running.append((len(self._lines) - 1, perf_counter()))

    def run_after_pass(self, module: IRModule, info: PassInfo, /) -> None:
        line, start = self._running.pop()
        self._lines[line] += f": {(perf_counter() - start) * 1e6:.0f}us"

    @staticmethod
    def render() -> str:
        """A line for each pass so far, indented under the pass that ran it."""
        timing = _TIMING.get()
        return "\n".join(timing._lines) if timing else ""


_TIMING: ContextVar[PassTimingInstrument | None] = ContextVar("pass_timing", default=None)
