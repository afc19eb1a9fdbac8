import sys

import pytest

import tvmscript_tx as tx
from tests.transpiler.scripts import IMPORT, function, listing, marked, refuse, run
from tvmscript_tx.builder import collect_warnings


def test_options_are_mapped_over_the_defaults_and_an_unknown_one_is_refused():
    assert tx.parse(function("pass", "script(hidden=2 > 1)")).options == {"level": 1, "private": True}
    text = function("pass", before="deco = D.script(hidden=True)").replace("@D.script", "@deco")
    assert tx.parse(text).options["private"]
    with pytest.raises(tx.ScriptError, match="did you mean `hidden`"):
        tx.parse(function("pass", "script(hiden=True)"))


def test_the_verifier_runs_unless_it_is_turned_off():
    assert refuse(function("D.Value('ill')"))[0][0] == "ill-formed"
    assert run("D.Value('ill')", "script(check_well_formed=False)") == ["emit ill"]


@pytest.mark.parametrize(
    ("header", "before", "body", "size"),
    [
        ("main(A: D.tensor((n,)))", "", "n = D.symbol()", "n:int64"),
        ("main(A: D.tensor(('n',)))", "n = 3", "k, n = D.symbol(), D.symbol()", "n:int64"),
        ("main(A: D.tensor(('n',)))", "", "pass", "n:None"),
        ("main(A: D.tensor((n,)), n: D.symbol)", "", "pass", "n:int64"),
        ("main(A: 'D.tensor((n,))')", "import typing\nn = typing.TypeVar('N')", "pass", "N:int64"),
        ("main[n](A: D.tensor((n,)))", "", "pass", "n:int64"),
    ],
)
def test_a_signature_can_use_a_size_however_it_is_declared(header, before, body, size):
    lines = tx.parse(f"{IMPORT}{before}\n@D.script\ndef {header}:\n    {body}\n    D.record(n + 1)").lines
    assert (lines[0], lines[-1]) == (f"arg A: tensor(({size},), float32, None)", f"record ({size} + 1)")


MODULE = (
    IMPORT
    + """
def helper():
    return 7

@D.script
def outside():
    pass

@I.ir_module
class Module:
    I.module_attrs({"release": 3})
    WIDTH = 4
    adopted = outside

    @D.script
    def first(A: D.tensor((WIDTH,))):
        cls = Module
        cls.helper(helper())

    @D.script
    def helper(A: D.Scalar):
        getattr(Module, "absent", Module.adopted)()

    @I.pyfunc
    def plain(self, x):
        if x:
            return '''a
  b'''
"""
)


def test_a_module_has_its_signatures_before_its_bodies_and_keeps_its_python_functions():
    module = tx.parse(MODULE)
    assert module["first"].lines == ("arg A: tensor((4,), float32, None)", "emit helper(7,)")
    assert (list(module.functions), module.attrs["release"]) == (["adopted", "first", "helper"], 3)
    assert module.__pyfuncs__["plain"](None, True) == "a\n  b"


def test_each_function_reports_its_errors_and_no_consequence_of_another():
    text = (
        IMPORT
        + """
@I.ir_module
class Module:
    @D.script
    def first(A: D.value(1 // 0)):
        pass
    @D.script
    def second():
        Module.first()
    @D.script
    def third():
        Module.secnod()
        1 // 0
@D.script
def fourth():
    D.block()
"""
    )
    assert [code for code, _ in refuse(text)] == [
        "python-error",
        "unknown-name",
        "python-error",
        "wrong-arguments",
    ]


def test_an_error_is_marked_at_its_expression_where_python_tells_columns():
    text = function("x = (A +\n     D.block(1,  2) * 3)")
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    span = caught.value.diagnostics[0].span
    if sys.version_info >= (3, 11):
        assert marked(text, span) == "D.block(1,  2)"
    else:
        assert (span.line, span.end_line) == (5, 6)


def test_each_statement_knows_its_position():
    text = function("if A: é = 1; D.record(é)  # note\nreturn")
    spans = tx.parse(text).spans
    assert [marked(text, span) for span in spans] == ["A: D.Scalar", "if A", "é = 1", "D.record(é)", "return"]


MACROS = """
    x = "host"

    @D.macro
    def hygienic(value, scale=2):
        t = value * scale
        D.record(x)
        return t

    @D.macro(hygienic=False)
    def leaky():
        D.record(x)

    @D.macro
    def broken():
        D.block()

    class Helper:
        @D.macro
        def method(self, value):
            D.record(type(self).__name__, value)
"""


def test_a_macro_sees_its_own_names_unless_it_is_not_hygienic():
    body = "x = 1\nt = hygienic(A, scale=3)\nfor x in range(2):\n    leaky()\nHelper().method(t)"
    assert run(body, before=MACROS) == [
        "let x = 1",
        "let t = (A * 3)",
        "record host",
        "let t = t",
        "for x in (2,)",
        " record x",
        "record Helper, t",
    ]


def test_an_error_in_a_macro_gives_its_line_and_that_of_the_call():
    text = function("x = 1\nbroken()", before=MACROS)
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    [error] = caught.value.diagnostics
    assert [marked(text, each.span) for each in (error, *error.notes)] == ["D.block()", "broken()"]


def test_a_macro_inside_a_function_stores_to_its_variables_and_may_recurse():
    body = """
        total = D.cell()
        @D.macro
        def add(n):
            if D.constexpr(n):
                total += n
                add(n - 1)
        add(2)
    """
    assert run(body)[1:] == ["total := (total + 2)", "total := (total + 1)"]


def test_a_generation_says_whether_a_macro_stores_to_its_argument():
    before = "@D.{}\ndef bump(v):\n    v += 1"
    assert run("x = D.cell()\nbump(x)", before=before.format("loose_macro"))[1:] == ["x := (x + 1)"]
    assert run("x = D.cell()\nbump(x)", before=before.format("macro"))[1:] == ["let v = (x + 1)"]


def test_a_macro_returns_from_a_python_branch_but_not_from_a_run_time_one():
    before = "@D.loose_macro\ndef pick(c):\n    if c:\n        return 'a'\n    return 'b'"
    assert run("if A:\n    D.record(pick(True), pick(False))", before=before) == ["if A", " record a, b"]
    assert refuse(function("pick(A)", before=before)) == [("misplaced", "if c")]


def test_a_template_is_built_for_each_set_of_constants():
    text = function("D.record(N * K)", "jit", "A: D.tensor((N,)), *, N: D.constexpr, K: D.constexpr = 2")
    template = tx.parse(text)
    assert template.specialize(N=3).lines == ("arg A: tensor((3,), float32, None)", "record 6")
    assert template.specialize(N=3) is template.specialize(K=2, N=3) is not template.specialize(N=3.0)
    with pytest.raises(ValueError, match="needs a value for `N`"):
        template.specialize()
    with pytest.raises(ValueError, match="no constexpr parameter `M`"):
        template.specialize(N=1, M=2)
    with pytest.raises(tx.ScriptError, match="no parameter `B`"):
        template.specialize(N=1, B=None)


def test_a_factory_is_plain_python_and_may_be_called_while_another_script_is_built():
    before = """
        def make(width):
            @D.script
            def inner(A: D.tensor((width,))):
                pass
            return inner.lines[0]
    """
    assert run("D.record(make(5))", before=before) == ["record arg A: tensor((5,), float32, None)"]


def test_the_names_of_generated_code_give_way():
    text = function("_X, I_1 = X + I, 2\nD.record(_X, I_1)", parameters="X: D.Scalar, I: D.Scalar")
    assert listing(text) == ["let _X = (X + I)", "let I_1 = 2", "record _X, I_1"]


def test_a_decorator_is_known_by_what_it_is_and_not_by_its_spelling():
    text = "from tests.transpiler.dummy import script as kernel\n@kernel\ndef main():\n    return 1\n"
    assert listing(text) == ["return 1"]
    hidden = IMPORT + "def make(D):\n    @D.script\n    def main():\n        return 1\n"
    assert hidden in tx.transpile(hidden)


def test_a_second_script_decorator_is_refused_without_running_the_file():
    assert refuse(function("pass", before="@D.loose"), tx.transpile) == [("misplaced", "@D.loose")]


@pytest.mark.parametrize(
    ("text", "decorator"),
    [
        (function("D.Value('ill')"), "@D.script"),
        (function("pass", "macro(clean=True)"), "@D.macro(clean=True)"),
        (function("@T.prim_func()\ndef inner():\n    pass"), "@T.prim_func()"),
        (IMPORT + "@I.ir_module(open=True)\nclass M:\n    pass", "@I.ir_module(open=True)"),
    ],
    ids=["function", "macro", "local", "module"],
)
def test_a_definition_is_at_its_decorator_on_every_python(text, decorator):
    assert [mark for _, mark in refuse(text)] == [decorator]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python tells columns from 3.11")
def test_a_default_that_fails_is_marked():
    assert refuse(function("pass", "macro", "scale=1 // 0")) == [("python-error", "1 // 0")]


def test_a_warning_notes_the_call_of_its_macro_and_no_other():
    before = "from tvmscript_tx.builder import warn\n@D.macro\ndef wary():\n    warn('my.code', 'inside')"
    text = function("wary()\nwarn('my.code', 'outside')", before=before)
    with collect_warnings() as warnings:
        tx.parse(text)
    notes = {each.message: [marked(text, note.span) for note in each.notes] for each in warnings}
    assert notes == {"inside": ["wary()"], "outside": []}


def test_no_keyword_of_a_call_reaches_the_builder_of_a_macro():
    before = (
        "@D.macro\ndef show(a, **options):\n    D.record(options, a and (a or a))\n@D.macro\ndef bare(): pass"
    )
    assert run("show(A, X=2)", before=before) == ["record {'X': 2}, (A and (A or A))"]
    assert refuse(function("bare(X=2)", before=before))[0][0] == "wrong-arguments"
