"""Work on weights alone comes first in a function, and the rest reads one form of each weight."""

import numpy as np
import pytest

from tests.tir.autoschedule.comparing import numbers, parse, run
from tvmscript_tx import ir
from tvmscript_tx.target.record import target_for
from tvmscript_tx.tir.autoschedule.scheduler import schedule_function


def bind(body, arguments):
    """The function in which each argument whose name starts with W is a weight."""
    positions = [at for at, name in enumerate(arguments) if name.startswith("W")]
    return parse(body, arguments).with_attr("tx.weights", positions)


def assert_same_values(function, arguments):
    expected = run(function, arguments, schedule=False)
    for actual, wanted in zip(run(function, arguments, checked=True), expected, strict=True):
        np.testing.assert_equal(actual, wanted)


def weights_read_on_each_call(function, cpu="haswell"):
    """The weights, and the top-level buffers made of them, that are read along with anything else."""
    function = schedule_function(function, target_for(cpu)).function
    constant = {each for each in function.params if each.name.startswith("W")}
    varying, read = set(function.params) - constant, set()
    for stmt in ir.stmt.statements(function.body):
        used = {each for each in ir.traversal.free_vars(stmt) if isinstance(each, ir.Buffer)}
        if used.isdisjoint(varying):
            constant |= used
        else:
            read |= used & constant
            varying |= used - constant
    return read


def test_stages_on_weights_alone_run_ahead():
    body = """
    scale = T.alloc_buffer((70,), "float32")
    total = T.alloc_buffer((70,), "float32")
    for j in range(70):
        scale[j] = W1[j] / T.sqrt(W2[j] + 1)
    for j, k in T.grid(70, 9):
        with T.sblock("total"):
            vj, vk = T.axis.remap("SR", [j, k])
            with T.init():
                total[vj] = 0
            total[vj] = total[vj] + W3[vk, vj]
    for i, j in T.grid(n, 70):
        Y[i, j] = T.max(X[i, j] * scale[j], total[j] - W2[j])
    """
    shapes = {"N": (99,), "Y": (99, 71), "X": (99, 71), "W1": (70,), "W2": (70,), "W3": (9, 70)}
    arguments = {name: numbers(*shape) for name, shape in shapes.items()}
    function = bind(body, arguments)
    read = weights_read_on_each_call(function)
    assert len(read) == 2 and read.isdisjoint(function.params)
    assert_same_values(function, arguments)


def test_narrow_weights_are_not_widened_ahead():
    body = """
    for i, j in T.grid(n, 70):
        Y[i, j] = Y[i, j] + T.Cast("float32", W[j]) * 3
    """
    arguments = {"N": numbers(99), "Y": numbers(99, 71), "W": numbers(70, dtype="int8")}
    assert [each.name for each in weights_read_on_each_call(bind(body, arguments))] == ["W"]


@pytest.mark.parametrize("index", ["j + n - 98", "j + i // 98"])
def test_an_access_that_may_be_outside_still_raises(index):
    body = f"""
    for i, j in T.grid(n, 70):
        Y[i, j] = Y[i, j] + T.sqrt(W[{index}])
    """
    arguments = {"N": numbers(99), "Y": numbers(99, 71), "W": numbers(70)}
    with pytest.raises(IndexError, match="W"):
        run(bind(body, arguments), arguments, checked=True)
