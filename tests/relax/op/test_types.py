"""What a script sees of the type rules."""

import re

import pytest

import tvmscript_tx as tx

PARAMETERS = """
    x: R.Tensor((3, 5), "float32"), v: R.Tensor((3,), "float32"), k: R.Tensor((3, 5), "int32"),
    image: R.Tensor((1, 4, 8, 8), "float32"), kernel: R.Tensor((6, 3, 3, 3), "float32"),
    s: R.Tensor(("n", "m", 6), "float32"), t: R.Tensor(("n", 4, "m", 8), "float32"),
    ranked: R.Tensor(dtype="float32", ndim=2), unranked: R.Tensor(dtype="float32"), untyped: R.Tensor((3, 5)),
"""


def script(expression):
    return f"@R.function\ndef main({PARAMETERS}):\n    y = {expression}\n    return y\n"


def binding(expression):
    [only] = tx.parse(script(expression)).body.blocks[0].bindings
    return only


@pytest.mark.parametrize(
    ("expression", "shape", "ndim", "dtype"),
    [
        ("R.reshape(s, (0, -1, 2))", "n, m * 3, 2", 3, "float32"),
        ("R.concat([s, s], axis=1)", "n, m * 2, 6", 3, "float32"),
        ("R.nn.max_pool2d(t, 3, padding=1)", "n, 4, m, 8", 4, "float32"),
        ("R.sum(ranked, keepdims=True)", "1, 1", 2, "float32"),
        ("R.add(x, ranked)", None, 2, "float32"),
        ("R.add(x, unranked)", None, -1, "float32"),
        ("R.add(x, untyped)", "3, 5", 2, None),
        ("R.less(x, untyped)", "3, 5", 2, "bool"),
        ("R.squeeze(s)", None, -1, "float32"),
        ("R.nn.conv2d(unranked, kernel)", None, 4, "float32"),
        ("R.ccl.allgather(x, 2)", "6, 5", 2, "float32"),
        ("R.ccl.scatter_from_worker0(image, 2, axis=1)", "1, 2, 8, 8", 4, "float32"),
    ],
)
def test_type_says_as_much_as_is_known(expression, shape, ndim, dtype):
    ty = binding(expression).var.ty
    assert (ty.shape and ", ".join(str(getattr(size, "value", size)) for size in ty.shape.values)) == shape
    assert (ty.ndim, ty.dtype) == (ndim, dtype)


@pytest.mark.parametrize(
    ("expression", "code", "message"),
    [
        ("R.add(x, v)", "shape-mismatch", "(3, 5) and (3,) do not broadcast"),
        ("R.add(x, k)", "type-mismatch", "float32 and int32"),
        ("R.matmul(x, x)", "shape-mismatch", "5 and 3 (the shapes are (3, 5) and (3, 5))"),
        ("R.reshape(x, (4, 4))", "shape-mismatch", "15 and 16"),
        ("R.reshape(x, (4, -1))", "shape-mismatch", "15 elements of (3, 5) cannot have the shape (4, -1)"),
        ("R.nn.conv2d(image, kernel)", "shape-mismatch", "are 4 and 3"),
        ("R.nn.layer_norm(x, v, v, [-1])", "shape-mismatch", "`gamma` must have shape (5,), and has (3,)"),
        ("R.concat([x, R.permute_dims(x)])", "shape-mismatch", "5 and 3"),
        ("R.zeros((-2,), 'int8')", "shape-mismatch", "a size of -2"),
        ("R.topk(x, 6)", "shape-mismatch", "`k` is 6, and the axis has length 5"),
        ("R.exp(k)", "type-mismatch", "must hold floats, and holds int32"),
        ("R.take(x, v, 0)", "type-mismatch", "must hold integers, and holds float32"),
        ("R.nn.relu((x, x))", "type-mismatch", "takes a tensor as `data`"),
        ("R.sum(x, axis=2)", "wrong-arguments", "rank 2 has no axis 2"),
        ("R.sum(x, axis=[1, -1])", "wrong-arguments", "axis 1 is named twice"),
        ("R.sum(x, axes=1)", "wrong-arguments", "has no parameter `axes`"),
        ("R.sum(x, axis='last')", "wrong-arguments", "takes a list of constant integers as `axis`"),
        ("R.nn.max_pool2d(t, [t.shape[2], 2])", "wrong-arguments", "constant integers as `pool_size`"),
        ("R.flip(x)", "wrong-arguments", "needs `axis`"),
        ("R.nn.pad(v, [1, 1], 'mirror')", "wrong-arguments", 'one of "constant", "reflect"'),
        ("R.nn.max_pool2d(image, layout='NCWW')", "wrong-arguments", '"NCWW" is not a layout of NCHW'),
        ("R.nn.max_pool2d(image, strides=0)", "wrong-arguments", "`strides` must be at least 1"),
    ],
)
def test_wrong_call_is_refused_at_its_line(expression, code, message):
    text = script(expression)
    with pytest.raises(tx.ScriptError, match=re.escape(message)) as refusal:
        tx.parse(text)
    [error] = refusal.value.diagnostics
    assert error.code == code and expression in text.splitlines()[error.span.line - 1]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("R.matmul(v, x)", "R.matmul(x1=v, x2=x, out_dtype='void')"),
        (
            "R.nn.avg_pool2d(t, 2, padding=1)",
            "R.nn.avg_pool2d(t, [2, 2], [1, 1], [1, 1, 1, 1], out_layout='NCHW')",
        ),
        (
            "R.strided_slice(x, [1], [0], [2])",
            "R.strided_slice(x, (R.prim_value(1),), (R.prim_value(0),), (R.prim_value(2),))",
        ),
        ("R.arange(4)", "R.arange(0, 4, 1, dtype='int64')"),
        ("R.nn.relu6(x)", "R.clip(x, 0, 6)"),
    ],
)
def test_spellings_of_one_call_are_equal_and_print_alike(short, long):
    first, second = tx.parse(script(short)), tx.parse(script(long))
    tx.assert_structural_equal(first, second)
    tx.assert_structural_equal(tx.parse(second.script()), first)
