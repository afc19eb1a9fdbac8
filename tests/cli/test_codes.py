"""The table of codes, the source and docs/diagnostics.md agree, and every example there gives its code."""

import re
from pathlib import Path

import pytest

import tvmscript_tx
from tvmscript_tx import diagnostics
from tvmscript_tx.diagnostics import CODES

PAGE = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text(encoding="utf-8")
IMPORTS = re.search(r"```py\n(.*?)```", PAGE, re.DOTALL)[1]
EXAMPLES = dict(re.findall(r"^### (\S+)\n.*?```py\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("code", sorted(CODES))
def test_the_example_of_a_code_gives_it_at_the_marked_line(cli, code):
    text = EXAMPLES[code] if " import " in EXAMPLES[code] else IMPORTS + EXAMPLES[code]
    Path("example.py").write_text(text)
    command = re.search(r"^# tvmscript-tx (.*)", text, re.MULTILINE)
    output = cli(*(command[1].split() if command else ["check"]), "example.py").output
    [marked] = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("# here")]
    found = re.findall(r"^example\.py:(\d+):\d+: \w+\[(.+?)\]", output, re.MULTILINE)
    assert found == [(str(marked), code)], output


def test_the_page_has_an_entry_for_each_code_and_no_other():
    assert sorted(re.findall(r"^### (.+)", PAGE, re.MULTILINE)) == sorted(CODES)


def test_the_table_lists_exactly_the_codes_in_the_source():
    files = Path(tvmscript_tx.__file__).parent.rglob("*.py")
    source = "".join(file.read_text("utf-8") for file in files if file != Path(diagnostics.__file__))
    given = r'(?:\b(?:Mistake|Diagnostic|error|warn|_?refusal)\(\s*|\bcode(?:=|: str = | [!=]= ))"([a-z-]+)"'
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
