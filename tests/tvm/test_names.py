"""Every name that is listed works, and one that is not says what to do."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from tvmscript_tx import tvm
from tvmscript_tx.diagnostics import Mistake

ROOT = Path(__file__).parents[2]


def test_each_name_resolves_and_the_table_is_current():
    subprocess.run([sys.executable, "scripts/tvm_reference.py", "--check"], check=True, cwd=ROOT)


def test_each_generation_spells_the_same_things():
    assert tvm.tir.Schedule is tvm.s_tir.Schedule is tvm.s_tir.schedule.schedule.Schedule
    assert tvm.nd.array is tvm.runtime.tensor and tvm.tir.Block is tvm.tirx.SBlock
    assert tvm.script.tir is not tvm.script.tirx
    assert importlib.import_module("tvmscript_tx.tvm.s_tir.schedule.testing") is tvm.tir.schedule.testing
    assert importlib.import_module("tvmscript_tx.tvm.ir.module").IRModule is tvm.IRModule


def test_a_name_that_we_lack_gives_the_nearest():
    nearest = r"no `tvm\.runtime\.tensors`; the nearest that it has is `tvm\.runtime\.tensor`"
    with pytest.raises(AttributeError, match=nearest):
        _ = tvm.runtime.tensors
    with pytest.raises(ImportError, match=nearest):
        from tvmscript_tx.tvm.runtime import tensors  # noqa: F401


def test_a_part_that_is_left_out_imports_and_fails_when_used():
    from tvmscript_tx.tvm.s_tir.dlight.gpu import Matmul

    from tvmscript_tx.tvm import meta_schedule

    with pytest.raises(AttributeError, match=r"no MetaSchedule.*already scheduled here"):
        meta_schedule.tune_tir()
    with pytest.raises(Mistake, match=r"no dlight.*already scheduled here"):
        Matmul()
    with pytest.raises(AttributeError, match="no RPC"):
        tvm.rpc.connect()


def test_importing_it_loads_no_compiler_and_installs_nothing():
    code = (
        "import sys; from tvmscript_tx import tvm; from tvmscript_tx.tvm import relax, tir\n"
        "print([m for m in ('tvm', 'numpy', 'libcst', 'llvmlite', 'tvmscript_tx.ir') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
