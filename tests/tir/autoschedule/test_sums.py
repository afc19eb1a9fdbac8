"""A block's float sum is as accurate as NumPy's, however it is scheduled, and needs little memory."""

import math
import textwrap

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.ir import AllocBuffer, build
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.target.record import target_for
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function


def einsum(subscripts, sizes, symbolic="", dtype="float32", update="{c} + {term}", noalias=True):
    """A block that sums the product of its operands. The axes named in `symbolic` have any length."""
    inputs, output = subscripts.split("->")
    arrays = dict(zip("AB", inputs.split(","), strict=False)) | {"C": output}
    axes = [*output, *(axis for axis in sizes if axis not in output)]
    size = {axis: f"n{axis}" if axis in symbolic else str(sizes[axis]) for axis in axes}
    element = {name: f"{name}[{', '.join(f'v{a}' for a in own) or '()'}]" for name, own in arrays.items()}
    c = element.pop("C")
    lines = [
        f'T.func_attr({{"tirx.noalias": {noalias}}})',
        *(f"n{axis} = T.int64()" for axis in symbolic),
        *(
            f'{name} = T.match_buffer({name}_, ({"".join(f"{size[a]}, " for a in own)}), "{dtype}")'
            for name, own in arrays.items()
        ),
        f"for {', '.join(axes)}, in T.grid({', '.join(size.values())}):",
        '    with T.sblock("C"):',
        *(f"        v{a} = T.axis.{'spatial' if a in output else 'reduce'}({size[a]}, {a})" for a in axes),
        "        with T.init():",
        f"            {c} = 0",
        f"        {c} = " + update.format(c=c, term=" * ".join(element.values()), a=element["A"]),
    ]
    head = f"@T.prim_func(s_tir=True)\ndef main({', '.join(f'{name}_: T.handle' for name in arrays)}):\n"
    return tx.parse(head + textwrap.indent("\n".join(lines), "    "))


def operands(subscripts, sizes, make):
    return [make([sizes[axis] for axis in own]) for own in subscripts.split("->")[0].split(",")]


def run(kernel, subscripts, sizes, arrays):
    result = np.full([sizes[axis] for axis in subscripts.split("->")[1]], 7, arrays[0].dtype)
    kernel(*arrays, result)
    return result


SUMS = {
    "whole": ("k->", {"k": 2_000_003}, ""),
    "symbolic rows": ("ik->i", {"i": 9, "k": 100_003}, "ik"),
    "short columns": ("ki->i", {"i": 3, "k": 100_003}, ""),
    "columns in registers": ("ki->i", {"i": 40, "k": 50_001}, "k"),
    "columns row by row": ("ki->i", {"i": 203, "k": 10_001}, "ik"),
    "around a kept axis": ("jik->i", {"i": 3, "j": 20_001, "k": 5}, "jk"),
    "too little work to schedule": ("k->", {"k": 1500}, ""),
    "matrix by vector": ("ik,k->i", {"i": 8, "k": 100_003}, ""),
    "product": ("ik,kj->ij", {"i": 7, "j": 19, "k": 2000}, ""),
    "long product": ("ik,kj->ij", {"i": 7, "j": 19, "k": 100_003}, ""),
    "transposed product": ("ki,kj->ij", {"i": 13, "j": 19, "k": 50_001}, "ijk"),
    "long inner axes": ("bik,bjk->ij", {"i": 3, "j": 3, "b": 2, "k": 200_003}, "ijbk"),
    "short inner axes": ("bikl,bjlk->ij", {"i": 5, "j": 9, "b": 3001, "k": 3, "l": 7}, "bl"),
    "static inner axes": ("bik,bjk->ij", {"i": 5, "j": 9, "b": 3, "k": 20_001}, ""),
}


@pytest.mark.parametrize(("subscripts", "sizes", "symbolic"), SUMS.values(), ids=SUMS)
def test_a_long_sum_is_accurate(subscripts, sizes, symbolic):
    kernel = tx.compile(einsum(subscripts, sizes, symbolic))["main"]

    def check(make, tolerance):
        arrays = operands(subscripts, sizes, make)
        exact = np.einsum(subscripts, *(each.astype("float64") for each in arrays))
        np.testing.assert_allclose(run(kernel, subscripts, sizes, arrays), exact, rtol=tolerance)

    check(lambda shape: np.full(shape, 0.1, "float32"), 4e-6)
    rng = np.random.default_rng(0)
    check(lambda shape: rng.integers(0, 3, shape).astype("float32"), 0)  # Each term counts once.
    for special in np.inf, np.nan:
        check(lambda shape, x=special: np.where(np.indices(shape).sum(0), 1, x).astype("float32"), 0)


@pytest.mark.parametrize("case", ["columns in registers", "long product", "too little work to schedule"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("bfloat16", 8e-3), ("float64", 1e-14)])
def test_other_float_types_are_accurate(case, dtype, tolerance):
    subscripts, sizes, symbolic = SUMS[case]
    kind = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    arrays = operands(subscripts, sizes, lambda shape: np.full(shape, 0.03, kind))
    terms = math.prod(size for axis, size in sizes.items() if axis not in subscripts.split("->")[1])
    result = run(tx.compile(einsum(subscripts, sizes, symbolic, dtype))["main"], subscripts, sizes, arrays)
    exact = terms * float(arrays[0].flat[0]) ** len(arrays)
    np.testing.assert_allclose(result.astype("float64"), exact, rtol=tolerance)


@pytest.mark.parametrize(
    ("update", "factor"),
    [
        ("T.fma({a}, T.float32(2), {c})", 2),
        ("{a} + {c} + {a} * 2 - {a}", 2),
        ("T.if_then_else({a} > 0, {c} - {a}, {c})", -1),
        ('T.Cast("float32", T.Cast("float64", {c}) + T.Cast("float64", {a}))', 1),
    ],
)
def test_the_spelling_of_a_sum_does_not_matter(update, factor):
    sizes, x = {"k": 500_000}, np.full(500_000, 0.1, "float32")
    result = run(tx.compile(einsum("k->", sizes, update=update))["main"], "k->", sizes, [x])
    assert result == pytest.approx(factor * 50_000, rel=4e-6)


ROWS = 100_000
NESTS = {
    "a length that depends on an outer loop": """
        for i in range(4):
            for k in range(N - i):
                with T.sblock("S"):
                    vi, vk = T.axis.spatial(4, i), T.axis.reduce(N, k)
                    with T.init():
                        S[vi] = vi * X[0, 0]
                    S[vi] += X[vk, vi]
    """,
    "a predicate, with the results innermost": """
        for k, i in T.grid(N + 5, 4):
            with T.sblock("S"):
                T.where(k < N and X[0, 0] > 0)
                vi, vk = T.axis.spatial(4, i), T.axis.reduce(N, k)
                with T.init():
                    S[vi] = 0
                S[vi] += X[vk, vi]
    """,
    "a split reduce axis": """
        for i, k0, k1 in T.grid(4, N // 100, 100):
            with T.sblock("S"):
                vi, vk = T.axis.spatial(4, i), T.axis.reduce(N, k0 * 100 + k1)
                if vk == 0:
                    S[vi] = 0
                S[vi] += X[vk, vi]
    """,
    "parallel results": """
        for i in T.parallel(4):
            for k in range(N - i):
                with T.sblock("S"):
                    vi, vk = T.axis.spatial(4, i), T.axis.reduce(N, k)
                    with T.init():
                        S[vi] = vi * X[0, 0]
                    S[vi] += X[vk, vi]
    """,
    "two totals in one array": """
        for i in range(4):
            S[i] = 0
        for i, k in T.grid(2, N):
            with T.sblock("S"):
                vi, vk = T.axis.remap("SR", [i, k])
                S[vi] += X[vk, vi]
                S[vi + 2] += X[vk, vi]
    """,
    "a store where data says": """
        for i in range(4):
            S[i] = 0
        for k, i in T.grid(N, 4):
            with T.sblock("S"):
                vi, vk = T.axis.remap("SR", [i, k])
                S[T.Cast("int32", X[vk, vi]) + vi] += X[vk, vi]
    """,
}


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
def test_a_block_that_stays_in_place_is_accurate(nest):
    head = f'def main(X: T.Buffer(({ROWS}, 4), "float32"), S: T.Buffer((4,), "float32")):\n'
    body = '\nT.func_attr({"tirx.noalias": True})' + textwrap.dedent(nest).replace("N", str(ROWS))
    function = tx.parse("@T.prim_func(s_tir=True)\n" + head + textwrap.indent(body, "    "))
    sums = np.full(4, 7, "float32")
    tx.compile(function, checked=True)["main"](np.full((ROWS, 4), 0.1, "float32"), sums)
    np.testing.assert_allclose(sums, ROWS / 10, rtol=4e-6)


def test_a_sum_is_accurate_where_the_arguments_overlap():
    x = np.full(200_001, 0.1, "float32")
    tx.compile(einsum("k->", {"k": 200_001}, noalias=False))["main"](x, x[:1].reshape(()))
    assert x[0] == pytest.approx(20_000, rel=4e-6)


def test_a_long_product_has_the_same_bits_on_any_number_of_threads():
    subscripts, sizes = "ik,kj->ij", {"i": 200, "j": 70, "k": 9000}
    rng, function = np.random.default_rng(0), einsum(subscripts, sizes, "k")
    arrays = operands(subscripts, sizes, lambda shape: rng.standard_normal(shape, "float32"))
    np.testing.assert_array_equal(
        *(run(tx.compile(function, threads=n)["main"], subscripts, sizes, arrays) for n in (1, 2))
    )


@pytest.mark.parametrize("symbolic", ["", "ijbk"])
@pytest.mark.parametrize("subscripts", ["bik,bjk->ij", "kbi,bkj->ij"])
def test_the_scratch_memory_of_a_contraction_is_bounded(subscripts, symbolic):
    function = einsum(subscripts, {"i": 5000, "j": 5000, "b": 50, "k": 5000}, symbolic)
    scheduled = schedule_function(function, target_for("haswell")).function
    sizes = [build.constant(build.product(each.buffer.shape)) for each in find(scheduled, AllocBuffer)]
    assert sizes and None not in sizes and sum(sizes) < 4 << 20
