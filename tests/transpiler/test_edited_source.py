"""A live decorator reads its file when it runs, which may be long after the import."""

import importlib.util
import sys

import pytest

import tvmscript_tx as tx

FACTORIES = """\
from tvmscript_tx.script import ir as I, tirx as T

def function():
    @T.prim_func
    def fill(A: T.Buffer((2,), "int32")):
        x: T.int8 = 1
        A[0] = 7
    return fill

def macro():
    @T.inline
    def fill(A):
        A[0] = 7
    return fill

def module():
    @I.ir_module
    class Module:
        @T.prim_func
        def fill(A: T.Buffer((2,), "int32")):
            A[0] = 7
    return Module
"""


@pytest.mark.parametrize(
    ("factory", "old", "new"),
    [
        ("function", "= 7", "= 8"),
        ("function", "(2,)", "(3,)"),
        ("function", "int8 = 1", "int16= 1 "),
        ("function", "def macro():", "def macro(:"),
        ("macro", "= 7", "= 8"),
        ("module", "= 7", "= 8"),
    ],
)
def test_a_factory_refuses_text_that_was_edited_after_its_import(factory, old, new, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (path := tmp_path / "factories.py").write_text(FACTORIES)
    spec = importlib.util.spec_from_file_location("factories", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    getattr(module, factory)()
    path.write_text(FACTORIES.replace(old, new))
    with pytest.raises(tx.ScriptError, match="edited after its import"):
        getattr(module, factory)()
