import codecs
import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tests.transpiler.scripts import IMPORT, function, refuse
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.transpiling.translator import translate
from tvmscript_tx.transpiler.focus import focus_on
from tvmscript_tx.transpiler.format import is_generated

SCRIPT = '''"""Scales."""
from tvm.script import ir as I
from tests.transpiler import dummy as D
import tvm.testing, os

ALPHA = 2  # host code stays as it is


@D.script(hidden=True)
def scale(A: D.tensor(("n",))):
    # Every element.
    for i in range(n):
        x = A[i] * ALPHA
        if x > 0 and i < 4:
            A[i] = x
'''


def test_generated_code_reads_like_its_source():
    assert tx.transpile(SCRIPT, spans=False).split("\n")[5:] == [
        '"""Scales."""',
        "",
        "from tvmscript_tx.script import ir as I",
        "I.begin_(format=2)",
        "from tests.transpiler import dummy as D",
        'tvm = I.import_("tvm"); import os',
        "",
        "ALPHA = 2  # host code stays as it is",
        "",
        "",
        "@I.function_(D.script, hidden=True)",
        "def scale(X):",
        '    n = X.resolve_type_var_("n")',
        '    A = X.arg_("A", D.tensor((n,)))',
        "    yield",
        "    # Every element.",
        '    with X.for_(X.range_(n), names="i") as i:',
        '        x = X.bind_(A[i] * ALPHA, name="x")',
        "        if X.begin_if_(X.all_(X.gt(x, 0), lambda: X.lt(i, 4))):",
        "            A[i] = x",
        "        X.end_if_()",
        "",
    ]


def test_transpiling_runs_none_of_the_file():
    assert "raise SystemExit" in tx.transpile("raise SystemExit\n" + SCRIPT)


def test_generated_code_imports_without_its_source_or_libcst(tmp_path):
    (tmp_path / "scale_tx.py").write_text(tx.transpile(SCRIPT, "elsewhere/scale.py"))
    script = f"""
import sys
sys.path.append({str(tmp_path)!r})
sys.modules["libcst"] = None
import scale_tx
print(scale_tx.scale.spans[-1], "tvm" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "scale.py:15:13 False\n"


def test_generated_code_is_recognised_and_a_newer_format_is_refused():
    code = tx.transpile(SCRIPT)
    assert is_generated(code.encode()) and not is_generated(SCRIPT)
    with pytest.raises(ImportError, match="upgrade"):
        exec(code.replace("format=2", "format=999"), {})


PLAIN = function("for é in range(2):\n    x = A[é] + 1\n    D.record(x, 'ü')")


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.replace("    ", "\t").encode(),
        ("#!/bin/python\n# coding: latin-1\n" + PLAIN).encode("latin-1"),
        ("# -*- coding: utf-8-unix -*-\n" + PLAIN).encode(),
        ("# -*- coding: iso-latin-1-dos -*-\n" + PLAIN).encode("latin-1"),
        ("N = 1 \\\n\n" + PLAIN).encode(),
        (
            "\\\n"
            + PLAIN.replace("\n        D", "\n        \\\n\\\n  D").replace("\n    for", "\n\\\n    for")
        ).encode(),
        PLAIN.rstrip().encode(),
        PLAIN.replace("1\n        D", "1 ; D").replace("')", "');").encode(),
        PLAIN.replace(" + 1", " \\\n + (  # why\n1)").encode(),
        PLAIN.replace("A[é]", "A[e\u0301]").replace("@D", "\f@D").encode(),
    ],
    ids=[
        "bom",
        "crlf",
        "cr",
        "tabs",
        "cookie",
        "emacs",
        "emacs-latin",
        "continued-by-nothing",
        "lone-backslashes",
        "unended",
        "semicolons",
        "continued",
        "unnormalised",
    ],
)
def test_files_as_people_save_them_build_the_same(content, tmp_path):
    (path := tmp_path / "a script.py").write_bytes(content)
    assert tx.load(path).main.lines == tx.parse(PLAIN).lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.encode("utf-16"), "UTF-16"),
        (PLAIN.encode("utf-16-le"), "UTF-16"),
        (f"# {'一个注释' * 10}\n{PLAIN * 3}".encode("utf-16-be"), "UTF-16"),
        (PLAIN.replace("\n", "\r").encode("latin-1"), r":5:1.*not UTF-8"),
        (b"\x7fELF\x02\x01\x01\0\0\0", "binary"),
        (PLAIN.encode("latin-1"), r":5:1.*not UTF-8"),
        (("# coding: latin-1\n" + PLAIN).encode("utf-8-sig"), "disagrees with its BOM"),
        (b"# coding: hex\n", "not a text encoding"),
        (b"#" * 9_000_000, "larger than"),
    ],
    ids=[
        "utf-16",
        "no-bom",
        "no-bom-chinese",
        "cr",
        "binary",
        "latin-1",
        "bom-and-cookie",
        "cookie",
        "large",
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    with pytest.raises(tx.ScriptError, match=cause):
        tx.transpile(content)


@pytest.mark.parametrize(
    ("body", "line"), [("for i in range(2)\n    pass", 5), ("x = 1\n    y = 2", 6), ("x = (1,\ny = 'a", 6)]
)
def test_a_syntax_error_has_its_line(body, line):
    [error] = translate(function(body), "a.py").diagnostics
    assert (error.code, error.span.line) == ("syntax-error", line)


def test_the_users_text_stays_text():
    nasty = "\"'''\\\n\r\u2028{x} # coding: hex"
    names = {}
    exec(tx.transpile(function(f"D.record({nasty!r}, '''a\n'b''')"), nasty + ".py").encode(), names)
    assert names["main"].lines[-1] == f"record {nasty}, a\n    'b"
    assert names["main"].spans[-1].file == nasty + ".py"
    assert refuse(function("D.Shape('n); import os; (')"), tx.transpile)[0][0] == "syntax-error"


@pytest.mark.parametrize(
    ("header", "generation", "module"),
    [
        ("from tvm.script import tir as T", None, "tir"),
        ("from tvm.script.parser import tirx as T", None, "tirx"),
        ("import tvm_tirx.script.tirx as T", None, "tvm_tirx"),
        ("# from tvm.script import tir as T", None, "tir"),
        ("", None, "tirx"),
        ("", "classic", "tir"),
        ("from tvm.script import tir as T", "tirx", "tvm_tirx"),
        ("from tvmscript_tx.script import tirx as T", "classic", "tir"),
    ],
)
def test_the_import_or_the_option_selects_the_generation(header, generation, module):
    code = tx.transpile(f"{header}\n@T.prim_func\ndef main():\n    pass\n", generation=generation)
    imports = [line for line in code.split("\n") if line.startswith("from") and line.endswith(" as T")]
    assert imports == [f"from tvmscript_tx.script import {module} as T"]


def test_an_unknown_generation_is_refused():
    with pytest.raises(InputError, match="choose from"):
        tx.transpile("", generation="1.0")


def test_definitions_are_listed_with_the_factory_that_they_are_in():
    text = function("pass", before="def make():\n    @D.macro\n    def inner(): pass")
    assert [(each.name, each.kind, each.owner) for each in translate(text, "a.py").definitions] == [
        ("inner", "macro", "make"),
        ("main", "function", None),
    ]


def test_a_check_can_be_limited_to_the_functions_on_some_lines():
    member = "    @D.script\n    def f{0}(\n        A: D.Scalar,\n    ):\n        wrong_{0}(helper)\n\n"
    text = IMPORT + "@D.macro\ndef helper():\n    wrong\n@I.ir_module\nclass Module:\n"
    text += "".join(map(member.format, range(4)))
    everything = translate(text, "a.py").diagnostics
    assert len(everything) == 5
    for each in everything:
        assert translate(focus_on(text, range(each.span.line, each.span.line + 1)), "a.py").diagnostics == (
            each,
        )


def test_a_namespace_that_only_a_string_mentions_is_imported_too():
    code = tx.transpile(function("D.Shape('T.max(n, 2)')"))
    assert "from tvmscript_tx.script import tirx as T\n" in code


@pytest.mark.parametrize(
    "statement",
    [
        "__debug__ = 1",
        "for __debug__ in range(2): pass",
        "D.record(__debug__=1)",
        "D.record(lambda __debug__: 1)",
        "for *a, *b in range(2): pass",
    ],
)
def test_a_script_that_python_would_not_compile_gives_no_code(statement):
    translation = translate(function(f"pass\n{statement}"), "a.py")
    assert translation.code == ""
    assert [(each.code, each.span.line) for each in translation.diagnostics] == [("syntax-error", 6)]


def test_what_python_refuses_around_a_wrong_script_is_reported_with_it():
    translation = translate(function("undefined", before="return 1"), "a.py")
    assert [each.code for each in translation.diagnostics] == ["syntax-error", "undefined-name"]


@pytest.mark.parametrize("key", ["(", "#", "]", "a"])
def test_no_statement_is_dropped_after_an_f_string_with_nested_quotes(key):
    body = f'x = int(f"{{CODES["{key}"]}}"); D.record(x)\nD.record(2)'
    text = function(body, before=f'CODES = {{"{key}": 7}}')
    if sys.version_info < (3, 12):
        with pytest.raises(tx.ScriptError, match=r":5:\d+: error\[syntax-error\]"):
            tx.parse(text)
    else:
        assert tx.parse(text).lines[-2:] == ("record x", "record 2")
