import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tvmscript_tx as tx

KERNELS = Path(__file__).parent / "data" / "kernels.py"


@pytest.fixture(scope="session")
def kernels():
    return tx.load(KERNELS).Module


@pytest.fixture
def python():
    """Runs a program in a new process, where `KERNELS` is the script's path. Gives what it printed."""

    def run(program):
        code = f"KERNELS = {str(KERNELS)!r}\n{textwrap.dedent(program)}"
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
