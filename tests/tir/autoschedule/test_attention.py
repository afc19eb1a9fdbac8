"""Attention runs as one pass however it is spelt, and gives what its stages give one after another."""

import ctypes
import mmap
import re
import sys

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule.comparing import parse, run
from tvmscript_tx.driver.compile import stage_text


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def graph(body, dtype="float32", **shapes):
    params = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items())
    sizes = sorted({each for shape in shapes.values() for each in shape if isinstance(each, str)})
    lines = [*(f"{name} = T.int64()" for name in sizes), *map(str.strip, body.strip().splitlines())]
    head = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n"
    return tx.parse(head + "".join(f"        {line}\n" for line in lines))


def report(ir):
    return "\n".join(line for line in stage_text(ir, "scheduled").splitlines() if line.startswith("# "))


def compare(module, *calls, tolerance=2e-5):
    fused, written = (tx.compile(module, schedule=schedule, threads=1)["main"] for schedule in (True, False))
    for arguments in calls:
        actual, expected = (np.asarray(each(*arguments), "float64") for each in (fused, written))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def operands(queries, keys, heads=4, shared=2, depth=19, features=13, batch=2, dtype="float32"):
    shapes = (batch, queries, heads, depth), (batch, keys, shared, depth), (batch, keys, shared, features)
    return [normal(*shape, dtype=dtype) for shape in shapes]


def operator(options, queries="n", keys="m", dtype="float32", **sizes):
    shapes = [each.shape for each in operands(0, 0, **sizes)]
    q, k, v = (
        (shape[0], length, *shape[2:]) for shape, length in zip(shapes, (queries, keys, keys), strict=True)
    )
    return graph(f"return R.nn.attention(q, k, v, {options})", dtype, q=q, k=k, v=v)


def with_specials(arguments):
    """Copies of the operands with one special number each, early and late in the sequence."""
    for index in range(len(arguments)):
        for special in (np.nan, np.inf, -np.inf):
            for position in (-1, 0) if np.isnan(special) else (-1,):
                changed = [each.copy() for each in arguments]
                changed[index][0, position, 0, 1] = special
                yield changed


def test_the_operator_at_any_lengths_and_with_special_numbers():
    module = operator("causal_mask='BottomRight', window_size=40")
    assert "skipping masked" in report(module)
    lengths = (1, 1), (1, 700), (7, 257), (8, 8), (25, 129), (301, 301), (290, 50), (0, 5), (3, 0), (30, 0)
    specials = (each for queries in (2, 150) for each in with_specials(operands(queries, 280)))
    compare(module, *(operands(*each) for each in lengths), *specials)


@pytest.mark.parametrize(
    ("queries", "keys", "sizes", "strategy"),
    [
        (1, 1000, {"heads": 6, "shared": 2}, "spans"),
        (3, 300, {"heads": 4, "shared": 1}, "online"),
        (5, 140, {"heads": 6, "shared": 2, "batch": 1}, "online"),
        (48, 48, {"depth": 300, "features": 32}, "online"),
        (37, 150, {"dtype": "float64"}, "online"),
        (37, 150, {"dtype": "float16"}, "online"),
    ],
)
def test_static_sizes(queries, keys, sizes, strategy):
    module = operator("causal_mask='BottomRight'", queries, keys, **sizes)
    assert strategy in report(module)
    tolerance = {"float64": 1e-13, "float16": 2e-3}.get(sizes.get("dtype"), 2e-5)
    compare(module, operands(queries, keys, **sizes), tolerance=tolerance)


SPELT_OUT = """
    a = R.reshape(R.permute_dims(q, [0, 2, 1, 3]), (8, n, 19))
    b = R.reshape(R.permute_dims(R.repeat(k, 2, axis=2), [0, 2, 3, 1]), (8, 19, n))
    s = R.reshape(R.matmul(a, b), (2, 4, n, n)) / R.const(4.0, "float32")
    p = R.nn.softmax({}, axis=-1)
    o = R.matmul(p, R.permute_dims(R.repeat(v, 2, axis=2), [0, 2, 1, 3]))
    return R.reshape(R.permute_dims(o, [0, 2, 1, 3]), (2, n, 52))
"""


@pytest.mark.parametrize(
    ("masked", "n"),
    [
        ('s + R.triu(R.full((n, n), R.const(float("-inf"), "float32")), 1)', "n"),
        ('s + R.triu(R.full((n, n), R.const(-10000.0, "float32")), 1)', 170),
        ('R.where(R.tril(R.ones((n, n), "bool")), s, R.const(-1e9, "float32"))', 170),
    ],
)
def test_products_and_a_softmax_with_a_mask_that_is_computed(masked, n):
    body = re.sub(r"\bn\b", str(n), SPELT_OUT.format(masked))
    module = graph(body, q=(2, n, 4, 19), k=(2, n, 2, 19), v=(2, n, 2, 13))
    remarks = report(module)
    assert "skipping masked" in remarks
    assert "computed inside an attention" in remarks
    q, k, v = operands(170, 170)
    # Scores so large that a finite mask no longer hides them. Whole numbers keep them exact.
    overwhelming = [np.round(q) * 256, np.round(k) * 256, v]
    compare(module, [q, k, v], overwhelming, *with_specials([q, k, v]))


@pytest.mark.parametrize("queries", [3, 170])
def test_a_mask_on_the_exponentials_whose_hidden_scores_count_toward_the_peak(queries):
    body = """
        s = R.tril(R.matmul(q, k), -1)
        p = R.tril(R.exp(s - R.max(s, axis=-1, keepdims=True)), -1)
        return R.matmul(p / R.sum(p, axis=-1, keepdims=True), v)"""
    module = graph(body, q=(queries, 19), k=(19, 150), v=(150, 13))
    assert ("skipping masked" if queries > 3 else "spans") in report(module)
    q, k, v = normal(queries, 19), normal(19, 150), normal(150, 13)
    compare(module, [q, k, v], [np.full_like(q, -16), np.ones_like(k), v])


@pytest.mark.parametrize(
    ("parts", "axis", "extra", "keys"),
    [("s, b", 1, (37, 9), 59), ("b, s", 1, (37, 9), 59), ("s, b", 0, (9, 50), 50)],
)
def test_padded_scores_read_no_query_or_key_past_the_end(parts, axis, extra, keys):
    body = f"""
        s = R.matmul(q, k)
        return R.matmul(R.nn.softmax(R.concat([{parts}], axis={axis}), axis=-1), v)"""
    shapes = {"q": (37, 19), "k": (19, 50), "b": extra, "v": (keys, 13)}
    module = graph(body, **shapes)
    assert "attention" not in report(module)
    compare(module, [normal(*shape) for shape in shapes.values()])


def test_a_bias_that_hides_whole_rows_and_whole_blocks():
    shapes = {"q": (2, "n", 4, 19), "k": (2, 600, 2, 19), "v": (2, 600, 2, 13), "bias": (2, 1, "n", 600)}
    module = graph("return R.nn.attention(q, k, v, bias)", **shapes)
    assert "online softmax" in report(module)
    calls = [[*operands(queries, 600), normal(2, 1, queries, 600)] for queries in (5, 43)]
    for *_, bias in calls:
        bias[0, 0, 0], bias[0, 0, 1, :520], bias[0, 0, 2, 9:] = -np.inf, -np.inf, -np.inf
        bias[1, 0, 0, 300], bias[1, 0, 1, 300], bias[1, 0, 2] = np.inf, np.nan, np.finfo("float32").min
    compare(module, *calls)


def test_a_very_long_row_stays_accurate_and_has_the_same_bits_on_any_threads():
    module = operator("", heads=1, shared=1, depth=3, features=2, batch=1)
    one, two = (tx.compile(module, threads=threads)["main"] for threads in (1, 2))
    for queries in (2, 30):
        q, k, v = operands(queries, 400_000, 1, 1, 3, 2, 1)
        v[..., 0], k[:, -9000:], q[:, 0] = 0.1, 2 * k[:, -9000:], 0
        powers = np.exp(q[0, :, 0].astype("float64") @ k[0, :, 0].T / 3**0.5)
        expected = powers @ v[0, :, 0] / powers.sum(1, keepdims=True)
        np.testing.assert_allclose(np.asarray(two(q, k, v))[0, :, 0], expected, rtol=4e-6, atol=2e-6)
        np.testing.assert_array_equal(one(q, k, v), two(q, k, v))


BLOCKS = """
    S = T.sblock_alloc_buffer((n, 150), "float32")
    peak = T.sblock_alloc_buffer((n,), "float32")
    total = T.sblock_alloc_buffer((n,), "float32")
    for i, j, d in T.grid(n, 150, m):
        with T.sblock("products"):
            vi, vj, vd = T.axis.remap("SSR", [i, j, d])
            with T.init():
                S[vi, vj] = T.float32(0)
            S[vi, vj] += Q[vi, vd] * K[vd, vj] * T.float32(0.25)
    for i, j in T.grid(n, 150):
        S[i, j] = T.if_then_else(j < lengths[i], S[i, j], T.min_value("float32"))
    for i, j in T.grid(n, 150):
        with T.sblock("peak"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                peak[vi] = T.min_value("float32")
            peak[vi] = T.max(peak[vi], {highest})
    for i, j in T.grid(n, 150):
        S[i, j] = T.exp(S[i, j] - peak[i])
    for i, j in T.grid(n, 150):
        with T.sblock("total"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                total[vi] = T.float32(0)
            total[vi] += S[vi, vj]
    for i, f, j in T.grid(n, 21, 150):
        with T.sblock("weighted"):
            vi, vf, vj = T.axis.remap("SSR", [i, f, j])
            with T.init():
                O[vi, vf] = T.float32(0)
            O[vi, vf] += V[vj, vf] * {weight}
    for i, f in T.grid(n, 21):
        O[i, f] = O[i, f] / (total[i] + T.float32(0.5)) + peak[i] * T.float32(1e-38)
    {after}"""


@pytest.mark.parametrize(
    ("changes", "is_attention"),
    [
        ({}, True),
        ({"highest": "S[vi, vj] + T.float32(1)"}, False),
        ({"weight": "S[vi, 149 - vj]"}, False),
        ({"weight": "S[vi, vj] * S[vi, vj]"}, False),
        ({"after": "for i in range(n):\n        Q[i, 0] = total[i]"}, False),
    ],
)
def test_blocks_that_work_in_place_and_near_misses(changes, is_attention):
    lengths = np.random.default_rng(0).integers(-2, 160, 53).astype("int32")
    lengths[24:48] = 5
    arguments = {"Q": normal(53, 10), "K": normal(10, 150), "V": normal(150, 21), "O": normal(53, 21)}
    arguments["lengths"] = lengths
    parts = {"highest": "S[vi, vj]", "weight": "S[vi, vj]", "after": ""} | changes
    function = parse(BLOCKS.format(**parts), arguments)
    assert ("skipping masked" if is_attention else "contraction") in report(function)
    if not is_attention:
        return
    for actual, expected in zip(
        run(function, arguments), run(function, arguments, schedule=False), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-5)


def before_unreadable_page(array):
    """A copy past whose end any load faults."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), "uint8")
    second = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(second, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = pages[mmap.PAGESIZE - array.nbytes : mmap.PAGESIZE].view(array.dtype)
    copy[:] = array
    return copy


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_lanes_past_the_last_query_load_nothing_that_a_mask_guards():
    arguments = {"Q": normal(49, 10), "K": normal(10, 150), "V": normal(150, 21), "O": normal(49, 21)}
    arguments["bias"] = before_unreadable_page(normal(49))
    body = BLOCKS.format(highest="S[vi, vj]", weight="S[vi, vj]", after="")
    masked = "j <= i, S[i, j] + bias[j], T.float32(-1)"
    function = parse(body.replace('j < lengths[i], S[i, j], T.min_value("float32")', masked), arguments)
    expected = run(function, arguments, schedule=False)[3]
    tx.compile(function)["main"](*arguments.values())
    np.testing.assert_allclose(arguments["O"], expected, rtol=2e-5, atol=2e-5)


def test_heads_that_are_repeated_by_a_reshape_cost_no_division_by_the_length():
    def repeat(name):
        spread = f"R.broadcast_to(R.expand_dims({name}, axis=[1]), R.shape([2, 3, n, 16]))"
        return f"R.reshape({spread}, R.shape([6, n, 16]))"

    body = f"""
    scores = R.matmul(q, R.permute_dims({repeat("k")}, [0, 2, 1]))
    return R.matmul(R.nn.softmax(scores), {repeat("v")})
    """
    module = graph(body, q=(6, 1, 16), k=(2, "n", 16), v=(2, "n", 16))
    loads = re.findall(r"\b[kv]_flat\[.*", stage_text(module, "scheduled").split("else:")[0])
    assert loads and not any(re.search(r"(//|%) \(?n\b", load) for load in loads)
    compare(module, *([normal(6, 1, 16), normal(2, n, 16), normal(2, n, 16)] for n in (1, 300)))
