"""Each file of `data/migrate`, named NAME.TARGET.txt, holds a script, `----`, and what it becomes."""

import json
import shutil
import sys
from pathlib import Path
from textwrap import indent

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.corpus import run
from tvmscript_tx.tools.migrate.pipeline import migrate_text

EXAMPLES = sorted(Path(__file__).with_name("data").glob("migrate/*.txt"))
CLASSIC = sorted(Path(run.__file__).parent.glob("*classic/*.json"))
IMPORTS = {
    "classic": "from tvm.script import tir as T",
    "0.27": "from tvm.script import tirx as T",
    "tirx": "from tvm_tirx.script import tirx as T",
}


def migrated(text, target):
    result = migrate_text(text, "script.py", target)
    assert not result.is_refused, result.diagnostics
    assert migrate_text(result.text, "script.py", target).text == result.text
    return result.text


def script(generation, body):
    header = '@T.prim_func\ndef f(A: T.Buffer((8,), "float32"), n: T.int32):'
    return f"{IMPORTS[generation]}\n{header}\n{indent(body, '    ')}\n"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_only_what_must_change_does(example, newline):
    before, after = (part.replace("\n", newline) for part in example.read_text("utf-8").split("----\n"))
    assert migrated(before, example.stem.partition(".")[2]) == after
    tx.parse(after)


@pytest.mark.parametrize("case", CLASSIC, ids=lambda path: path.stem)
def test_the_classic_corpus_keeps_its_results(case, tmp_path):
    shutil.copy(case.with_suffix(".npz"), tmp_path)
    (tmp_path / f"{case.stem}.py").write_text(migrated(case.with_suffix(".py").read_text(), "0.27"))
    run.run_case(run.Tx({"schedule": False}), tmp_path / case.name, json.loads(case.read_text()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("source", "target", "body"),
    [
        ("classic", "0.27", "for i in range(8):\n    A[i] = T.round(A[i] - 1)"),
        ("classic", "0.27", "x = A[1]\nif n > 0:\n    x = x * 2\n    A[0] = x"),
        ("classic", "0.27", "a, b = A[0], A[1]\nif n > 0:\n    a, b = b, a\n    A[2] = a - b"),
        ("classic", "0.27", "x = A[1]\nif True:\n    x = A[2]\n    A[3] = x"),
        ("classic", "tirx", "x = A[1]\nif n > 0:\n    x += 1\n    A[2] = x"),
        ("0.27", "tirx", "x = 0\nfor i in range(8):\n    x += A[i]\nA[0] = x"),
        ("0.27", "tirx", "x = T.meta_var(A[0])\nA[0] = 9\nA[1] = x"),
        ("0.27", "classic", "x = A[0]\nwhile x < 9:\n    x = x + 2\nA[0] = x"),
        ("tirx", "0.27", "if T.constexpr(2 > 1):\n    x = A[1]\nelse:\n    x = A[2]\nx = x * 2\nA[0] = x"),
    ],
)
def test_the_same_text_with_another_meaning_is_rewritten(source, target, body):
    results = []
    for text in (script(source, body), migrated(script(source, body), target)):
        results.append(
            np.array([-1.5, 0.5, 1.5, 3.5, 1.25, 0.75, np.inf if "round" in body else 2, 5], "float32")
        )
        tx.compile(tx.parse(text), schedule=False)["f"](results[-1], 1)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("source", "target", "body", "complaint"),
    [
        ("classic", "tirx", 'with T.block("b"):\n    T.reads()', "`T.block`"),
        ("classic", "0.27", 'x = T.allocate([1], "int8", "local", n > 0)', "conditional allocation"),
        ("classic", "0.27", "B = T.alloc_buffer((2, 2), axis_separators=[1])", "axis_separators"),
        ("classic", "0.27", "A[0:4] = A[0:n] * 2", "slice as a vector"),
        ("classic", "0.27", 'A[0] = T.round(T.call_extern("float32", "next", n))', "ties away"),
        ("0.27", "classic", "for i in range(0, 8, 2):\n    A[i] = 0", "a step"),
        ("0.27", "classic", "while n > 0: break", "`break`"),
        ("0.27", "tirx", "for i in range(7, 0, -1):\n    A[i] = 0", "negative step"),
        ("0.27", "tirx", "x = helper(n)\nx += 1", "dtype is not written"),
        ("tirx", "0.27", "x = T.meta_var(A[0])", "`T.meta_var`"),
        ("tirx", "0.27", "def twice(x):\n    return x + x", "no decorator"),
        ("tirx", "0.27", "a = b = A[0]", "`a = b = value`"),
    ],
)
def test_a_refusal_names_the_original_line(source, target, body, complaint):
    text = script(source, f"u, v = A[0], A[1]\n{body}")
    result = migrate_text(text, "script.py", target)
    [error] = result.diagnostics
    assert (result.text, error.code, error.span.line) == (text, "not-in-generation", 5)
    assert complaint in error.message


def test_a_comment_inside_a_rewritten_call_is_kept():
    text = migrated(script("classic", 'x = T.allocate(\n    [4],  # four\n    "int8",\n)'), "0.27")
    assert text.endswith('    # four\n    x = T.alloc_buffer([4], "int8")\n')


def test_long_sums_and_elif_chains_migrate():
    branches = "".join(f"elif n == {each}:\n    x = A[1]\n" for each in range(320))
    text = script("classic", f"y = {' + '.join(['A[0]'] * 1500)}\nif n < 0:\n    A[0] = y\n{branches}")
    assert migrate_text(text, "script.py", "0.27").text.count(": T.let = ") == 321


@pytest.mark.parametrize(
    ("classic", "current"),
    [
        ("import tvm\ntvm.tir.Schedule(f), tvm.tir.Var", "import tvm\ntvm.s_tir.Schedule(f), tvm.tirx.Var"),
        ("import tvm\ntvm.nd.array(a)", "import tvm\ntvm.runtime.tensor(a)"),
        ('schedule.get_block("B")', 'schedule.get_sblock("B")'),
        ("from tvm import relax\nrelax.TensorStructInfo", "from tvm import relax\nrelax.TensorType"),
        ("import tvm.tir.schedule as s", "import tvm.s_tir.schedule as s"),
        ("from tvm.tir import Block as B", "from tvm.s_tir import SBlock as B"),
        ("from tvm import dlight as dl", "from tvm.s_tir import dlight as dl"),
    ],
)
def test_tvms_other_names_move_both_ways(classic, current):
    before, after = f"{IMPORTS['classic']}\n{classic}\n", f"{IMPORTS['0.27']}\n{current}\n"
    assert (migrated(before, "0.27"), migrated(after, "classic")) == (after, before)


@pytest.mark.parametrize(
    ("classic", "current"),
    [
        ("from tvm.tir import Var, Schedule", "from tvm.tirx import Var\nfrom tvm.s_tir import Schedule"),
        (
            "from tvm import tir\ntir.Var, tir.transform.LowerInitBlock()",
            "import tvm\nfrom tvm import tirx as tir\ntir.Var, tvm.s_tir.transform.LowerInitBlock()",
        ),
    ],
)
def test_a_name_that_left_its_module_gets_an_import(classic, current):
    assert migrated(f"{IMPORTS['classic']}\n{classic}\n", "0.27") == f"{IMPORTS['0.27']}\n{current}\n"


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("tvm.tir.BufferRealize", "0.27"),
        ("from tvm.tir import *", "0.27"),
        ("tvm.relax.PrimStructInfo", "0.27"),
        ("tvm.tir.Schedule(f)", "tirx"),
        ("from tvm import te", "tirx"),
    ],
)
def test_a_name_that_the_target_lacks_is_refused(line, target):
    result = migrate_text(f"import tvm\n{IMPORTS['classic']}\n{line}\n", "script.py", target)
    assert result.is_refused and [each.span.line for each in result.diagnostics] == [3]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="an f-string may reuse its quotes from Python 3.12")
def test_an_f_string_with_nested_quotes_hides_no_code():
    body = 'T.block_attr({"a": f"{"#"}", "b": T.exp(A[0], dtype="float32")})'
    assert '{"a": f"{"#"}", "b": T.exp(A[0])}' in migrated(script("classic", body), "0.27")
