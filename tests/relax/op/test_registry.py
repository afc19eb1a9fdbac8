"""Operators are found by their folder, and described by their traits."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tvmscript_tx
from tvmscript_tx import relax
from tvmscript_tx.ir.operators import operator_named
from tvmscript_tx.ir.relax_operator import LanguageOperator, OpPattern, Trait
from tvmscript_tx.relax.op.registry import list_spellings

TWICE = """
from __future__ import annotations
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.table import operator

@operator("nn.twice")
class Twice(Entry):
    def infer(self, data: TensorInfo):
        return data

    def lower(self, emit, data):
        return emit.map(self.name, lambda x: x + x, data)
"""
USE = """
import numpy as np, tvmscript_tx as tx
from tvmscript_tx import relax
f = tx.parse('@R.function\\ndef f(x: R.Tensor((1,), "int64")):\\n    return R.nn.twice(x)')
print(tx.compile(f)(np.int64([4])), relax.op.nn.twice(f.params[0]).op.name)
"""


def test_an_operator_needs_only_its_own_file(tmp_path):
    package = shutil.copytree(Path(tvmscript_tx.__file__).parent, tmp_path / "tvmscript_tx")
    (package / "relax/op/nn/twice.py").write_text(TWICE)
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.stdout == "[8] relax.nn.twice\n", done.stderr


def test_an_operator_of_the_language_has_a_meaning_unless_it_is_distributed():
    operators = filter(None, (operator_named(f"relax.{spelling}") for spelling in list_spellings()))
    language = [op.definition for op in operators if isinstance(op.definition, LanguageOperator)]
    assert language
    for each in language:
        assert (each.run is None) == (Trait.DISTRIBUTED in each.traits), each.spelling


@pytest.mark.parametrize(
    "spelling, traits, pattern",
    [
        ("exp", Trait.COMPUTES, OpPattern.ELEMWISE),
        ("reshape", Trait.COMPUTES | Trait.VIEW, OpPattern.INJECTIVE),
        ("unique", Trait.COMPUTES | Trait.DATA_DEPENDENT | Trait.INTERPRETED, OpPattern.OPAQUE),
        ("call_tir_inplace", Trait.DESTINATION_PASSING | Trait.OVERWRITES, OpPattern.OPAQUE),
    ],
)
def test_traits(spelling, traits, pattern):
    definition = relax.Op.get(f"relax.{spelling}").definition
    assert (definition.traits, definition.op_pattern) == (traits, pattern)
