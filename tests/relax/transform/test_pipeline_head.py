"""The passes that the compiler runs on Relax, each as a script before and a script after."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.passes import Pass
from tvmscript_tx.relax.transform.fold_constant import fold_where_faster

VECTOR = 'R.Tensor((2,), "float32")'
FOLD = fold_where_faster(lambda module, key: tx.compile(module)[key]())


def module_of(*lines, others=""):
    body = "".join(f"        {line}\n" for line in lines)
    return tx.parse(f"@I.ir_module\nclass M:\n{others}    @R.function\n    def main(x: {VECTOR}):\n{body}")


def assert_rewrites(transform, before, after):
    result = transform(before)
    assert relax.analysis.well_formed(result)
    assert structural_equal(result, after), result.script()


def test_dead_bindings_go_with_the_functions_that_only_they_call():
    helper = f"    @R.function(private=True)\n    def helper(x: {VECTOR}):\n        return R.exp(x)\n"
    before = module_of("a = M.helper(x)", "b = R.shape_of(a)", "c = R.abs(x)", "return c", others=helper)
    live = ("c = R.abs(x)", "return c")
    assert_rewrites(relax.transform.DeadCodeElimination(), before, module_of(*live))
    assert_rewrites(relax.transform.DeadCodeElimination(["helper"]), before, module_of(*live, others=helper))
    with pytest.raises(ValueError, match="`helpr`"):
        relax.transform.DeadCodeElimination(["helpr"])(before)


def test_an_unused_call_that_overwrites_its_argument_stays():
    module = module_of(f'y = R.call_inplace_packed("f", x, inplace_indices=0, ty_args={VECTOR})', "return x")
    assert_rewrites(relax.transform.DeadCodeElimination(), module, module)


def test_operators_on_constants_become_constants():
    before = module_of("a = R.const([1.0, 2.0])", "b = a + a", "c = b * a", "y = x + c", "return y")
    after = module_of(f"c: {VECTOR} = R.const([2.0, 8.0])", "y = x + c", "return y")
    assert_rewrites(FOLD, before, after)


def test_an_operator_that_fails_is_left_for_the_run():
    module = module_of("y = R.take(R.const([1.0]), R.const([5]))", "return y")
    assert_rewrites(FOLD, module, module)


def test_lowering_gives_a_kernel_that_reads_back_and_takes_its_result_last():
    lowered = relax.transform.LowerToTensorIR()(module_of("return R.reshape(x + x, (2, 1))"))
    assert structural_equal(tx.parse(lowered.script()), lowered)
    result = np.zeros((2, 1), "float32")
    tx.compile(lowered)["main"](np.float32([1, 2]), result)
    assert result.tolist() == [[2], [4]]


def test_a_collective_is_refused():
    with pytest.raises(Mistake, match=r"R\.ccl\.allreduce"):
        relax.transform.VerifySingleWorker()(module_of("return R.ccl.allreduce(x)"))


def test_a_pass_needs_only_its_own_file(tmp_path, monkeypatch):
    (tmp_path / "any_name.py").write_text(
        "from tvmscript_tx.relax.transform import function_pass\n"
        "def KeepAll():\n    return function_pass(lambda function, module, context: function)\n"
    )
    monkeypatch.setattr(relax.transform, "__path__", [*relax.transform.__path__, str(tmp_path)])
    assert {"KeepAll", "LegalizeOps"} <= set(dir(relax.transform))
    assert isinstance(relax.transform.KeepAll(), Pass)
    del relax.transform.KeepAll
    assert not hasattr(relax.transform, "IRModule")


def test_show_stops_after_a_relax_pass():
    module = module_of("dead = R.exp(x)", "y = R.const(1.0) + R.const(2.0)", "return x * y")
    before, after = (stage_text(module, name) for name in ("DeadCodeElimination", "FoldConstant"))
    assert "R.exp" not in before and "R.add" in before
    assert "R.add" not in after and "R.const(3.0" in after
    assert "R.function" not in stage_text(module, "LowerToTensorIR")


@pytest.mark.parametrize("dtype", ["bfloat16", "int64", "float64", "bool"])
def test_a_folded_constant_keeps_its_dtype(dtype):
    ty = f'R.Tensor((2,), "{dtype}")'
    before = module_of(f'y = R.astype(R.const([1.0, 0.0]), "{dtype}")', "return y")
    after = module_of(f'y: {ty} = R.const([1, 0], "{dtype}")', "return y")
    assert_rewrites(FOLD, before, after)
