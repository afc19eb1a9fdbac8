"""The inline maths and the narrow floats, against NumPy and ml_dtypes."""

import ctypes
import math

import ml_dtypes
import numpy as np
import pytest

from tvmscript_tx.backend.formulas import maths, narrow
from tvmscript_tx.backend.module import ModuleText, vector_type
from tvmscript_tx.runtime import llvm
from tvmscript_tx.target.record import runnable_target

ELEMENTS = {"float32": "float", "float64": "double", "uint16": "i16", "uint8": "i8"}
# The oldest x86 has neither FMA nor half-precision conversions.
CPUS = [None, "x86-64"] if llvm.host().triple.startswith("x86_64") else [None]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def apply(make_symbol, arrays, result_dtype, lanes=4, cpu=None):
    """Map the function that `make_symbol(module)` defines over the arrays."""
    size = len(arrays[0])
    arrays = [np.resize(array, -(-size // lanes) * lanes) for array in arrays]
    result = np.empty(len(arrays[0]), result_dtype)
    module = ModuleText(runnable_target(cpu))
    symbol = make_symbol(module)
    elements = [ELEMENTS[array.dtype.name] for array in (*arrays, result)]
    *types, result_type = (vector_type(element, lanes) for element in elements)
    lines = [f"%p{k} = getelementptr {element}, ptr %a{k}, i64 %i" for k, element in enumerate(elements)]
    lines += [f"%x{k} = load {type_}, ptr %p{k}, align 1" for k, type_ in enumerate(types)]
    lines += [f"%y = call {result_type} {symbol}({', '.join(f'{t} %x{k}' for k, t in enumerate(types))})"]
    lines += [f"store {result_type} %y, ptr %p{len(types)}, align 1", f"%next = add i64 %i, {lanes}"]
    body = "\n".join(lines)
    module.add(f"""define void @map({", ".join(f"ptr %a{k}" for k in range(len(elements)))}) {{
        entry: br label %loop
        loop: %i = phi i64 [0, %entry], [%next, %loop]
        {body}
        %more = icmp ult i64 %next, {len(result)}
        br i1 %more, label %loop, label %done
        done: ret void }}""")
    linked = llvm.Linked(
        [llvm.translate(llvm.Job([module.text()], module.target, ["map"], level=1))], {}, ["map"]
    )
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(elements))(linked.addresses["map"])
    function(*(array.ctypes.data for array in (*arrays, result)))
    return result[:size]


def evaluate(name, *arrays, lanes=4, cpu=None):
    element = ELEMENTS[arrays[0].dtype.name]
    return apply(lambda m: maths.function(m, name, element, lanes), arrays, arrays[0].dtype, lanes, cpu)


REFERENCES = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf),
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
}
EDGES = {
    "float32": [88.72283, 88.72284, 87.33655, 103.97, 103.98, 128, 149, 150, 2**24, 2**24 + 2],
    "float64": [709.782712893384, 709.7827128933841, 708.3964185322641, 745.1332191019411, 745.14],
}


def ulps(actual, exact):
    info = np.finfo(actual.dtype)
    rounded = exact.astype(actual.dtype)
    same = (actual == rounded) | (np.isnan(actual) & np.isnan(exact))
    spacing = np.maximum(
        np.ldexp(np.ones_like(exact), np.frexp(exact)[1] - info.nmant - 1), info.smallest_subnormal
    )
    spacing[exact == 0] = info.smallest_subnormal
    error = np.where(np.isfinite(rounded), np.abs(actual - exact) / spacing, np.inf)
    return np.where(same, 0, np.nan_to_num(error, nan=np.inf))


def samples(dtype):
    """Numbers of every size, many small ones, and the edges of each function's range."""
    info = np.finfo(dtype)
    every_size = np.random.default_rng(0).integers(0, 256, 800_000, "uint8").view(dtype)
    limits = [0, 1, info.smallest_subnormal, info.tiny, info.eps, info.max, np.inf, np.nan]
    edges = np.array([*limits, *EDGES[dtype]], dtype)
    quarter_turns = (np.arange(0, 12_000_000, 211) * np.pi / 2).astype(dtype)
    ranges = [np.linspace(-end, end, 50_001, dtype=dtype) for end in (1, 10, 750)]
    return np.concatenate([every_size, *ranges, quarter_turns, edges, -edges])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", REFERENCES)
def test_inline_float32_functions_are_within_three_ulp_everywhere(name, cpu):
    x = samples("float32")
    errors = ulps(evaluate(name, x, lanes=8, cpu=cpu), REFERENCES[name](x.astype("float64")))
    assert errors.max() <= 3, x[errors.argmax()]


@pytest.mark.skipif(np.finfo("longdouble").nmant <= 52, reason="the reference needs a wider float")
@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sigmoid"])
def test_inline_float64_functions_are_within_three_ulp_everywhere(name, cpu):
    x = samples("float64")
    errors = ulps(evaluate(name, x, cpu=cpu), REFERENCES[name](x.astype("longdouble")))
    assert errors.max() <= 3, x[errors.argmax()]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "log1p", "tanh"])
def test_a_function_through_the_origin_keeps_the_sign_of_zero(name, dtype):
    zeros = np.array([0.0, -0.0], dtype)
    assert evaluate(name, zeros).tobytes() == zeros.tobytes()


def test_a_wave_reaches_one_and_never_passes_it():
    assert evaluate("cos", np.zeros(1, "float32")) == 1
    assert evaluate("sin", np.array([np.pi / 2], "float32")) == 1
    assert evaluate("sin", np.linspace(1.56, 1.58, 200_000, dtype="float32")).max() == 1


@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_odd_functions_keep_the_sign_of_zero_and_reach_exactly_one(name):
    x = np.array([0.0, -0.0, 20, -np.inf], "float32")
    assert evaluate(name, x).tobytes() == np.array([0.0, -0.0, 1, -1], "float32").tobytes()
    assert evaluate(name, np.linspace(0, 12, 50_000, dtype="float32")).max() == 1


@pytest.mark.parametrize("name", REFERENCES)
def test_the_number_of_lanes_does_not_change_a_result(name):
    x = np.linspace(0.01, 9, 999, dtype="float32")
    np.testing.assert_array_equal(evaluate(name, x, lanes=1), evaluate(name, x, lanes=3))


OTHERS = {
    "exp10": lambda x: 10**x,
    "rsqrt": lambda x: x**-0.5,
    "round": np.rint,
    "round_away": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "nearbyint": np.rint,
    "tx.exp_nonpositive": np.exp,
    "fma": lambda x, y, z: x * y + z,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_agrees_with_numpy(dtype):
    x = np.array([-2.5, -0.75, 0.25, 0.5, 1.5, 7], dtype)
    for name, arity in maths.ARITY.items():
        operands = [-np.abs(x)] if name == "tx.exp_nonpositive" else [x, x[::-1] + 3, x * 2][:arity]
        expected = ({**REFERENCES, **OTHERS}.get(name) or getattr(np, name))(*operands)
        actual = evaluate(name, *operands, lanes=2)
        np.testing.assert_allclose(actual, expected, rtol=5 * np.finfo(dtype).eps, err_msg=name)


def narrow_type(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    return dtype, np.dtype(f"uint{8 * dtype.itemsize}")


def assert_same_floats(actual, expected):
    actual, expected = actual.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize(("name", "cpu"), [*((name, CPUS[-1]) for name in narrow.FORMATS), ("float16", None)])
def test_narrow_floats_convert_as_ml_dtypes_does(name, cpu):
    dtype, storage = narrow_type(name)
    codes = np.arange(2 ** (8 * dtype.itemsize)).astype(storage)
    values = codes.view(dtype).astype("float32")
    assert_same_floats(apply(lambda m: narrow.widen(m, name, 4), [codes], "float32", cpu=cpu), values)

    finite = np.unique(values[np.isfinite(values)]).astype("float64")
    ties = np.append((finite[1:] + finite[:-1]) / 2, 1.5 * finite[-1] - 0.5 * finite[-2]).astype("float32")
    far = np.array([np.inf, -np.inf, 3.4e38, 1e-45, -1e-45], "float32")
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), far])
    narrowed = apply(lambda m: narrow.narrow(m, name, "float", 4), [x], storage, cpu=cpu)
    assert_same_floats(narrowed.view(dtype), x.astype(dtype))
    some = np.append(x[:: len(x) // 500], far)
    constants = np.array([narrow.bits(name, float(value)) for value in some], storage)
    assert_same_floats(constants.view(dtype), some.astype(dtype))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn"])
def test_a_double_is_rounded_only_once(name):
    dtype, storage = narrow_type(name)
    step = float(ml_dtypes.finfo(dtype).eps)
    x = np.array([1 + step / 2, 1 + step / 2 + 2**-40, -1 - 1.5 * step + 2**-40, 1e-300])
    narrowed = apply(lambda m: narrow.narrow(m, name, "double", 4), [x], storage)
    assert narrowed.view(dtype).astype("float64").tolist() == [1, 1 + step, -1 - step, 0]
