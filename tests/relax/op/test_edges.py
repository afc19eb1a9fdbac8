"""Operators at their edges, against NumPy. The cases of a table are the results of one compiled function."""

import math

import ml_dtypes
import numpy as np
import pytest

import tvmscript_tx as tx

BIG = 2**63 - 1
NAN, INF = math.nan, math.inf
SPECIAL = [NAN, -INF, -3e38, -1e10, -90, -6, -1, -0.5, -1e-6, -1e-30, -0.0]
SPECIAL += [0, 1e-30, 1e-6, 0.1, 0.5, 1, 2.5, 3, 90, 1e10, 3e38, INF]


def check_table(table, symbolic=(), rtol=1e-5, atol=0.0, **arrays):
    """Assert that each row, `(script, expected)`, is right.

    A script names the sizes of `x` as `x0`, `x1` and so on. Those in `symbolic` are unknown as it compiles.
    """

    def annotation(name, array):
        sizes = {f"{name}{axis}": size for axis, size in enumerate(array.shape)}
        lines.extend(
            f"{key} = T.int64()" if key in symbolic else f"{key} = I.meta_var({size})"
            for key, size in sizes.items()
        )
        shape = tuple(key if key in symbolic else size for key, size in sizes.items())
        return f'{name}: R.Tensor({shape}, "{array.dtype.name}")'

    lines = []
    head = f"@R.function\ndef main({', '.join(annotation(*each) for each in arrays.items())}):"
    lines.append(f"return ({', '.join(script for script, _ in table)},)")
    function = tx.parse("\n    ".join([head, *lines]))
    tx.assert_structural_equal(tx.parse(function.script()), function)
    results = tx.compile(function)(*arrays.values())
    faults = [
        f"{script}: {fault}"
        for (script, wanted), found in zip(table, results, strict=True)
        if (fault := describe_fault(found, np.asarray(wanted), rtol, atol))
    ]
    assert not faults, "\n".join(faults)


def describe_fault(found, wanted, rtol, atol):
    if found.shape != wanted.shape:
        return f"the shape is {found.shape}, not {wanted.shape}"
    wrong = found != wanted
    if found.dtype.kind not in "iub":
        found, wanted = found.astype("float64"), wanted.astype(found.dtype).astype("float64")
        wrong = ~np.isclose(found, wanted, rtol, atol + 2e-38, equal_nan=True)
        wrong |= (found == 0) & (wanted == 0) & (atol == 0) & (np.signbit(found) != np.signbit(wanted))
    return (
        wrong.any() and f"{found[wrong][:4]}, not {wanted[wrong][:4]}, at {np.argwhere(wrong)[:4].tolist()}"
    )


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


FLOATS = pytest.mark.parametrize(
    ("dtype", "rtol"), [("float32", 1e-5), ("float64", 1e-12), ("float16", 1e-3), ("bfloat16", 8e-3)]
)


@FLOATS
def test_functions_of_one_float(dtype, rtol):
    x = np.array(SPECIAL).astype(getattr(ml_dtypes, dtype, dtype))
    w = x.astype("float64")
    names = "abs ceil floor round trunc isfinite isinf isnan negative "
    names += "cos cosh exp log sin sinh sqrt square tan tanh"
    table = [(f"R.{name}(x)", getattr(np, name)(w)) for name in names.split()]
    table += [
        (f"R.a{name}(x)", getattr(np, f"arc{name}")(w))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    ]
    table += [
        ("R.erf(x)", np.vectorize(math.erf)(w)),
        ("R.rsqrt(x)", 1 / np.sqrt(w)),
        ("R.sigmoid(x)", sigmoid(w)),
        ("R.sign(x)", np.where(w == 0, w, np.sign(w))),
        ("R.logical_not(x)", w == 0),
        ('R.astype(x, "bool")', w != 0),
        ("R.clip(x, -1, 2.5)", np.clip(w, -1, 2.5)),
        ("R.clip(x, 3, 2)", np.clip(w, 3, 2)),
        ("R.nn.leakyrelu(x, 0.3)", np.where(w > 0, w, w * 0.3)),
        ("R.nn.selu(x)", 1.0507009873554805 * np.where(w > 0, w, 1.6732632423543772 * np.expm1(w))),
        ("R.nn.silu(x)", w * sigmoid(w)),
        ("R.nn.gelu_tanh(x)", w * sigmoid(math.sqrt(8 / math.pi) * (w + 0.044715 * w**3))),
        ("R.nn.softplus(x, 2.0, 1e30)", np.logaddexp(0, 2 * w) / 2),
        ("R.flatten(R.image.resize2d(R.expand_dims(x, [0, 1, 2]), (1, x0)))", w),
        ("R.sort(x)", np.sort(w, kind="stable")),
        ("R.median(x)", NAN),
        ("R.median(x, 0)[1]", 0),
        ("R.argmax(x)", 0),
        ("R.argmin(R.flip(x, 0))", len(x) - 1),
        ("R.max(x)", NAN),
    ]
    check_table(table, rtol=rtol, x=x)
    gelu = w * np.vectorize(math.erfc)(-w / math.sqrt(2)) / 2
    table = [("R.nn.gelu(x)", gelu), ("R.nn.relu(x)", np.maximum(w, 0)), ("R.nn.relu6(x)", np.clip(w, 0, 6))]
    check_table(table, rtol=rtol, atol=1e-6, x=x)


@FLOATS
def test_functions_of_two_floats(dtype, rtol):
    x = np.array(SPECIAL).astype(getattr(ml_dtypes, dtype, dtype))
    a, b = x[:, None].copy(), x[None]
    v, w = a.astype("float64"), b.astype("float64")
    names = "add subtract multiply divide power floor_divide equal not_equal less greater_equal logical_xor"
    renamed = {"mod": "fmod", "floor_mod": "mod", "atan2": "arctan2", "log_add_exp": "logaddexp"}
    table = [
        (f"R.{name}(a, b)", getattr(np, renamed.get(name, name))(v, w)) for name in [*names.split(), *renamed]
    ]
    if dtype in ("float32", "bfloat16"):  # A quotient that overflows is NaN to NumPy's own formula.
        table[5] = table[5][0], a.astype("float32") // b.astype("float32")
    check_table(table, rtol=rtol, a=a, b=b)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_functions_of_integers(dtype):
    info = np.iinfo(dtype)
    x = np.array(
        [info.min, info.min + 1, *([-3, -1] if info.min else []), 0, 1, 2, 7, info.max - 1, info.max], dtype
    )
    a, b = x[:, None].copy(), x[x != 0][None]
    same = np.full((1, 1, 4, 4), info.max if info.bits < 64 else 2**40, dtype)
    whole = x.tolist()

    def power(base, exponent):
        if exponent < 0:
            return base ** (exponent % 2) if abs(base) == 1 else 0
        return (pow(base, exponent, 2**info.bits) - info.min) % 2**info.bits + info.min

    names = "add subtract multiply floor_divide maximum minimum left_shift right_shift bitwise_xor less"
    table = [(f"R.{name}(a, b)", getattr(np, name)(a, b)) for name in names.split()]
    names = "abs negative sign square bitwise_not sort max min"
    table += [(f"R.{name}(x)", getattr(np, name)(x)) for name in names.split()]
    table += [
        ("R.floor_mod(a, b)", a % b),
        ("R.mod(a, b)", np.fmod(a, b)),
        ("R.power(a, b)", np.array([[power(p, q) for q in b[0].tolist()] for p in whole], dtype)),
        ("R.sum(x)", x.sum(dtype=dtype)),
        ("R.cumsum(x)", x.cumsum(dtype=dtype)),
        ("R.mean(R.tile(a, (1, 5)), 1)", x),
        ("R.mean(R.strided_slice(x, [0], [0], [2]))", info.min + (info.min < 0)),
        (f'R.variance(R.const([0, 0, 3, 4], "{dtype}"))', 3),
        (f'R.variance(R.const([0, 2, 2, 2, 2], "{dtype}"))', 0),
        ("R.clip(x, -1e30, 1e30)", x),
        ("R.nn.relu(x)", np.maximum(x, 0)),
        ('R.greater(x, R.const(-1, "int8"))', [each > -1 for each in whole]),
        ('R.take(x, x, mode="clip")', x[[min(max(each, 0), len(x) - 1) for each in whole]]),
        ('R.take(x, x, mode="wrap")', x[[each % len(x) for each in whole]]),
        ("R.nn.avg_pool2d(same, 4)", same[..., :1, :1]),
        ("R.nn.adaptive_avg_pool2d(same, 3)", same[..., :3, :3]),
        ("R.nn.max_pool2d(same, 2, padding=1)", np.pad(same, [(0, 0)] * 2 + [(0, 1)] * 2, "edge")),
        ("R.image.resize2d(same, (7, 11))", np.full((1, 1, 7, 11), same.max())),
        ('R.image.resize2d(same, (7, 11), method="cubic")', np.full((1, 1, 7, 11), same.max())),
        ('R.scatter_elements(same, R.zeros((1, 1, 4, 4), "int64"), same, 3, "mean")', same),
    ]
    check_table(table, x=x, a=a, b=b, same=same)


def test_bools_and_mixed_dtypes():
    m = np.array([[True, False], [True, True]])
    table = [
        ("R.matmul(m, m)", m @ m),
        ('R.einsum((m, m), "ij,jk")', m @ m),
        ("R.outer(R.flatten(m), R.flatten(m))", np.outer(m, m)),
        ("R.add(m, m)", m + m),
        ("R.maximum(m, R.logical_not(m))", np.ones_like(m)),
        ("R.abs(m)", m),
        ("R.argmin(m, 1)", m.argmin(1)),
        ("R.sort(m)", np.sort(m)),
        ("R.tril(m, -1)", np.tril(m, -1)),
        ('R.cumsum(m, dtype="int32")', m.cumsum()),
        ("R.nn.pad(m, [0, 0, 1, 0], pad_value=0.5)", np.pad(m, [(0, 0), (1, 0)], constant_values=True)),
        (
            'R.equal(R.sum(R.astype(m, "int32")) + R.const(2**24), R.const(2.0**24 + 4))',
            False,
        ),
        (f'R.nn.pad(R.const([1], "int64"), [1, 0], pad_value={BIG - 1})', [BIG - 1, 1]),
        ("R.nn.pad(R.const([1.0]), [1, 0], pad_value=-0.0)", [-0.0, 1]),
        ('R.nn.pad(R.const([1.0]), [1, 0], pad_value=float("nan"))', [NAN, 1]),
        ('R.clip(R.const([1.0, float("-inf")]), float("-inf"), float("inf"))', [1, -INF]),
        ('R.dequantize(R.const([2**31 - 1]), R.const(1.0), R.const(-2, "int8"))', [2.0**31]),
        ('R.quantize(R.const([-1e30, 2.5, 1e30]), R.const(1.0), R.const(1, "int8"))', [-128, 3, 127]),
    ]
    check_table(table, m=m)


@pytest.mark.parametrize("symbolic", [(), ("x0", "x1")])
def test_negative_and_huge_attributes(symbolic):
    x = np.arange(30, dtype="float32").reshape(10, 3)
    bounds = [
        (2, 10, BIG),
        (9, -BIG, -BIG),
        (BIG, -BIG - 1, -BIG - 1),
        (-BIG, BIG, 2**40),
        (0, BIG, 2**62 - 1),
    ]
    bounds += [(-1, -11, -3), (-30, 30, 4), (7, 2, 1), (2, 7, -1), (-11, -BIG, -1), (2**61, -(2**61), -1)]
    table = [(f"R.strided_slice(x, [-2], [{b}], [{e}], [{s}])", x[b:e:s]) for b, e, s in bounds]
    table += [
        (f"R.split(x, [2, -3, 1, 40])[{part}]", wanted)
        for part, wanted in enumerate(np.split(x, [2, -3, 1, 40]))
    ]
    ranges = [(-BIG, BIG, 2**62), (BIG, -BIG - 1, -BIG - 1), (BIG - 2, BIG, 5), (5, 2, 1), (5, -4, -4)]
    table += [(f"R.arange{each}", [*range(*each)]) for each in ranges]
    table += [
        ("R.arange(12, x0)", []),
        ("R.arange(x0, x1)", []),
        ("R.arange(x0, x1, -x1)", [10, 7, 4]),
        (f"R.arange(0, x0, {BIG})", [0]),
        ("R.strided_slice(x, [0], [x1 - x0], [x0 * 2], [x1])", x[-7::3]),
        ("R.strided_slice(x, [0], [x0], [-x0], [-x1])", x[10:-10:-3]),
        (
            f"R.slice_scatter(x, R.strided_slice(x, [0], [9], [{BIG}]), 0, {BIG}, {BIG})",
            x[[9, *range(1, 10)]],
        ),
        (f"R.tril(x, {BIG})", x),
        (f"R.triu(x, {-BIG})", x),
        (f"R.triu(x, {BIG})", 0 * x),
        (f"R.eye_like(x, {-BIG})", 0 * x),
        ("R.nn.pad(x, [-2, 1, 2, -1])", np.pad(x[2:, :-1], [(0, 1), (2, 0)])),
        ('R.nn.pad(x, [0, 0, 7, 8], "reflect")', np.pad(x, [(0, 0), (7, 8)], "reflect")),
        ('R.nn.pad(x, [0, 0, 7, 8], "circular")', np.pad(x, [(0, 0), (7, 8)], "wrap")),
        ('R.nn.pad(x, [0, 0, -1, 2], "circular")', np.pad(x[:, 1:], [(0, 0), (0, 2)], "wrap")),
        ('R.nn.pad(x, [0, 0, -1, 2], "replicate")', np.pad(x[:, 1:], [(0, 0), (0, 2)], "edge")),
        ("R.take(x, R.const([-1, -10]), -2)", x[[-1, -10]]),
        ("R.repeat(x, 2, -2)", x.repeat(2, -2)),
        ("R.repeat(x, 0)", []),
        ("R.tile(x, (2, 0, 1))", np.tile(x, (2, 0, 1))),
        ("R.expand_dims(x, [-1, 0])", x[None, ..., None]),
        ("R.stack((x, x), -1)", np.stack((x, x), -1)),
        ("R.sum(x, [])", x),
        ("R.topk(x, 2, -2)[0]", x[:-3:-1]),
        ("R.variance(x + R.const(1e6), -1)", x.var(-1)),
        ("R.nn.log_softmax(x * R.const(1e30))", (x - x[:, 2:]) * 1e30),
    ]
    check_table(table, symbolic, x=x)


@pytest.mark.parametrize("symbolic", [(), ("e1",)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_tensors(symbolic):
    e, x = np.zeros((2, 0, 4), "float32"), np.ones((2, 3, 4), "float32")
    names = "sum prod mean cumsum argsort flip"
    table = [
        (f"R.{name}(e, axis={axis})", getattr(np, name)(e, axis)) for name in names.split() for axis in (1, 2)
    ]
    table += [
        ("R.reshape(e, (0, 0, 2, 2))", e.reshape(2, 0, 2, 2)),
        ("R.reshape(e, (-1, 2))", e.reshape(-1, 2)),
        ("R.reshape(e, (0, -1, 4))", e),
        ("R.flatten(e)", []),
        ("R.argmax(e, 2)", e.argmax(2)),
        ("R.matmul(R.permute_dims(e, [0, 2, 1]), e)", np.zeros((2, 4, 4))),
        ('R.einsum((e, e), "ijk,ijk->i")', [0, 0]),
        ("R.concat((e, x, e), 1)", x),
        ("R.add(e, R.sum(x, 1, True))", e),
        ("R.tile(e, (1, 2, 1))", e),
        ("R.split(e, 2, 1)[1]", e),
        ("R.strided_slice(e, [1], [-1], [-9], [-1])", e),
        ("R.nn.pad(e, [0, 0, 1, 2, 0, 0], pad_value=1)", x),
        ("R.nn.softmax(e, 1)", e),
        ('R.take(x, R.astype(R.flatten(e), "int64"), 1)', e),
        ('R.take(e, R.astype(R.flatten(e), "int64"), 1, "wrap")', e),
        ("R.bucketize(x, R.flatten(e))", 0 * x),
        ("R.nn.conv1d(e, e)", np.zeros((2, 2, 1))),
        ("R.nn.max_pool1d(e, 2)", e[..., 1:]),
        ("R.nn.rms_norm(e, R.sum(x, [0, 1]))", e),
        ("R.nn.attention(R.expand_dims(x, 2), R.expand_dims(e, 2), R.expand_dims(e, 2))", 0 * x[:, :, None]),
    ]
    check_table(table, symbolic, atol=1e-30, e=e, x=x)


def test_a_long_running_sum_keeps_its_digits():
    x = np.full(1_000_000, 0.1, "float32")
    check_table([("R.cumsum(x)", x.cumsum(dtype="float64"))], x=x)


@pytest.mark.parametrize(
    "call",
    [
        "tile(x, 2**62)",
        "repeat(x, 2**62)",
        f"nn.pad(x, [0, 0, 0, 0, {BIG}, {BIG}])",
        "nn.max_pool1d(x, 5, 1, 0, 2**62)",
    ],
)
def test_a_size_that_overflows_is_refused(call):
    with pytest.raises(tx.ScriptError, match=r"too large a size|must be within"):
        tx.parse(f'@R.function\ndef main(x: R.Tensor((1, 1, 4), "int8")):\n    return R.{call}')


def test_an_unsigned_index_is_never_negative():
    take = tx.parse("""
@R.function
def main(x: R.Tensor((3,), "int8"), i: R.Tensor((1,), "uint64")):
    return R.take(x, i)
""")
    with pytest.raises(IndexError):
        tx.compile(take)(np.int8([1, 2, 3]), np.uint64([2**64 - 1]))


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float32", "float64"]
)
def test_scalar_functions_that_no_operator_uses(dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    x = np.array([*SPECIAL, 1e-300, -ml_dtypes.finfo(kind).smallest_subnormal]).astype(kind)
    v, w = x.astype("float64")[:, None], x.astype("float64")
    table = [("T.nextafter(X[i], X[j])", np.nextafter(x[:, None], x), 0)]
    if kind.itemsize > 1:
        rtol = 4 * float(ml_dtypes.finfo(kind).eps)
        table += [
            (f"T.{name}(X[i], X[j])", getattr(np, name)(v, w), rtol)
            for name in ("hypot", "copysign", "logaddexp")
        ]
        table += [
            (f"T.{name}(X[j])", getattr(np, name)(w), rtol) for name in ("exp2", "log2", "log10", "log1p")
        ]
        table += [("T.exp10(X[j])", 10**w, rtol)]
        table += [("T.ldexp(X[i], j * 250 - 3000)", np.ldexp(v, np.arange(len(x)) * 250 - 3000), rtol)]
    shape = len(table), len(x), len(x)
    lines = [f"Y[{row}, i, j] = {script}" for row, (script, _, _) in enumerate(table)]
    head = f'@T.prim_func\ndef main(X: T.Buffer({x.shape}, "{dtype}"), Y: T.Buffer({shape}, "{dtype}")):'
    results = np.zeros(shape, kind)
    tx.compile(tx.parse("\n        ".join([f"{head}\n    for i, j in T.grid{shape[1:]}:", *lines])))(
        x, results
    )
    for (script, wanted, rtol), found in zip(table, results, strict=True):
        wanted = np.broadcast_to(wanted, found.shape).astype(kind).astype("float64")
        np.testing.assert_allclose(
            found.astype("float64"), wanted, rtol, rtol if "add" in script else 0, err_msg=script
        )
