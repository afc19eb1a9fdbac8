"""The table of codes, the source and the codes' pages agree, and every example there gives its code."""

import re
import runpy
from pathlib import Path

import pytest

import tvmscript_tx
from tvmscript_tx import diagnostics
from tvmscript_tx.diagnostics import CODES
from tvmscript_tx.tools.explain import read_pages

ROOT = Path(__file__).parents[2]


def findings_of(cli, text):
    Path("example.py").write_text(text)
    command = re.search(r"^# tvmscript-tx (.*)", text, re.MULTILINE)
    result = cli(*(command[1].split() if command else ["check"]), "example.py")
    return re.findall(r"^example\.py:(\d+):\d+: \w+\[(.+?)\]", result.output, re.MULTILINE), result


@pytest.mark.parametrize("code", sorted(CODES))
def test_the_example_of_a_code_gives_it_at_the_marked_line_until_it_is_mended(cli, code):
    page = read_pages()[code]
    [marked] = [number for number, line in enumerate(page.example.splitlines(), 1) if line.endswith("# here")]
    found, result = findings_of(cli, page.example)
    assert found == [(str(marked), code)], result.output
    if page.remedy:
        lines = page.remedy.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        unmarked = page.example.replace("  # here", "")
        assert old in unmarked
        found, result = findings_of(cli, unmarked.replace(old, new, 1))
        assert (found, result.exit_code) == ([], 0), result.output


def test_there_is_a_page_for_each_code_and_no_other():
    assert sorted(read_pages()) == sorted(CODES)


def test_the_manual_is_written_from_those_pages():
    written = runpy.run_path(str(ROOT / "scripts" / "diagnostics_reference.py"))["page"]()
    assert (ROOT / "docs" / "diagnostics.md").read_text("utf-8") == written, "run that script"


def test_explain_prints_one_page_or_lists_them_all(cli):
    page = cli("explain", "out-of-scope").stdout
    assert page.startswith("out-of-scope\n") and "A[0] = i  # here" in page and "+    A[0] = 3" in page
    assert "](" not in cli("explain", "needs-tvm").stdout
    assert cli("explain", "error[Out_Of_Scope]").stdout == page
    assert {line.split()[0] for line in cli("explain").stdout.splitlines()[1:]} == CODES
    wrong = cli("explain", "unbilt")
    assert wrong.exit_code == 2 and "did you mean `unbuilt`?" in wrong.stderr


def test_the_table_lists_exactly_the_codes_in_the_source():
    files = Path(tvmscript_tx.__file__).parent.rglob("*.py")
    source = "".join(file.read_text("utf-8") for file in files if file != Path(diagnostics.__file__))
    makers = "Mistake|Diagnostic|error|warn|warning|_?refusal"
    given = rf'(?:\b(?:{makers})\(\s*|\bcode(?:=|: str = | [!=]= ))"([a-z-]+)"'
    assert set(re.findall(given, source)) - CODES == set()
    assert {code for code in CODES if f'"{code}"' not in source} == set()


def test_a_misspelt_code_in_a_flag_or_a_setting_is_a_wrong_call(cli, script, configure):
    script()
    by_flag = cli("check", "--ignore", "unbuilt,unbilt")
    configure('ignore = ["unbilt"]')
    for result in (by_flag, cli("check")):
        assert result.exit_code == 2
        assert "there is no code `unbilt`; did you mean `unbuilt`?" in result.stderr


def test_a_plugins_own_code_can_be_silenced_in_every_way(cli, script, configure):
    warning = 'from tvmscript_tx.builder import warn\nslow = lambda: warn("mine.slow", "slow", None) or 2.0\n'
    file = script(old="2.0", new="slow()")
    file.write_text(warning + file.read_text())
    assert "warning[mine.slow]" in cli("check").stdout
    assert cli("check", "--strict", "--ignore", "mine.slow").exit_code == 0
    configure('ignore = ["mine.slow"]')
    assert cli("check", "--strict").exit_code == 0
    configure("")
    file.write_text(file.read_text().replace("slow()", "slow()  # tx: ignore[mine.slow]"))
    assert cli("check", "--strict").exit_code == 0
