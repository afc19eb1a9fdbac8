import math

import numpy as np
import pytest

from tests.relax.op.harness import agrees, floats, ints, run

SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 1.5, -2.5], "float32")
UNARY = {
    **{
        name: getattr(np, name)
        for name in ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "tanh"]},
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=["float32"]),
}
BINARY = {
    **{
        name: getattr(np, name)
        for name in ["add", "subtract", "multiply", "floor_divide", "maximum", "minimum"]
    },
    **{
        name: getattr(np, name)
        for name in ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
    },
    "mod": np.fmod,
    "floor_mod": np.mod,
}


@pytest.mark.parametrize("name", UNARY)
def test_function_of_floats(name):
    x = np.linspace(0.05, 0.95, 7, dtype="float32")
    agrees(UNARY[name](x), name, x, symbolic=False)


@pytest.mark.parametrize(
    "name",
    ["abs", "negative", "square", "sign", "floor", "ceil", "trunc", "round", "isnan", "isinf", "isfinite"],
)
def test_function_of_any_number_treats_special_values_as_numpy_does(name):
    for x in SPECIAL, ints(5):
        agrees(getattr(np, name)(x), name, x, symbolic=False)


@pytest.mark.parametrize("name", BINARY)
def test_binary_operator_broadcasts(name):
    divisors = np.array([-3, 2, 7, -1], "int32")
    agrees(BINARY[name](ints(3, 1), divisors), name, ints(3, 1), divisors, symbolic=False)
    agrees(BINARY[name](floats(3, 4), floats(4)), name, floats(3, 4), floats(4), symbolic=False)


@pytest.mark.parametrize("name", ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"])
def test_operator_on_bits(name):
    x, y = ints(6), ints(6, low=0, high=5, seed=1)
    agrees(getattr(np, name)(x, y), name, x, y, symbolic=False)


def test_logic_takes_bools_and_numbers():
    p, q = np.array([True, True, False, False]), np.array([True, False, True, False])
    agrees(p & q, "logical_and", p, q)
    agrees(p ^ q, "logical_xor", p, q)
    agrees((p | q).astype("int32"), "logical_or", p * np.int32(2), q * np.int32(4))
    agrees(~p, "logical_not", p)
    agrees(~p, "bitwise_not", p)


def test_integers_divide_toward_zero():
    agrees(np.int32([-3, 3]), "divide", np.int32([-7, 7]), np.int32([2, 2]))


def test_integer_power_is_exact():
    agrees(
        np.int64([3**39, -8, 1, 0, -1]), "power", np.int64([3, -2, 0, 2, -1]), np.int64([39, 3, 0, -1, -3])
    )


def test_integer_power_is_exact_with_a_number_on_either_side():
    agrees(np.int64([2097151**3]), "power", np.int64([2097151]), 3, symbolic=False)
    agrees(np.int64([3**39]), "power", 3, np.int64([39]), symbolic=False)


def test_a_bool_beside_a_number_counts_as_zero_or_one_of_its_dtype():
    mask, x = np.array([True, False]), np.float32([1.5, 2.5])
    agrees(np.float32([1.5, 0]), "multiply", mask, x, symbolic=False)
    agrees(np.float32([2.5, 2.5]), "add", x, mask, symbolic=False)
    agrees(mask, "ewise_fma", mask, mask, mask, symbolic=False)


@pytest.mark.parametrize("name", ["less", "greater_equal", "equal"])
def test_uint64_compares_with_a_signed_integer_by_value(name):
    unsigned, signed = np.uint64([2**64 - 1, 2**63, 3, 3, 0]), np.int64([-1, 5, 3, 7, -2])
    for a, b in (unsigned, signed), (signed, unsigned):
        agrees(getattr(np, name)(a.astype(object), b.astype(object)), name, a, b, symbolic=False)


def test_functions_of_two_floats():
    x, y = floats(5), floats(5, seed=1)
    agrees(abs(x) ** y, "power", abs(x), y)
    agrees(np.arctan2(x, y), "atan2", x, y)
    agrees(x * y + x, "ewise_fma", x, y, x)
    large = np.float32([500, -np.inf, 1])
    agrees(np.logaddexp(large, large[[0, 1, 0]]), "log_add_exp", large, large[[0, 1, 0]])


def test_different_symbolic_sizes_broadcast():
    agrees(floats(2, 3) + floats(3), "add", floats(2, 3), floats(3))


def test_clip_limits_its_bounds_to_the_dtype():
    x = ints(9, low=-128, high=128, dtype="int8")
    agrees(x.clip(-5), "clip", x, -5, 1000)
    agrees(x.clip(None, 5), "clip", x, -math.inf, 5.0)
    agrees(SPECIAL.clip(-1, 1), "clip", SPECIAL, -1, 1.0)


def test_where_broadcasts_all_three():
    condition, x, y = ints(3, 1) > 0, floats(4), floats(2, 1, 1)
    agrees(np.where(condition, x, y), "where", condition, x, y)


def test_astype_rounds_toward_zero():
    assert run("astype", np.float32([-1.7, 1.7]), "int8").tolist() == [-1, 1]


def test_quantize_saturates_and_dequantize_undoes_it():
    x, scale, zero = floats(2, 3) * 40, np.float32([0.1, 0.5, 2]), np.int8([-3, 0, 7])
    quantized = (np.round(x / scale) + zero).clip(-128, 127).astype("int8")
    agrees(quantized, "quantize", x, scale, zero)
    agrees(
        (quantized.astype("float32") - 7) * 2, "dequantize", quantized, np.array(scale[2]), np.array(zero[2])
    )
