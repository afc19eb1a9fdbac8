"""The progress bar, as a terminal shows it."""

import os
import re
import select
import signal
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")

# An instrument holds the compilation up for as long as the test wants: until its input ends.
PROGRAM = """
import select, signal, sys
import tvmscript_tx as tx
from tvmscript_tx import progress
from tvmscript_tx.passes import PassContext, PassInstrument

function = tx.parse('''
@T.prim_func
def clear(A: T.Buffer((4,), "float32")):
    A[0] = 0.0
''')

class Wait(PassInstrument):
    def run_before_pass(self, module, info):
        if info.name != "FlattenBuffer":
            return
        while not select.select([0], [], [], 0.05)[0]:  # An endless wait could miss a signal.
            pass
        if sys.stdin.read():
            sys.exit("failed")

progress.DELAY_SECONDS = float(sys.argv[1])
signal.signal(signal.SIGINT, signal.SIG_DFL if "fatal" in sys.argv else signal.default_int_handler)
try:
    with PassContext(instruments=[Wait()]):
        tx.compile(function)
except KeyboardInterrupt:
    sys.exit("interrupted")
print("rich" in sys.modules)
"""


def start(*words, stderr, term="xterm"):
    command = [sys.executable, "-c", PROGRAM, *words]
    env = {**os.environ, "TERM": term, "FORCE_COLOR": "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=env)


def read(terminal, until=None):
    data = b""
    while not (until and until in data) and select.select([terminal], [], [], 120)[0]:
        try:
            chunk = os.read(terminal, 4096)
        except OSError:  # How Linux says that the other side has closed.
            break
        if not chunk:
            break
        data += chunk
    return data


def screen(data):
    """The lines that are left once the terminal has obeyed the moves and erasures."""
    lines, row = [""], 0
    for part in re.findall(r"\x1b\[[\d;?]*\w|\n|[^\x1b\r\n]+", data.decode()):
        if part == "\n":
            lines, row = [*lines, ""], row + 1
        elif part == "\x1b[1A":
            row -= 1
        elif part == "\x1b[2K":
            lines[row] = ""
        elif not part.startswith("\x1b"):
            lines[row] += part
    return [line for line in lines if line]


@pytest.mark.parametrize(
    ("ending", "status", "left"),
    [("success", 0, []), ("error", 1, ["failed"]), ("ctrl-c", 1, ["interrupted"]), ("fatal", -2, [])],
)
def test_the_bar_shows_and_leaves_nothing_behind(ending, status, left):
    terminal, theirs = pty.openpty()
    with start("0", ending, stderr=theirs) as process:
        os.close(theirs)
        data = read(terminal, until=b"FlattenBuffer")
        assert b"compiling" in data and b"FlattenBuffer" in data
        if ending in ("ctrl-c", "fatal"):
            process.send_signal(signal.SIGINT)
        else:
            process.communicate(b"fail" * (ending == "error"))
        data += read(terminal)
    os.close(terminal)
    assert (process.returncode, screen(data)) == (status, left)
    assert b"\x1b[?25l" not in data  # The cursor was never hidden.


@pytest.mark.parametrize(("delay", "term"), [("600", "xterm"), ("0", "dumb")])
def test_a_short_compilation_or_a_dumb_terminal_gets_nothing_and_imports_nothing(delay, term):
    terminal, theirs = pty.openpty()
    with start(delay, stderr=theirs, term=term) as process:
        os.close(theirs)
        assert (process.communicate()[0].strip(), read(terminal)) == (b"False", b"")
    os.close(terminal)


def test_a_pipe_gets_nothing():
    with start("0", stderr=subprocess.PIPE) as process:
        assert process.communicate() == (b"False\n", b"")
