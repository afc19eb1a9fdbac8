"""Our linker, against LLVM's."""

import ctypes

import pytest

from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.llvm import binding, elf
from tvmscript_tx.runtime.targets import target_for

needs_ours = pytest.mark.skipif(not elf.RUNS_HERE, reason="only LLVM links here")

# A call and a load from outside, zeroed and initialised variables, a constant, and a table of addresses.
EVERY_RELOCATION = """
    @outside = external global i64
    @calls = global i64 0, align 128
    @total = global i64 1000
    @tens = constant [2 x i64] [i64 10, i64 20]
    @table = constant [2 x ptr] [ptr @outside, ptr getelementptr (i64, ptr @tens, i64 1)]
    declare i64 @labs(i64) nobuiltin
    define i64 @f(i64 %i) {
        %place = getelementptr ptr, ptr @table, i64 %i
        %pointer = load ptr, ptr %place
        %chosen = load i64, ptr %pointer
        %magnitude = call i64 @labs(i64 %chosen)
        %count = atomicrmw add ptr @calls, i64 1 monotonic
        %before = atomicrmw add ptr @total, i64 %magnitude monotonic
        %other = load i64, ptr @outside
        %sum = add i64 %before, %count
        %result = add i64 %sum, %other
        ret i64 %result
    }
"""


def compiled(text):
    target = target_for(None)
    return llvm.translate(llvm.Job([f'target triple = "{target.triple}"\n{text}'], target, ["f"]))


def function(linked):
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(linked.addresses["f"])


@pytest.mark.parametrize("linker", [pytest.param(elf.Linked, marks=needs_ours), binding.Linked])
def test_code_reaches_its_data_and_what_lies_outside(linker):
    outside = ctypes.c_int64(-3)
    linked = linker(compiled(EVERY_RELOCATION), {"outside": ctypes.addressof(outside)}, ["f"])
    assert [function(linked)(i) for i in (0, 1, 0)] == [997, 1001, 1022]


@needs_ours
def test_no_page_is_both_writable_and_executable():
    linked = elf.Linked(compiled("define i64 @f(i64 %i) { ret i64 %i }"), {}, ["f"])
    with open("/proc/self/maps") as maps:
        rows = [line.split()[:2] for line in maps]
    spans = {range(*(int(end, 16) for end in span.split("-"))): access for span, access in rows}
    assert [access for span, access in spans.items() if linked.addresses["f"] in span] == ["r-xp"]


@needs_ours
def test_what_we_cannot_link_is_left_to_llvm():
    code = compiled("""
        @value = global i64 5
        @note = constant i64 0, section ".note.unusual"
        define i64 @f(i64 %i) { %x = atomicrmw add ptr @value, i64 %i monotonic  ret i64 %x }
    """)
    with pytest.raises(elf.Unsupported):
        elf.Linked(code, {}, ["f"])
    linked = llvm.link(code, {}, ["f"])
    assert [function(linked)(2) for _ in range(2)] == [5, 7]


def test_scripts_run_where_only_llvm_links(python):
    program = """
        import numpy as np, tvmscript_tx as tx
        from tvmscript_tx.runtime.llvm import elf
        elf.RUNS_HERE = False
        counts = np.zeros((300, 100), "int32")
        tx.compile(tx.load(KERNELS).Module, threads=2)["count"](counts)
        print(counts.sum())
    """
    assert python(program) == "30000"
