#!/usr/bin/env python3
"""Compare the peak memory of a whole process that loads, compiles and runs a workload, with its peers'.

    python memory.py --peers PYTHON [WORKLOAD]

The exit status is 1 if that process needs more with tvmscript-tx than with the best peer. The child that
holds LLVM while it compiles is reported apart. This reads /proc, and so needs Linux.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workloads import WORKLOADS


class Peaks(NamedTuple):
    """In megabytes."""

    own: float
    children: float


def peak_of_children(pid: int) -> float:
    total = 0.0
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            # Until it has started a program of its own, a child shows its parent's memory.
            if Path(f"/proc/{child}/cmdline").read_bytes() != Path(f"/proc/{pid}/cmdline").read_bytes():
                found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child}/status").read_text())
                total += sum(map(int, found)) / 1024
    return total


def peaks(python: str, name: str, engine: str, folder: str) -> Peaks:
    worker = [python, str(Path(__file__).with_name("kernels.py")), name, "--peers", python]
    environment = os.environ | {"TVMSCRIPT_TX_CACHE": folder}
    process = subprocess.Popen([*worker, "--work", engine, f"{folder}/result.npz"], env=environment)
    children = 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        children = max(children, peak_of_children(process.pid))
        time.sleep(0.02)
    if ended[1]:
        sys.exit(f"{name} failed on {engine}")
    return Peaks(ended[2].ru_maxrss / 1024, children)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", default="gpt2_block", choices=WORKLOADS)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peers = {peer: peaks(args.peers, args.name, peer, folder).own for peer in WORKLOADS[args.name].peers}
        cold, warm = (peaks(sys.executable, args.name, "tx", folder) for _ in range(2))
    print(
        *(f"{peer} {peak:.0f} MB" for peer, peak in peers.items()),
        f"tx warm {warm.own:.0f} MB",
        f"cold {cold.own:.0f} MB (and {cold.children:.0f} MB in LLVM's process)",
        sep="  ",
    )
    return int(max(warm.own, cold.own) > min(peers.values()))


if __name__ == "__main__":
    sys.exit(main())
