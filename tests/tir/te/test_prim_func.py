"""`te` graphs as functions: their form, their results and their errors."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir, tvm
from tvmscript_tx.tvm import te


def run(inputs, outputs, arrays, shapes, **options):
    results = [np.full(shape, 77, str(x.dtype)) for x, shape in zip(outputs, shapes, strict=True)]
    tx.compile(te.create_prim_func([*inputs, *outputs], **options))["main"](*arrays, *results)
    return results


def test_a_product_and_its_activation_are_the_blocks_that_a_script_would_have():
    a, k = te.placeholder((4, 8), name="A"), te.reduce_axis((0, 8), "k")
    gram = te.compute((4, 4), lambda i, j: te.sum(a[i, k] * a[j][k], axis=k), name="gram")
    out = te.compute(gram.shape, lambda *at: te.max(gram(*at), 0), name="gram")
    function = te.create_prim_func([a, out])
    expected = tx.parse("""
@T.prim_func(s_tir=True)
def main(A: T.Buffer((4, 8), "float32"), out: T.Buffer((4, 4), "float32")):
    T.func_attr({"tirx.noalias": True})
    gram = T.sblock_alloc_buffer((4, 4))
    for i, j, k in T.grid(4, 4, 8):
        with T.sblock():
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                gram[vi, vj] = 0.0
            gram[vi, vj] = gram[vi, vj] + A[vi, vk] * A[vj, vk]
    for i, j in T.grid(4, 4):
        with T.sblock():
            vi, vj = T.axis.remap("SS", [i, j])
            out[vi, vj] = T.max(gram[vi, vj], 0.0)
""")
    tx.assert_structural_equal(function, expected)
    assert [block.name for block in ir.find(function, ir.Block)] == ["root", "gram", "gram_1"]
    assert gram.op.input_tensors == [a] and gram.op.reduce_axis[0] is k and gram.op.output(0) is gram


@pytest.mark.parametrize("index_dtype", [None, "int64"])
def test_reductions_with_conditions_starts_tuples_and_ranges_that_vary(index_dtype):
    n = te.var("n")
    a, k = te.placeholder((n,), name="A"), te.reduce_axis((1, n))

    def sum_before(i):
        j = te.reduce_axis((0, i))
        return te.sum(a[j], axis=j)

    def keep_greater(x, y):
        return [te.if_then_else(x[1] >= y[1], old, new) for old, new in zip(x, y, strict=True)]

    argmax = te.comm_reducer(keep_greater, lambda index, value: (-1, te.min_value(value)))
    outputs = [
        te.compute((), lambda: te.sum(a[k], axis=k, where=k % 2 == 0, init=100)),
        te.compute((n,), sum_before),
        *te.compute((), lambda: argmax((k, a[k]), axis=k)),
        *te.compute((n,), lambda i: (te.min(i, 2) + ~i, te.if_then_else(i - 1 >= 0, a[i - 1], 0))),
    ]
    shapes = [(), 5, (), (), 5, 5]
    found = run([a], outputs, [np.float32([9, 1, 2, 7, 4])], shapes, index_dtype_override=index_dtype)
    expected = [106, [0, 9, 10, 12, 19], 3, 7, [-1, -1, -1, -2, -3], [0, 9, 1, 2, 7]]
    assert [each.tolist() for each in found] == expected


def test_operators_on_whole_tensors_broadcast_and_extern_runs_its_statement():
    def store_corner(ins, outs):
        return tvm.tirx.BufferStore(outs[0], ins[0][1, 2], [0])

    a, b, scale = te.placeholder((2, 3), "int32"), te.placeholder((3,)), te.placeholder(())
    mixed = (2 * a - b) * scale + 0.5
    corner = te.extern((1,), [mixed], store_corner)
    x, y = np.arange(6, dtype="int32").reshape(2, 3), np.float32([1, 2, 3])
    found, last = run([a, b, scale], [mixed, corner], [x, y, np.array(3, "float32")], [(2, 3), 1])
    np.testing.assert_array_equal(found, (2 * x - y) * 3 + 0.5)
    assert last.tolist() == [21.5]


A, K = te.placeholder((3, 3), name="A"), te.reduce_axis((0, 3), "k")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: te.compute((3,), lambda i: te.sum(A[i, K], axis=K) + 1), "a `compute` of its own"),
        (lambda: te.compute((3,), lambda i: (te.sum(A[i, K], axis=K), A[i, 0])), "results of one reduction"),
        (lambda: te.compute((3, 3), lambda i: A[i, i]), "2 axes, and `fcompute` takes 1"),
        (lambda: te.compute((3,), lambda i: A[i, i, i]), "2 axes, but is given 3"),
        (lambda: te.create_prim_func([te.compute((3,), lambda i: A[i, i])]), "placeholder `A`"),
        (lambda: te.create_prim_func([A, te.compute((3,), lambda i: A[i, K])]), "axis `k`"),
        (lambda: te.create_prim_func([A, A]), "listed twice"),
        (lambda: te.placeholder((2.5,)), "a size is an integer"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        make()


def test_a_shape_joins_with_lists_and_tuples():
    x = te.placeholder((2, 3))
    assert list(map(int, te.placeholder([4] + x.shape[:-1] + [5] + (6,)).shape)) == [4, 2, 5, 6]
