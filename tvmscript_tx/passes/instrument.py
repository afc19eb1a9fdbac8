"""Instruments: callbacks around each pass, for printing, timing and verifying."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tvmscript_tx.ir.function import IRModule
    from tvmscript_tx.passes.base import PassInfo


class PassInstrument:
    """Override any of these, and list the instrument in a `PassContext`."""

    def enter_pass_ctx(self) -> None:
        """The context is entered."""

    def exit_pass_ctx(self) -> None:
        """The context is left."""

    def should_run(self, module: IRModule, info: PassInfo, /) -> bool:
        """False skips the pass, unless the context requires it."""
        return True

    def run_before_pass(self, module: IRModule, info: PassInfo, /) -> None:
        """A pass is about to be given `module`."""

    def run_after_pass(self, module: IRModule, info: PassInfo, /) -> None:
        """A pass has given `module`."""


def pass_instrument(cls: type) -> type[PassInstrument]:
    """Make an instrument of a class that has only some of the methods."""
    if issubclass(cls, PassInstrument):
        return cls
    return type(cls.__name__, (cls, PassInstrument), {"__doc__": cls.__doc__, "__module__": cls.__module__})
