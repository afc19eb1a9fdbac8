"""`LiftWeightWork`: what moves to a prepare function, and what must stay."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.tir.transform import LiftWeightWork

LAYERS = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def layer(x: T.Buffer((4,), "int32"), w: T.Buffer((4,), "int32"), y: T.Buffer((4,), "int32")):
        T.func_attr({"tx.weights": [1]})
        doubled = T.alloc_buffer((4,), "int32")
        for i in range(4):
            doubled[i] = w[3 - i] * 2
        for i in range(4):
            y[i] = x[i] + doubled[i]

    @T.prim_func
    def main(x: T.Buffer((4,), "int32"), a: T.Buffer((4,), "int32"), b: T.Buffer((4,), "int32"),
             y: T.Buffer((4,), "int32")):
        folded = T.alloc_buffer((4,), "int32")
        Module.layer(a, b, folded)
        Module.layer(x, folded, y)
        for _ in range(2):
            Module.layer(y, a, y)
        Module.layer(y, a, y)
        Module.layer(y, x, y)
"""
A, B, X = np.int32([1, 2, 3, 4]), np.int32([10, 20, 30, 50]), np.int32([7, 0, -1, 5])


def calls(function):
    return [each.op.name for each in ir.find(function, ir.Call) if isinstance(each.op, ir.GlobalVar)]


def lift(module, weights):
    text = stage_text(module, "scheduled", weights=weights, schedule=False)
    return tx.parse(text)


def test_callee_is_split_and_its_callers_call_both():
    lifted = LiftWeightWork()(tx.parse(LAYERS))
    assert [each.name for each in lifted["layer_prepare"].params] == ["w", "doubled"]
    assert [each.name for each in lifted["layer"].params] == ["x", "y", "doubled"]
    assert calls(lifted["main"]) == ["layer_prepare", "layer"] * 5
    tx.assert_structural_equal(tx.parse(lifted.script()), lifted)


def test_entry_keeps_only_the_calls_that_need_an_argument():
    module = tx.parse(LAYERS)
    lifted = lift(module, {"a": A, "b": B})
    assert [each.name for each in lifted["main"].params] == ["x", "y", "prepared"]
    assert calls(lifted["main"]) == ["layer"] * 3 + ["layer_prepare", "layer"]
    assert sorted(calls(lifted["main_prepare"])) == ["layer"] + ["layer_prepare"] * 3
    y = np.zeros(4, "int32")
    tx.compile(module, weights={"a": A, "b": B})["main"](X, y)
    assert y.tolist() == (X + 2 * (A + 2 * B[::-1])[::-1] + 6 * A[::-1] + 2 * X[::-1]).tolist()


BODIES = {
    "two steps": (True, "for i in range(4): t[i] = 1", "for i in range(4): t[i] += w[i]", "y[0] = t[2]"),
    "a view": (
        True,
        "v = T.decl_buffer((2, 2), 'int32', data=t.data)",
        "v[1, 0] = w[1]",
        "y[0] = t[2] + x[0]",
    ),
    "a named value": (True, "t[0] = w[0] + 1", "k = T.bind(t[0])", "y[0] = k + x[0]"),
    "read too early": (False, "t[0] = w[0]", "y[0] = t[0]", "t[0] = w[1]", "y[1] = t[0]"),
    "named too early": (False, "t[0] = w[0]", "k = T.bind(t[0])", "t[0] = w[1]", "y[0] = k * 9 + t[0]"),
    "added to later": (False, "t[0] = w[0]", "t[0] += x[0]", "y[0] = t[0]"),
    "written through a view": (
        False,
        "t[0] = w[0]",
        "v = T.decl_buffer((2, 2), 'int32', data=t.data)",
        "v[0, 0] += x[0]",
        "y[0] = t[0]",
    ),
    "under a condition": (False, "t[0] = w[0]", "if x[0] > 0: t[0] = w[1]", "y[0] = t[0]"),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_buffer_moves_only_if_every_call_would_see_the_same(case):
    moves, *lines = BODIES[case]
    function = tx.parse(
        "@T.prim_func\n"
        "def f(x: T.Buffer((4,), 'int32'), w: T.Buffer((4,), 'int32'), y: T.Buffer((4,), 'int32')):\n"
        "    t = T.alloc_buffer((4,), 'int32')\n" + "".join(f"    {line}\n" for line in lines)
    )
    assert any(ir.find(lift(function, {"w": B})["f_prepare"], ir.BufferStore)) == moves
    bound, plain = tx.compile(function, weights={"w": B}), tx.compile(function)
    for x in X, -X:
        got, expected = np.zeros((2, 4), "int32")
        bound(x, got)
        plain(x, B, expected)
        assert got.tolist() == expected.tolist()
