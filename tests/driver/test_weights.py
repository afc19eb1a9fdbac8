"""`compile(weights=...)`: what is bound, and what a bound function gives."""

import shutil

import numpy as np
import pytest
import tvm_ffi

import tvmscript_tx as tx
from tvmscript_tx import tvm
from tvmscript_tx.driver.compile import export
from tvmscript_tx.errors import InputError

DENSE = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", "k"), "float32"), fc_w: R.Tensor(("m", "k"), "float32"),
             b: R.Tensor(ndim=1, dtype="float32")):
        R.func_attr({"num_input": 1})
        y = R.add(R.matmul(x, R.permute_dims(fc_w)), R.multiply(b, b))
        return (R.sum(y, axis=0), b)
"""
RANDOM = np.random.default_rng(0)
X, W, B = (RANDOM.integers(-4, 5, shape).astype("float32") for shape in [(5, 24), (40, 24), 40])


def check_dense(function, *others):
    for x in X, X[:0]:
        total, b = function(x, *others)
        np.testing.assert_array_equal(total, (x @ W.T + B * B).sum(0), strict=True)
        np.testing.assert_array_equal(b, B, strict=True)
        b[:] = 0


def test_weights_are_copied_and_fix_the_sizes():
    weights = {"fc.w": np.asfortranarray(W), "b": B.astype(">f4")}
    main = tx.compile(tx.parse(DENSE), weights=weights)["main"]
    for array in weights.values():
        array[:] = 1
    check_dense(main)
    with pytest.raises(ValueError, match=r"x.shape\[1\].*\n.*main\(x: Tensor\(\[n, 24\]"):
        main(X[:, :3].copy())


def test_a_mapping_may_bind_only_some():
    main = tx.compile(tx.parse(DENSE), weights={"fc_w": W})["main"]
    assert main(X, B)[0].tolist() == (X @ W.T + B * B).sum(0).tolist()
    with pytest.raises(TypeError, match=r"Expected 2 arguments(?s:.*)b: Tensor"):
        main(X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"fc_v": W}, "the weight `fc_v` is for no parameter of `main`; did you mean `fc_w`"),
        ({"fc_w": W, "fc.w": W}, "two weights are for the parameter `fc_w`"),
        ({"fc_w": B}, r"the weight `fc_w` is float32 of shape \(40,\), but `main` takes"),
        ({"b": B.astype("float64")}, "the weight `b` is float64"),
        ({"x": X[:, :7], "fc_w": W}, r"the weight `fc_w` is float32 of shape \(40, 24\)"),
        ({"b": [1.0]}, "the weight `b` must be an array, not a list"),
        ({"b": np.array(["a"])}, "the weight `b` has the dtype <U1"),
    ],
)
def test_wrong_weight_is_named(weights, message):
    with pytest.raises(InputError, match=message):
        tx.compile(tx.parse(DENSE), weights=weights)


def test_a_file_must_hold_every_weight(tmp_path):
    np.savez(tmp_path / "w.npz", fc_w=W)
    with pytest.raises(InputError, match=r"w\.npz lacks 1 of the weights of `main`: `b`"):
        tx.compile(tx.parse(DENSE), weights=tmp_path / "w.npz")


def test_checked_in_the_place_of_weights_is_refused():
    with pytest.raises(TypeError, match="give `checked` by its name"):
        tx.compile(tx.parse(DENSE), False)


def test_attribute_params_binds_unless_the_call_passes_them():
    module = tx.parse(DENSE)
    module["main"] = module["main"].with_attr("params", [tvm.runtime.tensor(W), B])
    main = tx.compile(module)["main"]
    check_dense(main)
    assert not main(X, 0 * W, 0 * B)[0].any()
    module["main"] = module["main"].with_attr("params", [W])
    with pytest.raises(InputError, match="has 1 tensors for 2 weights, and so none for `b`"):
        tx.compile(module)


def test_relax_build_binds_params():
    built = tvm.relax.build(tx.parse(DENSE), "llvm", params={"fc_w": W, "b": tvm.runtime.tensor(B)})
    total, _ = tvm.relax.VirtualMachine(built, tvm.cpu())["main"](tvm.runtime.tensor(X))
    assert total.numpy().tolist() == (X @ W.T + B * B).sum(0).tolist()


def test_branches_and_recursion_see_their_own_arguments():
    module = tx.parse("""
@I.ir_module
class Module:
    @R.function
    def main(n: R.Tensor((), "int32"), w: R.Tensor((2,), "int32")) -> R.Tensor((2,), "int32"):
        if R.greater(n, R.const(0)):
            inner = Module.main(R.subtract(n, R.const(1)), R.add(w, w))
            y = R.add(inner, w)
        else:
            y = R.multiply(w, w)
        return y
""")
    main = tx.compile(module, weights={"w": np.int32([1, 3])})["main"]
    assert [main(np.array(n, "int32")).tolist() for n in (0, 2, 0)] == [[1, 9], [19, 153], [1, 9]]


COUNTER = """
@I.ir_module
class Module:
    @T.prim_func
    def add(total: T.Buffer((2,), "int32"), step: T.Buffer((2,), "int32")):
        for i in range(2):
            total[i] += step[i]

    @R.function
    def main(total: R.Tensor((2,), "int32"), step: R.Tensor((2,), "int32")):
        before = R.negative(total)
        _ = R.call_tir_inplace(Module.add, (total, step), [0], R.Tensor((2,), "int32"))
        return before
"""


def test_a_weight_that_is_written_is_the_functions_own_state():
    start, step = np.int32([10, 20]), np.int32([1, 2])
    for _ in range(2):
        main = tx.compile(tx.parse(COUNTER), weights={"total": start})["main"]
        assert [main(step).tolist() for _ in range(3)] == [[-10, -20], [-11, -22], [-12, -24]]
    assert start.tolist() == [10, 20]


def test_prim_func_takes_the_remaining_arguments():
    function = tx.parse("""
@T.prim_func
def f(table: T.handle, calls: T.Buffer((), "int32"), y: T.handle, k: T.int32) -> T.int32:
    n = T.int64()
    A = T.match_buffer(table, (n,), "int32")
    Y = T.match_buffer(y, (n,), "int32")
    calls[()] += 1
    for i in range(n):
        Y[i] = A[i] * k
    return calls[()]
""")
    for _ in range(2):
        f = tx.compile(function, weights={"A": np.int32([1, 2, 3]), "calls": np.array(5, "int32")})["f"]
        y = np.zeros(3, "int32")
        assert [f(y, 1), f(y, 2), y.tolist()] == [6, 7, [2, 4, 6]]
    with pytest.raises(ValueError, match="argument #0"):
        f(y[:2], 1)


def test_an_error_in_work_on_weights_waits_for_the_call():
    function = tx.parse("""
@T.prim_func
def f(w: T.Buffer((2,), "int32"), y: T.Buffer((1,), "int32")):
    if y[0] == 0:
        T.Return()
    t = T.alloc_buffer((1,), "int32")
    t[0] = w[w[0]]
    y[0] = t[0]
""")
    f = tx.compile(function, weights={"w": np.int32([7, 0])})["f"]
    f(np.int32([0]))
    with pytest.raises(IndexError):
        f(np.int32([1]))


@pytest.mark.skipif(not shutil.which("cc"), reason="no system linker")
@pytest.mark.parametrize("embedded", [False, True])
def test_exported_library_carries_its_weights_once(tmp_path, embedded):
    w, b = np.tile(W, (200, 1)), np.tile(B, 200)
    module, weights = tx.parse(DENSE), {"fc_w": w, "b": b}
    if embedded:
        module, weights = tvm.relax.transform.BindParams("main", weights)(module), None
    export(module, tmp_path / "dense.so", weights=weights)
    assert w.nbytes < (tmp_path / "dense.so").stat().st_size < 1.5 * w.nbytes
    main = tvm_ffi.load_module(str(tmp_path / "dense.so"))["main"]
    for x in X, X[:0]:
        total, same = np.ones((2, len(b)), "float32")
        main(x, total, same)
        assert (total == (x @ w.T + b * b).sum(0)).all() and (same == b).all()
