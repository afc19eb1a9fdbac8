#!/usr/bin/env python3
"""Time `import`, `tx.load` and the fingerprint in new processes, with an empty cache and with a full one.

    python printed_models.py SCRIPT...
    python printed_models.py --constants MEGABYTES    # makes a script with that much in constants

Times are CPU seconds. The peak memory is in Linux's unit.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_LOAD = """
import resource, sys, time
start = time.process_time()
import tvmscript_tx as tx
from tvmscript_tx.ir.fingerprint import fingerprint
fingerprint(tx.load(sys.argv[1]).Module)
print(f"{time.process_time() - start:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
"""
_MAKE = """
import sys, numpy as np, tvmscript_tx as tx
from tvmscript_tx import relax
count, random = int(sys.argv[2]) // 4, np.random.default_rng(0)
weights = [relax.const(random.random((1000, 1000), np.float32)) for _ in range(count)]
layers = "".join(f"        x = R.matmul(x, weights[{index}])\\n" for index in range(count))
head = '@I.ir_module\\nclass Module:\\n    @R.function\\n    def main(x: R.Tensor((1, 1000), "float32")):\\n'
module = tx.parse(head + layers + "        return x", {"weights": weights})
open(sys.argv[1], "w").write(module.script(show_meta=True))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scripts", nargs="*")
    parser.add_argument("--constants", type=int, metavar="MEGABYTES")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TVMSCRIPT_TX_CACHE": folder}

        def run(code: str, *arguments: str) -> str:
            return subprocess.check_output(
                [sys.executable, "-c", code, *arguments], env=environment, text=True
            )

        if options.constants:
            options.scripts.append(made := str(Path(folder, "constants.py")))
            run(_MAKE, made, str(options.constants))
        for script in options.scripts:
            print(
                f"{script}: cold {run(_LOAD, script).strip()}; warm {run(_LOAD, script).strip()}", flush=True
            )


if __name__ == "__main__":
    main()
