"""The IR after each step of the pipeline is a script, and the lowered script computes the same."""

import json
from pathlib import Path

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.corpus import run
from tests.printer.readback import CheckEachPass
from tvmscript_tx.analysis.verify import verify_module
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.types import UNIT_TYPE, type_of_dtype
from tvmscript_tx.passes import PassContext

CORPUS = Path(run.__file__).parent


def load_case(name):
    path = CORPUS / f"{name}.json"
    case = json.loads(path.read_text())
    return path, case, getattr(tx.load(path.with_suffix(".py")), case["object"])


class ThroughText(run.Tx):
    """Compiles what a stage prints."""

    def __init__(self, stage):
        super().__init__({})
        self.stage = stage

    def compile(self, ir, case):
        return super().compile(tx.parse(stage_text(ir, self.stage)), case)


@pytest.mark.parametrize(
    "name",
    [
        "ops/logical",
        "ops/adaptive_avg_pool",
        "reports/division_by_a_constant",
        "lowered/vector_select_cast",
        "gpu/bind_elementwise",
        "relax_ops/float_floor_divide_power",
        "relax_classic/inplace_and_two_results",
    ],
)
def test_each_step_leaves_a_script(name):
    _, _, ir = load_case(name)
    with PassContext(instruments=[checker := CheckEachPass()]):
        stage_text(ir, "lowered")
    assert {"AutoSchedule", "FlattenBuffer", "VectorizeLoop", "MakePackedAPI"} <= set(checker.names)


@pytest.mark.parametrize("stage", ["scheduled", "lowered"])
@pytest.mark.parametrize("name", ["ops/logical", "gpu/bind_elementwise", "authored/vector_blas"])
def test_what_a_stage_prints_computes_the_same(name, stage):
    path, case, _ = load_case(name)
    run.run_case(ThroughText(stage), path, case)


def test_a_lowered_call_passes_sizes_and_a_lowered_check_still_raises():
    module = tx.parse("""
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def mark(a: T.handle, at: T.int32):
        n = T.int32()
        A = T.match_buffer(a, (n,), "int32")
        A[at] = n

    @T.prim_func
    def main(A: T.Buffer((5,), "int32"), at: T.int32):
        Module.mark(A, at)
""")
    text = stage_text(module, "lowered")
    assert "T.tx.call(Module.mark, T.address_of(A[T.int64(0)]), at, 5)" in text
    main, array = tx.compile(tx.parse(text), checked=False)["main"], np.zeros(5, "int32")
    main(array, 3)
    assert array.tolist() == [0, 0, 0, 5, 0]
    with pytest.raises(IndexError):
        main(array, 5)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("T.tx.call(n)", "takes a function of the module"),
        ('assert n > 0, ("ValueError", [T.tx.c_string(n)])', "takes a pointer"),
        ("T.tx.mask(n > 0)", "takes a vector of bools"),
        ("T.tx.step_fits(n)", "takes a sum"),
        ('T.tx.get_field("int32", p, 0, "rank")', "no field 'rank'"),
        ('T.tx.get_field("int32", p, T.int64(0), "ndim")', "is an int32"),
        ('T.tx.fail("int32", n)', "must be a string"),
    ],
)
def test_a_misused_intrinsic_is_refused(statement, message):
    with pytest.raises(tx.ScriptError, match=message):
        tx.parse(f"@T.prim_func\ndef f(n: T.int32, p: T.handle):\n    {statement}")


def test_the_verifier_finds_dtypes_that_a_pass_mixed():
    narrow, wide = e.Var("narrow", type_of_dtype(INT32)), e.Var("wide", type_of_dtype(INT64))
    for body in s.Evaluate(e.Add(narrow, wide)), s.Bind(narrow, e.Var("copy", wide.ty)):
        with pytest.raises(Mistake, match=r"mixes int\d+ and int\d+"):
            verify_module(IRModule.from_expr(PrimFunc((narrow, wide), UNIT_TYPE, body)))
