"""The JSON of a printed model goes round the parser and the caches, and every tool keeps it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.cli.conftest import cli  # noqa: F401
from tests.loading.printed_models import assert_returns, noise, script
from tvmscript_tx import tvm
from tvmscript_tx.loading.project.config import DEFAULTS
from tvmscript_tx.tools.editor.findings import LiveCheck
from tvmscript_tx.transpiler.format import MAX_FILE_SIZE
from tvmscript_tx.transpiler.literals import cut_literals, restore_literals

LARGE = [noise(MAX_FILE_SIZE // 5), np.int8([1, 2])]
SMALL = [noise(50)]


def test_every_tool_takes_a_file_beyond_the_limit_on_size(cli, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(tmp_path / ".cache"))
    text = script(LARGE).replace("main():", "main(x: R.Any):")
    assert len(text) > MAX_FILE_SIZE
    Path("model.py").write_text(text)
    assert_returns(tx.load("model.py").Module, LARGE)
    assert_returns(tx.parse(text), LARGE)
    for command in (["check"], ["build"], ["build", "--check"], ["migrate", "--to", "classic"]):
        result = cli(*command, "model.py")
        assert result.exit_code == 0, result.output
    assert "R.Object" in Path("model.py").read_text()
    assert_returns(tx.load("model.py").Module, LARGE)
    assert_returns(tx.load("model_tx.py").Module, LARGE)
    [finding] = LiveCheck("model.py").findings(text.replace("return (", "return (oops, "), DEFAULTS)
    assert (finding.code, finding.span.line) == ("undefined-name", text.count("\n"))
    assert sum(each.stat().st_size for each in Path(".cache").rglob("*") if each.is_file()) < 100_000


@pytest.mark.parametrize("stage", ["builder", "ir"])
def test_a_golden_file_has_a_digest_that_follows_the_elements(cli, stage):  # noqa: F811
    Path("model.py").write_text(script([noise(20_000)]))
    assert cli("golden", "model.py", "--stage", stage, "--update").exit_code == 0
    [stored] = Path().rglob(f"*.{stage}")
    assert stored.stat().st_size < 1500
    Path("model.py").write_bytes(script([noise(20_000)]).replace("\n", "\r\n").encode())
    assert cli("golden", "model.py", "--stage", stage).exit_code == 0
    Path("model.py").write_text(script([noise(20_000, seed=1)]))
    assert cli("golden", "model.py", "--stage", stage).exit_code == 1


def test_a_golden_file_that_lists_a_large_constant_still_passes(cli):  # noqa: F811
    source = "@R.function\ndef f():\n    return R.const([0.5] * 17000 + [float('inf'), -LAST])\n"
    Path("f.py").write_text(source.replace("LAST", "1.0"))
    cli("golden", "f.py", "--stage", "ir", "--update")
    [stored] = Path().rglob("*.ir")
    head, _, _ = stored.read_text().partition("R.const(...")
    listed = f'R.const([{"0.5, " * 17000}float("inf"), -1.0], "float32")\n'
    stored.write_text("# tvmscript-tx golden file, format 1\n" + head.partition("\n")[2] + listed)
    assert cli("golden", "f.py", "--stage", "ir").exit_code == 0
    Path("f.py").write_text(source.replace("LAST", "2.0"))
    assert cli("golden", "f.py", "--stage", "ir").exit_code == 1


def test_fixing_a_file_keeps_its_constants(cli):  # noqa: F811
    Path("model.py").write_text(script(SMALL).replace("return (metadata", "return (metadat"))
    cli("check", "--fix", "--unsafe-fixes", "model.py")
    assert Path("model.py").read_text() == script(SMALL)


def test_generated_modules_importers_and_live_decorators_have_the_constants(tmp_path):
    text = script(SMALL)
    (tmp_path / "model.py").write_text(text)
    (tmp_path / "user.py").write_text("from model import Module")
    assert_returns(tx.load(tmp_path / "user.py").Module, SMALL)
    (tmp_path / "made.py").write_text(tx.transpile(text))
    assert_returns(runpy.run_path(tmp_path / "made.py")["Module"], SMALL)
    (tmp_path / "live.py").write_text(text.replace("# from tvm.", "from tvmscript_tx."))
    assert_returns(runpy.run_path(str(tmp_path / "live.py"), {"tvm": tvm})["Module"], SMALL)


def test_a_file_that_ends_among_its_constants_is_refused_at_their_start(tmp_path):
    (tmp_path / "model.py").write_text("\n" + script(LARGE)[: MAX_FILE_SIZE + 1000])
    with pytest.raises(tx.ScriptError, match=r"model\.py:2:\d+: error\[syntax-error\]"):
        tx.load(tmp_path / "model.py")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('a = tvm.ir.load_json("""{\n}""")\nb = tvm.ir.load_json(\n    """{\r\n}"""\n)\n', 2),
        ("text = '''\na = tvm.ir.load_json(\"\"\"{}\"\"\")\n'''\n", 0),
        ('def f():\n    a = tvm.ir.load_json("""{}""")\n', 0),
        ('# a = tvm.ir.load_json("""{}""")\n', 0),
        ('a = tvm.ir.load_json("""{}""")\nb = "<tvmscript-tx took out JSON 0>"\n', 0),
    ],
)
def test_only_real_statements_are_cut_and_they_go_back_unchanged(text, count):
    rest, literals = cut_literals(text.encode())
    assert len(literals) == count and rest.count(b"\n") == text.count("\n")
    assert restore_literals(rest, literals) == text.encode()
    assert cut_literals(text)[0] == rest.decode()
