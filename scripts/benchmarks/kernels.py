#!/usr/bin/env python3
"""Time each workload on tvmscript-tx and on its peers, side by side.

    python kernels.py --peers PYTHON            every workload
    python kernels.py --peers PYTHON matmul     one
    python kernels.py --peers PYTHON --no-tx    the peers alone
    python kernels.py --peers PYTHON --variants other layouts, dtypes, loop orders and sizes

PYTHON is an interpreter with the packages of peers.txt. Each engine runs in a process of its
own, so that thread pools do not compete, and is timed only if its result agrees with the first
library peer's. A ratio is the other's time over ours: above 1, tvmscript-tx is ahead.
"""

from __future__ import annotations

import argparse
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], Any]


def tx_call(script: Path, workload: Any, inputs: list[np.ndarray]) -> tuple[Call, Call]:
    import tvmscript_tx as tx

    main = tx.compile(tx.parse(workload.source) if workload.source else tx.load(script).Module)["main"]
    if workload.output is None:
        return lambda: main(*inputs), lambda: main(*inputs)
    dtype = inputs[-1].dtype
    args = (*inputs, np.full(workload.output, np.nan if dtype.kind == "f" else -1, dtype))
    return lambda: main(*args), lambda: args[-1]


def tvm_call(script: Path, workload: Any, inputs: list[np.ndarray]) -> tuple[Call, Call]:
    import importlib

    import tvm

    sys.path.insert(0, str(script.parent))
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    module = importlib.import_module(script.stem).Module
    library = tvm.compile(module, tvm.target.Target({"kind": "llvm", "mcpu": cpu}))
    args = [tvm.runtime.tensor(array) for array in inputs]
    if workload.output is None:
        main = tvm.relax.VirtualMachine(library, tvm.cpu())["main"]
        return lambda: main(*args), lambda: main(*args).numpy()
    args.append(tvm.runtime.tensor(np.zeros(workload.output, inputs[-1].dtype)))
    main = library["main"]
    return lambda: main(*args), args[-1].numpy


def seconds_per_call(call: Call, budget: float = 0.6) -> float:
    """The best batch: on a shared machine, noise only ever adds time."""
    timer, batch = timeit.Timer(call), 1
    while (best := timer.timeit(batch)) < 0.005:
        batch *= 4
    deadline = time.perf_counter() + budget
    while time.perf_counter() < deadline:
        best = min(best, timer.timeit(batch))
    return best / batch


def work(workload: Any, script: Path, engine: str, result: Path) -> None:
    inputs = workload.inputs(np.random.default_rng(0))
    if engine in workload.peers:
        call = output = workload.peers[engine](*inputs)
    else:
        call, output = {"tx": tx_call, "tvm": tvm_call}[engine](script, workload, inputs)
    first = timeit.timeit(call, number=1)
    slow = engine == "tvm" and first > 1  # compiled ahead, so its first call is like any other
    np.savez(result, seconds=first if slow else seconds_per_call(call), output=output())


def measure(name: str, engines: list[str], args: argparse.Namespace) -> dict[str, float]:
    """Seconds for each engine; none if one cannot run, or if tvmscript-tx is ever wrong."""
    threads = str(len(os.sched_getaffinity(0)))  # TVM would take half of them
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    times: dict[str, float] = {}
    expected = None
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.npz")
        for engine in engines * args.rounds:
            if engine != "tx" and times.get(engine, 0) > 5 * min(times.values(), default=0):
                continue  # too far behind for noise to matter
            python = sys.executable if engine == "tx" else args.peers
            command = [python, "-B", __file__, name, "--peers", python, *["--variants"] * args.variants]
            command += ["--work", engine, result]
            done = subprocess.run(command, env=env | {"TVM_NUM_THREADS": threads}, capture_output=True)
            if not done.returncode:
                with np.load(result) as saved:
                    output, seconds = saved["output"], float(saved["seconds"])
                expected = output if expected is None else expected
                if np.allclose(output, expected, rtol=0, atol=5e-4 * np.abs(expected).max()):
                    times[engine] = min(seconds, times.get(engine, seconds))
                    continue
            print(f"{name} on {engine}: {done.stderr.decode()[-300:] if done.returncode else 'wrong result'}")
            if done.returncode or engine == "tx":
                return {}
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    parser.add_argument("--variants", action="store_true")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-tx", action="store_true")
    parser.add_argument("--no-tvm", action="store_true", help="quicker, but TVM is the best peer on a few")
    parser.add_argument("--mean", type=float, default=0, help="fail below this mean against the best peer")
    parser.add_argument("--worst", type=float, default=0, help="fail if any workload is below this")
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()

    sys.dont_write_bytecode = True
    here = Path(__file__).parent
    workloads = runpy.run_path(str(here / ("variants.py" if args.variants else "workloads.py")))["WORKLOADS"]
    if args.work:
        name, (engine, result) = args.names[0], args.work
        work(workloads[name], here / "programs" / f"{name}.py", engine, Path(result))
        return 0

    ratios: dict[str, float] = {}
    names = args.names or list(workloads)
    for name in names:
        engines = [
            *workloads[name].peers,
            *([] if workloads[name].source or args.no_tvm else ["tvm"]),
            *([] if args.no_tx else ["tx"]),
        ]
        times = measure(name, engines, args)
        row = "  ".join(f"{engine} {seconds * 1e3:.4g} ms" for engine, seconds in times.items())
        if (ours := times.pop("tx", None)) and times:
            ratios[name] = min(times.values()) / ours
            row += f"  | {ratios[name]:.2f}x the best peer"
            row += f", {times['tvm'] / ours:.1f}x TVM" if "tvm" in times else ""
        print(f"{name:<22}{row}", flush=True)
    if args.no_tx:
        return 0
    if len(ratios) < len(names):
        print(f"only {len(ratios)} of {len(names)} workloads ran correctly")
        return 1
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    averages = f"geometric mean {mean:.2f}x, median {statistics.median(ratios.values()):.2f}x"
    print(f"against the best peer: {averages}, worst {worst} {ratios[worst]:.2f}x")
    return 0 if mean >= args.mean and ratios[worst] >= args.worst else 1


if __name__ == "__main__":
    sys.exit(main())
