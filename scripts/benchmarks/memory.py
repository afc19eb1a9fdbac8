#!/usr/bin/env python3
"""Compare the peak memory of a whole process that loads, compiles and runs a workload, with its peers'.

    python memory.py --peers PYTHON [WORKLOAD]

It reads the peak that the kernel reports, in Linux's unit.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import WORKLOADS


def peak_megabytes(python: str, name: str, engine: str, folder: str) -> float:
    worker = [python, str(Path(__file__).with_name("kernels.py")), name, "--peers", python]
    environment = os.environ | {"TVMSCRIPT_TX_CACHE": folder}
    process = subprocess.Popen([*worker, "--work", engine, f"{folder}/result.npz"], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed on {engine}")
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", default="gpt2_block", choices=WORKLOADS)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peaks = {
            peer: peak_megabytes(args.peers, args.name, peer, folder) for peer in WORKLOADS[args.name].peers
        }
        for cache in "cold", "warm":
            peaks[f"tx {cache}"] = peak_megabytes(sys.executable, args.name, "tx", folder)
    print(*(f"{engine} {peak:.0f} MB" for engine, peak in peaks.items()), sep="  ")


if __name__ == "__main__":
    main()
