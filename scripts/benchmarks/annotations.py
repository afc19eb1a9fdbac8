#!/usr/bin/env python3
"""Check that a correct annotation never slows a plain kernel.

    python annotations.py             each annotation on each loop of every TensorIR workload
    python annotations.py softmax -v  one workload, with a line for each annotation

A workload first loses its own annotations. One that leaves the scheduled function as it was is not timed.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from kernels import seconds_per_call
from peer_calls import Workload
from workloads import WORKLOADS

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.dependence import find_carried_dependence
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.driver.pipeline import default_pipeline, passes_through, run_passes
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.autoschedule.authored import reaches_only_global_memory

ANNOTATIONS: dict[str, dict[str, object]] = {
    "parallel": {"kind": ir.ForKind.PARALLEL},
    "vectorized": {"kind": ir.ForKind.VECTORIZED},
    "thread_binding": {"kind": ir.ForKind.THREAD_BINDING, "thread": "blockIdx.x"},
    "unroll": {"kind": ir.ForKind.UNROLLED},
    "pragma": {"annotations": {"pragma_auto_unroll_max_step": 16}},
}
ROUNDS = 3


def annotate_each_loop(plain: ir.PrimFunc) -> Iterator[tuple[str, ir.PrimFunc]]:
    """Each function that has one correct annotation more, with its description."""
    paths = (access.path for access in collect_accesses(plain.body, entry_facts(plain)))
    loops = {each.step: each for path in paths for each in path.prefixes() if isinstance(each.step, ir.For)}
    for loop, path in loops.items():
        assert path.parent is not None
        is_independent = find_carried_dependence(loop, path.parent.facts) is None
        is_correct = {
            "parallel": is_independent,
            "vectorized": is_independent,
            "thread_binding": is_independent and reaches_only_global_memory(loop),
            "unroll": trip_count(loop) is not None,
            "pragma": True,
        }
        for name, changes in ((name, each) for name, each in ANNOTATIONS.items() if is_correct[name]):
            where = f"`{loop.var.name}` in line {loop.span.line if loop.span else '?'}"
            yield f"{name} on {where}", ir.rewrite(plain, replacing={loop: loop.replace(**changes)})


def schedule(function: ir.PrimFunc) -> ir.IRModule:
    passes = passes_through(default_pipeline().passes, "AutoSchedule")
    return run_passes(passes, ir.IRModule({"main": function}))


def time_ratio(function: ir.PrimFunc, plain: ir.PrimFunc, workload: Workload) -> float:
    """The time of `function` over that of `plain`, in turns. Raises if their results differ."""
    assert workload.output is not None
    inputs = workload.inputs(np.random.default_rng(0))
    outputs = [np.zeros(workload.output, inputs[-1].dtype) for _ in range(2)]
    calls = [
        partial(tx.compile(each)["main"], *inputs, output)
        for each, output in zip((function, plain), outputs, strict=True)
    ]
    ours, base = np.min([[seconds_per_call(call, 0.1) for call in calls] for _ in range(ROUNDS)], axis=0)
    np.testing.assert_allclose(*outputs, rtol=0, atol=5e-4 * np.abs(outputs[1]).max())
    return float(ours / base)


def measure(name: str, verbose: bool) -> float:
    """Prints a workload's line, and returns its worst ratio."""
    written = tx.load(Path(__file__).parent / "programs" / f"{name}.py").Module["main"]
    plain = ir.rewrite(written, {ir.For: lambda loop: loop.replace(kind=ir.ForKind.SERIAL)})
    expected, same, ratios = schedule(plain), 0, {}
    for description, function in annotate_each_loop(plain):
        if structural_equal(schedule(function), expected):
            same += 1
        else:
            ratios[description] = time_ratio(function, plain, WORKLOADS[name])
        if verbose:
            print(
                f"  {description}: {f'{ratios[description]:.2f}' if description in ratios else 'same code'}"
            )
    worst = max(ratios, key=ratios.__getitem__, default=None)
    timed = f", {len(ratios)} timed; at worst {ratios[worst]:.2f}x the time, with {worst}" if worst else ""
    print(f"{name:<18}{same} give the same code{timed}", flush=True)
    return max(ratios.values(), default=1)


def main() -> int:
    kernels = [name for name, workload in WORKLOADS.items() if workload.output is not None]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--worst", type=float, default=1.1, help="fail above this ratio of times")
    parser.add_argument("-v", "--verbose", action="store_true")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in kernels]:
        parser.error(f"no TensorIR workload {', '.join(unknown)}; there are {', '.join(kernels)}")
    return int(max(measure(name, args.verbose) for name in args.names or kernels) > args.worst)


if __name__ == "__main__":
    sys.exit(main())
