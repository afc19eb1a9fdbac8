"""Applies the fixes of findings, and checks again, until none is left."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.storage import write_atomically
from tvmscript_tx.tools.check import Report, check_files
from tvmscript_tx.tools.edits import apply_edits, choose_edits, is_verbatim
from tvmscript_tx.transpiler.literals import cut_literals, restore_literals

MAX_PASSES = 25
"""One fix may uncover another, or wait for one that it overlaps."""


class Fixed(NamedTuple):
    """One file's bytes before and after, which are not yet written."""

    old: bytes
    new: bytes
    fixes: int
    report: Report
    """What is left in `new`."""


def fix_files(
    files: Sequence[SourceFile], workers: int | None = None, *, unsafe: bool = False
) -> Iterator[tuple[int, Fixed]]:
    """Each file's index and outcome, as it is done."""
    pending: dict[int, Fixed] = {}
    for index, file in enumerate(files):
        try:
            pending[index] = Fixed(data := file.read(), data, 0, Report())
        except InputError as error:
            yield index, Fixed(b"", b"", 0, Report(failure=str(error)))
    accepted: dict[int, Fixed] = {}
    for remaining in reversed(range(MAX_PASSES)):
        batch, pending = list(pending.items()), {}
        versions = [files[index]._replace(content=fixed.new) for index, fixed in batch]
        for position, report in check_files(versions, workers) if batch else ():
            index, fixed = batch[position]
            if index in accepted and _is_worse(report, accepted[index].report):
                yield index, accepted[index]
                continue
            accepted[index] = fixed = fixed._replace(report=report)
            try:
                following = _apply_fixes(fixed, unsafe) if remaining else fixed
            except InputError as error:
                following = fixed._replace(report=report._replace(failure=str(error)))
            if following.new == fixed.new:
                yield index, following
            else:
                pending[index] = following


def _apply_fixes(fixed: Fixed, unsafe: bool) -> Fixed:
    if (document := fixed.report.document) is None:
        return fixed
    data, literals = cut_literals(fixed.new)
    fixes = [each.fix for each in fixed.report.diagnostics if each.fix and (unsafe or each.fix.is_safe)]
    edits, count = choose_edits((fix for fix in fixes if is_verbatim(fix, data, document)), document.name)
    if not edits:
        return fixed
    return fixed._replace(
        new=restore_literals(apply_edits(data, document, edits), literals), fixes=fixed.fixes + count
    )


def _is_worse(after: Report, before: Report) -> bool:
    """Whether edits have broken the syntax or a name. Mending the syntax may uncover anything."""

    def count(report: Report, code: str) -> int:
        return sum(each.code == code for each in report.diagnostics)

    if after.failure is not None:
        return True
    if count(before, "syntax-error"):
        return False
    return any(count(after, code) > count(before, code) for code in ("syntax-error", "undefined-name"))


def save(file: SourceFile, fixed: Fixed) -> None:
    """Write the fixed file, unless it has changed since it was read. Raises `InputError`."""
    if file.read() != fixed.old:
        raise InputError(f"{file.path} changed while it was being checked, so it was not fixed")
    try:
        write_atomically(file.path, fixed.new)
    except OSError as error:
        raise InputError(f"{file.path} was not fixed: {error.strerror}") from error
