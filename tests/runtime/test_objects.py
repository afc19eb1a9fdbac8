"""The object cache."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.driver import codegen

SCRIPT = '@T.prim_func\ndef main(A: T.Buffer((2,), "int32"), i: T.int32) -> T.int32:\n    return A[i] + 1\n'
ARRAY = np.array([1, 2, 3], "int32")[:2]


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """With an empty cache, a list that grows each time that something is really compiled."""
    tx.compile(tx.parse(SCRIPT))  # So that the support library is loaded, and has no entry here.
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(tmp_path / "cache"))
    calls, original = [], codegen.compile_function
    monkeypatch.setattr(codegen, "compile_function", lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_second_process_loads_no_part_of_the_compiler(python):
    program = """
        import sys, tvmscript_tx as tx
        assert tx.compile(tx.load(KERNELS).Module)["twice"](4) == 8
        parts = "passes", "tir.autoschedule", "tir.transform.catalogue", "backend"
        print([name for name in parts if f"tvmscript_tx.{name}" in sys.modules])
    """
    python(program)
    assert python(program) == "[]"


def test_the_same_script_is_compiled_once_for_any_number_of_threads(compilations):
    assert [tx.compile(tx.parse(SCRIPT), threads=threads)(ARRAY, 0) for threads in (None, 1)] == [2, 2]
    assert len(compilations) == 1


def test_code_options_names_and_positions_are_all_in_the_key(compilations):
    tx.compile(tx.parse(SCRIPT), checked=False)
    assert tx.compile(tx.parse(SCRIPT.replace("+ 1", "+ 2")))(ARRAY, 0) == 3
    for script, wording in (
        (SCRIPT, ":3"),
        ("\n#\n" + SCRIPT, ":5"),
        (SCRIPT.replace("A", "Renamed"), "Renamed"),
    ):
        with pytest.raises(IndexError, match=wording):
            tx.compile(tx.parse(script), checked=True)(ARRAY, 2)
    assert len(compilations) == 5


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:-300] + b"\xcc" * 300])
def test_a_damaged_entry_is_rebuilt(compilations, tmp_path, damage):
    tx.compile(tx.parse(SCRIPT))
    [entry] = tmp_path.glob("cache/*/objects/*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [tx.compile(tx.parse(SCRIPT))(ARRAY, 1) for _ in range(2)] == [3, 3]
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert [tx.compile(tx.parse(SCRIPT))(ARRAY, 1) for _ in range(2)] == [3, 3]
    assert len(compilations) == 2
