"""What the table promises to whoever compiles a Relax function."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.relax.op.harness import call, floats, tensor
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import FLOAT32
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.stmt import Block, IfThenElse
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.relax.op.lowering import lower_call
from tvmscript_tx.tir.te.emitter import Emitter, Tensor

ROOT = Path(__file__).parents[3]


def array(*shape):
    return Tensor(
        build.new_buffer(
            "x", [build.variable(each) if isinstance(each, str) else each for each in shape], FLOAT32
        )
    )


def lowered(emit, name, *operands, **attributes):
    return lower_call(call(name, *(tensor() for _ in operands), **attributes), operands, emit)


def function(emit, inputs, results):
    outputs = [build.new_buffer("out", [size.expr for size in each.shape], each.dtype) for each in results]
    for result, output in zip(results, outputs, strict=True):
        emit.deliver(result, output)
    return PrimFunc(
        (*(each.buffer for each in inputs), *outputs), UNIT_TYPE, emit.finish(), {"global_symbol": "main"}
    )


def test_last_stage_writes_the_output_through_a_view_and_constants_are_inlined():
    emit, x = Emitter(), array(2, 3)
    doubled = lowered(emit, "multiply", x, Tensor(build.const(2, FLOAT32)))
    made = function(emit, [x], [lowered(emit, "flatten", doubled)])
    root, _stage = find(made, Block)
    assert not root.alloc_buffers
    tx.compile(made)["main"](floats(2, 3), out := np.empty(6, "float32"))
    np.testing.assert_array_equal(out, floats(2, 3).ravel() * 2)


def test_one_tensor_can_be_delivered_under_several_shapes():
    emit, x = Emitter(), array(2, 3)
    y = lowered(emit, "negative", x)
    flat, tall = lowered(emit, "flatten", y), lowered(emit, "expand_dims", y, axis=0)
    outputs = [np.empty(shape, "float32") for shape in [6, (2, 3), (1, 2, 3), 6, (2, 3)]]
    tx.compile(function(emit, [x], [flat, y, tall, flat, x]))["main"](floats(2, 3), *outputs)
    for out, sign in zip(outputs, [-1, -1, -1, -1, 1], strict=True):
        np.testing.assert_array_equal(out.ravel(), floats(2, 3).ravel() * sign)


def test_sizes_that_types_leave_open_are_checked_when_the_call_runs():
    emit, a, b, c = Emitter(), array(2, "k"), array("j", 3), array("n")
    result = lowered(emit, "add", lowered(emit, "matmul", a, b), c)
    main, out = tx.compile(function(emit, [a, b, c], [result]))["main"], np.empty((2, 3), "float32")
    main(floats(2, 4), floats(4, 3), floats(1), out)
    np.testing.assert_allclose(out, floats(2, 4) @ floats(4, 3) + floats(1), rtol=1e-5)
    with pytest.raises(ValueError, match=r"R\.matmul: the inner dimensions must be equal, and are 4 and 5"):
        main(floats(2, 4), floats(5, 3), floats(3), out)
    with pytest.raises(ValueError, match=r"R\.add: the sizes 3 and 2 do not broadcast"):
        main(floats(2, 4), floats(4, 3), floats(2), out)


def test_assuming_no_empty_axis_leaves_only_stages_and_says_what_was_assumed():
    emit, x = Emitter(assume_nonempty=True), array(2, "n")
    made = function(emit, [x], [lowered(emit, "sum", x, axis=1)])
    assert not any(find(made, IfThenElse)) and emit.assumed_positive == [x.shape[1].expr]


def test_looking_up_an_operator_loads_neither_numpy_nor_other_namespaces():
    program = (
        "import sys; from tvmscript_tx.relax.op.registry import lookup; lookup('add'); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tvmscript_tx.relax.op.tensor.arithmetic" in loaded
    assert not {"numpy", "tvmscript_tx.relax.op.nn"} & set(loaded)


def test_reference_page_is_current():
    subprocess.run([sys.executable, "scripts/operator_reference.py", "--check"], check=True, cwd=ROOT)
