"""Bugs to plant in the compiler. Run as a module, it says how soon `differential` finds each."""

import os
import tempfile
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

from tests.fuzzing import batches, differential
from tvmscript_tx import ir
from tvmscript_tx.backend.values import literal, register_type
from tvmscript_tx.ir import build
from tvmscript_tx.passes import Sequential


class Bug(NamedTuple):
    target: str
    replacement: object
    """Called with the right function, and then with that one's arguments."""
    symptom: str
    found_at: int
    """The first seed that shows it, where its test begins to look."""
    mode: str = "unscheduled"
    """The one mode in which it is looked for, to save time."""
    kind: str | None = None
    """The only kind of seed to try."""


def _truncates(right, f, a, divisor, dtype, wants_quotient):
    return f.op(
        f"{'sdiv' if wants_quotient else 'srem'} {register_type(dtype)} {a}, {literal(divisor, dtype)}"
    )


def _drops_nan(right, f, kind, a, b, dtype):
    type_ = register_type(dtype)
    return f.intrinsic(type_, f"{kind.SYMBOL}num", f"{type_} {a}", f"{type_} {b}")


def _unsigned(dtype):
    return ir.DType(f"u{dtype}") if dtype.kind == "int" else dtype


BUGS = {
    "floor division rounds toward zero": Bug(
        "backend.arithmetic._divide_by_constant", _truncates, "wrong result", 0
    ),
    "min and max drop a NaN": Bug("backend.arithmetic._emit_min_max", _drops_nan, "wrong result", 1),
    "a right shift loses the sign": Bug(
        "backend.arithmetic._emit_shift",
        lambda right, f, kind, a, b, dtype: right(f, kind, a, b, _unsigned(dtype)),
        "wrong result",
        13,
    ),
    "widening loses the sign": Bug(
        "backend.conversions._resize",
        lambda right, f, value, source, target: right(f, value, _unsigned(source), target),
        "wrong result",
        1,
    ),
    "the simplifier takes a bound for a proof": Bug(
        "analysis.division._reduce", lambda right, *args: (*right(*args)[:2], True), "wrong result", 1
    ),
    "a vector loop misses its last iteration": Bug(
        "tir.transform.vectorize._strip_mine",
        lambda right, loop, step: right(loop.replace(stop=build.sub(loop.stop, 1)), step),
        "wrong result",
        11,
    ),
    "nothing ever wraps": Bug("analysis.bounds.Knowledge.fits", lambda right, *args: True, "wrong", 5),
    "no size is checked": Bug(
        "tir.transform.InsertSizeChecks", lambda right: Sequential(), "wrong size", 5, kind="sizes"
    ),
    "no index is checked": Bug(
        "tir.transform.InstrumentBoundCheckers", lambda right: Sequential(), "no IndexError", 2
    ),
    "the printer drops digits": Bug(
        "printer.expressions.shortest_float",
        lambda right, value, dtype: float(f"{right(value, dtype):.2}"),
        "printed text",
        11,
    ),
    "the scheduler starts each accumulator at one": Bug(
        "tir.autoschedule.strategies.reductions.identity",
        lambda right, combine, dtype: build.const(1, dtype),
        "wrong result",
        38,
        "scheduled",
        "kernel",
    ),
}


def first_finding(bug, first=0):
    """The first seed that shows the symptom of `bug`, of the hundred from `first`; or None."""
    seeds = [seed for seed in range(first, first + 100) if bug.kind in (None, differential.kind_of(seed))]
    target = f"tvmscript_tx.{bug.target}"
    right = resolve_name(target)
    with (
        tempfile.TemporaryDirectory() as cache,  # Wrong code must not outlive its bug.
        mock.patch.dict(os.environ, TVMSCRIPT_TX_CACHE=cache),
        mock.patch(target, lambda *args: bug.replacement(right, *args)),
    ):
        findings = batches.run(partial(differential.case, modes=[bug.mode]), seeds)
        return next((seed for seed, _, fault in findings if fault and fault.startswith(bug.symptom)), None)


if __name__ == "__main__":
    batches.warm_up()
    for description, bug in BUGS.items():
        print(f"{description}: seed {first_finding(bug)}", flush=True)
