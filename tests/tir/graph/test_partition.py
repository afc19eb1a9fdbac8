"""A graph is cut into the same kernels however it is spelt, and each is there once."""

import sys
from collections import Counter

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir, tvm
from tvmscript_tx.driver.compile import stage_text

LAYER = """
        q{i} = R.permute_dims(R.reshape(R.matmul(x{i}, w), (n, 2, 16)), (1, 0, 2))
        k{i} = R.permute_dims(R.reshape(R.matmul(x{i}, v), (n, 2, 16)), (1, 2, 0))
        p{i} = R.nn.softmax(R.matmul(q{i}, k{i}) * R.const(0.25, "float32"))
        a{i} = R.reshape(R.permute_dims(R.matmul(p{i}, q{i}), (1, 0, 2)), (n, 32))
        x{j} = R.nn.layer_norm(R.nn.relu(R.matmul(a{i}, w) + b) + x{i}, b, b, axes=[-1])
"""


def model(body, result, parameters='x0: R.Tensor(("n", 32), "float32")', kernels=""):
    matrix = 'R.Tensor((32, 32), "float32")'
    return tx.parse(f"""
@I.ir_module
class Model:{kernels}
    @R.function
    def main({parameters}, w: {matrix}, v: {matrix}, b: R.Tensor((32,), "float32")):
        n = T.int64()
        with R.dataflow():{body.replace(chr(10), chr(10) + "    ")}
            result = {result}
            R.output(result)
        return result
""")


def transformer(layers):
    return model("".join(LAYER.format(i=i, j=i + 1) for i in range(layers)), f"x{layers}")


def arguments(rows):
    random = np.random.default_rng(rows)
    return [
        random.normal(0, 0.3, shape).astype("float32") for shape in ((rows, 32), (32, 32), (32, 32), (32,))
    ]


def calls_of(module):
    """How often each kernel is called where no reduction is empty."""
    body = ir.statements(tx.parse(stage_text(module, "PartitionKernels"))["main"].body)[-1]
    body = next((each.then_case for each in ir.find(body, ir.IfThenElse) if each.else_case), body)
    return Counter(each.name for each in ir.find(body, ir.GlobalVar))


def test_more_layers_need_no_more_kernels():
    few, many = calls_of(transformer(2)), calls_of(transformer(6))
    assert sorted(few.values()) == [2, 2, 2, 4] and many == {name: 3 * count for name, count in few.items()}


@pytest.mark.parametrize("prepare", [tvm.relax.transform.LegalizeOps(), tvm.relax.get_pipeline("zero")])
def test_a_legalised_or_fused_model_has_the_kernels_of_its_source(prepare):
    source = transformer(2)
    assert sorted(calls_of(prepare(source)).values()) == sorted(calls_of(source).values())
    main, reference = tx.compile(prepare(source))["main"], tx.compile(source, schedule=False)["main"]
    for rows in (40, 3, 41, 0):
        np.testing.assert_allclose(main(*arguments(rows)), reference(*arguments(rows)), atol=2e-5)


@pytest.mark.filterwarnings("ignore:.*buffer-overrun")
def test_a_call_makes_one_allocation_for_all_its_kernels():
    lowered = tx.parse(stage_text(transformer(3), "PlanMemory"))["main"]
    versions = next(each for each in ir.find(lowered.body, ir.IfThenElse) if each.else_case)
    assert len(list(ir.find(versions.then_case, ir.AllocBuffer))) == 1


def test_results_that_are_reshapes_of_each_other_share_no_memory():
    body = """
        y = R.matmul(x0, w)
        turned = R.permute_dims(R.expand_dims(y, 0), (1, 0, 2))
        shared = R.permute_dims(w)
    """
    module = model(body, "(turned, y, R.matmul(y, shared), R.matmul(x0, shared), R.astype(x0, 'float32'))")
    x, w, v, b = arguments(5)
    results = tx.compile(tvm.relax.transform.LegalizeOps()(module))["main"](x, w, v, b)
    for got, wanted in zip(results, ((x @ w)[:, None], x @ w, x @ w @ w.T, x @ w.T, x), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
    arrays = [*results, x]
    assert not any(np.shares_memory(a, c) for at, a in enumerate(arrays) for c in arrays[:at])


def test_a_step_stays_ahead_of_a_call_that_overwrites_its_operand():
    kernel = """
    @T.prim_func(private=True)
    def clear(a: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n, 32), "float32")
        for i, j in T.grid(n, 32):
            A[i, j] = A[i, j] * 0 + 1
"""
    body = """
        y = R.exp(x0)
        before = R.negative(y)
        ones = R.call_tir_inplace(Model.clear, (y,), [0], R.Tensor((n, 32), "float32"))
    """
    x, w, v, b = arguments(4)
    result = tx.compile(model(body, "R.matmul(before + ones, w)", kernels=kernel))["main"](x, w, v, b)
    np.testing.assert_allclose(result, (1 - np.exp(x)) @ w, atol=1e-5)


def test_equal_lookups_each_report_their_own_line():
    indices = 'R.Tensor(("n",), "int64")'
    body = """
        first = R.matmul(R.take(w, i, axis=0), v)
        second = R.matmul(R.take(w, j, axis=0), v)
    """
    main = tx.compile(model(body, "(first, second)", f"i: {indices}, j: {indices}"))["main"]
    good, bad, weights = np.int64([1]), np.int64([32]), arguments(1)[1:]
    for line, indices in (8, (bad, good)), (9, (good, bad)):
        with pytest.raises(IndexError, match=rf":{line}$"):
            main(*indices, *weights)


def test_kernels_that_are_compiled_in_parts_get_their_scratch_and_weights():
    steps = ("R.nn.softmax({}, axis=0)", "R.tanh({})", "R.exp({})", "R.abs({})", "R.sigmoid({})", "{}")
    body = "".join(
        f"\n        x{i + 1} = {step.format(f'R.matmul(x{i}, w)')}" for i, step in enumerate(steps)
    )
    module, (x, w, v, b) = model(body, f"x{len(steps)}"), arguments(300)
    interval = sys.getswitchinterval()
    main = tx.compile(module, weights={"w": w, "v": v, "b": b})["main"]
    np.testing.assert_allclose(main(x), tx.compile(module, schedule=False)["main"](x, w, v, b), atol=1e-5)
    assert len(calls_of(module)) > 4 and sys.getswitchinterval() == interval


def test_attention_over_a_sum_of_two_sizes_is_scheduled_and_shared():
    layer = """
        k{i} = R.concat((cache{i}, R.matmul(x{i}, w)))
        p{i} = R.nn.softmax(R.matmul(x{i}, R.permute_dims(k{i})))
        x{j} = R.matmul(p{i}, k{i})
"""
    caches = ", ".join(f'cache{i}: R.Tensor(("past{i}", 32), "float32")' for i in range(3))
    body = "".join(layer.format(i=i, j=i + 1) for i in range(3))
    source = model(body, "x3, k0, k1, k2", f'{caches}, x0: R.Tensor(("n", 32), "float32")')
    assert set(calls_of(source).values()) == {3}
    assert "not bounded" not in stage_text(source, "scheduled")
    main = tx.compile(source)["main"]
    for lengths, rows in ((0, 0, 0), 1), ((0, 1, 2), 19), ((40, 3, 17), 5):
        caches = [arguments(length)[0] for length in lengths]
        x, w, v, b = arguments(rows)
        result = main(*caches, x, w, v, b)[0]
        for cache in caches:
            keys = np.concatenate([cache, x @ w])
            shares = np.exp(x @ keys.T)
            x = shares / shares.sum(1, keepdims=True) @ keys
        np.testing.assert_allclose(result, x, atol=2e-5)
