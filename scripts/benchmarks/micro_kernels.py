#!/usr/bin/env python3
"""Model the micro-kernels of workloads on processors that this machine is not, with llvm-mca.

    python micro_kernels.py [--mca llvm-mca-19] [--cpu NAME]... [WORKLOAD]...

A micro-kernel is the innermost loop with the most vector multiply-adds. Its share is the cycles that those
alone need at full throughput, over the cycles that the loop takes. Nothing is run: the model
knows the pipelines, and takes every load for a hit in the first cache.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import tvmscript_tx as tx
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.target.record import Target, target_for

CPUS = ("znver3", "skylake", "skylake-avx512", "znver4", "neoverse-n1", "apple-m1")
WORKLOADS = ("matmul", "dense_relu", "batch_matmul", "conv2d")
MULTIPLY_ADD = re.compile(r"vfmadd\d+p[sd]|fmla\s")
SPILL = re.compile(r"\(%rsp\)|\[sp\b")
ITERATIONS = 200


def innermost_loops(assembly: str) -> Iterator[list[str]]:
    """The instructions of each block that branches to its own label."""
    label, block = None, []
    for line in assembly.splitlines():
        if found := re.match(r"(\.?LBB\w+):", line):
            label, block = found[1], []
        elif (words := line.split()) and not words[0].startswith((".", "#", "//")):
            block.append(line)
            if words[-1] == label:
                yield [f"{label}:", *block]


def count_multiply_adds(loop: list[str]) -> int:
    return sum(bool(MULTIPLY_ADD.search(line)) for line in loop)


def run_model(loop: list[str], target: Target, mca: str, figure: str) -> float:
    command = [mca, f"-mtriple={target.triple}", f"-mcpu={target.cpu}", f"-iterations={ITERATIONS}"]
    done = subprocess.run(command, input="\n".join(loop) + "\n", capture_output=True, text=True)
    found = re.search(rf"{figure}:\s+([\d.]+)", done.stdout)
    if not found or "not a recognized processor" in done.stderr:
        sys.exit(f"{mca} cannot model {target.cpu}; name a newer one with --mca\n{done.stderr[:400]}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--cpu", action="append")
    parser.add_argument("--mca", default="llvm-mca")
    args = parser.parse_args()
    if not shutil.which(args.mca):
        sys.exit(f"there is no {args.mca}; install LLVM's tools, or name it with --mca")
    for cpu in args.cpu or CPUS:
        target = target_for(cpu)
        for name in args.names:
            module = tx.load(Path(__file__).with_name("programs") / f"{name}.py").Module
            loops = innermost_loops(stage_text(module, "asm", cpu=cpu))
            loop = max(loops, key=count_multiply_adds, default=[])
            if not (updates := count_multiply_adds(loop)):
                print(f"{cpu:<16}{name:<14}no loop of vector multiply-adds")
                continue
            alone = [line for line in loop if MULTIPLY_ADD.search(line)]
            peak = run_model(alone, target, args.mca, "Block RThroughput")
            share = peak * ITERATIONS / run_model(loop, target, args.mca, "Total Cycles")
            spills = sum(bool(SPILL.search(line)) for line in loop)
            counts = f"{updates} multiply-adds in {len(loop) - 1} instructions, {spills} on the stack"
            print(f"{cpu:<16}{name:<14}{share:4.0%} of the peak: {counts}", flush=True)


if __name__ == "__main__":
    main()
