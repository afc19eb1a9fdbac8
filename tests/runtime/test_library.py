"""`tx.compile`, its options, and the library that it gives."""

import gc
import platform

import pytest

import tvmscript_tx as tx
from tvmscript_tx.driver.compile import stage_text

SUCCESSOR = "@T.prim_func\ndef successor(x: T.int32) -> T.int32:\n    return x + 1\n"
ABSENT = '@T.prim_func\ndef main() -> T.int32:\n    return T.call_extern("int32", "no_such_function")\n'


def test_a_library_lists_its_public_functions(kernels):
    library = tx.compile(kernels)
    assert list(library) == ["count", "divide", "meet", "wait", "scratch", "twice"]
    assert "add" not in library
    assert library["twice"] is library["twice"]
    assert (library["twice"].__name__, library["twice"].__doc__) == ("twice", "twice(x: uint64)")


@pytest.mark.parametrize(
    ("name", "message"),
    [("add", "is private"), ("twise", "did you mean `twice`"), ("main", "are: count, divide")],
)
def test_a_name_that_cannot_be_called_is_explained(kernels, name, message):
    with pytest.raises(KeyError, match=message):
        tx.compile(kernels)[name]


def test_a_lone_function_is_called_by_its_name_as_main_or_directly():
    library = tx.compile(tx.parse(SUCCESSOR))
    assert [library["successor"](1), library["main"](2), library(3)] == [2, 3, 4]


def test_only_ir_can_be_compiled():
    with pytest.raises(TypeError, match="`load` or `parse`"):
        tx.compile(SUCCESSOR)


@pytest.mark.parametrize(
    "options", [{"threads": 0}, {"threads": 1.5}, {"threads": True}, {"cpu": "pentium9"}]
)
def test_a_wrong_option_is_refused_at_once(kernels, options):
    with pytest.raises(ValueError, match=r"threads|unknown CPU"):
        tx.compile(kernels, **options)


def test_code_for_another_machine_is_never_run():
    foreign = "neoverse-n1" if platform.machine() == "x86_64" else "x86-64"
    with pytest.raises(ValueError, match="cannot run on this machine"):
        tx.compile(tx.parse(SUCCESSOR), cpu=foreign)


def test_an_unknown_c_function_is_an_error_at_its_call():
    with pytest.raises(tx.ScriptError, match="no_such_function") as raised:
        tx.compile(tx.parse(ABSENT))
    assert raised.value.diagnostics[0].span.line == 3


def test_a_function_outlives_its_library(kernels):
    twice = tx.compile(kernels)["twice"]
    gc.collect()
    assert twice(2**62) == 2**63


def test_a_function_in_a_garbage_cycle_is_freed_safely(kernels):
    cycle = [tx.compile(kernels)["twice"]]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert tx.compile(kernels)["twice"](4) == 8


def test_the_lowered_stage_shows_the_checks():
    assert "Expected 1 arguments" in stage_text(tx.parse(SUCCESSOR), "lowered")


@pytest.mark.parametrize(
    ("cpu", "instruction"), [("x86-64", "addps"), ("x86-64-v4", "zmm"), ("apple-m1", "fadd")]
)
def test_assembly_is_generated_for_other_processors(cpu, instruction):
    script = """
@T.prim_func
def main(A: T.Buffer((16,), "float32")):
    for i in T.vectorized(16):
        A[i] = A[i] + 1
"""
    assert instruction in stage_text(tx.parse(script), "asm", cpu=cpu)
