"""What passes ask of functions and types, in our spelling and in TVM's."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax, tvm
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.relax import analysis

MODULE = tx.parse("""
@I.ir_module
class M:
    @R.function
    def main(x: R.Tensor(("n",), "float32"), w: R.Tensor(("m",), "float32")):
        R.func_attr({"num_input": 1})
        n, m = T.int64(), T.int64()
        with R.dataflow():
            a = R.exp(w)
            b = R.ones((m,), "float32")
            c = R.ones((n,), "float32")
            d = R.concat((a, x, a))
            R.output(d)
        return d

    @R.function(pure=False)
    def ping(x: R.Any) -> R.Any:
        return M.pong(x)

    @R.function(pure=False)
    def pong(x: R.Any) -> R.Any:
        return M.ping(x)

    @R.function(pure=False)
    def start(x: R.Any) -> R.Any:
        return M.ping(x)
""")
MAIN = MODULE["main"]


def names(variables):
    return " ".join(var.name for var in variables)


def test_variables_are_listed_in_order():
    assert names(analysis.bound_vars(MAIN)) == "x w a b c d"
    assert names(analysis.free_vars(MAIN)) == ""
    assert names(analysis.free_vars(MAIN.body)) == "w m n x"
    assert names(analysis.defined_symbolic_vars(MAIN)) == "n m"
    assert names(analysis.free_symbolic_vars(MAIN.replace(params=MAIN.params[1:]))) == "n"
    assert names(analysis.computable_at_compile_time(MAIN)) == "w a b"


def test_uses_and_definitions_are_found():
    (first,) = analysis.name_to_binding(MAIN)["a"]
    assert analysis.get_var2val(MAIN)[first.var] is first.value
    assert names(analysis.udchain(MAIN.body.blocks[0])[first.var]) == "d"
    seen = []
    analysis.post_order_visit(first.value, seen.append)
    assert seen == [first.value.op, MAIN.params[1], first.value]


def test_recursion_and_effects_are_found():
    assert [names(group) for group in analysis.detect_recursion(MODULE)] == ["ping pong"]
    assert analysis.contains_impure_call(MODULE["start"]) and not analysis.contains_impure_call(MAIN)
    assert not analysis.contains_impure_call(MODULE["start"], *analysis.all_global_vars(MODULE["start"]))


def test_types_are_related():
    x, w = (param.ty for param in MAIN.params)
    vector = analysis.get_static_type(x)
    assert structural_equal(analysis.type_lca(x, w), vector) and vector.is_base_of(x)
    pairs = (x, relax.ShapeType()), (x, relax.AnyType()), (x, w), (vector, w)
    assert [analysis.type_base_check(*pair) for pair in pairs] == list(analysis.BaseCheckResult)
    one, two = (tvm.relax.PrimStructInfo(value=each) for each in (1, 2))
    assert structural_equal(analysis.type_lca(one, two), tvm.relax.PrimStructInfo("int64"))
    (n,) = analysis.tir_vars_in_type(x)
    assert structural_equal(analysis.erase_to_well_defined(x, {n: 3}), relax.TensorType([3], "float32"))
    assert structural_equal(analysis.erase_to_well_defined(w, {n: 3}), vector)


@pytest.mark.parametrize(("load", "expected"), [("A[i // 3, i % 3]", True), ("A[i % 2, i // 2]", False)])
def test_a_reshape_is_told_from_a_transpose(load, expected):
    header = '@T.prim_func\ndef f(A: T.Buffer((2, 3), "int8"), B: T.Buffer((6,), "int8")):\n'
    kernel = tx.parse(f"{header}    for i in range(6):\n        B[i] = {load}\n")
    assert analysis.has_reshape_pattern(kernel) is expected


def test_each_release_of_tvm_gets_its_answer_about_an_ill_formed_function():
    x, y = relax.Var("x", relax.TensorType([2], "int8")), relax.Var("y", relax.TensorType([2], "int16"))
    wrong = relax.Function([x], relax.SeqExpr([relax.BindingBlock([relax.VarBinding(y, x)])], y))
    assert tvm.relax.analysis.well_formed(MODULE) and tvm.relax.analysis.check_well_formed(
        wrong, check_ty=False
    )
    assert not tvm.relax.analysis.check_well_formed(wrong)
    assert not tvm.relax.analysis.well_formed(wrong, check_struct_info=True)
    with pytest.raises(Mistake, match="`y` is annotated"):
        tvm.relax.analysis.well_formed(wrong)


def test_nodes_are_built_and_read_in_the_classic_spelling():
    rx = tvm.relax
    x = rx.Var(name_hint="x", struct_info=rx.TensorStructInfo([2]))
    weight = rx.Constant(tvm.nd.array(np.float64([1, 2])))
    call = rx.Call(rx.extern("f"), [x, weight, rx.PrimValue(3)], sinfo_args=[x.struct_info])
    function = rx.Function([x], call, ret_struct_info=x.struct_info, is_pure=False)
    assert call.sinfo_args == (function.ret_struct_info,) and isinstance(x.struct_info, rx.TensorStructInfo)
    assert (x.struct_info.dtype, weight.struct_info.dtype) == ("float32", "float64")
    assert [isinstance(arg, rx.PrimValue) for arg in call.args] == [False, False, True]
    assert analysis.well_formed(rx.transform.Normalize()(tvm.IRModule.from_expr(function)))


def test_a_copy_shares_no_variable():
    copy = tvm.relax.utils.copy_with_new_vars(MAIN)
    assert structural_equal(copy, MAIN) and set(analysis.all_vars(copy)).isdisjoint(analysis.all_vars(MAIN))


def test_weights_are_detached():
    weight = tvm.nd.array(np.float32([1, 2]))
    holding = MODULE.with_functions({"main": MAIN.with_attr("params", [weight])})
    detached, weights = tvm.relax.frontend.detach_params(holding)
    assert structural_equal(detached, MODULE) and weights == {"main": [weight]}


def test_a_pass_that_compiling_does_by_itself_says_so():
    with pytest.raises(Mistake, match="leave the pass out"):
        tvm.relax.transform.StaticPlanBlockMemory()
