"""Walking, mapping, comparing and hashing IR, as a pass's author would."""

import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tvmscript_tx import ir

SCALE = """
@T.prim_func
def scale(a: T.handle, factor: T.float32):
    T.func_attr({"note": T.int32(77)})
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    for i in range(n):
        A[i] = T.exp(A[i]) * factor + T.float32(0.0)
"""
MODEL = """
@I.ir_module
class Module:
    @R.function
    def double(x: R.Tensor(("n",), "float32")):
        return R.add(x, x)

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        y = Module.double(x)
        return y
"""


def visited(root, **options):
    seen = []
    tx.structural_walk(root, seen.append, **options)
    return seen


def test_a_walk_meets_parameters_before_the_body_and_never_attributes():
    function = tx.parse(SCALE)
    seen = visited(function)
    assert seen[:2] == [function, function.params[0]]
    assert seen.index(function.params[1]) < seen.index(function.ret_type) < seen.index(function.body)
    assert function.attrs["note"] not in seen
    assert visited(function, order="post")[-1] is function


def test_a_walk_can_skip_a_subtree_or_stop():
    function, seen = tx.parse(SCALE), []

    def outside_loops(node):
        seen.append(node)
        return tx.WalkResult.SKIP if isinstance(node, ir.For) else None

    assert tx.structural_walk(function, outside_loops) is None
    assert seen[-1] is function.body
    assert tx.structural_walk(function, {ir.Call: lambda _: tx.WalkResult.STOP}).op.name == "tirx.exp"


def test_operators_and_global_variables_are_leaves():
    calls = list(ir.find(tx.parse(MODEL), ir.Call))
    assert {type(call.op) for call in calls} == {ir.Op, ir.GlobalVar}
    assert all(visited(call.op) == [call.op] for call in calls)


def test_a_walk_says_where_variables_are_defined():
    found = []
    note = {ir.Var: lambda var, region: found.append((var.name, region.value))}
    tx.structural_walk(tx.parse(SCALE), note, with_def_region=True)
    assert found[:5] == [
        ("A", "pattern"),
        ("n", "pattern"),
        ("factor", "pattern"),
        ("n", "none"),
        ("i", "simple"),
    ]


def test_a_map_returns_what_it_does_not_touch_as_the_same_object():
    function = tx.parse(SCALE)
    assert tx.structural_map(function, lambda node: node) is function
    changed = tx.structural_map(function, (ir.FloatImm, lambda zero: zero.replace(value=2.0)))
    assert changed.body.body.value.a is function.body.body.value.a
    tx.assert_structural_equal(changed, tx.parse(SCALE.replace("0.0", "2.0")))


def test_a_variable_replaced_at_its_definition_is_replaced_in_its_uses():
    function = tx.parse(SCALE)
    renamed = tx.structural_map(
        function, {ir.Var: lambda var: var.replace(name="m") if var.name == "n" else None}
    )
    [size] = renamed.params[0].shape
    assert size.name == "m" and renamed.body.stop is size
    assert renamed.body.body.buffer is renamed.params[0] is not function.params[0]
    tx.assert_structural_equal(renamed, function)


def test_names_and_positions_are_not_compared():
    a, b = tx.parse(SCALE), tx.parse("\n\n" + SCALE.replace("factor", "k").replace("A", "Values"))
    assert tx.structural_equal(a, b)
    assert tx.structural_hash(a) == tx.structural_hash(b)


@pytest.mark.parametrize("change", [("77", "78"), ("0.0", "-0.0"), ("range", "T.unroll"), ("exp", "log")])
def test_attributes_signs_loop_kinds_and_operators_are_compared(change):
    a, b = tx.parse(SCALE), tx.parse(SCALE.replace(*change))
    assert not tx.structural_equal(a, b)
    assert tx.structural_hash(a) != tx.structural_hash(b)


def test_free_variables_match_only_on_request():
    a, b = tx.parse(SCALE).body, tx.parse(SCALE).body
    assert not tx.structural_equal(a, b)
    assert tx.structural_equal(a, b, map_free_vars=True)


def test_two_variables_never_match_one():
    x, y = (ir.Var(name, ir.PrimType("int32")) for name in "xy")
    assert not tx.structural_equal(ir.Add(x, y), ir.Add(x, x), map_free_vars=True)
    assert not tx.structural_equal(ir.Add(x, x), ir.Add(x, y), map_free_vars=True)


def test_the_order_of_a_modules_functions_is_not_compared():
    module = tx.parse(MODEL)
    turned = ir.IRModule(dict(reversed(list(module.functions.items()))))
    assert tx.structural_equal(module, turned)
    assert tx.structural_hash(module) == tx.structural_hash(turned)


def test_a_difference_is_shown_with_its_path_and_both_sides():
    with pytest.raises(AssertionError) as raised:
        tx.assert_structural_equal(tx.parse(SCALE), tx.parse(SCALE.replace("0.0", "1.5")))
    message = str(raised.value)
    assert "<root>.body.body.value.b.value" in message
    assert "0.0" in message and "1.5" in message


def test_the_hash_is_the_same_in_another_process():
    code = f"import tvmscript_tx as tx; print(tx.structural_hash(tx.parse({SCALE!r})))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert int(printed) == tx.structural_hash(tx.parse(SCALE))


def test_depth_is_no_limit():
    def chain():
        value = one = ir.IntImm("int32", 1)
        for _ in range(5000):
            value = ir.Add(value, one)
        return value

    doubled = tx.structural_map(chain(), {ir.IntImm: lambda one: one.replace(value=2)})
    assert tx.structural_equal(chain(), chain()) and not tx.structural_equal(chain(), doubled)
    assert tx.structural_hash(chain()) != tx.structural_hash(doubled)


def test_a_node_cannot_be_changed():
    with pytest.raises(AttributeError, match="replace"):
        tx.parse(SCALE).body = None
