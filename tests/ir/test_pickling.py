"""IR that is sent to another process."""

import copy
import pickle
import subprocess
import sys
from functools import reduce

import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir

MODEL = """
@I.ir_module
class Module:
    @T.prim_func
    def scale(A: T.Buffer(("n",), "float32"), B: T.Buffer(("n",), "float32")):
        T.func_attr({"target": T.target("llvm"), "sizes": [T.int32(1), {"a": None}]})
        for i in T.parallel(A.shape[0]):
            B[i] = T.sqrt(A[i]) * T.q_multiply_shift(4, 2, 1, 0)

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        y = R.call_tir(Module.scale, (R.nn.relu(x),), out_ty=R.Tensor((n,), "float32"))
        return R.add(y, R.const(1.0))

    @R.function(pure=False, private=True)
    def log(x: R.Any):
        return R.call_packed("log", x, ty_args=R.Any)
"""
WORKER = """
import pickle, sys
module = pickle.load(sys.stdin.buffer)
import numpy, tvmscript_tx
print(tvmscript_tx.compile(module)["main"](numpy.float32([-1, 9])).tolist())
"""


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_copy_has_the_same_structure_names_and_positions(protocol):
    module = tx.parse(MODEL)
    again = pickle.loads(pickle.dumps(module, protocol))
    tx.assert_structural_equal(again, module)
    assert again.script() == module.script()
    assert again["scale"].body.span == module["scale"].body.span


def test_a_process_that_has_loaded_no_dialect_can_run_it():
    worker = subprocess.run(
        [sys.executable, "-c", WORKER], input=pickle.dumps(tx.parse(MODEL)), capture_output=True, check=True
    )
    assert worker.stdout.strip() == b"[1.0, 13.0]"


def test_a_variable_stays_one_object_throughout_a_dump():
    scale = tx.parse(MODEL)["scale"]
    var, function = pickle.loads(pickle.dumps([scale.body.var, scale]))
    assert var is function.body.var is not scale.body.var


def test_depth_is_no_limit():
    x = ir.Var("x", ir.PrimType("int32"))
    total = reduce(ir.Add, [x] * 5000)
    assert tx.structural_equal(pickle.loads(pickle.dumps(total)), total, map_free_vars=True)
    assert copy.deepcopy([total])[0] is total
