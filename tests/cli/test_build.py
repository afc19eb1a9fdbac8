import runpy
import signal
import subprocess
import sys
from pathlib import Path

import tvmscript_tx as tx


def test_the_output_builds_what_the_script_does_without_running_it(cli, script):
    script(new="open('ran', 'w').close()\n")
    assert cli("build", "scale.py").exit_code == 0
    assert not Path("ran").exists()
    tx.assert_structural_equal(runpy.run_path("scale_tx.py")["scale"], tx.load("scale.py").scale)


def test_a_folder_is_mirrored_without_generated_and_plain_files(cli, script):
    script("src/deep/a.py")
    Path("src/plain.py").write_text("@property\ndef f(self): ...\n")
    Path("src/python2.py").write_text("print 'a@b'\n")
    assert cli("build", "src").exit_code == 0
    assert cli("build", "src", "-o", "out").exit_code == 0
    assert [path.as_posix() for path in Path("out").rglob("*.py")] == ["out/deep/a_tx.py"]
    assert Path("out/deep/a_tx.py").read_bytes() == Path("src/deep/a_tx.py").read_bytes()


def test_settings_give_the_defaults(cli, script, configure):
    configure('output = "made"\nspans = false')
    script("src/a.py")
    cli("build")
    assert Path("made/src/a_tx.py").read_text() == cli("build", "src/a.py", "--no-spans", "-o", "-").stdout
    assert Path("made/src/a_tx.py").read_text() != cli("build", "src/a.py", "--spans", "-o", "-").stdout


def test_standard_input_is_printed(cli, script):
    text = script().read_text()
    result = cli("build", "-", "--stdin-filename", "scale.py", input=text)
    assert result.stdout == tx.transpile(text, "scale.py")
    assert not Path("scale_tx.py").exists()


def test_a_wrong_script_is_shown_keeps_its_output_and_stops_no_other(cli, script):
    script()
    cli("build")
    before = Path("scale_tx.py").read_bytes()
    script(old="A[i] * 2.0", new="T.exq(A[i])")
    script("z.py")
    result = cli("build")
    assert result.exit_code == 1
    assert result.stderr.startswith(
        "scale.py:7:16: error[unknown-name]: there is no `T.exq`\n"
        "  7 |         B[i] = T.exq(A[i])\n"
        "    |                ^^^^^\n"
        "  help: did you mean `T.eq`?\n"
    )
    assert Path("scale_tx.py").read_bytes() == before
    assert Path("z_tx.py").exists()


def test_a_file_that_was_not_generated_is_never_overwritten(cli, script):
    script()
    Path("scale_tx.py").write_text("mine = 1\n")
    result = cli("build", "scale.py")
    assert (result.exit_code, Path("scale_tx.py").read_text()) == (2, "mine = 1\n")
    assert "was not generated" in result.stderr


def test_two_scripts_cannot_share_an_output(cli, script):
    result = cli("build", str(script("a/k.py")), str(script("b/k.py")), "-o", "out")
    assert result.exit_code == 2
    assert "would both be built" in result.stderr


def test_check_tells_missing_and_stale_output_and_writes_nothing(cli, script):
    script()
    assert (cli("build", "--check").exit_code, Path("scale_tx.py").exists()) == (1, False)
    cli("build")
    Path("scale_tx.py").write_bytes(Path("scale_tx.py").read_bytes().replace(b"\n", b"\r\n"))
    assert cli("build", "--check").exit_code == 0
    script(old="2.0", new="3.0")
    result = cli("build", "--check")
    assert (result.exit_code, "scale_tx.py is out of date" in result.stderr) == (1, True)


def test_a_cached_build_loads_no_parser_and_no_plugin(cli, script):
    script()
    command = [sys.executable, "-X", "importtime", "-m", "tvmscript_tx", "build", "-o", "-", "scale.py"]
    cold, warm = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert warm.stdout == cold.stdout
    assert not any(name in cold.stderr for name in ("numpy", "llvmlite", "rich"))
    assert not any(name in warm.stderr for name in ("libcst", "dialects", "importlib.metadata"))


def test_watch_rebuilds_after_a_mistake_and_ends_on_ctrl_c(cli, script):
    def edit(new):
        script("draft.txt", "2.0", new).replace("scale.py")

    def wait_for(text):
        assert any(text in line for line in process.stderr)

    script()
    command = [sys.executable, "-m", "tvmscript_tx", "build", "--watch"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for("watching")
            edit("oops")
            wait_for("undefined-name")
            edit("7.5")
            wait_for("wrote")
            process.send_signal(signal.SIGINT)
            assert (process.wait(), process.stderr.read()) == (130, "")
        finally:
            process.kill()
    assert "7.5" in Path("scale_tx.py").read_text()
