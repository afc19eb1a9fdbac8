"""Kernels that are made for Relax functions: by `LegalizeOps` and by `emit_te`, and folded on constants."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax, tvm
from tvmscript_tx.ir import Call, PrimFunc, find
from tvmscript_tx.tvm import te

X = np.arange(12, dtype="float32").reshape(3, 4) / 7


def module_of(*lines, shape='("n", 4)'):
    body = "".join(f"            {line}\n" for line in (*lines, "R.output(y)"))
    head = f'@I.ir_module\nclass M:\n    @R.function\n    def main(x: R.Tensor({shape}, "float32")):\n'
    return tx.parse(f"from tvm import topi\n{head}        with R.dataflow():\n{body}        return y\n")


def kernels_of(module):
    return sorted(name for name, function in module.functions.items() if isinstance(function, PrimFunc))


def operators_of(module):
    return {call.op.name.removeprefix("relax.") for call in find(module["main"], Call)}


def test_every_operator_gets_a_kernel_that_reads_back_runs_and_can_be_scheduled():
    module = module_of(
        "a = R.exp(R.exp(x * R.const(0.5)))",
        "b = R.matmul(R.permute_dims(a), x)",
        "parts = R.split(R.reshape(b, (2, 8)), 2)",
        "y = R.concat(parts, axis=1)",
    )
    legal = relax.transform.LegalizeOps()(module)
    assert kernels_of(legal) == [
        "concatenate",
        "matmul",
        "multiply",
        "reshape",
        "split",
        "tir_exp",
        "transpose",
    ]
    assert operators_of(legal) == {"call_tir"} and len(legal["multiply"].params) == 2
    tx.assert_structural_equal(tx.parse(legal.script()), legal)
    schedule = tvm.s_tir.Schedule(legal)
    schedule.split(schedule.get_loops(schedule.get_sblock("matmul", func_name="matmul"))[1], [2, 2])
    main = tx.compile(schedule.mod)["main"]
    for x in X, X[:0]:
        np.testing.assert_allclose(main(x), (np.exp(np.exp(x / 2)).T @ x).reshape(1, 16), rtol=1e-5)


def test_rules_of_ones_own_and_operators_that_stay():
    def subtract(builder, call):
        return relax.op.add(call.args[0], builder.emit(relax.op.negative(call.args[1])))

    module = module_of("y = R.unique(R.abs(x - x * x))")
    transform = relax.transform.LegalizeOps({"relax.subtract": subtract}, ["relax.abs"], enable_warning=True)
    with pytest.warns(UserWarning, match="relax.unique"):
        legal = transform(module)
    assert kernels_of(legal) == ["add", "multiply", "tir_negative"]
    assert operators_of(legal) == {"call_tir", "abs", "unique"}
    x = np.arange(12, dtype="float32").reshape(3, 4) / 8  # Exact, so that equal results stay equal.
    np.testing.assert_array_equal(tx.compile(legal)["main"](x), np.unique(abs(x - x * x)))


def test_a_kernel_is_passed_the_sizes_that_it_captures_and_yields_its_name_to_a_public_function():
    n, builder = te.var("n", "int64"), relax.BlockBuilder()
    x, y = (
        relax.Var("x", relax.TensorType([n, 4], "float32")),
        relax.Var("y", relax.TensorType([4], "float32")),
    )

    def scale(vector):
        return te.compute(vector.shape, lambda i: vector[i] * n), vector

    with builder.function("scale", [x, y]):
        builder.emit_func_output(builder.emit_te(scale, y))
    module = builder.get()
    assert kernels_of(module) == ["scale1"]
    scaled, same = tx.compile(module)["scale"](X, X[1])
    assert scaled.tolist() == (X[1] * 3).tolist() and same.tolist() == X[1].tolist()


def test_a_script_emits_kernels_and_those_on_constants_fold():
    module = module_of(
        "c = R.emit_te(topi.add, R.const([1.0, 2.0, 3.0, 4.0]), R.ones((4,), 'float32'))",
        "y = R.emit_te(topi.add, x, c)",
    )
    assert kernels_of(module) == ["add", "add1"]
    folded = tvm.relax.transform.FoldConstant()(module)
    (binding,) = folded["main"].body.blocks[0].bindings
    assert isinstance(binding.value.args[1].fields[1], relax.Constant)
    np.testing.assert_array_equal(tx.compile(folded)["main"](X), X + np.float32([2, 3, 4, 5]))


def test_a_shape_that_is_computed_from_constants_becomes_static():
    sizes = 'sizes = R.const([1, 3], "int64") * R.const(2, "int64")'
    module = module_of(sizes, "y = R.reshape(x, R.tensor_to_shape(sizes))", shape=(3, 4))
    (binding,) = tvm.relax.transform.FoldConstant()(module)["main"].body.blocks[0].bindings
    assert [int(size) for size in binding.var.ty.shape.values] == [2, 6]
