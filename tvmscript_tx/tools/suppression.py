"""Leaves out the diagnostics that the settings or a `# tx: ignore[code]` comment silence."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, Edit, Fix, Span, advice_on_code
from tvmscript_tx.loading.project.documents import Document

_COMMENT = re.compile(r"#\s*tx:\s*ignore(?:\s*\[(?P<codes>[^\]]*)\]|(?!\s*\[|[\w-]))")
_CODE = re.compile(r"[^,\s]+")
_EVERY_CODE = "*"
_UNUSED = "unused-ignore"


class _Comment(NamedTuple):
    span: Span
    """From its `#` to the end of its codes."""

    codes: dict[str, Span]
    line: str


def drop_silenced(
    diagnostics: Iterable[Diagnostic],
    document: Document,
    ignore: Collection[str],
    unchecked: Collection[Span] | None = None,
) -> list[Diagnostic]:
    """The diagnostics that are left, each once: the document's own first, and in source order.

    A comment silences what starts on its line, and what has a note there, such as a macro's call. If
    `diagnostics` are all that there is to find outside `unchecked`, one that silences nothing is reported.
    """
    found = list(dict.fromkeys(diagnostics))
    may_matter = _may_matter(document, bool(found) or unchecked is not None)
    comments = {each.span.line: each for each in (_comments(document) if may_matter else ())}
    for comment in comments.values():
        for code, span in comment.codes.items():
            if code != _EVERY_CODE and (advice := advice_on_code(code)):
                message = f"there is no code `{code}`"
                found.append(Diagnostic("unknown-code", message, span, advice, (), "warning"))
    path = os.path.abspath(document.name)
    used: set[int] = set()
    kept = []
    for diagnostic in found:
        spans = [diagnostic.span, *(note.span for note in diagnostic.notes)]
        silencers = {
            span.line
            for span in spans
            if span.line in comments and os.path.abspath(span.file) == path
            if comments[span.line].codes.keys() & {diagnostic.code, _EVERY_CODE}
        }
        used |= silencers
        kept += [diagnostic] * (not silencers)
    for line, comment in comments.items() if unchecked is not None else ():
        if line not in used and not any(each.line <= line <= each.end_line for each in unchecked or ()):
            kept += _report_unused(comment)
    return sorted(
        (diagnostic for diagnostic in kept if diagnostic.code not in ignore),
        key=lambda diagnostic: (os.path.abspath(diagnostic.span.file) != path, diagnostic.span[1:3]),
    )


def _report_unused(comment: _Comment) -> Iterator[Diagnostic]:
    span, codes = comment.span, [code for code in comment.codes if code != _EVERY_CODE]
    if _UNUSED in codes or any(map(advice_on_code, codes)):
        return
    before, after = comment.line[: span.column - 1], comment.line[span.end_column - 1 :]
    if not after.strip():
        edit = Edit(
            None, "", span._replace(column=len(before.rstrip()) + 1, end_column=len(comment.line) + 1)
        )
    else:  # What follows stays a comment.
        blanks = len(after) - len(after.lstrip())
        edit = Edit(
            None, "" if after[blanks] == "#" else "# ", span._replace(end_column=span.end_column + blanks)
        )
    message = f"this line has no {' or '.join(f'`{code}`' for code in codes) or 'finding'} to silence"
    is_alone = not before.strip()
    help = "a comment silences only its own line: move it, or remove it" if is_alone else "remove the comment"
    fix = Fix("Remove the comment", (edit,), is_safe=not is_alone)
    yield Diagnostic(_UNUSED, message, span, help, (), "warning", fix)


def _may_matter(document: Document, has_work: bool) -> bool:
    """A look that saves most files, and most edits, from being split into tokens."""
    if b"tx:" not in document.source:
        return False
    listed = " ".join(_COMMENT.findall("\n".join(document.lines())))
    return has_work or any(map(advice_on_code, _CODE.findall(listed)))


def _comments(document: Document) -> Iterator[_Comment]:
    import tokenize

    lines = document.lines()
    remaining = (f"{line}\n" for line in lines)
    with suppress(tokenize.TokenError, SyntaxError):  # The comments above a syntax error still count.
        for token in tokenize.generate_tokens(lambda: next(remaining, "")):
            if token.type == tokenize.COMMENT and (found := _COMMENT.search(token.string)):
                number = token.start[0]
                column = len(lines[number - 1]) - len(token.string) + 1
                span = Span(document.name, number, column + found.start(), number, column + found.end())
                codes = {
                    code[0]: span._replace(column=column + code.start(), end_column=column + code.end())
                    for code in _CODE.finditer(token.string, *found.span("codes"))
                }
                yield _Comment(
                    span, {_EVERY_CODE: span} if found["codes"] is None else codes, lines[number - 1]
                )
