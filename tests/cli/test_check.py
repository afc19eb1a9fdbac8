import json
from pathlib import Path
from unittest.mock import ANY

import pytest

FACTORY = """\
from tvm.script import tirx as T

def make(n):
    @T.prim_func
    def fill(A: T.Buffer((4,), "int32")):
        for i in range(n):
            A[i] = 0
    return fill
"""


@pytest.fixture
def findings(cli):
    def check(*words, keys=("code", "line"), **options):
        result = cli("check", "--format", "json", *words, **options)
        return [tuple(each.get(key) for key in keys) for each in json.loads(result.stdout)]

    return check


def test_json_lists_every_finding_in_order_whatever_the_script_prints(cli, script):
    script("b.py", "A[i] * 2.0", "T.exq(A[i])\n        B[i] = nothing")
    script("a.py", new="import os; print('noise'); os.write(1, b'noise')\n")
    result = cli("check", "--format", "json")
    first, second = json.loads(result.stdout)
    assert first == {
        "code": "unknown-name",
        "severity": "error",
        "message": "there is no `T.exq`",
        "file": "b.py",
        "line": 7,
        "column": 16,
        "end_line": 7,
        "end_column": 21,
        "help": "did you mean `T.eq`?",
        "notes": [],
        "fix": ANY,
    }
    assert (second["code"], second["line"], result.exit_code) == ("undefined-name", 8, 1)
    assert result.stderr == "checked 2 scripts: 2 errors, 0 warnings\n"


def test_only_scripts_are_run_and_with_static_not_even_those(cli, script):
    script(new="open('script ran', 'w').close()\n")
    Path("setup.py").write_text("open('setup ran', 'w').close()  # a@b\n")
    assert cli("check", "--static").exit_code == 0
    assert list(Path().glob("* ran")) == []
    assert cli("check", ".", "setup.py").exit_code == 0
    assert list(Path().glob("* ran")) == [Path("script ran")]


def test_warnings_fail_only_when_strict(cli, script, configure):
    script(old="range(4)", new="range(5)")
    assert [cli("check", *words).exit_code for words in ([], ["--strict"])] == [0, 1]
    configure("strict = true")
    assert [cli("check", *words).exit_code for words in ([], ["--no-strict"])] == [1, 0]
    assert cli("check", "--ignore", "unbuilt,buffer-overrun").exit_code == 0


@pytest.mark.parametrize(
    ("ending", "is_silent"),
    [
        ("  # tx: ignore", True),
        ("  # why not # tx: ignore[unbuilt, buffer-overrun]", True),
        ("  # tx: ignore[unbuilt, unused-ignore]", False),
        (' * len("# tx: ignore")', False),
    ],
)
def test_a_comment_silences_its_line(script, findings, ending, is_silent):
    script(old="A[i] * 2.0", new=f"A[i + 1]{ending}")
    assert findings() == ([] if is_silent else [("buffer-overrun", 7)])


def test_a_factory_is_unbuilt_until_an_instance_is_listed(cli, findings, configure):
    Path("k.py").write_text(FACTORY)
    assert findings() == [("unbuilt", 4)]
    configure('instances = {"k.py" = ["make(4)", "make(5)", "make(None)"]}')
    assert [line for _, line in findings()] == [6, 7]
    configure('instances = {"k.py" = ["maek(4)"]}')
    result = cli("check")
    assert (result.exit_code, "did you mean `make`" in result.stderr) == (2, True)


def test_a_script_that_kills_its_process_is_named_and_stops_no_other(script, findings):
    script("a.py", new="import os; os._exit(7)\n")
    script("b.py", "A[i] *", "A[i + 1] *")
    assert findings(keys=("file", "code")) == [("a.py", "python-error"), ("b.py", "buffer-overrun")]


def test_a_notebook_is_reported_by_cell(cli, script, findings):
    imports, function = script("x.txt", "A[i] *", "A[i + 1] *").read_text().split("\n\n\n")
    sources = [f"%pip install tvm\n{imports}", "def broken(:", f"%%time\n{function}"]
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    Path("n.ipynb").write_text(json.dumps({"cells": [{"cell_type": "markdown", "source": "# @"}, *cells]}))
    assert findings(keys=("code", "cell", "line")) == [("syntax-error", 3, 1), ("buffer-overrun", 4, 5)]
    output = cli("check").stdout
    assert "n.ipynb:cell 4:5:" in output
    assert "  1 | def broken(:" in output


def test_standard_input_is_what_is_checked_and_shown(cli, script):
    text = script().read_text().replace("2.0", "typed")
    result = cli("check", "-", "--stdin-filename", "scale.py", input=text)
    assert "  7 |         B[i] = A[i] * typed" in result.stdout


def test_an_unreadable_file_outranks_findings(cli, script):
    script(old="2.0", new="oops")
    Path("n.ipynb").write_text("{")
    result = cli("check", "--format", "concise")
    assert result.stdout == "scale.py:7:23: error[undefined-name]: `oops` is not defined\n"
    assert (result.exit_code, "n.ipynb: not a notebook" in result.stderr) == (2, True)


def test_a_file_in_the_wrong_encoding_is_not_passed_over(script, findings):
    script().write_text(script().read_text(), "utf-16")
    assert findings() == [("bad-encoding", 1)]


def test_github_gets_one_line_for_each_finding_whatever_it_says(cli, script):
    script("a,b.py", new="raise ValueError('100%\\n::error::forged')\n")
    [line] = cli("check", "--format", "github").stdout.splitlines()
    assert line.startswith("::error title=python-error,file=a%2Cb.py,line=1,")
    assert "100%25%0A" in line


def test_the_users_text_cannot_command_a_terminal_or_a_runner(cli, script):
    script("::error::[red].py", new="raise ValueError('\\x1b[2J\\n::stop-commands::x ##[error]')\n")
    output = cli("check").stdout
    assert "[red].py" in output
    assert not any(line.lstrip().startswith("::") for line in output.splitlines())
    assert "\x1b" not in output
    assert "##[" not in output
    output = cli("check", "--format", "json").stdout
    assert "##[" not in output and "##[error]" in json.loads(output)[0]["message"]


def test_the_mark_stays_under_its_span_in_a_long_line_of_wide_characters(cli, script):
    script(old="2.0", new="1.0 + " * 40 + 'len("漢字") + oops' + " + 1.0" * 40)
    _, line, marks, *_ = cli("check").stdout.splitlines()
    assert len(line) < 130
    assert marks.index("^^^^") == line.index("oops") + len("漢字")
