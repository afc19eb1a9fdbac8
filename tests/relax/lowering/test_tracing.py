"""Functions that are one run of native code."""

import shutil

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.driver.compile import export, stage_text

X = np.arange(6, dtype="float32").reshape(2, 3)
LAYERS = """
    @R.function(private=True)
    def centred(x: R.Tensor(("a", "b"), "float32")):
        total = R.sum(x, axis=1, keepdims=True)
        return x - total, total

    @R.function
    def main(x: R.Tensor(("n", "m"), "float32"), scale: R.Prim("float32"), size: R.Shape(["k"])):
        n, m, k = T.int64(), T.int64(), T.int64()
        unused = R.tanh(x)
        rest, total = Module.centred(x)
        half = R.exp(R.const([0, 0], "float32")) / R.const(2, "float32")
        return R.flatten(rest) * scale, (total * half, R.shape([n * m, k]))
"""


def test_tuples_scalars_and_shapes_pass_in_and_out(main):
    function = main(LAYERS)
    flat, (halves, shape) = function(X, 2, (7,))
    assert flat.tolist() == ((X - X.sum(1, keepdims=True)).ravel() * 2).tolist()
    assert halves.tolist() == [[1.5, 1.5], [6, 6]] and shape == (6, 7) and type(shape) is tuple
    assert function(X[:, :0], 2, (7,))[1][0].tolist() == [[0, 0], [0, 0]]


def test_callees_are_inlined_constants_folded_and_dead_bindings_dropped(module):
    text = stage_text(module(LAYERS), "scheduled", schedule=False)
    assert text.count("def ") == 1 and "tanh" not in text and "T.exp" not in text


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a linker")
def test_exported_function_takes_its_results_last(module, tmp_path):
    tvm_ffi = pytest.importorskip("tvm_ffi")
    export(module(LAYERS), tmp_path / "layers.so")
    flat, halves, shape = np.empty(6, "float32"), np.empty((2, 2), "float32"), np.empty(2, "int64")
    function = tvm_ffi.load_module(str(tmp_path / "layers.so"))["main"]
    function(X, 1.0, 7, flat, halves, shape)
    assert (flat[0], halves[1, 0], shape.tolist()) == (-3, 6, [6, 7])
    function(np.empty((2, 0), "float32"), 1.0, 7, flat[:0], halves, shape)
    assert not halves.any()


def test_results_are_new_aligned_arrays(main):
    results = main("""
        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            y = x + x
            return x, R.flatten(x), y, y, R.const([1, 2])
    """)(X)
    for position, result in enumerate(results):
        assert result.flags.writeable and result.ctypes.data % 64 == 0
        assert not any(np.shares_memory(result, other) for other in (X, *results[:position]))
    assert [each.sum() for each in results] == [15, 15, 30, 30, 3]


def test_large_constant_is_used_as_it_is():
    weights = np.arange(30_000, dtype="float32")
    text = "@R.function\ndef main(x: R.Tensor((), 'float32')):\n    return x * R.const(weights)"
    result = tx.compile(tx.parse(text, {"weights": weights}))["main"](np.array(2, "float32"))
    np.testing.assert_array_equal(result, weights * 2)


def test_in_place_call_changes_its_argument_and_nothing_that_was_made_from_it(main):
    x = X.copy()
    before = main("""
        @T.prim_func(private=True)
        def clear(A: T.Buffer((2, 3), "float32")):
            for i, j in T.grid(2, 3):
                A[i, j] = 0

        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            flat = R.flatten(x)
            unused = R.call_tir_inplace(Module.clear, (x,), 0, R.Tensor((2, 3), "float32"))
            return flat
    """)(x)
    assert before.tolist() == X.ravel().tolist() and not x.any()


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((X,), TypeError, "Expected 3 arguments"),
        ((1, X, 1), TypeError, "Mismatched type on argument #0"),
        ((X[0], X, 1), ValueError, "Mismatched x.ndim on argument #0"),
        ((X, X.astype("int32"), 1), TypeError, "Mismatched y.dtype on argument #1"),
        ((X, X[:1], 1), ValueError, r"Mismatched y.shape\[0\] on argument #1(?s:.*)to match x.shape\[0\]"),
        ((X, X[:, :2].copy(), 1), ValueError, r"Invalid y.shape\[1\] on argument #1(?s:.*)expected 3"),
        ((X[::-1], X, 1), ValueError, "Mismatched x.strides on argument #0"),
        ((X, X, 300), ValueError, "Invalid k on argument #2"),
        ((X, X, 0.5), TypeError, "Mismatched type on argument #2"),
    ],
)
def test_wrong_argument_is_named_with_the_signature(main, args, error, message):
    function = main("""
        @R.function
        def main(x: R.Tensor(("n", 3), "float32"), y: R.Tensor(("n", 3), "float32"), k: R.Prim("int8")):
            return x
    """)
    with pytest.raises(error, match=message) as refusal:
        function(*args)
    assert "`main(x: Tensor([n, 3], float32), y: Tensor([n, 3], float32), k: int8)`" in str(refusal.value)


def test_sizes_that_types_only_claim_are_checked(main):
    function = main("""
        @R.function
        def main(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")) -> R.Tensor(("n",)):
            return x + y
    """)
    assert function(X[1], X[1, :1]).tolist() == [6, 7, 8]
    with pytest.raises(ValueError, match="the sizes 3 and 2 do not broadcast"):
        function(X[0], X[0, :2])
    with pytest.raises(ValueError, match=r"Mismatched result.shape\[0\]: expected 1, but got 3"):
        function(X[0, :1], X[0])


def test_collective_is_refused_at_its_line(module):
    with pytest.raises(tx.ScriptError, match="needs several workers") as refusal:
        tx.compile(
            module("""
            @R.function
            def main(x: R.Tensor((2,), "float32")):
                y = R.ccl.allreduce(x)
                return y
        """)
        )
    assert refusal.value.diagnostics[0].span.line == 5


def test_a_repeated_call_is_checked_and_gives_new_results_as_the_first(main):
    function = main("""
        @R.function
        def main(x: R.Tensor(("n", 3), "float32"), unused: R.Tensor(("n", 3), "float32"), y: R.Tensor):
            return R.sum(y), x - y
    """)
    results = [function(X, X, X), function(X + 2, X, X), function(X[:1], X[:1], X), function(X, X, X + 1)]
    assert [(total, rest[1, 0]) for total, rest in results] == [(15, 0), (15, 2), (15, -3), (21, -1)]
    with pytest.raises(ValueError, match=r"unused\.strides"):
        function(X, np.asfortranarray(X), X)
    with pytest.raises(TypeError, match=r"x\.dtype"):
        function(X.view("int32"), X, X)
    with pytest.raises(ValueError, match="Misaligned Tensor data on argument #2"):
        function(X, X, np.ndarray((2, 3), "float32", np.zeros(32, "uint8"), 1))


@pytest.mark.parametrize("result", ["y, y", "y, x", "y, R.shape_of(y)", "(y,), -y", "R.reshape(x, (6,)), y"])
def test_a_repeated_call_gives_the_same_whatever_is_returned(main, result):
    function = main(f"""
        @R.function
        def main(x: R.Tensor((2, 3), "float32")):
            y = x * x
            return {result}
    """)
    first, second = function(X), function(X)
    np.testing.assert_equal(second, first)
    assert not any(np.shares_memory(*pair) for pair in [second, (second[0], X), (second[1], X)])


def test_a_python_number_takes_the_dtype_of_the_other_operand(module):
    ir = module("""
        @R.function
        def main(x: R.Tensor((2,), "float32"), i: R.Tensor((2,), "int8")):
            return R.subtract(1.5, x), R.add(i, 1), R.equal(x, 0.1), R.less(i, 1000), R.less(i, T.int64(2))
    """)
    tx.assert_structural_equal(ir, tx.parse(ir.script()))
    results = tx.compile(ir)["main"](np.float32([0.1, 1]), np.int8([127, 0]))
    assert [each.dtype for each in results[:2]] == ["float32", "int8"]
    np.testing.assert_equal(
        results, (np.float32([1.4, 0.5]), [-128, 1], [True, False], [True, True], [False, True])
    )


@pytest.mark.parametrize(
    "x, like", [("(3, 0, 0)", "(0, 0, 5)"), ("ndim=3", "ndim=3"), ("(3, 0, 0)", "ndim=3")]
)
def test_a_zero_in_a_computed_shape_is_a_size_and_no_copy(main, x, like):
    reshape = main(f"""
        @R.function
        def main(x: R.Tensor({x}, dtype="int8"), like: R.Tensor({like}, dtype="int8")):
            return R.reshape(x, R.shape_of(like))
    """)
    assert reshape(np.empty((3, 0, 0), "int8"), np.empty((0, 0, 5), "int8")).shape == (0, 0, 5)
