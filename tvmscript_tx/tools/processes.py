"""Runs jobs on all cores, each in a process of its own, so that no script can disturb another."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, TypeVar

from tvmscript_tx.target.host import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")


class Died(NamedTuple):
    """Stands for the result of a job whose process ended without giving one."""

    status: int | None

    def __str__(self) -> str:
        if self.status is not None and self.status < 0:
            return f"was killed: {signal.strsignal(-self.status)}"
        return f"exited with status {self.status}"


class _Raised(NamedTuple):
    error: Exception


def import_what_scripts_need() -> None:
    """Import once, before forking, what each process would otherwise import to build a script."""
    from tvmscript_tx.dialects.paths import REGISTERED

    for module in ("transpiler.files", "loading.scripts", "analysis.verify", "analysis.warnings"):
        import_module(f"tvmscript_tx.{module}")
    for dialect in dict.fromkeys(entry.target for entry in REGISTERED if entry.letter):
        dir(import_module(dialect))  # Listing a dialect's names loads the tables that it would load on use.


def run_isolated(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None = None
) -> Iterator[tuple[int, Result | Died]]:
    """Yield each job's index and result as it finishes. A bug in `work` is a `RuntimeError` here.

    Processes are forked where the system can, so import beforehand what every job needs.
    """
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("fork") if can_fork else multiprocessing.get_context("spawn")
    waiting = deque(enumerate(jobs))
    running: dict[Connection[None, Result | _Raised], tuple[int, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (workers or usable_cores()):
                index, job = waiting.popleft()
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_serve, args=(work, job, sender))
                process.start()
                sender.close()
                running[receiver] = (index, process)
            ready = wait(list(running))
            for finished in [receiver for receiver in running if receiver in ready]:
                yield running[finished][0], _collect(finished, running.pop(finished)[1])
    finally:
        for _, unfinished in running.values():
            unfinished.kill()
            unfinished.join()


def _serve(work: Callable[[Job], Result], job: Job, sender: Connection[Result | _Raised, None]) -> None:
    gc.freeze()  # Or the collector would touch, and so copy, every page that is shared with the parent.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        sender.send(work(job))
    except (MemoryError, OSError) as error:  # The machine's faults, which the caller may want to tell apart.
        sender.send(_Raised(error))
    except Exception:
        sender.send(_Raised(RuntimeError(f"a worker failed:\n{traceback.format_exc()}")))
    os._exit(0)  # Without waiting for threads that a script has started.


def _collect(receiver: Connection[None, Result | _Raised], process: BaseProcess) -> Result | Died:
    with receiver:
        try:
            answer = receiver.recv()
        except EOFError:
            process.join()
            return Died(process.exitcode)
    process.join()
    if isinstance(answer, _Raised):
        raise answer.error
    return answer
