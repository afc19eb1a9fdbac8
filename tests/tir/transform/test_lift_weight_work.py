"""`LiftWeightWork`: what moves to a prepare function, and what must stay."""

import random
from types import SimpleNamespace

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


def random_program(rng):
    """Lines that are both TensorIR and Python, over few buffers, so that their uses interleave."""
    lines, readable = [f"t{n}[i] = {n}" for n in range(6)], ["w", "w", "u", *(f"t{n}" for n in range(6)), "v"]
    lines = [f"for i in range(4): {line}" for line in lines]
    for _ in range(10):
        a, b = (rng.choice(readable if rng.random() < 0.9 else ["x"]) for _ in range(2))
        target, at = rng.choice([*readable[3:], "y", "y"]), rng.randrange(4)
        forms = [
            f"for i in range(4): {target}[i] += {a}[3 - i] - {b}[i]",
            f"{target}[{at}] = {a}[1] * 3 + {b}[{at}]",
            f"if {a}[{at}] % 2 == 0: {target}[0] += {b}[2]",
            f"Module.step({a}, {b}, {target})"
            if target not in (a, b) and "v" not in (a, b, target)
            else "y[0] += 1",
        ]
        lines.append(rng.choice(forms))
    return [*lines, *(f"for i in range(4): y[i] = y[i] * 3 + t{n}[i]" for n in rng.sample(range(6), 4))]


@pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")
@pytest.mark.parametrize("seed", range(6))
def test_random_programs_give_what_python_does(seed):
    lines, ty = random_program(random.Random(seed)), "T.Buffer((4,), 'int32')"
    declarations = [f"t{n} = T.alloc_buffer((4,), 'int32')" for n in range(6)]
    body = [*declarations, "v = T.decl_buffer((4,), 'int32', data=t0.data)", *lines]
    module = tx.parse(
        LAYERS.partition("    @T.prim_func\n")[0].replace("layer", "step")
        + f"    @T.prim_func\n    def main(x: {ty}, w: {ty}, u: {ty}, y: {ty}):\n"
        + "".join(f"        {line}\n" for line in body)
    )
    main = tx.compile(module, weights={"w": A, "u": B})["main"]
    python = SimpleNamespace(step=lambda x, w, y: np.add(x, 2 * w[::-1], out=y))
    for x in X, X + 1:
        names = {f"t{n}": np.zeros(4, "int32") for n in range(6)}
        got, expected = np.zeros((2, 4), "int32")
        exec(
            "\n".join(lines),
            {**names, "v": names["t0"], "x": x, "w": A, "u": B, "y": expected, "Module": python},
        )
        main(x, got)
        assert got.tolist() == expected.tolist()
