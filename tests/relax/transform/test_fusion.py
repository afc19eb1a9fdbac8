"""Grouping and merging kernels. Every result must be valid, read back, and compute what the original does."""

import random

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax, tvm
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import Block, Call, GlobalVar, PrimFunc, find
from tvmscript_tx.ir.equality import assert_structural_equal
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.passes import PassContext, Sequential
from tvmscript_tx.relax import transform
from tvmscript_tx.relax.dpl import is_const, is_op, wildcard

X = np.linspace(-1, 1, 16, dtype="float32").reshape(4, 4)
GROUP = Sequential([transform.LegalizeOps(), transform.AnnotateTIROpPattern(), transform.FuseOps()])


def function_of(*lines, name="main", shape="(4, 4)", outputs="y"):
    body = "".join(f"            {line}\n" for line in (*lines, f"R.output({outputs})"))
    head = f'    @R.function\n    def {name}(x: R.Tensor({shape}, "float32")):\n        with R.dataflow():\n'
    return f"{head}{body}        return {outputs}\n"


def module_of(*lines, others="", **options):
    return tx.parse(f"@I.ir_module\nclass M:\n{others}{function_of(*lines, **options)}")


def kernel_of(name, store, params="A: T.Buffer((4, 4)), B: T.Buffer((4, 4))"):
    return f"""    @T.prim_func(private=True, s_tir=True)
    def {name}({params}):
        T.func_attr({{"op_pattern": 0}})
        for i, j in T.grid(4, 4):
            with T.sblock("map"):
                vi, vj = T.axis.remap("SS", [i, j])
                {store}
"""


def callees(function):
    calls = [each.args[0] if each.ty_args else each.op for each in find(function, Call)]
    return [each.name.removeprefix("relax.") for each in calls]


def check(result, original, x=X):
    assert relax.analysis.well_formed(result)
    assert_structural_equal(tx.parse(result.script()), result)
    actual, expected = tx.compile(result), tx.compile(original)
    for name, function in original.functions.items():
        if "global_symbol" in function.attrs:
            np.testing.assert_allclose(actual[name](x.copy()), expected[name](x.copy()), 1e-4, 1e-5)
    return result


def test_a_kernel_is_classified_by_its_indices():
    module = module_of(
        "a = R.exp(x)",
        "b = R.broadcast_to(a, (2, 4, 4))",
        "c = R.permute_dims(b)",
        "d = R.sum(c, axis=2)",
        "e = R.matmul(d, x)",
        "y = R.nn.softmax(e)",
        others=kernel_of("scatter", "B[vi, 0] = A[vj, vi]; B[0, vj] = A[vi, vj]").replace(
            '"op_pattern": 0', ""
        ),
    )
    annotated = transform.AnnotateTIROpPattern()(transform.LegalizeOps()(module))
    kernels = {name: each for name, each in annotated.functions.items() if isinstance(each, PrimFunc)}
    assert {name: OpPattern(each.attrs["op_pattern"]).name for name, each in kernels.items()} == {
        "tir_exp": "ELEMWISE",
        "broadcast_to": "BROADCAST",
        "transpose": "INJECTIVE",
        "sum": "COMM_REDUCE",
        "matmul": "OUT_ELEMWISE_FUSABLE",
        "softmax": "OUT_ELEMWISE_FUSABLE",
        "scatter": "OPAQUE",
    }


def test_a_product_takes_the_maps_after_it_and_the_fused_kernel_can_be_scheduled():
    layer = "a = R.nn.relu(R.matmul({0}, R.const(np.eye(4, dtype='float32'))) + {0})"
    lines = layer.format("x"), "b = a", layer.format("b"), "y = R.sum(R.abs(R.permute_dims(a)), axis=0)"
    module = tx.parse(f"import numpy as np\n@I.ir_module\nclass M:\n{function_of(*lines, shape=(1, 4))}")
    fused = transform.FuseTIR()(check(GROUP(module), module, X[:1]))
    assert callees(fused["main"]) == ["fused_matmul_add_relu"] * 2 + ["transpose", "fused_tir_abs_sum"]
    schedule = tvm.s_tir.Schedule(fused)
    schedule.work_on("fused_matmul_add_relu")
    schedule.compute_inline(schedule.get_sblock("T_add"))
    check(schedule.mod, module, X[:1])


def test_random_graphs_keep_their_results():
    generator, functions = random.Random(7), []
    steps = ["R.tanh({0})", "{0} + {1}", "{0} * {1}", "R.matmul({0}, {1})", "R.permute_dims({0})", "{0}"]
    steps += ["{0} - R.max({1}, axis=1, keepdims=True)", "R.split(R.concat([{0}, {1}]), 2)[1]"]
    for number in range(8):
        names, lines = ["x"], []
        for name in "abcdefgh":
            lines.append(f"{name} = {generator.choice(steps).format(*generator.choices(names[-3:], k=2))}")
            names.append(name)
        functions.append(function_of(*lines, name=f"f{number}", outputs=f"{generator.choice('cdef')}, h"))
    module = tx.parse("@I.ir_module\nclass M:\n" + "".join(functions))
    fused = check(tvm.relax.get_pipeline("zero")(module), module)
    assert sum(name.startswith("fused_") for name in fused) >= 8


def test_a_size_that_no_shape_gives_is_passed():
    lines = "n = T.int64()", "a = R.sum(R.reshape(x, (n * 4,)))", "y = R.exp(R.full((n,), a) * R.const(0.5))"
    text = function_of(*lines[1:], shape='("n", 4)').replace(
        "        with", f"        {lines[0]}\n        with"
    )
    module = tx.parse(f"@I.ir_module\nclass M:\n{text}")
    fused = check(transform.FuseTIR()(check(GROUP(module), module)), module)
    assert [param.name for param in fused["fused_full_multiply_tir_exp"].params][1] == "n"


def test_the_context_limits_a_group():
    module = module_of("y = R.abs(R.abs(R.abs(R.abs(x))))")
    with PassContext(config={"relax.FuseOps.max_depth": 2}):
        assert callees(GROUP(module)["main"]) == ["fused_tir_abs_tir_abs"] * 2
    with PassContext(opt_level=0):
        assert callees(GROUP(module)["main"]) == ["tir_abs"] * 4


def test_a_reader_does_not_move_past_a_call_that_overwrites_its_operand():
    clear = kernel_of("clear", "A[vi, vj] = 3.0", "A: T.Buffer((4, 4))")
    module = module_of(
        "a = R.exp(x)",
        "b = R.abs(a)",
        "c = R.call_tir_inplace(M.clear, (a,), 0, R.Tensor((4, 4), 'float32'))",
        "d = R.matmul(c, c)",
        "y = b + d",
        others=clear,
    )
    check(transform.FuseTIR()(GROUP(module)), module)


def test_a_kernel_that_writes_its_input_is_not_merged():
    call = "b = R.call_tir(M.spoil, (a,), R.Tensor((4, 4), 'float32'))"
    spoil = kernel_of("spoil", "B[vi, vj] = A[vi, vj]; A[vi, vj] = 0.0")
    module = module_of("a = R.exp(x)", call, "y = a + b", others=spoil)
    assert callees(tvm.relax.get_pipeline()(module)["main"]) == ["tir_exp", "spoil", "add"]
    pattern = is_op("relax.call_tir")(wildcard(), wildcard())
    with pytest.raises(Mistake, match=r"`spoil` cannot be merged.*writes to an input"):
        transform.FuseTIR()(transform.FuseOpsByPattern([("mine", pattern)])(module))


def test_a_size_that_the_kernel_declares_is_still_checked():
    call = "a = R.call_tir(M.copy, (x,), R.Tensor((4, 4), 'float32'))"
    module = module_of(
        call, "y = R.exp(a)", others=kernel_of("copy", "B[vi, vj] = A[vi, vj]"), shape='("n", 4)'
    )
    fused = check(tvm.relax.get_pipeline()(module), module)
    with pytest.raises(ValueError, match="`copy` takes a size of 4, not 5"):
        tx.compile(fused)["main"](np.zeros((5, 4), "float32"))


def test_a_group_may_give_its_argument_or_one_tensor_twice():
    group = function_of("a = R.exp(x)", "y = (a, x, a)", name="group")
    group = group.replace("function", "function(private=True)").replace(
        "        with", '        R.func_attr({"Primitive": 1})\n        with'
    )
    module = module_of("y = M.group(x)", others=group)
    fused = check(transform.FuseTIR()(transform.LegalizeOps()(module)), module)
    assert len(fused["group"].params) == 2
    with pytest.raises(Mistake, match="LegalizeOps"):
        transform.FuseTIR()(module)


def test_a_kernel_that_is_merged_twice_gives_blocks_of_their_own():
    fused = tvm.relax.get_pipeline()(module_of("y = R.exp(R.exp(x))"))
    blocks = list(find(fused["fused_tir_exp_tir_exp"], Block))
    assert [block.name for block in blocks] == ["root", "compute", "compute1"]
    assert len({block.identity for block in blocks}) == 3


SCALED = is_op("relax.multiply")(is_op("relax.exp")(wildcard()), is_const())


def test_a_match_becomes_a_function_that_gives_all_that_others_use():
    module = module_of("a = R.exp(x)", "b = R.abs(a)", "c = R.const(2.0) * a", "y = b + c")
    after = tx.parse("""
@I.ir_module
class M:
    @R.function(private=True)
    def fused_relax_exp_relax_multiply(x: R.Tensor((4, 4), "float32")):
        R.func_attr({"Composite": "lib.scaled", "Primitive": True})
        with R.dataflow():
            a = R.exp(x)
            c = R.const(2.0) * a
            R.output(a, c)
        return a, c

    @R.function
    def main(x: R.Tensor((4, 4), "float32")):
        with R.dataflow():
            both = M.fused_relax_exp_relax_multiply(x)
            a = both[0]
            c = both[1]
            b = R.abs(a)
            y = b + c
            R.output(y)
        return y
""")
    grouped = transform.FuseOpsByPattern([("lib.scaled", SCALED)])(module)
    assert_structural_equal(grouped, after)
    check(tvm.relax.get_pipeline()(grouped), module)


def test_a_group_can_take_its_constants_and_be_wrapped_for_a_code_generator():
    module = module_of("a = R.exp(x)", "b = a", "y = b * R.const(2.0)", shape='("n", 4)')
    result = transform.FuseOpsByPattern([("lib.scaled", SCALED)], False, True)(module)
    (name,) = (each.name for each in find(check(result, module)["main"], GlobalVar))
    assert name == "fused_relax_exp_relax_multiply_lib"
    assert (result[name].attrs["Codegen"], len(result[name].params)) == ("lib", 2)


def test_a_check_sees_the_match_and_may_refuse_it():
    def is_private(context):
        return len(context.var_usages[context.value_to_bound_var[context.annotated_expr["inner"]]]) == 1

    fusion = transform.FusionPattern(
        "lib.s", SCALED, {"inner": SCALED.args[0]}, is_private, lambda _: {"k": 1}
    )
    module = module_of("a = R.exp(x)", "b = a * R.const(2.0)", "y = R.exp(a + b) * R.const(3.0)")
    result = transform.FuseOpsByPattern([fusion])(module)
    assert callees(result["main"]) == ["exp", "multiply", "add", "fused_relax_exp_relax_multiply"]
    assert result["fused_relax_exp_relax_multiply"].attrs["k"] == 1


def test_a_match_that_a_value_would_leave_and_reenter_stays():
    module = module_of("a = R.exp(x)", "y = a - R.abs(a)")
    pattern = is_op("relax.subtract")(is_op("relax.exp")(wildcard()), wildcard())
    assert_structural_equal(transform.FuseOpsByPattern([("lib.f", pattern)])(module), module)


def test_pipelines_are_found_by_name(monkeypatch):
    monkeypatch.setattr(tvm.relax.pipeline, "PIPELINE_MAP", dict(tvm.relax.pipeline.PIPELINE_MAP))
    module = module_of("y = R.exp(x + x)")
    tvm.relax.register_pipeline("mine")(lambda: GROUP)
    assert "fused_add_tir_exp" in tvm.relax.get_pipeline("mine")(module)
    assert callees(tvm.relax.get_pipeline("default_build")(module)["main"]) == ["add", "tir_exp"]
    tuned = tvm.relax.get_pipeline("static_shape_tuning", total_trials=0, target="llvm")(module)
    assert callees(tuned["main"]) == ["fused_add_tir_exp"]
    with pytest.raises(ValueError, match="already scheduled"):
        tvm.relax.get_pipeline("static_shape_tuning", total_trials=8, target="llvm")
    with pytest.raises(ValueError, match="there are 'zero'"):
        tvm.compile(module, relax_pipeline="zeor")
    with pytest.raises(ValueError, match="already a pipeline"):
        tvm.relax.register_pipeline("mine")


def test_a_pass_may_build_its_own_groups_in_an_empty_builder():
    module, builder = GROUP(module_of("y = R.exp(x + x)")), relax.BlockBuilder()
    for key, function in module.functions.items():
        builder.update_func(key, function)
    assert sorted(check(transform.FuseTIR()(builder.get()), module)) == ["fused_add_tir_exp", "main"]
