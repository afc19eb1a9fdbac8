"""Source positions, errors and warnings as data. Only the CLI and the language server render them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

__all__ = ["Diagnostic", "Edit", "Fix", "Mistake", "Note", "ScriptError", "ScriptWarning", "Span"]

CODES = frozenset({
    # The text
    "bad-encoding", "syntax-error", "unsupported-syntax", "limit-exceeded", "damaged-data",
    # Names
    "undefined-name", "unknown-name", "unknown-dtype", "out-of-scope", "cannot-assign", "unbound-variable",
    "lost-assignment",
    # Values
    "bad-annotation", "wrong-arguments", "wrong-count", "wrong-indices", "type-mismatch", "shape-mismatch",
    "vector-lanes", "literal-range", "division-by-zero", "out-of-bounds", "not-constant",
    # Structure
    "misplaced", "duplicate", "ill-formed", "missing-return", "branch-mismatch", "impure-call",
    "unused-value",
    # The Python around a script
    "python-error", "static-assert", "host-mutation", "needs-tvm",
    # Compiling, printing and migrating
    "cannot-compile", "unknown-symbol", "not-in-generation", "unprintable",
    # Warnings
    "buffer-overrun", "empty-loop", "short-loop", "wrong-index", "undeclared-access", "axis-range",
    "wrong-axis-kind", "init-without-reduction", "overwritten-result", "wrong-accumulator", "wrong-identity",
    "truncated-float", "parallel-race", "vector-race", "never-written", "read-before-write", "unused-result",
    "unused-variable", "unused-parameter", "print-while-building",
    "unbuilt", "changed-signature", "unknown-code", "unused-ignore", "made-nan",
})  # fmt: skip
"""Every code of ours. None is ever removed or given another meaning. A plugin's own codes have a dot."""


NOTEBOOK_CELLS: dict[str, list[tuple[int, int]]] = {}
"""For each notebook that has been read, by its absolute path: every code cell's first line and number."""


class Span(NamedTuple):
    """A stretch of a file. Lines and columns count from 1, in characters; the end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.file_and_line}:{self.column}"

    @property
    def file_and_line(self) -> str:
        """`file:line`; in a notebook, whose lines count through all its code, `file:cell N:line`."""
        for start, number in reversed(
            NOTEBOOK_CELLS.get(os.path.abspath(self.file), ()) if NOTEBOOK_CELLS else ()
        ):
            if start <= self.line:
                return f"{self.file}:cell {number}:{self.line - start + 1}"
        return f"{self.file}:{self.line}"


NOWHERE = Span("<unknown>", 1, 1, 1, 1)
"""The position reported for IR that was built by hand or without spans."""


class Note(NamedTuple):
    """A second place that explains a diagnostic, such as a definition or a macro's call."""

    message: str
    span: Span


class Edit(NamedTuple):
    """Replaces the code `old` in `span` with `new`. Its maker needs no source text: the tools look it up."""

    old: str | None
    """Matched by tokens, whatever the blanks and quotes. None is all of the span, which may be empty."""

    new: str
    """Lines after the first are indented as the line on which the edit starts."""

    span: Span | None = None
    """By default, the diagnostic's."""

    every: bool = False
    """Whether `old` may occur several times, and is then replaced each time."""


class Fix(NamedTuple):
    """Edits that together mend a finding. It is dropped if an `old` is missing or ambiguous."""

    title: str
    """In the imperative, as an editor's menu shows it."""

    edits: tuple[Edit, ...]
    is_safe: bool = False
    """Whether the author can have meant nothing else. `check --fix` applies only these."""

    @staticmethod
    def replace(old: str, new: str, span: Span | None = None, *, is_safe: bool = False) -> Fix:
        """The usual fix: one piece of code for another."""
        return Fix(f"Change to `{new}`", (Edit(old, new, span),), is_safe)

    def within(self, span: Span) -> Fix:
        """This fix with `span` for the edits that have none, so that its diagnostic can move."""
        return self._replace(edits=tuple(edit._replace(span=edit.span or span) for edit in self.edits))


class Diagnostic(NamedTuple):
    """One finding. `message` says what was found, `help` what to do; `code` never changes."""

    code: str
    message: str
    span: Span
    help: str | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning"] = "error"
    fix: Fix | None = None

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.severity}[{self.code}]: {self.message}"]
        lines += [f"  {note.span}: note: {note.message}" for note in self.notes]
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)


class ScriptError(Exception):
    """A script is wrong. `diagnostics` lists every mistake that was found."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class ScriptWarning(UserWarning):
    """A script is accepted, but probably does not do what its author meant."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        self.diagnostic = diagnostic
        super().__init__(diagnostic)


class Mistake(ValueError):
    """A mistake in a script, raised by code that need not know where in the script it is.

    Whoever is building or compiling the script adds the position and raises `ScriptError`.
    """

    blames_value = False
    """Whether it lies in the value that a statement stores, and not in the target."""

    def __init__(
        self,
        code: str,
        message: str,
        help: str | None = None,
        span: Span | None = None,
        fix: Fix | None = None,
    ) -> None:
        super().__init__(code, message, help, span, fix)
        self.code, self.message, self.help, self.span, self.fix = code, message, help, span, fix

    def __str__(self) -> str:
        return f"{self.message}; {self.help}" if self.help else self.message

    def at(self, span: Span | None) -> Diagnostic:
        """This mistake as a diagnostic: at its own position if it has one, and otherwise at `span`."""
        return Diagnostic(self.code, self.message, self.span or span or NOWHERE, self.help, fix=self.fix)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most probably misspells, if any is close."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(name, sorted(known), n=1)), None)


def advice_on_code(code: str) -> str | None:
    """What to tell somebody who names `code`, or None if it is one of ours or may be a plugin's."""
    if code in CODES or "." in code:
        return None
    close = nearest(code, CODES)
    return f"did you mean `{close}`?" if close else "a finding shows its code in brackets"
