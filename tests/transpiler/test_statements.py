import pytest

import tvmscript_tx as tx
from tests.transpiler.scripts import function, refuse, run


def test_an_inner_name_hides_an_outer_one_only_until_its_block_ends():
    body = """
        D.record(i)
        for i in range(1):
            for i, j in range(2):
                D.record(j)
            x = D.direct(i.text.upper())
            D.record(x)
    """
    lines = run(body, before="i = 'host'")
    assert [line for line in lines if "record" in line] == [
        "record host",
        "  record j",
        " record I",
    ]


def test_a_local_may_be_made_from_the_host_name_that_it_hides():
    assert run("n = n + A\nD.record(n)", before="n = 4") == ["let n = (4 + A)", "record n"]


@pytest.mark.parametrize("block", ["for i in range(2):", "while A:", "if A:", "with D.block('b'):"])
def test_a_name_ends_with_its_block(block):
    assert refuse(function(f"{block}\n    x = 1\nD.record(x)"), tx.transpile) == [("out-of-scope", "x")]


def test_only_exported_names_outlive_a_block():
    body = "with D.block('b') as b:\n    x = b\n    y = 2\n    D.output(x)\nD.record({})"
    assert run(body.format("x"))[-1] == "record x"
    assert refuse(function(body.format("y"))) == [("out-of-scope", "y")]


@pytest.mark.parametrize("marker", ["I.constexpr", "D.constexpr", "alias"])
def test_a_constexpr_branch_is_chosen_by_python_and_its_names_stay(marker):
    body = f"""
        x = 0
        if {marker}(mode == 1 and not missing):
            x = never_defined
        elif {marker}(mode == 2):
            x = y = D.direct("two")
        D.record(x, y, 1 if {marker}(mode) else never_defined)
    """
    assert run(body, before="mode = 2\nalias = D.constexpr")[1:] == ["record two, two, 1"]


def test_a_name_of_a_branch_that_was_not_chosen_is_undefined_or_as_before():
    body = "x = 0\nif D.constexpr(False):\n    x = 1\n    y = 2\nD.record({})"
    assert run(body.format("x")) == ["let x = 0", "record x"]
    assert refuse(function(body.format("y")))[0][0] == "out-of-scope"


def test_a_generation_says_whether_python_decides_a_plain_condition_and_whether_names_stay():
    body = "if flag:\n    x = 1\nelse:\n    x = 2\n"
    assert run(body, before="flag = False") == ["if False", " let x = 1", "else", " let x = 2"]
    assert run(body + "D.record(x)", "loose", before="flag = False") == ["var x = 2", "record x"]
    assert refuse(function(body + "D.record(x)", "strict", before="flag = False"))[0][0] == "out-of-scope"
    assert refuse(function(body + "D.record(x)", "loose", before="flag = D.value()"))[0][0] == "out-of-scope"


def test_python_and_run_time_conditions_mix_in_one_chain():
    body = "if False:\n    D.record(1)\nelif A:\n    D.record(2)\nelif True:\n    D.record(3)\nelse:\n    no"
    assert run(body, "loose") == ["if A", " record 2", "else", " record 3"]


def test_names_pass_out_through_nested_python_branches():
    body = (
        "x = D.direct(0)\nif a:\n    if b:\n        x = D.direct(1)\nelse:\n    x = D.direct(2)\nD.record(x)"
    )
    results = [run(body, "loose", before=f"a, b = {a}, {b}") for a, b in ((1, 1), (1, 0), (0, 1))]
    assert results == [["record 1"], ["record 0"], ["record 2"]]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("A and 1 < A < 3 or not A", "((A and ((A > 1) and (A < 3))) or (not A))"),
        ("none is not None and none.x", "False"),
        ("A and none and none.x", "(A and None)"),
        ("none or A", "A"),
        ("3 < 2 < 1 // 0", "False"),
        ("1 if A else 2 if none else 3", "(1 if A else 3)"),
        ("-(2 - 3) * (4 + 5) ** 2", "81"),
        ("[A[k] for k in range(3) if k] + [*{1: 2}]", "[A[1], A[2], 1]"),
        ("(lambda A, b=2: A * b)(4)", "8"),
        ("A[*[1, 2], 3:]", "A[(1, 2, slice(3, None, None))]"),
        ("""f"{A!s:>{1 + 2}}{{'\\x41" 'z'""", "  A{'Az"),
    ],
)
def test_expressions_mean_what_they_do_in_python(expression, expected):
    assert run(f"D.record({expression})", before="none = None") == [f"record {expected}"]


def test_loops_assertions_and_returns_reach_their_hooks():
    assert run("while A:\n    assert A, 'm'\n    break\nreturn A, 1") == [
        "while A",
        " assert A, m",
        " break",
        "return (A, 1)",
    ]


def test_every_static_error_is_reported_at_once():
    body = """
        D.recrod(1)
        x = offest + A
        break
        for i in range(2):
            pass
        else:
            pass
        import os
        D.record(a=1, a=2)
    """
    text = function(body, parameters="A: D.Scalar, offset")
    assert refuse(text, tx.transpile) == [
        ("bad-annotation", "offset"),
        ("unknown-name", "D.recrod"),
        ("undefined-name", "offest"),
        ("misplaced", "break"),
        ("unsupported-syntax", "else"),
        ("unsupported-syntax", "import os"),
        ("syntax-error", "D.record(a=1, a=2)"),
    ]
    with pytest.raises(tx.ScriptError, match=r"(?s)did you mean `D.record`.*did you mean `offset`"):
        tx.transpile(text)


@pytest.mark.parametrize(
    "body",
    ["try:\n    x = 1\nfinally:\n    pass", "del A", "def f(): pass", "(y := 1)", "yield", "class C: pass"],
)
def test_python_that_has_no_meaning_in_a_script_is_refused(body):
    assert [code for code, _ in refuse(function(body), tx.transpile)] == ["unsupported-syntax"]


def test_blocks_nest_deeper_than_python_allows_and_still_export():
    depth = 60
    loops = "".join(f"{' ' * level}for i{level} in range(2):\n" for level in range(depth))
    pad = " " * depth
    lines = run(f"x = D.cell()\n{loops}{pad}with D.block('b'):\n{pad} y = i0\n{pad} D.output(y)\n{pad}x = y")
    assert lines[-1] == f"{pad}x := y"


def test_a_long_sum_and_a_long_chain_of_branches_build():
    assert run(f"D.record({' + '.join(['1'] * 1500)})") == ["record 1500"]
    branches = "if A == 0:\n    pass\n" + "".join(
        f"elif A == {n}:\n    D.record({n})\n" for n in range(1, 321)
    )
    assert run(branches)[-1] == " " * 321 + "record 320"


@pytest.mark.parametrize(
    "body",
    [
        "x = " + "+".join(["A"] * 3000),
        "x = " + "-" * 200_000 + "A",
        "x = " + "-" * 5_000 + "A",
        "x = " + "(" * 500 + "A" + ")" * 500,
        "if A: pass\n" + "elif A: pass\n" * 3000,
        "".join(f"{' ' * level}if A:\n" for level in range(95)) + " " * 95 + "pass",
    ],
    ids=["sum", "huge", "signs", "brackets", "branches", "blocks"],
)
def test_what_is_beyond_the_limits_is_refused(body):
    assert [code for code, _ in refuse(function(body), tx.transpile)] == ["limit-exceeded"]


def test_a_formatted_string_reads_as_in_python():
    body = """
        x = "outer"
        for i in range(1):
            x = "in"
            D.record(f"{x = } {{\\x7b {x!r:>{2 + 3}}}}")
    """
    assert run(body)[-1] == " record x = 'in' {{  'in'}"
