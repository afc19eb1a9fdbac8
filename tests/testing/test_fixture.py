import os
import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tvmscript_tx.testing import Golden, _file_name

SCRIPT = """\
from tvm.script import tirx as T

@T.prim_func
def fill(A: T.Buffer((4,), "int32")):
    A[0] = 1
"""
TESTS = """\
import pytest
import tvmscript_tx as tx

def test_file(tx_golden):
    tx_golden.script("fill.py", "ir")

@pytest.mark.parametrize("case", ["a/b", "a:b"])
def test_ir(tx_golden, case):
    tx_golden.ir(tx.load("fill.py").fill)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "fill.py").write_text(SCRIPT)
    return tmp_path


def test_pytest_writes_on_request_and_then_shows_each_change(project):
    def run(*options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tvmscript_tx.testing.plugin", *options]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True).stdout

    (project / "test_fill.py").write_text(TESTS)
    assert "3 passed" in run("--tx-update-golden")
    assert (project / "golden/fill.py.ir").is_file()
    assert len(list(project.glob("golden/test_fill.py.tests/*"))) == 2
    (project / "fill.py").write_text(SCRIPT.replace("= 1", "= 22"))
    output = run()
    assert "3 failed" in output and "+    A[0] = 22" in output


def test_a_missing_file_fails_until_it_is_written(project):
    with pytest.raises(AssertionError, match="is missing"):
        Golden(project / "test_fill.py", "test").script("fill.py")
    Golden(project / "test_fill.py", "test", update=True).script("fill.py")
    Golden(project / "test_fill.py", "test").script("fill.py")


def test_two_comparisons_in_one_test_cannot_share_a_file(project):
    golden = Golden(project / "test_fill.py", "test", update=True)
    golden.ir(tx.parse(SCRIPT))
    golden.ir(tx.parse(SCRIPT), "second")
    with pytest.raises(ValueError, match="its own `name`"):
        golden.ir(tx.parse(SCRIPT))


def test_a_title_keeps_the_name_that_its_file_was_stored_under():
    assert _file_name("test_a[x/y]") == "test_a[x_y]-cac1dcd2"
