"""Convolutions with the channels last and fixed weights, against the loops as written."""

import os
import random

import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import programs
from tvmscript_tx.driver.compile import stage_text

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "12")))


def convolution(rng):
    """Rows `h` and columns `w` of results, over the taps `r` and `s`. `g` counts groups."""
    p = programs.Program(rng, rng.choice(["float32", "float32", "float64"]))
    step, spacing = rng.choice([(1, 1), (2, 1), (1, 2)])
    p.sizes.update(n=rng.choice([1, 2]), h=rng.choice([4, 7, 13]), w=rng.choice([5, 7, 23]))
    p.sizes.update(
        g=rng.choice([1, 1, 3]), c=rng.choice([5, 16, 67, 300]), f=rng.choice([5, 16, 19, 40, 100])
    )
    p.sizes.update(zip("rs", rng.choice([(1, 1), (1, 1), (1, 3), (2, 3), (5, 2)]), strict=True))
    p.symbolic.update(rng.choice(["", "", "n", "nhw" if p.sizes["s"] > 1 else "n"]))
    p.head.append('T.func_attr({"tx.weights": [0]})')
    kernel, like = p.param("k", programs.shuffled(rng, "gfcrs")), p.param("like", "nhwgf")
    extents, layout = {}, rng.choice(["nuvgc", "nuvgc", "ngcuv"])
    for padded, axis, tap in "uhr", "vws":
        p.sizes[padded] = p.sizes[axis] * step + p.sizes[tap] * spacing
        extents[padded] = f"{p.size(axis)} * {step} + {p.sizes[tap] * spacing}"
    p.param("x", layout)
    p.head[-1] = p.head[-1].replace(
        p.shape(layout), f"({', '.join(extents.get(a) or p.size(a) for a in layout)})"
    )
    places = {"u": f"h * {step} + r * {spacing}", "v": f"w * {step} + s * {spacing}"}
    term = f"{programs.at('x', [places.get(axis, axis) for axis in layout])} * {kernel}"
    raw, bias = p.temporary("raw", "nhwgf"), p.param("bias", "f")
    p.stage(raw, "nhwgf", term, "crs", init=rng.choice(["0", bias, like]))
    epilogue = rng.choice([raw, f"T.max({raw} * {bias} + {like}, -5)", f"T.floor(T.sqrt(T.abs({raw})))"])
    p.stage(p.param("out", "nhwgf"), "nhwgf", epilogue)
    return p


@pytest.mark.parametrize("seed", SEEDS)
def test_any_window_and_size_gives_what_the_loops_give(seed):
    p = convolution(random.Random(seed))
    text, arguments = p.text(), p.arguments()
    report = stage_text(tx.parse(text), "scheduled", cpu="x86-64-v3")
    assert "stored directly" in report or "too little work" in report
    programs.assert_same_as_written(text, arguments, checked=seed % 2 == 1)


@pytest.mark.parametrize("length", [0, 1, 2, 5, 7])
def test_a_signal_may_be_shorter_than_a_tile(length):
    p = programs.Program(random.Random(0))
    p.sizes.update(w=length, v=length + 2, s=3, c=20, f=24)
    p.symbolic.add("w")
    p.head.append('T.func_attr({"tx.weights": [0]})')
    kernel, out = p.param("k", "fcs"), p.param("out", "wf")
    p.param("x", "vc")
    p.head[-1] = p.head[-1].replace(p.shape("vc"), "(size_w + 2, 20)")
    p.stage(out, "wf", f"x[w + s, c] * {kernel}", "cs")
    text = p.text()
    assert "packed ahead" in stage_text(tx.parse(text), "scheduled")
    programs.assert_same_as_written(text, p.arguments())
