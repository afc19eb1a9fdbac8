#!/usr/bin/env python3
"""Compare the peak memory of a whole process that loads, compiles and runs a workload, with its peers'.

    python memory.py --peers PYTHON [WORKLOAD]

The exit status is 1 if tvmscript-tx, with its cache filled, needs more than the best peer.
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
    return usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", default="gpt2_block", choices=WORKLOADS)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peers = {
            peer: peak_megabytes(args.peers, args.name, peer, folder) for peer in WORKLOADS[args.name].peers
        }
        cold, warm = (peak_megabytes(sys.executable, args.name, "tx", folder) for _ in range(2))
    print(
        *(f"{peer} {peak:.0f} MB" for peer, peak in peers.items()),
        f"tx cold {cold:.0f} MB",
        f"warm {warm:.0f} MB",
        sep="  ",
    )
    return int(warm > min(peers.values()))


if __name__ == "__main__":
    sys.exit(main())
