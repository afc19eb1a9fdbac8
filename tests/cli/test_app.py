import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import click
import pytest

import tvmscript_tx as tx
from tvmscript_tx.cli.output import show_diff
from tvmscript_tx.tools import build as building


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("biuld", "did you mean `build`?"),
        ("kernel.py", "the commands are build, check"),
        ("build missing.py", "no such file"),
        ("build - --check", "needs --stdin-filename"),
        ("build -o out.py", "-o takes a folder"),
        ("run .", "is a folder"),
        ("check --format=x", "concise"),
    ],
)
def test_a_wrong_call_says_what_is_wrong_and_exits_with_2(cli, words, message):
    result = cli(*words.split())
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize("command", ["build", "check"])
def test_finding_no_script_is_said_and_is_no_failure(cli, command):
    Path("plain.py").write_text("x = 1\n")
    result = cli(command)
    assert (result.exit_code, result.stderr) == (0, f"found no script to {command}\n")


def test_a_bug_of_ours_exits_with_3_and_says_so(cli, script, monkeypatch):
    script()
    monkeypatch.setattr(building, "translate_file", None)
    for command in ("build", "check"):
        result = cli(command)
        assert (result.exit_code, "this is a bug in tvmscript-tx" in result.stderr) == (3, True)


def test_a_closed_pipe_ends_the_command_quietly(cli, script):
    script()
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tvmscript_tx", "build", "-o", "-"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("build <&- >&- 2>&-", 0, ""),
        ("build -o - >&-", 2, "error: Bad file descriptor\n"),
        ("build -o - >/dev/full", 2, "error: No space left on device\n"),
        ("--help >/dev/full", 2, "error: No space left on device\n"),
        ("build 2>/dev/full", 2, ""),
    ],
)
def test_a_closed_or_full_stream_is_no_bug(script, words, status, message):
    script()
    done = subprocess.run(
        ["sh", "-c", f'"$0" -m tvmscript_tx {words}', sys.executable], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, message)


def test_a_lack_of_memory_is_no_bug(cli, script, monkeypatch):
    script()
    monkeypatch.setattr(building, "translate_file", lambda *_, **__: bytes(2**62))
    for command in ("build", "check"):
        result = cli(command)
        assert (result.exit_code, result.stderr) == (2, "error: there is not enough memory\n")


def test_a_huge_file_is_refused_without_being_read(cli, script):
    os.truncate(script(), 200_000_000)  # Sparse, so it takes no room.
    for command in ("build", "check", "golden", "migrate --to tirx", "show scale.py"):
        result = cli(*command.split())
        assert (result.exit_code, "larger than 8 MB" in result.output) == (1, True)
    tracemalloc.start()
    try:
        with pytest.raises(tx.ScriptError, match="larger than 8 MB"):
            tx.load("scale.py")
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_the_shell_completes_commands_and_choices(cli):
    def completed(line):
        words = {
            "_TVMSCRIPT_TX_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return cli(env=words, prog_name="tvmscript-tx").stdout.split()

    assert completed("tvmscript-tx b") == ["plain,build", "plain,bench"]
    assert completed("tvmscript-tx show --stage l") == ["plain,lowered", "plain,llvm"]


def test_show_is_plain_in_a_pipe_and_coloured_on_request(cli, script):
    script(new="print('noise')\n")
    plain = cli("show", "scale.py").stdout
    tx.assert_structural_equal(tx.parse(plain), tx.load("scale.py").scale)
    coloured = cli("show", "scale.py", env={"FORCE_COLOR": "1"}).stdout
    assert coloured != plain == click.unstyle(coloured)


@pytest.mark.parametrize(
    ("stage", "text"),
    [
        ("builder", "X.for_("),
        ("scheduled", "def scale("),
        ("lowered", "Mismatched"),
        ("llvm", "fmul"),
        ("asm", ".text"),
    ],
)
def test_show_prints_each_stage(cli, script, stage, text):
    assert text in cli("show", str(script()), "scale", "--stage", stage).stdout


def test_export_writes_an_entry_and_never_over_a_script(cli, script):
    source = script().read_bytes()
    assert cli("export", "scale.py", "-o", "scale.o").exit_code == 0
    assert b"__tvm_ffi_scale" in Path("scale.o").read_bytes()
    for output in (Path("scale.py"), script("other.py")):
        assert cli("export", "scale.py", "-o", str(output)).exit_code == 2
        assert output.read_bytes() == source


def test_plugins_says_who_registered_what_and_names_one_that_fails(cli):
    Path("mine.py").write_text("from tvmscript_tx import registry\n@registry.direct_call\ndef keep(x): ...\n")
    command = [sys.executable, "-m", "tvmscript_tx", "plugins", "--plugin", "mine"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "imported as tvm.script.tirx" in output
    assert output.endswith("mine (named)\n  mine\n    keep: direct call\n")
    result = cli("plugins", "--plugin", "absent")
    assert (result.exit_code, "`absent` failed to load" in result.stderr) == (2, True)


def test_a_diff_shows_a_missing_final_newline(capsys):
    show_diff("a\nb\n", "a\nc", "old", "new")
    assert click.unstyle(capsys.readouterr().out).endswith(" a\n-b\n+c\n\\ No newline at end of file\n")
