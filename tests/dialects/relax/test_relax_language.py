"""What Relax scripts mean. Each one that is built here also prints and parses back equal."""

import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax
from tvmscript_tx.builder import IRBuilder
from tvmscript_tx.script import relax as R


def bindings(function):
    return [binding for block in function.body.blocks for binding in block.bindings]


def result_of(build, body, params='x: R.Tensor(("n", 4), "float32")'):
    lines = "".join(f"    {line}\n" for line in ["n = T.int64()", *body.splitlines()])
    return repr(build(f"@R.function(pure=False)\ndef f({params}):\n{lines}").ret_ty)


def test_nested_calls_are_bound_from_left_to_right(build):
    function = build("""
        @R.function
        def f(x: R.Tensor((3,), "float32")):
            return R.exp(x) * -x
    """)
    assert [each.value.op.name for each in bindings(function)] == [
        "relax.exp",
        "relax.negative",
        "relax.multiply",
    ]


def test_an_unpacked_call_is_made_once(build):
    function = build("""
        @R.function(pure=False)
        def f():
            a, b = R.call_packed("next_pair", ty_args=(R.Tensor, R.Shape))
            return b, a
    """)
    assert [type(each.value).__name__ for each in bindings(function)] == [
        "Call",
        "TupleGetItem",
        "TupleGetItem",
    ]


def test_only_outputs_are_not_dataflow_variables(build):
    function = build("""
        @R.function
        def f(x: R.Tensor((3,), "float32")):
            with R.dataflow():
                y = R.exp(x)
                y = R.exp(y)
                z = R.exp(y)
                R.output(y)
            return y
    """)
    assert [type(each.var) for each in bindings(function)] == [
        relax.DataflowVar,
        relax.Var,
        relax.DataflowVar,
    ]


def test_an_output_is_one_variable_wherever_the_script_has_kept_it(build):
    function = build("""
        @R.function
        def f(x: R.Tensor((3,), "float32")):
            kept = []
            with R.dataflow():
                y = R.exp(x)
                kept.append(y)
                R.output(y)

            @R.function
            def doubled():
                with R.dataflow():
                    z = y + kept[0]
                    R.output(z)
                return z

            return doubled()
    """)
    y, doubled, _ = bindings(function)
    [z] = bindings(doubled.value)
    assert (type(y.var), type(z.var), z.value.args) == (relax.Var, relax.Var, (y.var, y.var))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("k = n * 2\nreturn R.reshape(x, (k, 2))", 'R.Tensor((n * 2, 2), dtype="float32")'),
        ("k: R.Prim('int64') = n * 2\nreturn R.zeros((k,), 'int8')", 'R.Tensor(dtype="int8", ndim=1)'),
        ("m = T.int64()\ny = R.match_cast(x, R.Tensor((m, 4)))\nreturn y", "R.Tensor(ndim=2)"),
        ("return R.zeros((x.ty.shape[0] + 1,), x.ty.dtype)", 'R.Tensor((n + 1,), dtype="float32")'),
        ("return R.shape_of(x)", "R.Shape([n, 4])"),
        ("return R.tensor_to_shape(R.shape_to_tensor(R.shape_of(x)))", "R.Shape(ndim=2)"),
        ("return R.memory.view(x, [n, 8], 'float16')", 'R.Tensor((n, 8), dtype="float16")'),
        ("return R.builtin.alloc_tensor([n], 'int8', 0)", 'R.Tensor((n,), dtype="int8")'),
        (
            "return R.builtin.alloc_tensor([n, 4], 'float32', 0, ty_args=(x.ty,))",
            'R.Tensor((n, 4), dtype="float32")',
        ),
        ("return R.call_packed('f', x)", "R.Any"),
        ("return R.call_pure_packed('f', x, 1, 'a', sinfo_args=R.Shape)", "R.Shape"),
        ("return x == x and not x < x", 'R.Tensor((n, 4), dtype="bool")'),
        ("return x if n > 2 else R.concat((x, x))", 'R.Tensor(dtype="float32", ndim=2)'),
        ("if n > 2:\n    y = x\nelse:\n    y = R.astype(x, 'int8')\nreturn y", "R.Tensor((n, 4))"),
        ("if n > 2:\n    y = x\nelse:\n    y = R.shape_of(x)\nreturn y", "R.Any"),
        ("assert n > 0, 'empty'\nc = 2\nreturn c", 'R.Tensor((), dtype="int32")'),
        ("return R.const([], 'int8', shape=(0, 3))", 'R.Tensor((0, 3), dtype="int8")'),
        ("return R.const([1e-45, float('inf'), -0.0], 'float32')", 'R.Tensor((3,), dtype="float32")'),
    ],
)
def test_the_type_of_a_result_is_inferred(build, body, expected):
    assert result_of(build, body) == expected


def test_a_scalar_parameter_gives_its_value_to_the_result_of_a_call(build):
    module = build("""
        @I.ir_module
        class Module:
            @R.function
            def ones(count: R.Prim("int64")):
                return R.ones((count, 2), "int8")

            @R.function
            def main(x: R.Tensor(("n",), "int8")):
                n = T.int64()
                return Module.ones(n + 1)
    """)
    assert repr(module["main"].ret_ty) == 'R.Tensor((n + 1, 2), dtype="int8")'


def test_a_call_of_a_later_function_has_its_declared_or_inferred_type(build):
    module = build("""
        @I.ir_module
        class Module:
            @R.function
            def main(x: R.Tensor((5, 2), "int8")):
                return Module.flat(x), Module.unannotated(x)

            @R.function
            def flat(x: R.Tensor(("a", "b"), "int8")) -> R.Tensor(("a * b",), "int8"):
                return R.flatten(x)

            @R.function
            def unannotated(x: R.Tensor):
                return x
    """)
    assert repr(module["main"].ret_ty) == 'R.Tuple(R.Tensor((10,), dtype="int8"), R.Tensor)'


def test_a_stated_value_of_a_scalar_is_checked_or_defines_a_size(build):
    function = build("""
        @R.function
        def f(count: R.Prim(value="n"), twice: R.Prim(value="n * 2")):
            n = T.int64()
            return R.zeros((n,), "int8")
    """)
    assert function.ret_ty.shape[0] is function.params[0]
    assert "R.match_cast(R.shape([twice]), R.Shape([n * 2]))" in function.script()


def test_both_branches_may_have_temporaries_of_one_name(build):
    function = build("""
        @R.function
        def f(c: R.Tensor((), "bool"), x: R.Tensor((3,), "float32")):
            if c:
                t = R.exp(x)
                y = t + x
            else:
                t = R.sum(x)
                y = t * x
            return y
    """)
    assert repr(function.ret_ty) == 'R.Tensor((3,), dtype="float32")'


def test_a_local_function_keeps_the_sizes_around_it_and_has_its_own(build):
    function = build("""
        @R.function
        def f(x: R.Tensor(("n",), "int8")):
            n = T.int64()

            @R.function
            def longer(y: R.Tensor(("m",), "int8")):
                return R.concat((x, y))

            return longer(R.const([1, 2], "int8"))
    """)
    assert repr(function.ret_ty) == 'R.Tensor((n + 2,), dtype="int8")'


def test_results_are_on_the_device_of_their_operands(build):
    module = build("""
        @I.ir_module
        class Module:
            I.module_global_infos({"vdevice": [I.vdevice("llvm"), I.vdevice("cuda"), I.vdevice("cuda", 1)]})

            @R.function
            def main(x: R.Tensor((3,), "float32", "llvm")):
                return R.exp(R.to_vdevice(x, "cuda:1"))
    """)
    assert module["main"].ret_ty.vdevice is module.global_infos["vdevice"][2]


def test_an_unchecked_function_prints_as_one(build):
    function = build("""
        @R.function(check_well_formed=False)
        def f(x: R.Tensor):
            R.print(x)
            return x
    """)
    assert not relax.analysis.well_formed(function)


def test_classic_keywords_mean_the_same_and_print_in_their_generation():
    script = """
@R.function
def f(x: R.{}):
    return R.call_dps_packed("g", x, {}=R.Tensor((2,), "int8"))
"""
    classic, current = (
        tx.parse(script.format("Object", "out_sinfo")),
        tx.parse(script.format("Any", "out_ty")),
    )
    tx.assert_structural_equal(classic, current)
    assert "out_sinfo=" in current.script("classic") and "R.Object" in current.script("classic")


def test_a_long_sum_needs_no_recursion(build):
    terms = " + ".join(["x"] * 1500)
    function = build(f'@R.function\ndef f(x: R.Tensor((2,), "int8")):\n    return {terms}')
    assert len(bindings(function)) == 1499


def test_a_long_chain_of_conditions_prints_as_one(build):
    arms = "".join(f"    elif x < R.const({limit}) + x:\n        y = -x\n" for limit in range(320))
    header = '@R.function\ndef f(x: R.Tensor((), "int32")):\n    if x < x:\n        y = x\n'
    function = build(f"{header}{arms}    else:\n        y = x\n    return y")
    assert function.script().count("elif") == 320
    assert relax.PyExprMutator().visit_expr(function) is function
    relax.PyExprVisitor().visit_expr(function)


def test_a_shape_that_an_output_has_outlives_the_block_with_it(build):
    body = """with R.dataflow():
    s = R.call_pure_packed("sizes", x, ty_args=R.Shape(ndim=2))
    y = R.zeros(s, "float32")
    R.output(y)
return R.exp(y)"""
    assert result_of(build, body) == 'R.Tensor(dtype="float32", ndim=2)'


def test_a_branch_may_end_with_a_dataflow_block(build):
    body = """if n > 1:
    with R.dataflow():
        y = R.exp(-x)
        R.output(y)
else:
    y = x
return y"""
    assert result_of(build, body) == 'R.Tensor((n, 4), dtype="float32")'


def test_a_call_within_a_size_is_bound_once(build):
    function = build("""
        @R.function(pure=False)
        def f(x: R.Tensor):
            k = R.call_packed("count", ty_args=R.Prim("int64")) + x.shape[0]
            return R.zeros((k,), "int8"), R.ones((k, x.strides[1]), "int8")
    """)
    script = function.script()
    assert [script.count(each) for each in ("count", "tensor_shape_i", "tensor_stride_i")] == [1, 1, 1]


def test_python_decides_a_constexpr_condition(build):
    assert (
        result_of(build, "if R.constexpr(1 > 2):\n    x = x[0]\nreturn x")
        == 'R.Tensor((n, 4), dtype="float32")'
    )


def test_a_module_can_be_named_and_its_kernels_be_values(build):
    module = build("""
        @I.ir_module
        class Module:
            @T.prim_func
            def kernel(a: T.handle, B: T.Buffer((2,), "float32")):
                B[0] = T.float32(0)

            @R.function
            def main():
                cls = Module
                return cls.kernel, R.prim_value(T.int32(1))
    """)
    assert module["main"].body.body[0] is module.get_global_var("kernel")


def test_tvms_own_const_works_in_a_script():
    text = 'from tvm import relax\n@R.function\ndef f():\n    return relax.const([1, 2], "int8")'
    assert repr(tx.parse(text).ret_ty) == 'R.Tensor((2,), dtype="int8")'


def test_a_variable_made_by_name_is_the_size_of_the_signature(build):
    body = 'n = T.Var("n", "int64")\nreturn R.zeros((n,), "int8")'
    assert result_of(build, body) == 'R.Tensor((n,), dtype="int8")'


def test_operators_keep_a_tensor_on_its_mesh(build):
    module = build("""
        @I.ir_module
        class Module:
            I.module_global_infos({"mesh": [R.device_mesh((2,), I.Range(0, 2))]})

            @R.function
            def main(x: R.DTensor((4, 2), "float32", "mesh[0]", "R")):
                y = R.reshape(x, (8,)) * R.dist.const(2, R.DTensor((), "float32", "mesh[0]", "R"))
                return y, R.dist.redistribute(y, "mesh[0]", "S[0]")
    """)
    results = module["main"].ret_ty.fields
    assert [(int(each.tensor_ty.shape[0]), each.placement) for each in results] == [(8, "R"), (8, "S[0]")]


def test_unannotated_functions_may_be_defined_in_any_order(build):
    link = "    @R.function\n    def f{0}(x: R.Tensor((2, 3), 'int8')):\n        return {1}\n"
    chain = "".join(link.format(n, f"Module.f{n + 1}(x)") for n in range(3))
    module = build("@I.ir_module\nclass Module:\n" + chain + link.format(3, "R.flatten(x)"))
    assert list(module) == ["f0", "f1", "f2", "f3"]
    assert repr(module["f0"].ret_ty) == 'R.Tensor((6,), dtype="int8")'


CASTS = """
    @R.function
    def main(x: R.Tensor(("n", "k"), "int8"), c: R.Prim("bool")):
        m, k = T.int64(), T.int64()
        y = R.match_cast(x, R.Tensor((m, k), "int8"))
        if c:
            z = R.match_cast(y, R.Tensor((m, 4), "int8"))
            w: R.Tensor((m * 4,), "int8") = R.flatten(x)
        else:
            w: R.Tensor((m * {},), "int8") = R.flatten(x)
        return w
"""


def test_an_annotation_may_rely_on_the_casts_in_its_scope(build, refuse):
    conditional = bindings(build(CASTS.format("k")))[-1].value
    assert repr(conditional.true_branch.ty) == 'R.Tensor((m * 4,), dtype="int8")'
    error, _ = refuse(CASTS.format("4"))
    assert (error.code, error.span.line) == ("type-mismatch", 10)


def test_a_local_function_whose_scalar_is_a_size_is_a_value_like_any_other(build):
    main = build("""
        @R.function
        def main():
            @R.function
            def padded(x: R.Tensor(("k",), "int8"), k: T.int64):
                return R.zeros((k + 1,), "int8")

            alias = padded
            return alias, alias(R.zeros((2,), "int8"), R.prim_value(2))
    """)
    assert repr(main.ret_ty.fields[1]) == 'R.Tensor((3,), dtype="int8")'


@pytest.mark.parametrize(
    ("ending", "code", "line"),
    [
        ("R.output(y)|R.output(t)", "misplaced", "R.output(t)"),
        ("R.output(y, x)", "misplaced", "R.output(y, x)"),
        ("R.output(y)|z = y + t", "misplaced", "z = y + t"),
        ("@R.function|def f():|    return t|R.output(y, f)", "out-of-scope", "@R.function"),
    ],
)
def test_a_dataflow_block_keeps_to_itself(refuse, ending, code, line):
    start = "@R.function\ndef main(x: R.Tensor):\n    with R.dataflow():\n"
    block = "".join(f"        {each}\n" for each in f"t = -x|y = -t|{ending}".split("|"))
    error, text = refuse(f"{start}{block}    return y\n")
    assert (error.code, text) == (code, line)


def test_operators_on_captured_nodes_do_not_depend_on_what_was_imported():
    script = "C = R.const(2.0)\n@R.function\ndef main():\n    return -C * C\n"
    program = f"import tvmscript_tx as tx; print(tx.parse({script!r}).script())"
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == tx.parse(script).script().strip()
    assert "R.multiply" in printed


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("y: R.Tensor(ndim=-2) = x", "a rank cannot be -2"),
        ("y = R.memory.view(x, R.shape([3, 3]))", "cannot find"),
    ],
)
def test_what_no_dtype_could_make_right_is_refused(refuse, statement, said):
    error, line = refuse(f"@R.function\ndef main(x: R.Tensor([8])):\n    {statement}\n    return y\n")
    assert line == statement
    assert said in error.message


def test_a_function_can_be_built_by_hand_with_the_names_on_its_builder():
    X = R.builder
    with IRBuilder() as builder, X.function():
        X.func_name_("main")
        x = X.arg_("x", X.Tensor((3,), "float32"))
        with X.dataflow():
            y = X.bind_(X.add(x, x), name="y")
            X.output(y)
        X.return_(y)
    [binding] = bindings(builder.get())
    assert type(binding.var) is relax.Var and binding.value.args == (X.unwrap(x), X.unwrap(x))
