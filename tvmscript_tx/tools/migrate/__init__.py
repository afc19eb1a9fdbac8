"""Respells scripts for another generation of TVMScript, without running them."""

from __future__ import annotations

import re
from tokenize import detect_encoding
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, ScriptError
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import config_for
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.loading.project.notebooks import is_notebook
from tvmscript_tx.tools.migrate.notebook import migrate_notebook
from tvmscript_tx.tools.migrate.pipeline import Migrated, migrate_text
from tvmscript_tx.transpiler.format import is_generated
from tvmscript_tx.transpiler.literals import Literal, cut_literals, restore_literals
from tvmscript_tx.transpiler.text import decode

_MAY_HOLD_SCRIPTS = re.compile(rb"\btvm(_tirx|script_tx)?\b|@[TIR]\.")


class Migration(NamedTuple):
    """A file's text before and after."""

    old: str
    new: Migrated
    encoding: str
    literals: tuple[Literal, ...] = ()
    """The constants of a printed model, which both texts leave out."""

    @property
    def changes(self) -> bool:
        return self.new.text != self.old

    @property
    def data(self) -> bytes:
        return restore_literals(self.new.text.encode(self.encoding), self.literals)


def _leave_alone(data: bytes, diagnostics: tuple[Diagnostic, ...] = ()) -> Migration:
    text = data.decode("latin-1")  # Gives any bytes back as they were.
    return Migration(text, Migrated(text, diagnostics), "latin-1")


def migrate(file: SourceFile, target: str) -> Migration:
    """What a script or a notebook becomes in the generation `target`. Nothing is written.

    Raises `InputError` if the file cannot be read, or if the settings would misread the result.
    """
    data, literals = cut_literals(file.read())
    return _migrate_data(data, file, target)._replace(literals=literals)


def _migrate_data(data: bytes, file: SourceFile, target: str) -> Migration:
    if is_generated(data) or not _MAY_HOLD_SCRIPTS.search(data.replace(b"\0", b"")):  # It may be UTF-16.
        return _leave_alone(data)
    try:
        if not is_notebook(file.path):  # A notebook's outputs may take it past a script's limit.
            decode(data, str(file.path))
    except ScriptError as error:
        return _leave_alone(data, error.diagnostics)
    settings = config_for(file.path)
    if settings.generation not in (None, target):
        raise InputError(
            f"{settings.root / 'pyproject.toml'} reads every script as {settings.generation}; "
            f'set `generation = "{target}"` there, '
            f"then migrate once with `--generation {settings.generation}`"
        )
    try:
        encoding, _ = detect_encoding(iter(data.splitlines(keepends=True)).__next__)
        text = data.decode(encoding)
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise InputError(f"{file.path}: the text cannot be decoded; save it as UTF-8") from error
    rewrite = migrate_notebook if is_notebook(file.path) else migrate_text
    return Migration(text, rewrite(text, str(file.path), target, file.config.generation), encoding)
