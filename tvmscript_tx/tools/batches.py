"""Works on the files of several projects, with no project's plugins registered for another's files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.files import SourceFile

Result = TypeVar("Result")


def map_by_project(
    work: Callable[[SourceFile], Result], files: Sequence[SourceFile]
) -> Iterator[tuple[SourceFile, Result | InputError]]:
    """Each file with its result, in order. A project that names plugins gets a process of its own."""
    for config, group in groupby(files, key=lambda file: file.config):
        batch = list(group)
        if not config.plugins:
            yield from ((file, _attempt(work, file)) for file in batch)
            continue
        from tvmscript_tx.tools.processes import Died, run_isolated

        [(_, results)] = run_isolated(partial(_attempt_all, work), [batch])
        if isinstance(results, Died):
            failure = InputError(f"{config.root}: the process that had loaded its plugins {results}")
            results = [failure for _ in batch]
        yield from zip(batch, results, strict=True)


def _attempt(work: Callable[[SourceFile], Result], file: SourceFile) -> Result | InputError:
    try:
        return work(file)
    except InputError as error:
        return error


def _attempt_all(
    work: Callable[[SourceFile], Result], files: Sequence[SourceFile]
) -> list[Result | InputError]:
    return [_attempt(work, file) for file in files]
