"""A child process that holds LLVM and answers jobs. It ends with its parent, or when long idle."""

from __future__ import annotations

import atexit
import fcntl
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import llvmlite

import tvmscript_tx
from tvmscript_tx.runtime.llvm.jobs import Host, Job

IDLE_SECONDS = 10.0

# It sees only the standard library and the two packages. If it cannot start it says nothing, for
# the parent then does the work.
_PROGRAM = """
import sys
sys.stderr = None
sys.path = [folder for folder in sys.path if folder] + sys.argv[2:]
from tvmscript_tx.runtime.llvm.worker import serve
serve(float(sys.argv[1]))
"""


class Unavailable(Exception):
    """No worker can be started from this process."""


class _Gone(Exception):
    """The worker ended without answering."""


class _Worker:
    def __init__(self) -> None:
        # In a frozen or embedding application, `sys.executable` is that application.
        if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.startswith("python"):
            raise Unavailable
        folders = [str(Path(package.__path__[0]).parent) for package in (tvmscript_tx, llvmlite)]
        command = [sys.executable, "-S", "-c", _PROGRAM, str(IDLE_SECONDS), *folders]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        try:
            ours, theirs = socket.socketpair()  # Unlike a pipe, it can be written to without SIGPIPE.
            with ours, theirs:
                # A session of its own keeps Ctrl-C for the parent.
                self.process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=environment,
                    cwd="/",  # Ours may have been deleted.
                    start_new_session=True,
                )
                # Where a standard stream is closed, what is printed to its number must not pass for a job.
                self._channel = socket.socket(fileno=fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, 3))
        except OSError:
            raise Unavailable from None
        self._channel.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
        self._identity = os.fstat(self._channel.fileno())

    def is_usable(self) -> bool:
        return self.process.poll() is None and self._has_channel()

    def _has_channel(self) -> bool:
        """False if the program has closed all descriptors, as daemons do: the number may be a file's now."""
        try:
            return os.path.samestat(os.fstat(self._channel.fileno()), self._identity)
        except OSError:
            return False

    def exchange(self, jobs: list[Job]) -> Host | list[bytes] | Exception:
        try:
            self._channel.sendall(pickle.dumps(jobs), socket.MSG_NOSIGNAL)
            with self._channel.makefile("rb") as answers:
                answer: Host | list[bytes] | Exception = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise _Gone from None
        return answer

    def stop(self) -> None:
        """Safe in the child of a fork too: `kill` first finds that the process is not ours."""
        self.process.kill()
        self.process.wait()
        if self._has_channel():
            self._channel.close()
        else:
            self._channel.detach()


_LOCK = threading.RLock()
_current: _Worker | None = None
_unavailable = False


def start() -> None:
    """Start a worker unless there is one, without waiting for it."""
    with _LOCK, suppress(Unavailable):
        _running()


def ask(jobs: list[Job]) -> Host | list[bytes]:
    """What `binding.answer` gives or raises in the worker."""
    with _LOCK:
        try:
            answer = _exchange(jobs)
        except _Gone:  # It may have left, idle, just as the job was sent.
            _check_a_new_worker()
            try:
                answer = _exchange(jobs)
            except _Gone:
                raise RuntimeError("LLVM's process died: it ran out of memory, or met a bug") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _check_a_new_worker() -> None:
    global _unavailable
    try:
        _exchange([])
    except _Gone:
        _unavailable = True
        raise Unavailable from None


def _exchange(jobs: list[Job]) -> Host | list[bytes] | Exception:
    try:
        return _running().exchange(jobs)
    except BaseException:  # Also on Ctrl-C, or the next job would get this one's answer.
        _stop()
        raise


def _running() -> _Worker:
    global _current
    if _unavailable:
        raise Unavailable
    if _current is not None and not _current.is_usable():
        _stop()
    if _current is None:
        _current = _Worker()
    return _current


def _stop() -> None:
    global _current
    stopping, _current = _current, None
    if stopping is not None:
        stopping.stop()


def _stop_unless_busy() -> None:
    """A daemon thread may be waiting for an answer. The worker then ends when its socket closes."""
    if _LOCK.acquire(blocking=False):
        _stop()
        _LOCK.release()


def _forget_in_child() -> None:
    _stop()
    _LOCK.release()


atexit.register(_stop_unless_busy)
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_forget_in_child)


def serve(idle_seconds: float) -> None:
    """The worker's side: answer each job on the socket that is its standard input."""
    _answer([])  # Loads LLVM while the parent is busy.
    os.set_blocking(0, True)
    requests, answers = os.fdopen(0, "rb"), os.fdopen(0, "wb", closefd=False)
    while select.select([requests], [], [], idle_seconds)[0] and requests.peek(1):
        pickle.dump(_answer(pickle.load(requests)), answers)
        answers.flush()


def _answer(jobs: list[Job]) -> Host | list[bytes] | Exception:
    """Of several jobs, a fork does all but the first. If it dies, this process does too."""
    from tvmscript_tx.runtime.llvm import binding

    if len(jobs) < 2:
        try:
            return binding.answer(jobs)
        except Exception as error:
            return error
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.dup2(1, 0)  # It lets go of the socket, or the worker's death would go unnoticed.
            os.close(reading)
            with open(writing, "wb") as file:
                pickle.dump(_answer(jobs[1:]), file)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as file:
        first, others = _answer(jobs[:1]), pickle.load(file)
    os.waitpid(child, 0)
    if isinstance(first, list) and isinstance(others, list):
        return first + others
    return others if isinstance(first, list) else first
