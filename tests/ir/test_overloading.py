"""Python's operators on nodes."""

import subprocess
import sys

import numpy as np
import pytest

from tvmscript_tx import ir, relax, structural_equal
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.operands import as_expr
from tvmscript_tx.script import tir as T

i, j = ir.Var("i", ir.PrimType("int32")), ir.Var("j", ir.PrimType("int64"))
x = ir.Var("x", ir.PrimType("float16"))
A = ir.Buffer("A", ir.BufferType((ir.IntImm("int32", 4),) * 2, "float16"))
ZERO = ir.IntImm("int32", 0)


@pytest.mark.parametrize(
    ("built", "expected"),
    [
        (i + j, ir.Add(ir.Cast("int64", i), j)),
        (2 * x, ir.Mul(ir.FloatImm("float16", 2), x)),
        (np.int64(3) - i, ir.Sub(ir.IntImm("int32", 3), i)),
        (i < j, ir.LT(ir.Cast("int64", i), j)),
        (i.astype(np.float32), ir.Cast("float32", i)),
        (A[i, 0], ir.BufferLoad(A, (i, ZERO))),
        (i == 0, ir.EQ(i, ZERO)),
        (x != x, ir.NE(x, x)),
        ((i == 0) | (x != x), ir.BitOr(ir.EQ(i, ZERO), ir.NE(x, x))),
        (x * T.exp(x), ir.Mul(x, ir.Call(ir.Op.get("tirx.exp"), (x,), ty=x.ty))),
        (T.Select(i == 0, x, x), ir.Select(ir.EQ(i, ZERO), x, x)),
    ],
    ids=range(11),
)
def test_scalars_follow_a_scripts_rules(built, expected):
    assert structural_equal(as_expr(built), expected)


def test_python_still_finds_a_node_by_identity():
    assert [j, x, i].index(i) == 2
    assert i != j and i not in (0, None, j)


def test_a_load_needs_an_index_for_each_axis():
    with pytest.raises(Mistake, match="2 axes"):
        A[i]


def test_tensors_give_relaxs_calls():
    tensor = relax.Var("t", relax.TensorType((4,), "float32"))
    assert (tensor * tensor).op is ir.Op.get("relax.multiply")
    with pytest.raises(Mistake, match="Python number 2"):
        2 * tensor


def test_scalars_need_nothing_but_the_ir():
    program = """
import sys
from tvmscript_tx import ir
assert type(ir.Var("n", ir.PrimType("int32")) // 2) is ir.FloorDiv
assert "tvmscript_tx.builder" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("start", "stop"), [(i, i + 4), (i * 4, (i + 1) * 4), (j - 1 + i, i + j + 3)])
def test_an_extent_leaves_out_the_terms_that_both_bounds_have(start, stop):
    assert ir.Range(start, stop).extent.value == 4


@pytest.mark.parametrize(
    "use", [lambda i: 0 <= i < 8, lambda i: 1 if i < 8 else 0, lambda i: i < 8 and i > 0]
)
def test_python_cannot_decide_a_comparison_that_only_a_run_can(use):
    with pytest.raises(ValueError, match="if_then_else"):
        use(ir.build.variable("i"))
