"""Runs `check` on a saved file in another process, so that a script can neither hang nor harm the server."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from tvmscript_tx.diagnostics import Diagnostic, Edit, Fix, Note, Span
from tvmscript_tx.errors import InputError


class _Place(TypedDict):
    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class _Note(_Place):
    message: str


class _Edit(_Place):
    text: str


class _Fix(TypedDict):
    title: str
    safe: bool
    edits: list[_Edit]


class _Finding(_Note):
    code: str
    severity: Literal["error", "warning"]
    help: str | None
    notes: list[_Note]
    fix: _Fix | None


async def full_check(path: Path, root: Path, plugins: Iterable[str], seconds: float) -> list[Diagnostic]:
    """Every finding. Raises `InputError` if the check fails or takes longer than `seconds`."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tvmscript_tx", "check", "--format=json"),
        *(f"--plugin={plugin}" for plugin in plugins),
        path,
        cwd=root,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        output, complaints = await asyncio.wait_for(process.communicate(), seconds)
    except asyncio.TimeoutError:
        raise InputError(f"running {path.name} took more than {seconds:g} s, so it was stopped") from None
    finally:
        if process.returncode is None:
            _end(process)
    if process.returncode not in (0, 1) or not output:
        raise InputError(f"{path.name} could not be checked: {complaints.decode(errors='replace').strip()}")
    findings: list[_Finding] = json.loads(output)
    return [_diagnostic(finding, root) for finding in findings]


def _end(process: asyncio.subprocess.Process) -> None:
    """The script runs in a child of the process, and may have started others."""
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _diagnostic(finding: _Finding, root: Path) -> Diagnostic:
    def span(at: _Place) -> Span:
        return Span(str(root / at["file"]), at["line"], at["column"], at["end_line"], at["end_column"])

    notes = tuple(Note(note["message"], span(note)) for note in finding["notes"])
    fix = None
    if (given := finding["fix"]) is not None:
        edits = tuple(Edit(None, edit["text"], span(edit)) for edit in given["edits"])
        fix = Fix(given["title"], edits, given["safe"])
    return Diagnostic(
        finding["code"], finding["message"], span(finding), finding["help"], notes, finding["severity"], fix
    )
