"""Convolutions by Winograd's method: where it is used, and that nobody can tell but by the time."""

import os
import random

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import programs
from tvmscript_tx.driver.compile import stage_text

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "8")))


def convolution(sizes, image="ncuv", weight="fcrs", symbolic="", rng=None, step=1, fixed=False, **options):
    """Rows `h` and columns `w` of results, over the taps `r` and `s`. `g` counts groups."""
    p = programs.Program(rng or random.Random(0), **options)
    p.sizes.update({"n": 1, "r": 3, "s": 3, **sizes})
    p.symbolic.update(symbolic)
    for padded, axis in "uh", "vw":
        p.sizes[padded] = p.sizes[axis] * step + 2
    spatial = "".join(axis for axis in "ngfhw" if axis in image + weight + "hw")
    terms = "".join(axis for axis in weight if axis not in spatial)
    kernel = p.param("k", weight)
    if fixed:
        p.head.insert(0, 'T.func_attr({"tx.weights": [0]})')
    p.param("x", image)
    p.head[-1] = p.head[-1].replace(p.shape(image), padded_shape(p, image, step))
    places = [{"u": f"h * {step} + r", "v": f"w * {step} + s"}.get(axis, axis) for axis in image]
    term = f"{programs.at('x', places)} * {kernel}"
    if rng:
        return programs.with_epilogue(p, spatial, lambda out: p.stage(out, spatial, term, terms, init="1"))
    p.stage(p.param("out", spatial), spatial, term, terms)
    return p


def padded_shape(p, image, step):
    padded = {"u": f"{p.size('h')} * {step} + 2", "v": f"{p.size('w')} * {step} + 2"}
    return f"({', '.join(padded.get(axis) or p.size(axis) for axis in image)})"


def uses_winograd(text):
    return "Winograd" in stage_text(tx.parse(text), "scheduled", cpu="x86-64-v3")


def direct_sum(x, k):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("float64"), (3, 3), (2, 3))
    with np.errstate(all="ignore"):
        return np.einsum("nchwrs,fcrs->nfhw", windows, k.astype("float64"))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_layout_and_size_gives_what_the_loops_give(seed):
    rng = random.Random(seed)
    is_deep = seed % 3 == 2  # More filters than tiles, so that the image is the shared operand.
    sizes = {"n": rng.choice([1, 2, 3]), "g": 2, "d": 2, "c": rng.choice([33, 48, 67, 136])}
    sizes["f"] = rng.choice([61, 96] if is_deep else [31, 32, 47])
    sizes |= {axis: rng.choice([8, 11, 12] if is_deep else [12, 15, 19, 70]) for axis in "hw"}
    extra = rng.choice(["", "", "g", "d"])
    image, weight = (
        rng.choice([*usual, programs.shuffled(rng, usual[0])]).replace("c", f"{extra}c")
        for usual in (["ncuv", "nuvc"], ["fcrs", "rscf"])
    )
    symbolic = rng.choice(["", "", "n", "nhw", "w"])
    dtype = rng.choice(["float32", "float32", "float64"])
    p = convolution(sizes, image, weight, symbolic, rng, fixed=seed % 4 > 1, dtype=dtype)
    text = p.text()
    assert uses_winograd(text)
    programs.assert_same_as_written(text, p.arguments(), checked=seed % 2 == 1)


@pytest.mark.parametrize(
    "options",
    [{"blocks": False}, {"step": 2}, {"dtype": "int32"}, {"sizes": {"c": 3}}, {"sizes": {"h": 2, "w": 2}}],
    ids=["plain loops", "stride", "integers", "few channels", "few pixels"],
)
def test_the_direct_sum_stays_where_it_is_promised_or_faster(options):
    sizes = {"c": 64, "f": 64, "h": 20, "w": 20}
    assert uses_winograd(convolution(sizes).text())
    assert not uses_winograd(convolution(**options | {"sizes": sizes | options.get("sizes", {})}).text())


def test_fixed_weights_are_transformed_ahead_and_channels_that_are_last_need_no_copy():
    sizes = {"n": 2, "c": 259, "f": 203, "h": 7, "w": 7}
    p = convolution(sizes, "nuvc", rng=random.Random(1), fixed=True)
    text = p.text()
    scheduled = stage_text(tx.parse(text), "scheduled", cpu="x86-64-v3")
    assert "transformed" in scheduled and "patch" not in scheduled
    programs.assert_same_as_written(text, p.arguments())


@pytest.fixture(scope="module", params=[False, True], ids=["any weights", "fixed weights"])
def convolve(request):
    """For 160 channels, 40 filters, and images of any number and size."""
    text = convolution({"c": 160, "f": 40, "h": 1, "w": 1}, symbolic="nhw", fixed=request.param).text()
    assert uses_winograd(text)
    main = tx.compile(tx.parse(text))["main"]

    def run(x, k):
        out = np.full((len(x), 40, x.shape[2] - 2, x.shape[3] - 2), 7, "float32")
        main(k, x, out)
        return out

    return run


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


@pytest.mark.parametrize(("images", "height", "width"), [(1, 1, 1), (2, 9, 33), (1, 2, 35), (0, 4, 4)])
def test_the_error_is_that_of_a_direct_sum(convolve, images, height, width):
    x, k = normal(images, 160, height + 2, width + 2), normal(40, 160, 3, 3)
    typical = (9 * 160) ** 0.5
    np.testing.assert_allclose(convolve(x, k), direct_sum(x, k), rtol=0, atol=2e-6 * typical)
    x, k = np.full_like(x, 0.1), np.full_like(k, 0.7)
    np.testing.assert_allclose(convolve(x, k), direct_sum(x, k), rtol=4e-6)


@pytest.mark.parametrize("unusual", [np.inf, -np.inf, np.nan, 3e38, 1e20])
def test_an_unusual_pixel_changes_only_the_results_that_read_it(convolve, unusual):
    x, k = normal(1, 160, 11, 13), normal(40, 160, 3, 3) / 64
    usual = convolve(x, k)
    x[0, 5, 3, 5:7] = x[0, 9, 10, 12] = unusual
    is_touched = np.zeros(usual.shape, bool)
    is_touched[..., 1:4, 3:7] = is_touched[..., 8, 10] = True
    actual = convolve(x, k)
    np.testing.assert_array_equal(actual[~is_touched], usual[~is_touched])
    tolerance = 1e-7 * abs(unusual) if np.isfinite(unusual) else 0
    np.testing.assert_allclose(actual[is_touched], direct_sum(x, k)[is_touched], rtol=0, atol=tolerance)


@pytest.mark.parametrize("unusual", [np.inf, np.nan, 3e38])
def test_an_unusual_weight_changes_only_its_filter(convolve, unusual):
    x, k = normal(1, 160, 7, 8) / 64, normal(40, 160, 3, 3)
    usual = convolve(x, k)
    k[37, 150, 1, ::2] = unusual
    actual = convolve(x, k)
    np.testing.assert_array_equal(np.delete(actual, 37, 1), np.delete(usual, 37, 1))
    np.testing.assert_allclose(actual[:, 37], direct_sum(x, k)[:, 37], rtol=0, atol=3e31)


def test_a_relax_layer_keeps_its_epilogue_and_its_bits_on_any_number_of_threads():
    module = tx.parse("""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 48, 13, 13), "float32"), k: R.Tensor((48, 48, 3, 3), "float32")):
        return R.nn.relu(R.nn.conv2d(x, k, padding=1) + x)
""")
    x, k = normal(1, 48, 13, 13), normal(48, 48, 3, 3)
    report = stage_text(module, "scheduled", cpu="x86-64-v3")
    assert "Winograd" in report and "applied to the results of `conv2d`" in report
    one, many = (tx.compile(module, threads=threads)["main"](x, k) for threads in (1, 7))
    np.testing.assert_array_equal(one, many)
    expected = direct_sum(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), k) + x
    np.testing.assert_allclose(one, np.maximum(expected, 0), rtol=0, atol=5e-5)
