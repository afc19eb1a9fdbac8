"""Checks that the tests of a schedule share."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir.equality import assert_structural_equal
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.tir.schedule import Schedule, Trace


def assert_structural_equal_ignore_global_symbol(
    func1: PrimFunc, func2: PrimFunc, map_free_vars: bool = False
) -> None:
    """As `assert_structural_equal`, whatever the two functions are called."""
    __tracebackhide__ = True
    first, second = (each.without_attr("global_symbol") for each in (func1, func2))
    assert_structural_equal(first, second, map_free_vars)


def verify_trace_roundtrip(
    sch: Schedule,
    mod: PrimFunc | IRModule,
    *,
    debug_mask: str | int = "all",
    text_format: str | Sequence[str] = ("python", "json"),
) -> Schedule:
    """Replay the trace of `sch` on `mod` from each text format. Both the result and the trace must recur."""
    from tvmscript_tx.script import tirx

    replayed = sch
    for form in [text_format] if isinstance(text_format, str) else text_format:
        replayed = Schedule(mod, debug_mask=debug_mask)
        if form == "json":
            Trace.apply_json_to_schedule(sch.trace.as_json(), replayed)
        elif form == "python":
            exec("\n".join(sch.trace.as_python()), {"T": tirx, "sch": replayed})
        else:
            raise ValueError(f'a trace is written as "python" or "json", not as {form!r}')
        assert_structural_equal(replayed.mod, sch.mod)
        if replayed.trace.as_python() != sch.trace.as_python():
            raise AssertionError(f"the trace\n{sch.trace}\nwas replayed from {form} as\n{replayed.trace}")
    return replayed
