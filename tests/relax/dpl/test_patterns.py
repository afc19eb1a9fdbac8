"""Matching and rewriting with dataflow patterns."""

import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import assert_structural_equal
from tvmscript_tx.relax import dpl
from tvmscript_tx.relax.dpl import PatternContext, is_const, is_op, is_tuple, is_var, wildcard

add, exp, matmul = is_op("relax.add"), is_op("relax.exp"), is_op("relax.matmul")


def function_of(*lines):
    body = "".join(f"        {line}\n" for line in (*lines, "R.output(y)"))
    params = 'x: R.Tensor((2, 4), "float32"), v: R.Tensor((4, 4), "float32"), w: R.Tensor((4, 4), "float32")'
    return tx.parse(f"@R.function\ndef main({params}):\n    with R.dataflow():\n{body}    return y\n")


def matches(pattern, *lines):
    values = {each.var: each.value for each in function_of(*lines).body.blocks[0].bindings}
    return pattern.match(list(values)[-1], values)


same, n = wildcard(), build.variable("n")
square = relax.TensorType((n, n), "float32")


@pytest.mark.parametrize(
    ("pattern", "accepted", "refused"),
    [
        (add(same, same), "x + x", "v + w"),
        (add(exp(wildcard()), is_const()), "R.const(1.0) + R.exp(x)", "R.exp(x) + x"),
        (is_op("relax.subtract")(is_var("v"), wildcard()), "v - w", "w - v"),
        (matmul(add(same, wildcard()), same), "R.matmul(v + w, w)", "R.matmul(v + v, w)"),
        ((exp | is_op("relax.abs"))(~is_var("v")), "R.abs(w)", "R.exp(v)"),
        (exp(wildcard().has_shape([2, 4]) & dpl.has_dtype("float32")), "R.exp(x)", "R.exp(v)"),
        (exp(wildcard().has_ty(square)), "R.exp(v)", "R.exp(x)"),
        (is_op("relax.sum")(wildcard()).has_attr({"axis": [1]}), "R.sum(x, axis=1)", "R.sum(x, axis=0)"),
        (is_op("relax.reshape")(wildcard(), dpl.is_shape([8])), "R.reshape(x, (8,))", "R.reshape(v, (16,))"),
        (is_tuple([is_var("v"), is_var("x")], unordered=True), "(x, v)", "(x, w)"),
        (dpl.is_tuple_get_item(wildcard(), 1), "R.split(x, 2)[1]", "R.split(x, 2)[0]"),
        (
            dpl.is_call_dps_packed("f", [is_var("x")]),
            "R.call_dps_packed('f', (x,), R.Tensor((1,), 'int8'))",
            "R.call_dps_packed('g', (x,), R.Tensor((1,), 'int8'))",
        ),
        (
            dpl.make_fused_bias_activation_pattern("relax.matmul", True, "relax.nn.relu"),
            "R.nn.relu(R.matmul(x, w) + x)",
            "R.nn.relu(R.matmul(x, w))",
        ),
    ],
)
def test_a_pattern_tells_two_expressions_apart(pattern, accepted, refused):
    assert matches(pattern, f"y = {accepted}")
    assert not matches(pattern, f"y = {refused}")


def test_an_operand_must_be_a_pattern():
    with pytest.raises(TypeError, match="is_expr"):
        exp(relax.const(1.0))


def test_a_graph_of_patterns_respects_who_else_uses_a_value():
    block = function_of("a = R.exp(x)", "b = R.abs(a)", "y = a + b").body.blocks[0]
    first, second = exp(wildcard()), is_op("relax.abs")(wildcard())
    with PatternContext() as shared:
        first ^ second
        with PatternContext(incremental=True) as private:
            first >> second
    assert {var.name for var in shared.match_dfb(block).values()} == {"a", "b"}
    assert private.match_dfb(block) is None


def test_a_rewrite_repeats_until_nothing_matches_and_leaves_nothing_over():
    operand = wildcard()
    twice = is_op("relax.negative")(is_op("relax.negative")(operand))
    before = function_of("a = R.exp(x)", "y = -(-(-(-a))) + a")
    after = dpl.rewrite_call(twice, lambda call, found: found[operand], before)
    assert_structural_equal(after, function_of("a = R.exp(x)", "y = a + a"))
    assert dpl.rewrite_call(twice, lambda call, found: call, before) is before


def test_a_new_type_reaches_the_users_of_a_value():
    before = function_of("a = R.exp(x)", "b = R.abs(a)", "y = R.sum(b)")
    after = dpl.rewrite_call(exp(is_var("x")), lambda call, found: relax.op.exp(before.params[1]), before)
    assert_structural_equal(after, function_of("a = R.exp(v)", "b = R.abs(a)", "y = R.sum(b)"))


def test_a_rewriter_that_never_settles_is_an_error(monkeypatch):
    monkeypatch.setattr(dpl.rewrite, "_MOST_ROUNDS", 5)
    pattern = add(wildcard(), wildcard())
    with pytest.raises(ValueError, match="after 5 rounds"):
        dpl.rewrite_call(pattern, lambda call, _: relax.op.add(*call.args[::-1]), function_of("y = v + w"))


def test_several_bindings_are_rewritten_together_after_what_they_need():
    with PatternContext() as context:
        data, weights = wildcard(), [wildcard(), wildcard()]
        products = [matmul(data, weight) for weight in weights]

    def combine(found, values):
        joined = relax.op.concat([found[weight] for weight in weights], axis=1)
        halves = relax.op.split(relax.op.matmul(found[data], joined), 2, axis=1)
        return {found[product]: halves[index] for index, product in enumerate(products)}

    before = function_of("a = R.matmul(x, v)", "u = R.exp(w)", "b = R.matmul(x, u)", "y = a - b")
    after = function_of(
        "u = R.exp(w)", "h = R.split(R.matmul(x, R.concat([v, u], axis=1)), 2, axis=1)", "y = h[0] - h[1]"
    )
    assert_structural_equal(dpl.rewrite_bindings(context, combine, before), after)
