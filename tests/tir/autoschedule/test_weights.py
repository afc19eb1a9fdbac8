"""Work on weights alone comes first in a function, and the rest reads one form of each weight."""

import numpy as np
import pytest

import tvmscript_tx as tx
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


PRODUCT = """
    for i, j, k in T.grid({rows}, {columns}, {terms}):
        with T.sblock("Y"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                Y[vi, vj] = {first}
            Y[vi, vj] = Y[vi, vj] + {term}
"""


def product(rows, columns, terms, term="X[vi, vk] * W[vk, vj]", first="0", dtype="float32", weights=None):
    """With `rows` as a list, their number is symbolic, and there are arguments for each."""
    counts, calls = rows if isinstance(rows, list) else [rows], []
    for count in counts:
        shapes = {"Y": (count, columns), "X": (count, terms), "WB": (columns,)}
        calls.append({"N": numbers(count if counts is rows else 9999)})
        calls[-1] |= {name: numbers(*shape, dtype=dtype) for name, shape in shapes.items()}
        shape = (columns, terms) if "W[vj" in term else (terms, columns)
        calls[-1]["W"] = numbers(*shape, dtype=weights or dtype)
    sizes = {"rows": "n" if counts is rows else rows, "columns": columns, "terms": terms}
    return bind(PRODUCT.format(**sizes, term=term, first=first), calls[0]), calls


@pytest.mark.parametrize(
    "case",
    [
        ([13, 0, 1, 2, 5, 47, 48, 49, 113, 230], 250, 301),
        ([13, 1, 60], 37, 19, "W[vj, vk] * T.abs(X[vi, vk] - 2)", "WB[vj]"),
        (1, 205, 515, "X[vi, vk] * (W[vj, vk] * WB[vj])", "WB[vj]"),
        (1, 40, 8300, "(X[vi, vk] + 1) * W[vk, vj]", "2"),
        (3, 50, 8300),
        (197, 100, 260, "X[vi, vk] * W[vk, vj]", "1", "float64"),
        (96, 48, 33, "X[vi, vk] * W[vk, vj]", "0", "int32"),
    ],
    ids=str,
)
def test_products_read_only_packed_weights(case):
    function, calls = product(*case)
    assert [each.name for each in weights_read_on_each_call(function) if each.name != "WB"] == ["Y_panels"]
    plain, scheduled = (tx.compile(function, schedule=each, checked=True)["main"] for each in (False, True))
    for arguments in calls:
        expected = {**arguments, "Y": arguments["Y"].copy()}
        plain(*expected.values())
        scheduled(*arguments.values())
        np.testing.assert_equal(arguments["Y"], expected["Y"])


def test_narrow_weights_of_a_product_stay_narrow():
    function, [arguments] = product(
        1, 205, 515, 'X[vi, vk] * T.Cast("float32", W[vj, vk])', weights="float16"
    )
    assert [str(each.dtype) for each in weights_read_on_each_call(function)] == ["float16"]
    assert_same_values(function, arguments)


def test_a_plain_loop_keeps_its_order():
    body = """
    for b, i, j, k in T.grid(3, n, 45, 300):
        Y[b, i, j] = Y[b, i, j] + X[b, i, k] * W[b, k, j]
    """
    shapes = {"N": (7,), "Y": (3, 7, 45), "X": (3, 7, 300), "W": (3, 300, 45)}
    arguments = {name: numbers(*shape) for name, shape in shapes.items()}
    arguments["Y"] += np.float32(2**24)
    function = bind(body, arguments)
    assert [each.name for each in weights_read_on_each_call(function)] == ["Y_panels"]
    assert_same_values(function, arguments)


@pytest.mark.parametrize("terms", [8000, 500_000])
def test_a_long_sum_is_accurate(terms):
    function, [arguments] = product(2, 16, terms)
    arguments["X"][:], arguments["W"][:] = 0.1, 1
    np.testing.assert_allclose(run(function, arguments)[1], terms * float(np.float32(0.1)), rtol=4e-6)


def test_a_convolution_takes_its_filters_packed():
    body = """
    for y, x, f, dy, dx, c in T.grid(5, 7, 29, 3, 3, 100):
        with T.sblock("Y"):
            vy, vx, vf, ry, rx, rc = T.axis.remap("SSSRRR", [y, x, f, dy, dx, c])
            with T.init():
                Y[vy, vx, vf] = 0
            Y[vy, vx, vf] = Y[vy, vx, vf] + X[2 * vy + ry, 2 * vx + rx, rc] * W[vf, rc, ry, rx]
    """
    shapes = {"N": (99,), "Y": (5, 7, 29), "X": (11, 15, 100), "W": (29, 100, 3, 3)}
    arguments = {name: numbers(*shape) for name, shape in shapes.items()}
    function = bind(body, arguments)
    assert weights_read_on_each_call(function).isdisjoint(function.params)
    assert_same_values(function, arguments)


def test_a_row_has_the_same_bits_among_any_rows_and_on_any_threads():
    function, [arguments] = product([150], 250, 301)
    x, w = (np.random.default_rng(0).standard_normal(arguments[name].shape, "float32") for name in "XW")
    results = []
    for threads, rows in (1, 150), (3, 150), (3, 7), (3, 1):
        y = np.empty((rows, 250), "float32")
        tx.compile(function, threads=threads)["main"](numbers(rows), y, x[:rows], arguments["WB"], w)
        results.append(y)
    for y in results[1:]:
        np.testing.assert_array_equal(y, results[0][: len(y)])
