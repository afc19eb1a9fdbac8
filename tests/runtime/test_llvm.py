"""Compiling and linking with llvmlite."""

import ctypes
import sys

import pytest

from tvmscript_tx.runtime import llvm
from tvmscript_tx.target.record import target_for


def test_code_reaches_its_data_and_what_lies_outside():
    text = """
        @outside = external global i64
        @total = global i64 1000
        declare i64 @labs(i64) nobuiltin
        define i64 @f() {
            %value = load i64, ptr @outside
            %magnitude = call i64 @labs(i64 %value)
            %before = atomicrmw add ptr @total, i64 %magnitude monotonic
            ret i64 %before
        }
    """
    outside, code = ctypes.c_int64(-3), llvm.translate(llvm.Job([text], target_for(None), ["f"]))
    linked = llvm.Linked([code], {"outside": ctypes.addressof(outside)}, ["f"])
    function = ctypes.CFUNCTYPE(ctypes.c_int64)(linked.addresses["f"])
    assert [function(), function()] == [1000, 1003]


def test_text_that_llvm_refuses_raises_its_message():
    with pytest.raises(RuntimeError, match="expected"):
        llvm.translate(llvm.Job(["define nonsense"], target_for(None), []))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_process_does_not_grow_with_each_compilation(python):
    program = """
        import os
        from tvmscript_tx.runtime import llvm
        from tvmscript_tx.target.record import target_for

        def megabytes_after(compilations):
            for n in range(compilations):
                job = llvm.Job([f"define i64 @f() {{ ret i64 {n} }}"], target_for(None), ["f"])
                llvm.Linked([llvm.translate(job)], {}, ["f"])
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

        print(-megabytes_after(5) + megabytes_after(80))
    """
    assert float(python(program)) < 2.5
