#!/usr/bin/env python3
"""Measure the memory that causal attention over a long sequence needs beyond its operands and its result.

    python attention_memory.py [--tokens 16384] [--heads 8] [--limit 64]

The length is symbolic. It reads the peaks that Linux reports, and fails if one grows by more than the limit.
"""

from __future__ import annotations

import argparse
import re
import sys
import time
from pathlib import Path

import numpy as np

import tvmscript_tx as tx

FEATURES = 64
SCRIPT = """
@I.ir_module
class Module:
    @R.function
    def main(q: {tensor}, k: {tensor}, v: {tensor}):
        n = T.int64()
        {body}
"""
SPELLINGS = {
    "R.nn.attention": ['return R.nn.attention(q, k, v, causal_mask="TopLeft")'],
    "matmul, softmax, matmul": [
        "products = R.matmul(R.permute_dims(q, [0, 2, 1, 3]), R.permute_dims(k, [0, 2, 3, 1]))",
        'mask = R.triu(R.full((n, n), R.const(float("-inf"), "float32")), 1)',
        'weights = R.nn.softmax(products * R.const(0.125, "float32") + mask)',
        "return R.permute_dims(R.matmul(weights, R.permute_dims(v, [0, 2, 1, 3])), [0, 2, 1, 3])",
    ],
}


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tokens", type=int, default=16384)
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument("--limit", type=float, default=64, help="in MB")
    args = parser.parse_args()
    shape = (1, args.tokens, args.heads, FEATURES)
    operands = [np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in range(3)]
    tensor = f'R.Tensor((1, "n", {args.heads}, {FEATURES}), "float32")'
    results, worst = [], 0.0  # The results are kept, so that no call reuses the memory of another's.
    for name, lines in SPELLINGS.items():
        function = tx.compile(tx.parse(SCRIPT.format(tensor=tensor, body="\n        ".join(lines))))["main"]
        function(*(each[:, :1] for each in operands))
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before, start = megabytes("VmRSS"), time.perf_counter()
        results.append(function(*operands))
        seconds = time.perf_counter() - start
        extra = megabytes("VmHWM") - before - operands[0].nbytes / 2**20
        print(f"{name:<25}{extra:6.1f} MB beyond the operands and the result, {seconds:.2f} s")
        worst = max(worst, extra)
    return int(worst > args.limit)


if __name__ == "__main__":
    sys.exit(main())
