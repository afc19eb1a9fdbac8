"""Integer contractions, decoded weights and thin products. SCHEDULE_SEEDS=100 makes a longer run."""

import os
import random

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule import quantized_programs
from tests.tir.autoschedule.comparing import numbers, parse, run
from tests.tir.autoschedule.programs import assert_same_as_written
from tvmscript_tx.driver.compile import stage_text

SEEDS = range(int(os.environ.get("SCHEDULE_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "kind", ["integer_product", "byte_product", "integer_convolution", "decoded_product", "thin_product"]
)
def test_scheduling_changes_no_result(kind, seed):
    program = getattr(quantized_programs, kind)(random.Random(seed))
    assert_same_as_written(program.text(), program.arguments(), checked=seed % 2 == 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_product_of_bytes_for_another_target_changes_no_result(seed):
    program = quantized_programs.byte_product(random.Random(100 + seed))
    function, expected = tx.parse(program.text()), program.arguments()
    cpu = ["cascadelake", "apple-m1", "x86-64-v4", "alderlake"][seed % 4]
    actual = [each.copy() for each in expected]
    tx.compile(function, schedule=False)["main"](*expected)
    tx.compile(tx.parse(stage_text(function, "scheduled", cpu=cpu)), schedule=False)["main"](*actual)
    np.testing.assert_equal(actual, expected)


def integer_product(left, right, rows=48):
    body = """
    for i, j, k in T.grid(C.shape[0], 64, 64):
        C[i, j] += T.Cast("int32", A[i, k]) * T.Cast("int32", B[k, j])"""
    arguments = {"Z": numbers(1), "A": numbers(rows, 64, dtype=left), "B": numbers(64, 64, dtype=right)}
    return parse(body, arguments | {"C": numbers(rows, 64, dtype="int32")})


@pytest.mark.parametrize(
    ("cpu", "left", "right", "instruction"),
    [
        ("haswell", "int16", "int8", "vpmaddwd"),
        ("haswell", "uint8", "int8", "vpmaddubsw"),
        ("alderlake", "int8", "int8", "vpdpbusd"),
        ("alderlake", "uint8", "int8", "vpdpbusd"),
        ("cascadelake", "int8", "uint8", "vpdpbusd"),
        ("cascadelake", "int16", "int8", "vpdpwssd"),
        ("neoverse-n1", "int8", "int8", "sdot"),
        ("apple-m1", "uint8", "int8", "sdot"),
        ("cortex-a72", "int16", "uint8", "smlal"),
        ("neoverse-v1", "uint8", "int8", "usdot"),
    ],
)
def test_an_integer_product_uses_the_instruction_of_its_target(cpu, left, right, instruction):
    assert f"\t{instruction}" in stage_text(integer_product(left, right), "asm", cpu=cpu)


def test_a_factor_that_may_not_fit_a_field_is_multiplied_whole():
    assert "T.tx.dot" not in stage_text(integer_product("uint16", "int8"), "scheduled", cpu="haswell")


@pytest.mark.parametrize("weights", [[], [2]])
def test_no_pair_of_products_saturates(weights):
    function = integer_product("uint8", "int8").with_attr("tx.weights", weights)
    assert "product of bytes" in stage_text(function, "scheduled", cpu="haswell")
    pairs = [(255, 64, 64), (255, 64, 65), (255, -64, -65), (255, 127, -128), (127, -128, -128)]
    for top, *pair in [*pairs, (128, -128, -128), (129, -128, -128), (129, 127, 127), (130, 127, 127)]:
        a, b, c = np.ones((48, 64), "uint8"), np.ones((64, 64), "int8"), np.zeros((48, 64), "int32")
        a[47, 62:], b[62:, 63] = top, pair
        tx.compile(function)["main"](numbers(1), a, b, c)
        np.testing.assert_array_equal(c, a.astype("int32") @ b)


@pytest.mark.parametrize(
    ("cpu", "name"),
    [
        ("cascadelake", "dot_u8_i8("),
        ("apple-m1", "dot_i8("),
        ("cortex-a72", "widening_multiply("),
        ("nehalem", "saturating"),
    ],
)
def test_dot_products_read_back_and_run_on_a_target_without_them(cpu, name):
    text = stage_text(integer_product("uint8", "int8"), "scheduled", cpu=cpu)
    assert name in text
    values = np.random.default_rng(0)
    a, b = values.integers(0, 256, (48, 64), "uint8"), values.integers(-128, 128, (64, 64), "int8")
    c = np.zeros((48, 64), "int32")
    tx.compile(tx.parse(text))["main"](numbers(1), a, b, c)
    np.testing.assert_array_equal(c, a.astype("int32") @ b)


def test_each_dot_product_sums_the_fields_of_its_words():
    fields = {"i16": ("int16",) * 2, "i8": ("int8",) * 2, "u8": ("uint8",) * 2, "u8_i8": ("uint8", "int8")}
    fields["u8_i8_saturating"] = fields["u8_i8"]
    body = "".join(
        f"\n    for i in {loop}(8):\n        C[{2 * row + odd}, i] = T.tx.dot_{name}(A[i], A[i], B[i])"
        for row, name in enumerate(fields)
        for odd, loop in enumerate(["T.serial", "T.vectorized"])
    )
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 8), "int32")
    a[0] = b[0] = -(2**31) + 2**15  # The one case in which `pmaddwd` wraps.
    a[1], b[1] = -1, 0x7F7F7F7F
    arguments = {"Z": numbers(1), "A": a, "B": b, "C": np.zeros((10, 8), "int32")}
    actual = run(parse(body, arguments), arguments)[-1]
    for row, (name, (left, right)) in enumerate(fields.items()):
        products = a.view(left).astype("int64") * b.view(right)
        if "saturating" in name:
            products = products.reshape(-1, 2).sum(1).clip(-(2**15), 2**15 - 1)
        expected = (a + products.reshape(8, -1).sum(1)).astype("int32")
        np.testing.assert_array_equal(actual[2 * row : 2 * row + 2], [expected, expected])


def remarks(signature, body):
    function = tx.parse(f"@R.function\ndef main({signature}):\n    return {body}")
    return "".join(
        line for line in stage_text(function, "scheduled", cpu="haswell").splitlines() if line[:1] == "#"
    )


def test_a_convolution_takes_dot_products_after_its_zero_point_and_padding():
    signature = (
        'x: R.Tensor((1, 16, 9, 9), "uint8"), z: R.Tensor((), "uint8"), w: R.Tensor((16, 16, 3, 3), "int8")'
    )
    centred = 'R.subtract(R.astype(x, "int32"), R.astype(z, "int32"))'
    assert "dot-product" in remarks(signature, f'R.nn.conv2d({centred}, R.astype(w, "int32"), padding=1)')


DYNAMIC = """
@R.function
def main(x: R.Tensor(("n", 64), "float32"), u: R.Tensor((64, 48), "int8"), w: R.Tensor((64, 32), "uint8")):
    least = R.minimum(R.min(x), R.const(0, "float32"))
    scale = (R.maximum(R.max(x), R.const(0, "float32")) - least) / R.const(255, "float32")
    zero = R.astype(R.round(R.negative(least / scale)), "uint8")
    centred = R.astype(R.quantize(x, scale, zero, out_dtype="uint8"), "int32") - R.astype(zero, "int32")
    first = R.matmul(centred, R.astype(u, "int32"))
    return first, R.matmul(centred, R.astype(w, "int32") - R.const(128, "int32"))
"""


@pytest.mark.parametrize("products", [1, 2])
def test_activations_that_are_quantised_on_each_call_stay_bytes(products):
    function = tx.parse(DYNAMIC if products == 2 else DYNAMIC.partition("return")[0] + "return first")
    said = stage_text(function, "scheduled", cpu="haswell")
    assert said.count("product of bytes") >= products and "contraction in" not in said
    values = np.random.default_rng(0)
    weights = {
        "u": values.integers(-64, 65, (64, 48), "int8"),
        "w": values.integers(0, 256, (64, 32), "uint8"),
    }
    main, as_written = (
        tx.compile(function, weights=weights, schedule=each)["main"] for each in (True, False)
    )
    for rows in 1, 13, 3000:
        x = values.normal(size=(rows, 64)).astype("float32")
        np.testing.assert_equal(main(x), as_written(x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_the_range_of_a_tensor_takes_one_pass(dtype):
    function = tx.parse(
        f'@R.function\ndef main(x: R.Tensor(("n",), "{dtype}")):\n    return R.max(x) - R.min(x)'
    )
    assert "found in one pass" in stage_text(function, "scheduled")
    main, values = tx.compile(function)["main"], np.random.default_rng(0)
    for length in 1, 31, 33, 20_001, 700_003:
        for last in [-60, 60, *[np.nan] * ("float" in dtype)]:
            x = values.integers(5, 50, length).astype(dtype)
            x[-1] = last
            np.testing.assert_equal(main(x), x.max() - x.min())


@pytest.mark.parametrize("rows", [1, 4])
def test_weights_that_operators_decode_are_never_stored(rows):
    signature = f'x: R.Tensor(({rows}, 256), "float32"), q: R.Tensor((64, 128, 1), "uint8")'
    halves = 'R.bitwise_and(q, R.const(15, "uint8")), R.right_shift(q, R.const(4, "uint8"))'
    weights = f'R.astype(R.reshape(R.concat([{halves}], axis=2), (64, 256)), "float32")'
    said = remarks(signature, f"R.matmul(x, R.permute_dims({weights}))")
    assert "decoded in registers" in said and "vectors of" not in said


@pytest.mark.parametrize("element", ["W[j, k]", "W[k, j]"])
def test_a_long_thin_sum_is_accurate(element):
    body = f"""
    for a, b, c in T.grid(2, 16, 300000):
        with T.sblock("Y"):
            i, j, k = T.axis.remap("SSR", [a, b, c])
            Y[i, j] += X[i, k] * T.Cast("float32", {element})"""
    weights = np.ones((16, 300000) if element == "W[j, k]" else (300000, 16), "int8")
    arguments = {"Z": numbers(1), "X": np.full((2, 300000), 0.1, "float32"), "W": weights}
    arguments["Y"] = np.zeros((2, 16), "float32")
    function = parse(body, arguments)
    assert "thin product" in stage_text(function, "scheduled")
    np.testing.assert_allclose(run(function, arguments)[-1], 300000 * float(np.float32(0.1)), rtol=4e-6)
