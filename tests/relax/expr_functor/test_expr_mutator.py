"""Visitors and mutators, used as a pass written for TVM uses them."""

from pathlib import Path

import pytest

import tvmscript_tx as tx
from tvmscript_tx import relax

CORPUS = Path(__file__).parents[2] / "corpus"

SOURCE = """
@R.function
def main(x: R.Tensor(("n", 4), "float32"), c: R.Tensor((), "bool")):
    with R.dataflow():
        a = R.exp(x)
        b = R.add(a, x)
        R.output(b)
    if c:
        y = R.add(b, b)
    else:
        y = b
    return y
"""


@pytest.fixture(scope="module")
def main():
    return tx.parse(SOURCE)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("relax_lang/*.py")), ids=lambda path: path.stem)
def test_a_mutator_that_changes_nothing_returns_the_same_module(path):
    module = tx.load(path).Module
    mutator = relax.PyExprMutator(module)
    for name, function in module.functions_items():
        if isinstance(function, relax.Function):
            mutator.builder_.update_func(name, mutator.visit_expr(function))
    assert mutator.builder_.get() is module


@pytest.mark.parametrize("path", sorted(CORPUS.glob("relax_lang/*.py")), ids=lambda path: path.stem)
def test_a_mutator_that_renames_every_variable_returns_an_equal_function(path):
    class Rename(relax.PyExprMutator):
        def visit_var_def_(self, var):
            var = super().visit_var_def_(var)
            return relax.Var(var.name_hint + "_new", var.ty)

    module = tx.load(path).Module
    for function in module.functions.values():
        if isinstance(function, relax.Function):
            renamed = Rename(module).visit_expr(function)
            assert renamed is not function
            relax.analysis.check_well_formed(renamed, module)
            tx.assert_structural_equal(renamed, function)


def test_a_visitor_meets_a_value_before_its_variable(main):
    seen = []

    @relax.expr_functor.visitor
    class Log(relax.PyExprVisitor):
        def visit_op_(self, op):
            seen.append(op.name)

        def visit_var_def_(self, var):
            seen.append(f"{var.name_hint} =")

        def visit_dataflow_var_(self, var):
            seen.append(var.name_hint)

    Log().visit_expr(main)
    assert seen == ["x =", "c =", "relax.exp", "a =", "relax.add", "a", "b =", "relax.add", "y =", "y ="]


def test_an_override_without_super_stops_the_walk(main):
    class Calls(relax.PyExprVisitor):
        count = 0

        def visit_call_(self, call):
            self.count += 1

        def visit_if_(self, conditional):
            pass

    visitor = Calls()
    visitor.visit_expr(main)
    assert visitor.count == 2


def test_what_a_method_emits_or_nests_is_bound_in_the_block_being_visited(main):
    class AddBySubtracting(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            if call.op.name != "relax.add":
                return call
            negated = self.builder_.emit(relax.op.negative(call.args[1]))
            return relax.op.nn.relu(call.args[0] - negated)

    expected = SOURCE.replace("R.add(a, x)", "R.nn.relu(a - -x)").replace("R.add(b, b)", "R.nn.relu(b - -b)")
    tx.assert_structural_equal(AddBySubtracting().visit_expr(main), tx.parse(expected))


def test_a_changed_parameter_changes_every_type_after_it(main):
    class Specialise(relax.PyExprMutator):
        def visit_var_def_(self, var):
            return self.with_type(var, relax.TensorType([2, 4], "float16")) if var.name == "x" else var

    expected = tx.parse(SOURCE.replace('("n", 4), "float32"', '(2, 4), "float16"'))
    tx.assert_structural_equal(Specialise().visit_expr(main), expected)


def test_a_pass_can_look_through_a_variable_and_drop_a_binding():
    class CancelNegations(relax.PyExprMutator):
        def visit_var_binding_(self, binding):
            value = self.visit_expr(binding.value)
            inner = self.lookup_binding(value.args[0])
            if inner is not None and inner.op == value.op == relax.Op.get("relax.negative"):
                self.set_var_remap(binding.var, inner.args[0])
            else:
                super().visit_var_binding_(binding)

    script = '@R.function\ndef f(x: R.Tensor((2,), "int8")):\n    y = -x\n    return R.abs({})'
    before, mutator = tx.parse(script.format("-y")), CancelNegations()
    tx.assert_structural_equal(mutator.visit_expr(before), tx.parse(script.format("x")))
    assert mutator.get_var_remap(before.body.blocks[0].bindings[1].var) is before.params[0]
    assert mutator.get_var_remap(before.params[0]) is None


def test_a_new_scope_keeps_its_bindings():
    x = relax.Var("x", relax.TensorType([2], "float32"))
    body = relax.PyExprMutator().visit_with_new_scope(relax.op.exp(relax.op.exp(x)))
    assert [len(block.bindings) for block in body.blocks] == [2]
    assert relax.analysis.well_formed(relax.Function([x], body, body.ty))


def test_a_method_that_forgets_to_return_is_named(main):
    class Forgetful(relax.PyExprMutator):
        def visit_call_(self, call):
            pass

    with pytest.raises(TypeError, match="`visit_call_` must return an expression"):
        Forgetful().visit_expr(main)


def test_a_functor_dispatches_by_class_and_defines_nothing():
    class Depth(relax.ExprFunctor):
        def visit_tuple_(self, op):
            return 1 + max(map(self.visit_expr, op.fields))

        def visit_expr_fallback_(self, op):
            return 0

    one = relax.prim_value(1)
    assert Depth().visit_expr(relax.Tuple([one, relax.Tuple([one])])) == 2
    with pytest.raises(NotImplementedError, match="Constant"):
        Depth().visit_expr(relax.const(1))
    with pytest.raises(TypeError, match="Invalid type"):
        Depth().visit_expr(1)


def test_unused_bindings_are_removed_unless_they_do_something():
    script = """
@R.function(pure=False)
def f(x: R.Tensor(ndim=1), c: R.Tensor((), "bool")):
    n = T.int64()
    checked = R.match_cast(x, R.Tensor((n,)))
    if c:
        {dead}
        y = R.call_packed("log", x)
    else:
        y = x
    {dead}
    return x
"""
    before, after = (tx.parse(script.format(dead=each)) for each in ("z = R.exp(x) if c else -x", "pass"))
    tx.assert_structural_equal(relax.analysis.remove_all_unused(before), after)
    assert relax.analysis.remove_all_unused(after) is after


def test_a_pass_that_rebuilds_a_body_itself_lets_no_size_escape_it():
    class Widen(relax.PyExprMutator):
        def visit_seq_expr_(self, op):
            blocks = [self.visit_binding_block(block) for block in op.blocks]
            self.builder_._begin_binding_block()
            result = self.builder_.emit(self.visit_expr(op.body).astype("int64"))
            return relax.SeqExpr([*blocks, self.builder_._end_block()], result)

    function = tx.parse("""
@R.function
def main(x: R.Tensor(dtype="int8", ndim=1)):
    m = T.int64()
    y = R.match_cast(x, R.Tensor((m,), "int8"))
    return y
""")
    assert repr(Widen().visit_expr(function).body.ty) == 'R.Tensor(dtype="int64", ndim=1)'
