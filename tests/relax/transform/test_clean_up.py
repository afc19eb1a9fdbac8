"""The passes that bind, tidy and decompose, each as a script before and a script after."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.equality import assert_structural_equal
from tvmscript_tx.relax import transform

VECTOR = 'R.Tensor((2,), "float32")'
ROWS = 'R.Tensor(("n", "m"), "float32")'
X = np.float32([1, 2])
INCREMENT = """
    @T.prim_func(private=True)
    def increment(A: T.Buffer((2,), "float32")):
        for i in range(2):
            A[i] = A[i] + T.float32(1)
"""


def module_of(*lines, params=f"x: {VECTOR}", others="", options=""):
    body = "".join(f"        {line}\n" for line in lines)
    return tx.parse(
        f"@I.ir_module\nclass M:\n{others}\n    @R.function({options})\n    def main({params}):\n{body}"
    )


def dataflow(*lines):
    return "with R.dataflow():", *(f"    {line}" for line in lines)


def apply(step, before):
    result = step(before)
    assert relax.analysis.well_formed(result), result.script()
    assert_structural_equal(tx.parse(result.script()), result)
    return result


def assert_rewrites(step, before, after):
    assert_structural_equal(apply(step, before), after)


def run(module, *args):
    return tx.compile(module)["main"](*args)


def test_a_bound_weight_fixes_the_sizes_that_it_defines():
    before = module_of("return R.multiply(x, w)", params=f'x: {ROWS}, w: R.Tensor(("m",), "float32")')
    after = module_of("return R.multiply(x, R.const([1.0, 2.0]))", params='x: R.Tensor(("n", 2), "float32")')
    assert_rewrites(transform.BindParams("main", {"w": X}), before, after)
    assert_structural_equal(before["main"].bind_params({before["main"].params[1]: X}), after["main"])


def test_scalars_shapes_tuples_and_wide_arrays_are_bound_as_their_parameters_say():
    params = (
        'k: R.Prim("int32"), s: R.Shape(ndim=2), t: R.Tuple(R.Tensor((1,), "int64"), R.Tensor((), "float16"))'
    )
    given = {"k": 3, "s": (4, 5), "t": (np.int64([2**40]), 0.5)}
    k, s, (wide, half) = run(
        apply(transform.BindParams("main", given), module_of("return (k, s, t)", params=params))
    )
    assert (k, tuple(s), wide.tolist(), half.dtype, half) == (3, (4, 5), [2**40], "float16", 0.5)


def test_binding_an_input_keeps_the_weights_after_the_inputs():
    before = module_of(
        'R.func_attr({"num_input": 2})', "return x + y + w", params=f"x: {VECTOR}, y: {VECTOR}, w: {VECTOR}"
    )
    assert before["main"].bind_params({"x": X}).attrs["num_input"] == 1
    assert before["main"].bind_params({"w": X}).attrs["num_input"] == 2


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (transform.BindParams("main", {"weigth": X}), "did you mean `weight`"),
        (transform.BindParams("main", {"weight": np.float64([1, 2])}), "`weight` of `main` is .*float64"),
        (transform.BindParams("main", {"x": X, "weight": np.float32([1, 2, 3])}), r"is R.Tensor\(\(2,\)"),
        (transform.BindParams("inner", {"a": X}), "`main` calls `inner`"),
        (transform.BindSymbolicVars({"k": 1}), "no function has the symbolic size `k`"),
        (transform.BindSymbolicVars({"n": -1}), "cannot be -1"),
        (transform.BindSymbolicVars({"n": 1.5}), "is given"),
    ],
)
def test_a_wrong_binding_is_refused(step, problem):
    ty = 'R.Tensor(("n",), "float32")'
    inner = f"    @R.function(private=True)\n    def inner(a: {ty}):\n        return a\n"
    with pytest.raises(Mistake, match=problem):
        step(module_of("return M.inner(x) + weight", params=f"x: {ty}, weight: {ty}", others=inner))


def test_bound_sizes_are_simplified_everywhere():
    before = module_of("n, m = T.int64(), T.int64()", "return R.reshape(x, (n * m, 1))", params=f"x: {ROWS}")
    after = module_of("return R.reshape(x, (6, 1))", params='x: R.Tensor((2, 3), "float32")')
    assert_rewrites(transform.BindSymbolicVars({"n": 2, "m": 3}), before, after)


def test_aliases_casts_and_known_items_go():
    lines = "a = x", f"b = R.match_cast(a, {VECTOR})", "c = R.exp(b)", "t = (c, a)", "d = t[0]", "e = d"
    before = module_of(*dataflow(*lines, "R.output(e, c)"), "return e")
    after = module_of(*dataflow("c = R.exp(x)", "t = (c, x)", "R.output(c)"), "return c")
    assert_rewrites(transform.CanonicalizeBindings(), before, after)


def test_a_cast_goes_if_it_only_names_a_size_and_stays_if_it_checks_one():
    naming = module_of(
        "k = T.int64()", 'y = R.match_cast(x, R.Tensor((k,), "float32"))', 'return R.zeros((k * 2,), "int8")'
    )
    assert_rewrites(transform.CanonicalizeBindings(), naming, module_of('return R.zeros((4,), "int8")'))
    params = f'x: {VECTOR}, z: R.Tensor(("k",), "float32")'
    checking = module_of(
        "k = T.int64()", 'y = R.match_cast(x, R.Tensor((k,), "float32"))', "return y", params=params
    )
    assert_rewrites(transform.CanonicalizeBindings(), checking, checking)


def test_repeated_values_are_shared_within_their_scope():
    before = module_of(
        *dataflow("a = R.exp(x)", "b = R.exp(x)", "c = R.abs(a)", "d = R.abs(b)", "R.output(d)"),
        "e = R.exp(x)",
        "return (d, e)",
    )
    after = module_of(
        *dataflow("a = R.exp(x)", "b = a", "c = R.abs(a)", "d = c", "R.output(d)"),
        "e = R.exp(x)",
        "return (d, e)",
    )
    assert_rewrites(transform.EliminateCommonSubexpr(), before, after)


@pytest.mark.parametrize(
    "lines",
    [
        ("a = x + x", "b = x + x", "view = (a,)", "c = OVERWRITE(view[0])", "return b"),
        ("y = x + x", "a = R.abs(y)", "c = OVERWRITE(y)", "b = R.abs(y)", "return b - a"),
    ],
)
def test_what_is_overwritten_is_not_shared(lines):
    call = f"R.call_tir_inplace(M.increment, inplace_indices=[0], out_ty={VECTOR}, args="
    module = module_of(*(line.replace("OVERWRITE(", call) for line in lines), others=INCREMENT)
    assert_rewrites(transform.EliminateCommonSubexpr(), module, module)


def test_allocations_and_effects_are_not_shared():
    twice = ('a = R.builtin.alloc_tensor(R.shape([2]), "float32", 0)', 'R.print(format="again")') * 2
    module = module_of(*twice, "return a", options="pure=False")
    assert_rewrites(transform.EliminateCommonSubexpr(), module, module)


@pytest.mark.parametrize(
    ("step", "call"),
    [
        (transform.DecomposeOpsForInference(), "R.nn.batch_norm(x, g, b, b, g, axis=-2, training=False)[0]"),
        (transform.DecomposeOpsForTraining("main"), "R.nn.batch_norm(x, g, b, b, g, axis=-2)[0]"),
        (transform.DecomposeOpsForTraining(), "R.nn.layer_norm(x, g, b, axes=[1])"),
    ],
)
def test_a_decomposed_norm_computes_the_same(step, call):
    before = module_of(
        f"return {call}", params=f'x: R.Tensor((3, 2, 2), "float32"), g: {VECTOR}, b: {VECTOR}'
    )
    after, args = apply(step, before), (np.arange(12, dtype="float32").reshape(3, 2, 2) ** 2, X, -X)
    assert "_norm" not in after.script()
    np.testing.assert_allclose(run(after, *args), run(before, *args), rtol=1e-4, atol=1e-5)


def test_dataflow_blocks_are_made_around_effects_and_dissolved():
    first, effect, last = ("a = R.exp(x)", "b = R.abs(a)"), "R.print(b)", ("c = R.abs(b)", "return c")
    plain = module_of(*first, effect, *last, options="pure=False")
    blocked = module_of(*dataflow(*first, "R.output(b)"), effect, *last, options="pure=False")
    assert_rewrites(transform.ConvertToDataflow(), plain, blocked)
    assert_rewrites(transform.ToNonDataflow(), blocked, plain)


def test_removing_purity_leaves_dataflow_blocks_pure():
    call = f'("f", x, ty_args={VECTOR})'
    block = dataflow(f"a = R.call_pure_packed{call}", "R.output(a)")
    before = module_of(*block, f"b = R.call_pure_packed{call}", "return b")
    after = module_of(
        'R.func_attr({"relax.force_pure": True})', *block, f"b = R.call_packed{call}", "return b"
    )
    assert_rewrites(transform.RemovePurityChecking(), before, after)


def test_a_function_built_from_nodes_is_normalised_and_made_public():
    x = relax.Var("x", relax.TensorType([2], "float32"))
    module = relax.IRModule.from_expr(relax.Function([x], relax.op.exp(relax.op.abs(x))))
    assert not relax.analysis.well_formed(module)
    assert_rewrites(
        transform.AttachGlobalSymbol(), transform.Normalize()(module), module_of("return R.exp(R.abs(x))")
    )


def test_lifted_functions_keep_what_they_capture():
    ty = 'R.Tensor((n,), "float32")'
    before = module_of(
        "n = T.int64()",
        "@R.function",
        f"def double(a: {ty}):",
        "    return a + a",
        "@R.function",
        f'def repeat(a: {ty}, k: R.Tensor((), "int32")) -> {ty}:',
        "    if k > R.const(0):",
        "        r = repeat(double(a) + x, k - R.const(1))",
        "    else:",
        "        r = a",
        "    return r",
        "@R.function",
        "def fill():",
        '    return R.ones((n,), "float32")',
        "return repeat(fill(), R.const(2))",
        params='x: R.Tensor(("n",), "float32")',
    )
    after = apply(transform.LambdaLift(), before)
    assert set(after) == {"main", "main_double", "main_repeat", "main_fill"}
    assert run(after, X).tolist() == [7, 10]


def test_a_pass_over_blocks_must_keep_their_outputs():
    def keep(count):
        return transform.dataflowblock_pass(lambda block, *_: relax.DataflowBlock(block.bindings[:count]))

    before = module_of(*dataflow("a = R.exp(x)", "b = R.abs(x)", "R.output(a)"), "return a")
    assert_rewrites(keep(1), before, module_of(*dataflow("a = R.exp(x)", "R.output(a)"), "return a"))
    with pytest.raises(ValueError, match="drops `a`"):
        keep(0)(before)


@pytest.mark.parametrize("private", [False, True])
def test_only_a_private_kernel_is_promised_that_its_arguments_are_apart(private):
    kernel = f"""
    @T.prim_func(private={private})
    def copy(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32")):
        for i in range(2):
            B[i] = A[i]
"""
    module = module_of(f"return R.call_tir(M.copy, (x,), {VECTOR})", others=kernel)
    for order in ["main", "copy"], ["copy", "main"]:
        assert transform.LowerToTensorIR(["main"] if private else order)(module)["copy"].noalias == private
