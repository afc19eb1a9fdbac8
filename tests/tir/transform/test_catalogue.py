"""Each file `data/PASS.py` or `data/PASS.case.py` holds a script before that pass, and the script after."""

from pathlib import Path

import pytest

import tvmscript_tx as tx
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.driver.pipeline import default_pipeline
from tvmscript_tx.target.record import named_target
from tvmscript_tx.tir import transform

CASES = sorted(Path(__file__).with_name("data").glob("*.py"))
OPTIONS = {"AutoSchedule": {"target": named_target("haswell", "x86_64-unknown-linux-gnu")}}


def pass_of(path):
    return path.name.partition(".")[0]


def read_case(path):
    return [tx.parse(text) for text in path.read_text().split("\n# After:\n")]


@pytest.mark.filterwarnings("ignore:.*(parallel-race|buffer-overrun)")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_pass_gives_the_script_after(path):
    before, after = read_case(path)
    assert not tx.structural_equal(before, after)
    make = getattr(transform, pass_of(path))
    tx.assert_structural_equal(make(**OPTIONS.get(pass_of(path), {}))(before), after)


def test_every_pass_of_the_pipeline_has_a_case():
    names = {each.info.name for each in default_pipeline().passes}
    assert {name for name in names if hasattr(transform, name)} <= set(map(pass_of, CASES))


@pytest.mark.parametrize(
    ("name", "case", "first"),
    [
        ("FlattenBuffer", "LowerBlocks", "LowerBlocks"),
        ("SplitAtBarriers", "UnifyThreadBinding", "UnifyThreadBinding"),
        ("VectorizeLoop", None, "FlattenBuffer"),
    ],
)
def test_a_pass_names_the_one_that_must_come_first(name, case, first):
    rows = """
@I.ir_module
class Module:
    @T.prim_func
    def main(A: T.Buffer((2, 4), "int32")):
        for i in T.vectorized(4):
            A[1, i] = i
"""
    module = read_case(CASES[0].with_name(f"{case}.py"))[0] if case else tx.parse(rows)
    with pytest.raises(Mistake, match=f"run `{first}` before it"):
        getattr(transform, name)()(module)


def test_kernels_are_unified_only_once():
    _, unified = read_case(CASES[0].with_name("UnifyThreadBinding.py"))
    assert transform.UnifyThreadBinding()(unified)["main"] is unified["main"]
