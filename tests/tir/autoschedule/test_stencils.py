"""Depthwise convolutions and pools with the channels last, against the loops as written."""

import os
import random

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import programs
from tvmscript_tx.driver.compile import stage_text

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "12")))


def stencil(
    rng, sizes, kind="weighted", step=1, spacing=1, pad=1, symbolic="", weights=True, dtype="float32", init=-9
):
    """Rows `h` and columns `w` of results, over the taps `r` and `s`. The weights come first."""
    p = programs.Program(rng, dtype)
    p.sizes.update(sizes)
    p.symbolic.update(symbolic)
    kernel = p.param("k", programs.shuffled(rng, "crs"))
    if weights:
        p.head.insert(0, 'T.func_attr({"tx.weights": [0]})')
    p.param("like", "nhw")
    margins = {axis: (sizes[tap] - 1) * spacing + 1 - step for axis, tap in ("hr", "ws")}
    for inner, axis in "uh", "vw":
        p.sizes[inner] = sizes[axis] * step + margins[axis] - 2 * pad
    p.param("x", "nuvc")
    height, width = (f"{p.size(axis)} * {step} + {margins[axis] - 2 * pad}" for axis in "hw")
    p.head[-1] = p.head[-1].replace(p.shape("nuvc"), f"({p.size('n')}, {height}, {width}, {sizes['c']})")
    row, column = f"h * {step} + r * {spacing} - {pad}", f"w * {step} + s * {spacing} - {pad}"
    inside = f"0 <= {row} and {row} < {height} and 0 <= {column} and {column} < {width}"
    term = f"T.if_then_else({inside}, x[n, {row}, {column}, c], T.{dtype}({-2 if kind == 'max' else 0}))"
    term += f" * {kernel}" * (kind == "weighted")
    combine = "T.max({}, {})" if kind == "max" else "{} + {}"
    raw = p.temporary("raw", "nhwc")
    p.stage(raw, "nhwc", term, "rs", combine, init=f"T.{dtype}({init})")
    out = p.param("out", rng.choice(["nhwc", "nhwc", "nchw"]))
    p.stage(
        out, "nhwc", rng.choice([raw, f"T.max({raw} + like[n, h, w], -5)", f"T.floor(T.sqrt(T.abs({raw})))"])
    )
    return p


def is_stencil(text):
    return "windows slid" in stage_text(tx.parse(text), "scheduled", cpu="x86-64-v3")


@pytest.mark.parametrize("seed", SEEDS)
def test_any_window_and_size_gives_what_the_loops_give(seed):
    rng = random.Random(seed)
    sizes = {"n": rng.choice([1, 2]), "c": rng.choice([16, 19, 40]), "h": rng.choice([5, 8])}
    sizes |= {"w": rng.choice([5, 7, 13, 37]), "r": rng.choice([1, 2, 3]), "s": rng.choice([3, 3, 5, 7])}
    p = stencil(
        rng,
        sizes,
        kind=("weighted", "max", "weighted", "sum")[seed % 4],
        step=rng.choice([1, 2]),
        spacing=rng.choice([1, 1, 2]),
        pad=rng.choice([0, 1, 1, 2]),
        symbolic=rng.choice(["", "", "n", "nhw"]),
        weights=rng.random() < 0.7,
        dtype=rng.choice(["float32", "float32", "float64"]),
    )
    text = p.text()
    assert is_stencil(text) or "too little work" in stage_text(tx.parse(text), "scheduled")
    programs.assert_same_as_written(text, p.arguments(), checked=seed % 2 == 1)


def test_padding_meets_infinite_weights_as_it_does_when_stored():
    p = stencil(random.Random(0), {"n": 1, "c": 16, "h": 9, "w": 9, "r": 3, "s": 3})
    text, arguments = p.text(), p.arguments()
    arguments[0].flat[::7] = np.inf
    arguments[2][:] = np.abs(arguments[2]) + 1
    assert is_stencil(text)
    programs.assert_same_as_written(text, arguments)


@pytest.mark.parametrize(("kind", "init"), [("sum", 0), ("max", -2), ("max", -9)])
@pytest.mark.parametrize("spacing", [1, 2])
def test_taps_that_meet_only_padding_are_skipped_if_they_change_nothing(kind, init, spacing):
    sizes = {"n": 2, "c": 17, "h": 3, "w": 4, "r": 21, "s": 21}
    p = stencil(random.Random(0), sizes, kind, spacing=spacing, pad=10 * spacing, init=init)
    text, arguments = p.text(), p.arguments()
    arguments[2] -= 3
    assert ("T.int64(21)" in stage_text(tx.parse(text), "scheduled")) == (init == -9)
    programs.assert_same_as_written(text, arguments)


@pytest.mark.parametrize(("pool", "reduce"), [("avg_pool2d", np.mean), ("max_pool2d", np.max)])
@pytest.mark.parametrize("side", [7, '"n"'])
def test_a_global_pool_may_be_a_window_that_would_take_hours(pool, reduce, side):
    module = tx.parse(f"""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 24, {side}, 9), "float32")):
        return R.nn.{pool}(x, pool_size=2**20, strides=2**20, ceil_mode=True)
""")
    x = np.random.default_rng(0).standard_normal((1, 24, 7, 9), "float32")
    np.testing.assert_allclose(tx.compile(module)["main"](x), reduce(x, (2, 3), keepdims=True), atol=1e-6)
