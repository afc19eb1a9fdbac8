#!/usr/bin/env python3
"""Measure this machine's peak of float32 multiply-adds, on one thread and on all.

    python peak.py

A product of M x K by K x N takes 2 M K N operations. Divide that by its time and by the peak for its share.
"""

from __future__ import annotations

import timeit

import numpy as np

import tvmscript_tx as tx
from tvmscript_tx.target.record import runnable_target

STEPS = 200_000
TASKS_FOR_A_THREAD = 8

SCRIPT = """
@T.prim_func(s_tir=True)
def main(a: T.handle, factor: T.float32, addend: T.float32):
    tasks = T.int64()
    A = T.match_buffer(a, (tasks, {chains}, {lanes}), "float32")
    for task in T.parallel(tasks):
        held = T.alloc_local(({chains}, {lanes}), "float32")
        for chain in T.unroll({chains}):
            for lane in T.vectorized({lanes}):
                held[chain, lane] = A[task, chain, lane]
        for step in range({steps}):
            for chain in T.unroll({chains}):
                for lane in T.vectorized({lanes}):
                    held[chain, lane] = held[chain, lane] * factor + addend
        for chain in T.unroll({chains}):
            for lane in T.vectorized({lanes}):
                A[task, chain, lane] = held[chain, lane]
"""


def measure_gigaflops(threads: int) -> float:
    """Independent chains of multiply-adds, all in registers."""
    target = runnable_target(None)
    chains, lanes = target.registers * 3 // 4, target.vector_bits // 32
    function = tx.parse(SCRIPT.format(chains=chains, lanes=lanes, steps=STEPS))
    main = tx.compile(function, schedule=False, threads=threads)["main"]
    values = np.ones((threads * TASKS_FOR_A_THREAD, chains, lanes), "float32")
    seconds = min(timeit.repeat(lambda: main(values, 0.5, 1.0), number=1, repeat=100))
    return 2 * STEPS * values.size / seconds / 1e9


def main() -> None:
    for threads in sorted({1, runnable_target(None).cores}):
        print(f"{threads} thread{'s' * (threads > 1)}: {measure_gigaflops(threads):.0f} GFLOP/s")


if __name__ == "__main__":
    main()
