import pytest

import tvmscript_tx as tx
from tests.transpiler.scripts import function, refuse, run, warned


def test_a_mutable_variable_is_declared_by_call_annotation_or_parameter():
    body = """
        a = D.cell(1)
        b: D.Scalar = 2
        c: D.Scalar
        for i in range(2):
            a = 3
            b += i
            p = 5
    """
    assert run(body, parameters="p: D.Reference") == [
        "var a = cell(1)",
        "var b = 2",
        "var c = MISSING",
        "for i in (2,)",
        " a := 3",
        " b := (b + i)",
        " p := 5",
    ]


@pytest.mark.parametrize("callee", ["D.{}", "table['{}']", "alias_{}"])
def test_a_declaration_comes_before_a_store_whether_or_not_its_callee_is_known_statically(callee):
    names = ("fresh", "axes", "direct", "cell")
    before = "table = vars(D)\n" + "".join(f"alias_{name} = table['{name}']\n" for name in names)
    body = "".join(f"x = D.cell()\nx = {callee.format(name)}(1)\n" for name in names) + "x = 7"
    lines = [line for line in run(body, before=before) if line != "var x = cell(0)"]
    assert lines == ["let x = fresh", "name axis as x", "var x = cell(1)", "x := 7"]


def test_unpacked_declarations_hide_mutable_variables_and_their_call_runs_once():
    body = "x = D.cell()\nx, y = D.fresh(count())\n(x, *rest), z = D.axes(2), 1\nD.record(len(calls), rest)"
    before = "calls = []\ndef count():\n    calls.append(1)\n    return 2"
    assert run(body, before=before)[1:3] == ["let x = fresh0", "let y = fresh1"]
    assert run(body, before=before)[-1].startswith("record 1, [axis1]")


def test_a_local_name_hides_a_declaration():
    assert run("x = D.cell()\nfresh = lambda: 4\nx = fresh()", before="fresh = D.fresh")[1:] == ["x := 4"]


def test_a_direct_call_is_neither_bound_nor_emitted_but_its_arguments_are_rewritten():
    assert run("x = D.direct(not A)\nD.direct(A)\nk = I.meta_var(3)\nD.record(x, [5, 6, 7, 8][k])") == [
        "record (not A), 8"
    ]


def test_result_members_decide_a_method_call_statically():
    text = function('v = D.view("V")\nw = v.flipped().flipped()\nc = w.copied()')
    assert "w = v.flipped().flipped()\n" in tx.transpile(text)
    assert tx.parse(text).lines[1:] == ("let c = V.flipped.flipped.copied",)


def test_a_result_that_is_already_emitted_is_not_emitted_again():
    assert run("D.emitted(A)\nx = D.emitted(A)") == ["emitted A", "emitted A", "let x = A"]


def test_a_callee_and_its_arguments_are_evaluated_once_and_in_order():
    before = """
        def step(name):
            D.record(name)
            return lambda *args, **keywords: None
    """
    lines = run('x = step("callee")(step("first"), key=step("second"))', before=before)
    assert lines == ["record callee", "record first", "record second"]


def test_a_swap_reads_both_values_first():
    assert run("a = D.cell()\na, A[0] = A[0], a")[1:] == ["a := old A[0]", "A[0] = old a"]
    assert run("a, b = 1, 2\na, b = b, a")[2:] == ["let a = b", "let b = a"]


def test_a_chained_assignment_evaluates_its_value_once():
    assert run("a = b = D.emitted(A)") == ["emitted A", "let a = A", "let b = A"]


def test_an_augmented_assignment_keeps_its_right_side_together():
    assert run("x = 1\nx *= A + 2\nA[x] -= 1")[1:] == ["let x = (x * (A + 2))", "A[x] = (A[x] - 1)"]


def test_the_wrong_number_of_values_is_refused():
    assert refuse(function("a, b = D.axes(3)"))[0][0] == "wrong-count"


def test_a_symbolic_size_can_be_declared_again_but_not_assigned():
    assert run("n = D.symbol()\nn = D.axes()") == ["name axis as n"]
    assert refuse(function("n = D.symbol()\nn = 3"), tx.transpile) == [("cannot-assign", "n")]


def test_a_generation_may_forbid_rebinding_in_the_same_scope():
    assert refuse(function("x = 1\nx = 2", "strict"), tx.transpile) == [("cannot-assign", "x")]


def test_with_mutable_bindings_the_value_decides_whether_an_assignment_stores():
    body = "x = 0\nxs = [1]\nfor i in range(2):\n    x = x + i\n    xs = [2]\n    D.record(xs)"
    assert run(body, "loose") == ["var x = 0", "for i in (2,)", " x := (x + i)", " record [2]"]


def test_a_python_list_cannot_be_changed_where_a_run_time_condition_applies():
    assert run("xs = [0]\nxs[0] = A\nD.record(xs)") == ["record [A]"]
    assert refuse(function("xs = [0]\nif A:\n    xs[0] = 1"))[0][0] == "host-mutation"


def test_an_attribute_that_is_a_mutable_variable_is_stored_to():
    before = "from types import SimpleNamespace"
    body = "x = D.cell()\nstate = SimpleNamespace(x=x)\nstate.x += 1\nstate.y = 2\nD.record(state.y)"
    assert run(body, before=before)[1:] == ["x := (x + 1)", "record 2"]


@pytest.mark.parametrize(
    ("decorator", "body", "line"),
    [
        ("script", "x = 0\nfor i in range(3):\n    x += i", "x += i"),
        ("script", "x = 0\nwhile x < 3:\n    x = 4", "x = 4"),
        ("script", "x = 0\nif A:\n    x = 1\nD.record(x)", "x = 1"),
        ("script", "x = 0\nfor i in range(3):\n    x = I.meta_var(x + i)", "x = I.meta_var(x + i)"),
        (
            "script",
            "x = 0\nfor i in range(3):\n    if A:\n        x = 1\n    else:\n        D.record(x)",
            "x = 1",
        ),
        ("script", "x = D.cell()\nif A:\n    x = I.meta_var(1)\nD.record(x)", "x = I.meta_var(1)"),
        ("loose", "xs = [1] * 2\nfor i in range(3):\n    xs = [2]\nD.record(xs)", "xs = [2]"),
        ("loose", "if A < 0:\n    A = 0 - A\nD.record(A)", "A = 0 - A"),
        ("loose", "if D.value():\n    A = 1\nD.record(A)", "if D.value():"),
        ("loose", "xs = [1]\nfor i in range(3):\n    xs = [2]\nD.record(xs)", "xs = [2]"),
    ],
)
def test_an_assignment_that_a_scope_loses_is_an_error(decorator, body, line):
    text = function(body, decorator)
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    found = [(each.code, text.split("\n")[each.span.line - 1].strip()) for each in caught.value.diagnostics]
    assert found == [("lost-assignment", line)]


@pytest.mark.parametrize(
    "body",
    [
        "x = 0\nfor i in range(3):\n    x = i\n    D.record(x)",
        "x = 0\nif A:\n    x = 1\nelse:\n    D.record(x)",
        "x = 0\nif A:\n    if A:\n        x = 1\nelse:\n    D.record(x)",
        "x = 0\nfor i in range(3):\n    if D.constexpr(True):\n        x = 1\n    D.record(x)",
        "x = 0\nfor i in range(3):\n    if D.constexpr(False):\n        x = 1\nD.record(x)",
        "x = 0\nif A:\n    x = 1\nx = 2\nD.record(x)",
        "x = 0\nif D.constexpr(True):\n    x = 1\nD.record(x)",
    ],
)
def test_hiding_a_name_that_is_not_needed_again_is_allowed(body):
    assert warned(function(body)) == []
