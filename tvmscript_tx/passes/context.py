"""The settings under which passes run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TYPE_CHECKING

from tvmscript_tx.passes.instrument import PassInstrument

if TYPE_CHECKING:
    from tvmscript_tx.passes.base import PassInfo


class PassContext:
    """Within `with`, chooses which passes of a `Sequential` run, and what watches them."""

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Iterable[PassInstrument] | None = None,
        config: Mapping[str, object] | None = None,
    ) -> None:
        self.opt_level = opt_level
        self.required_pass, self.disabled_pass = tuple(required_pass or ()), tuple(disabled_pass or ())
        self.instruments = tuple(instruments or ())
        self.config = dict(config or {})

    @staticmethod
    def current() -> PassContext:
        """The innermost context that this thread has entered, or the default one."""
        entered = _ENTERED.get()
        return entered[-1][0] if entered else PassContext()

    def enables(self, info: PassInfo) -> bool:
        if info.name in self.disabled_pass:
            return False
        return info.name in self.required_pass or info.opt_level <= self.opt_level

    def __enter__(self) -> PassContext:
        with ExitStack() as exits:  # If an instrument fails to enter, those before it exit.
            for instrument in self.instruments:
                instrument.enter_pass_ctx()
                exits.callback(instrument.exit_pass_ctx)
            _ENTERED.set((*_ENTERED.get(), (self, exits.pop_all())))
        return self

    def __exit__(self, *exception: object) -> None:
        *outer, (_, exits) = _ENTERED.get()
        _ENTERED.set(tuple(outer))
        exits.close()


_ENTERED: ContextVar[tuple[tuple[PassContext, ExitStack], ...]] = ContextVar("pass_contexts", default=())
