"""Exported libraries, as TVM-FFI and C programs use them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tvm_ffi

import tvmscript_tx as tx
from tvmscript_tx.driver.compile import export
from tvmscript_tx.runtime import llvm

EXAMPLE = Path(__file__).parents[2] / "scripts" / "examples" / "from_c"
needs_linker = pytest.mark.skipif(not shutil.which("cc"), reason="no system linker")


@pytest.fixture(scope="module")
def path(kernels, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "my kernels.so"
    export(kernels, path, checked=True, threads=2)
    return path


@needs_linker
def test_tvm_ffi_sees_results(path):
    library, counts = tvm_ffi.load_module(str(path)), np.zeros((30, 5), "int32")
    assert library["count"](counts) is None
    library["count"](tvm_ffi.from_dlpack(counts))
    assert (counts == 2).all()
    assert library["twice"](21) == 42
    assert library["scratch"](100_000, 12, 4) == 3
    assert not library.implements_function("add")


@needs_linker
def test_tvm_ffi_sees_errors(path):
    library = tvm_ffi.load_module(str(path))
    with pytest.raises(TypeError, match="Expected 1 arguments"):
        library["count"]()
    with pytest.raises(TypeError, match="expected Tensor"):
        library["count"]("text")
    with pytest.raises(ValueError, match="compact"):
        library["count"](np.zeros((3, 5), "int32").T)
    with pytest.raises(IndexError, match=r"kernels\.py"):
        library["scratch"](3, 3, 1)
    with pytest.raises(Exception, match="by zero"):
        library["divide"](np.zeros(1000, "int32"))
    with pytest.raises(Exception, match=r"result of `twice` is 2\*\*63 or more"):
        library["twice"](2**62)


@needs_linker
@pytest.mark.skipif("-avx512f" not in llvm.host().features, reason="needs x86-64 without AVX-512")
def test_a_library_for_a_newer_processor_raises(kernels, tmp_path):
    export(kernels, tmp_path / "lib.so", name="count", cpu="x86-64-v4")
    count = tvm_ffi.load_module(str(tmp_path / "lib.so"))["count"]
    for _ in range(2):
        with pytest.raises(RuntimeError, match="exported for x86-64-v4, and this processor lacks"):
            count(np.zeros((30, 500), "int32"))


@needs_linker
def test_a_library_runs_in_parallel_without_this_project(path, python):
    program = f"""
        import gc, sys, time
        sys.modules["tvmscript_tx"] = sys.modules["llvmlite"] = None
        import numpy as np, tvm_ffi
        seen = np.zeros(2, "int32")
        tvm_ffi.load_module({str(path)!r}, keep_module_alive=False)["meet"](seen, 20_000)
        gc.collect()
        print(seen)
    """
    assert python(program) == "[1 1]"


@needs_linker
def test_a_library_loads_without_tvm_ffi(path, python):
    program = f"import ctypes; print(ctypes.CDLL({str(path)!r})['__tvm_ffi_twice'](None, None, 0, None))"
    assert python(program) == "-1"


@needs_linker
def test_the_c_example_links_an_object_file(tmp_path):
    export(tx.load(EXAMPLE / "saxpy.py").saxpy, tmp_path / "saxpy.o")
    subprocess.run(
        ["cc", EXAMPLE / "main.c", "saxpy.o", "-o", "saxpy", "-lm", "-pthread"], cwd=tmp_path, check=True
    )
    printed = subprocess.run([tmp_path / "saxpy"], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("12 24 36\nValueError: Mismatched Y.shape[0] on argument #2")


def test_without_a_linker_only_an_object_file_can_be_exported(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(ValueError, match="needs a system linker"):
        export(kernels, tmp_path / "lib.so")
    export(kernels, tmp_path / "lib.o", name="count", cpu="neoverse-n1")
    code = (tmp_path / "lib.o").read_bytes()
    assert b"__tvm_ffi_count" in code and b"__tvm_ffi_twice" not in code


@pytest.mark.skipif(not shutil.which("false"), reason="no `false`")
def test_a_linker_that_fails_leaves_the_old_library(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    (tmp_path / "lib.so").write_text("old")
    with pytest.raises(ValueError, match="linker `false` failed"):
        export(kernels, tmp_path / "lib.so", name="twice")
    assert (tmp_path / "lib.so").read_text() == "old"
