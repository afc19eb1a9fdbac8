"""TensorIR and modules as a pass written for TVM sees, builds and edits them."""

import copy
import pickle

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import tvm
from tvmscript_tx.script import tir as T
from tvmscript_tx.tvm import tir

SUMS = """
@T.prim_func(private=True, s_tir=True)
def sums(A: T.Buffer((4, 8), "int32"), B: T.Buffer((4,), "int32")):
    for i, k in T.grid(4, 8):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            B[vi] = B[vi] + A[vi, vk] * 2
"""


def collect(root, kind):
    found = []
    tir.stmt_functor.post_order_visit(root, lambda node: isinstance(node, kind) and found.append(node))
    return found


def test_nodes_answer_to_tvms_names():
    function = tx.parse(SUMS)
    outer = function.body.block.body
    block = outer.body.body
    assert (outer.loop_var.name, int(outer.min), int(outer.extent), outer.thread_binding) == ("i", 0, 4, None)
    assert [axis.iter_type for axis in block.iter_vars] == [tir.IterVar.DataPar, tir.IterVar.CommReduce]
    assert [int(axis.dom.extent) for axis in block.iter_vars] == [4, 8]
    assert block.iter_values[0] is outer.loop_var and int(block.writes[0].region[0].extent) == 1
    assert function.buffer_map[function.params[0]].scope() == "global"
    assert isinstance(outer, tir.For | tir.While) and {tir.For: "loop"}[type(outer)] == "loop"


def test_a_function_that_is_built_by_hand_equals_its_script():
    n, i = tir.Var("n", "int32"), tir.Var("i", "int32")
    out = tir.decl_buffer((16,), "float32", "out")
    value = tir.if_then_else(i == n, tir.exp(out[i]), tir.const(1, "float32"))
    loop = tir.For(i, 0, n + 1, tir.ForKind.SERIAL, tir.BufferStore(out, value, [i]))
    expected = tx.parse("""
        @T.prim_func(private=True)
        def f(out: T.Buffer((16,), "float32"), n: T.int32):
            for i in range(n + 1):
                out[i] = T.if_then_else(i == n, T.exp(out[i]), T.float32(1))
    """)
    tvm.ir.assert_structural_equal(tir.PrimFunc([out, n], loop), expected)


def test_a_name_that_python_has_too_does_not_disturb_the_others():
    n = tir.Var("n", "int32")
    assert isinstance(tir.any(n < 0, tir.max(n, 1) > 2), tir.Or) and isinstance(tir.min(n, 0), tir.Min)


def test_the_commands_see_a_script_that_imports_our_tvm_directly():
    text = "from tvmscript_tx import tvm\nfrom tvmscript_tx.tvm.script import tir as T\n"
    text += "@tvm.script.ir_module\nclass M:\n    @T.prim_func\n    def f():\n        pass\n"
    assert "@tvm.script.ir_module" not in tx.transpile(text)
    assert tx.parse(text)["f"].generation == "classic"


def test_a_block_is_rebuilt_from_its_parts():
    [block, _] = collect(tx.parse(SUMS).body, tir.Block)
    axes = [tir.IterVar(axis.dom, axis.var, axis.iter_type) for axis in block.iter_vars]
    inner = tir.Block(
        axes, block.reads, block.writes, block.name_hint, block.body, annotations=block.annotations
    )
    tvm.ir.assert_structural_equal(tir.BlockRealize(block.iter_values, True, inner), block)


def test_visitors_see_values_and_can_stop():
    body, seen = tx.parse(SUMS).body, []
    assert [var.name for var in collect(body, tir.Var)] == ["i", "k", "vi", "vk"]
    tir.stmt_functor.pre_order_visit(body, lambda node: seen.append(node) or not isinstance(node, tir.For))
    assert [type(node).__name__ for node in seen] == ["Block", "For"]


def test_ir_transform_replaces_only_the_classes_that_it_is_given():
    function = tx.parse(SUMS)
    transform = tir.stmt_functor.ir_transform
    body = transform(function.body, None, lambda node: node.a << 1, ["tir.Mul"])
    tvm.ir.assert_structural_equal(
        function.with_body(body), tx.parse(SUMS.replace("A[vi, vk] * 2", "(A[vi, vk] << 1)"))
    )
    assert transform(function.body, lambda node: node, lambda node: 1 / 0) is function.body
    with pytest.raises(ValueError, match="no class of nodes"):
        transform(function.body, None, None, ["tir.Fro"])


def test_a_module_is_edited_in_place_and_its_copies_are_not():
    function = tx.parse(SUMS)
    module = tvm.IRModule({"a": function})
    variable, copies = module.get_global_var("a"), [module.clone(), copy.copy(module), copy.deepcopy(module)]
    copies += [tvm.s_tir.Schedule(module).mod, pickle.loads(pickle.dumps(module))]
    module[tvm.ir.GlobalVar("b")] = function
    module.update(tvm.IRModule({"a": function.with_attr("k", 1), "c": function}))
    del module["b"]
    assert (
        list(module) == ["a", "c"] and module.get_global_var("a") is variable and module["a"].attrs["k"] == 1
    )
    assert [(list(each), "k" in each["a"].attrs) for each in copies] == [(["a"], False)] * 5
    with pytest.raises(TypeError, match="`d` is a str"):
        module["d"] = "text"


def test_the_keys_of_functions_are_names_and_answer_as_global_variables():
    module = tvm.IRModule({"a": tx.parse(SUMS)})
    variable = module.get_global_var("a")
    for key, function in module.functions.items():
        assert key == "a" == key.name_hint and variable == key and key.same_as(variable)
        module[key] = function.with_attr("k", 1)
    assert module.functions[variable].attrs["k"] == module.functions["a"].attrs["k"] == 1


def test_the_analyzer_uses_what_it_is_told():
    analyzer, x, y = tvm.arith.Analyzer(), tir.Var("x", "int32"), tir.Var("y", "int32")
    assert analyzer.can_prove_equal((x + y) * 2 - y, x * 2 + y) and not analyzer.can_prove(x >= 0)
    analyzer.bind(y, tvm.ir.Range(0, 4))
    assert analyzer.simplify((x * 4 + y) // 4) is x
    assert analyzer.const_int_bound(y * 2 + 1) == (1, 7)
    with analyzer.constraint_scope(x > 2):
        assert analyzer.can_prove(x + y != 0)
    assert not analyzer.can_prove(x > 0)


def test_constants_kinds_and_targets_compare_and_print():
    function = tx.parse(SUMS)
    a, b = function.params
    assert a.shape[:1] == b.shape and a.shape[1] != b.shape[0] and function.body.body.kind == 0
    targeted = function.with_attr("target", tvm.target.Target("llvm"))
    tvm.ir.assert_structural_equal(tvm.script.from_source(targeted.script(show_meta=True)), targeted)


def test_a_body_outside_its_loop_is_not_well_formed():
    function = tx.parse(SUMS)
    outer = function.body.body
    assert tir.analysis.undefined_vars(outer.body, function.params) == [outer.loop_var]
    assert tir.analysis.verify_well_formed(function)
    assert not tir.analysis.verify_well_formed(function.with_body(outer.body), assert_mode=False)


def test_passes_are_timed_and_printed(capsys):
    pipeline = tvm.transform.Sequential([tvm.transform.PrintIR("here")])
    timing = tvm.instrument.PassTimingInstrument()
    with tvm.transform.PassContext(instruments=[timing, tvm.instrument.PrintAfterAll()]):
        pipeline(tvm.IRModule({"a": tx.parse(SUMS)}))
        assert [line.partition(":")[0] for line in timing.render().split("\n")] == ["sequential", "\tPrintIR"]
    comments = [line for line in capsys.readouterr().out.split("\n") if line.startswith("#")]
    assert comments == ["# here", "# After PrintIR", "# After sequential"]


class TestATestOfAPassInTheClassicManner(tvm.testing.CompareBeforeAfter):
    @pytest.fixture
    def transform(self):
        return tir.transform.Simplify()

    def before(A: T.Buffer((4,), "int32")):
        for i in range(4):
            if i < 8:
                A[i] = 1

    def expected(A: T.Buffer((4,), "int32")):
        for i in range(4):
            A[i] = 1


@pytest.mark.parametrize(("method", "package"), [("get_block", "tir"), ("get_sblock", "s_tir")])
def test_a_trace_prints_in_the_spelling_that_was_used(method, package):
    sch = tir.Schedule(tx.parse(SUMS))
    sch.get_loops(getattr(sch, method)("sum"))
    assert f"(sch: {package}.Schedule) -> None:\n  b0 = sch.{method}(" in str(sch.trace)
    tir.schedule.testing.verify_trace_roundtrip(sch, tx.parse(SUMS))


def test_types_are_equal_by_structure():
    tensor, n = tvm.relax.TensorType, tir.Var("n", "int64")
    assert tensor((n, 2), "int8") == tensor((n, 2), "int8") != tensor((n, 3), "int8")
    assert tensor((n, 2), "int8") != tensor((tir.Var("n", "int64"), 2), "int8")
    assert tensor((2,), "int8") not in (None, "int8", tensor((2,), "int16"))


def test_a_constant_gives_its_elements_by_either_name():
    constant = tvm.relax.const([[1, 2]], "int8")
    assert constant.struct_info_ is constant.ty
    for elements in constant.data, constant.value:
        assert elements.numpy().tolist() == tvm.nd.array(elements).numpy().tolist() == [[1, 2]]
        tvm.ir.assert_structural_equal(tvm.relax.const(elements), constant)


def test_an_intrinsic_answers_to_its_classic_name():
    op = tir.exp(tir.Var("x", "float32")).op
    assert op is tvm.ir.Op.get("tir.exp") is tvm.ir.Op.get("tirx.exp")
    assert op.name == "tir.exp" and op.name == "tirx.exp" and op.name != "tir.log"


def test_a_missing_function_is_the_error_that_tvm_raises():
    with pytest.raises(ValueError, match="did you mean 'sums'"):
        tvm.IRModule({"sums": tx.parse(SUMS)})["sum"]


def test_flops_are_counted_where_sizes_are_constant():
    function = tx.parse(SUMS.replace("int32", "float32"))
    count = tir.analysis.estimate_tir_flops
    assert count(tvm.IRModule({"a": function, "b": function})) == 2 * count(function.body) == 128
    rows = tvm.te.placeholder((tvm.te.var("n"),))
    with pytest.raises(ValueError, match="symbolic sizes"):
        count(tvm.te.create_prim_func([rows, tvm.te.compute(rows.shape, lambda i: rows[i] + 1)]).body)


def test_indices_are_asserted_equal_by_proof():
    x = tir.Var("x", "int32")
    tvm.testing.assert_prim_expr_equal(x + x, x * 2)
    with pytest.raises(ValueError, match="not equal"):
        tvm.testing.assert_prim_expr_equal(x + x, x * 3)


def test_a_function_is_an_attribute_of_its_library():
    library, b = tvm.compile(tvm.IRModule({"sums": tx.parse(SUMS)})), np.zeros(4, "int32")
    library.sums(np.ones((4, 8), "int32"), b)
    assert b.tolist() == [16] * 4 and not hasattr(library, "products")


def test_a_constant_zero_is_false():
    loop = collect(tx.parse(SUMS).body, tir.For)[0]
    assert loop.extent and not loop.min
    assert tir.const(True) and not tir.const(False)
