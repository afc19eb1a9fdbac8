"""The spellings of Relax's first year, which its course still teaches."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import tvm
from tvmscript_tx.diagnostics import Mistake, ScriptError
from tvmscript_tx.tvm import relax

EARLY = """
from __future__ import annotations
import tvm
from tvm import relax
from tvm.script import relax as R

@tvm.script.ir_module
class Module:
    @R.function
    def main(a: Tensor(("n", 2), "int32"), b: Tensor(("n", 2), "int32")) -> Tensor:
        with relax.dataflow():
            difference = relax.subtract(a, b)
            positive: Tensor(ndim=2, dtype="int32") = relax.nn.relu(difference)
            relax.output(positive)
        return positive
"""
TODAY = EARLY.replace(" Tensor", " R.Tensor").replace(" relax.", " R.")


def test_a_script_means_what_it_does_with_r():
    tvm.ir.assert_structural_equal(tx.parse(EARLY), tx.parse(TODAY))


def test_a_live_script_does_too():
    from tvmscript_tx.tvm.script import relax as R

    @R.function
    def square(x: "Tensor((2,), 'int32')"):  # noqa: F821
        with relax.dataflow():
            y = relax.multiply(x, x)
            relax.output(y)
        return y

    assert tx.compile(square)(np.int32([3, 4])).tolist() == [9, 16]


def test_a_name_that_the_file_defines_comes_first():
    main = tx.parse("Tensor = R.Shape\n@R.function\ndef main(x: Tensor((2,))):\n    return x")
    assert isinstance(main.params[0].ty, relax.ShapeType)


def test_tensor_ir_has_no_such_names():
    with pytest.raises(ScriptError, match="`Tensor` is not defined"):
        tx.parse("@T.prim_func\ndef main(x: Tensor((2,))):\n    pass")


def test_a_star_import_leaves_the_builtins_alone():
    assert relax.sum is relax.op.sum and "sum" not in relax.__all__


def test_a_variable_takes_a_shape_and_a_type():
    x = relax.Var("x", (3, 4), relax.DynTensorType(2, "float16"))
    again = relax.Var("y", x.shape_, x._checked_type_)
    for each in x, again:
        tvm.ir.assert_structural_equal(each.checked_type, relax.TensorType((3, 4), "float16"))
    assert relax.Var("z", None, relax.DynTensorType(2)).shape_ is None
    with pytest.raises(Mistake, match="has 2 sizes, but `ndim` is 3"):
        relax.Var("x", (3, 4), relax.DynTensorType(3))


def test_a_layer_built_by_hand_runs():
    weight, data = np.arange(-6, 6).reshape(3, 4), np.arange(16, dtype="float32").reshape(2, 2, 4)
    x, builder = relax.Var("x", data.shape, relax.DynTensorType(3, "float32")), relax.BlockBuilder()
    with builder.function("main", [x]):
        product = relax.op.dense(x, relax.const(weight, relax.DynTensorType(2, "float32")))
        builder.emit_func_output(relax.op.relu(product))
    assert product.op == tvm.ir.Op.get("relax.nn.dense")
    machine = relax.VirtualMachine(relax.vm.build(builder.get(), "llvm"), tvm.cpu())
    np.testing.assert_array_equal(machine["main"](data).numpy(), np.maximum(data @ weight.T, 0))
    with pytest.raises(Mistake, match="the last dimensions"):
        relax.op.dense(x, relax.const(weight.T, "float32"))
