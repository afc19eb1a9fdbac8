"""LLVM's services, without LLVM in the user's process where that can be avoided.

Its library takes 70 MB and a tenth of a second to load, and ends the process when it fails. So where
`elf` can link, code is compiled in a `worker` process. Elsewhere `binding` does both jobs in this one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import Protocol

import llvmlite

from tvmscript_tx.runtime.llvm import elf
from tvmscript_tx.runtime.llvm.jobs import Form, Host, Job

__all__ = [
    "Form",
    "Host",
    "Job",
    "Linked",
    "host",
    "identity",
    "link",
    "prepare",
    "translate",
    "translate_all",
]

_PROCESSOR_FACTS = ("vendor_id", "cpu family", "model", "flags")


class Linked(Protocol):
    """Object code in this process's memory. It is unmapped when this object is collected."""

    addresses: dict[str, int]


def prepare() -> None:
    """Start loading LLVM on another core, for a job that will follow."""
    if elf.RUNS_HERE:
        from tvmscript_tx.runtime.llvm import worker

        worker.start()


@cache
def host() -> Host:
    answer = _ask([])
    assert isinstance(answer, Host)
    return answer


def translate(job: Job) -> bytes:
    """The optimised module, in the form that the job asks for."""
    return translate_all([job])[0]


def translate_all(jobs: list[Job]) -> list[bytes]:
    """A worker does the jobs at the same time."""
    answer = _ask(jobs)
    assert isinstance(answer, list)
    return answer


def link(code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> Linked:
    """Map an object file. A name that `imports` lacks is looked for in the process."""
    if elf.RUNS_HERE:
        with suppress(elf.Unsupported):
            return elf.Linked(code, imports, exports)
    from tvmscript_tx.runtime.llvm import binding

    return binding.Linked(code, imports, exports)


@cache
def identity() -> str:
    """Differs wherever the same job could give other code for this machine."""
    return f"llvmlite {llvmlite.__version__} {_processor() or host()}"


def _processor() -> list[str]:
    """What the kernel says of the first core, which spares us asking LLVM."""
    if elf.RUNS_HERE:
        with suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
            lines = takewhile(str.strip, file)
            facts = [line for line in lines if line.partition(":")[0].strip() in _PROCESSOR_FACTS]
            if len(facts) == len(_PROCESSOR_FACTS):
                return facts
    return []


def _ask(jobs: list[Job]) -> Host | list[bytes]:
    if elf.RUNS_HERE:
        from tvmscript_tx.runtime.llvm import worker

        with suppress(worker.Unavailable):
            return worker.ask(jobs)
    from tvmscript_tx.runtime.llvm import binding

    return binding.answer(jobs)
