"""Leaves out the diagnostics that the settings or a `# tx: ignore[code]` comment silence."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from tvmscript_tx.diagnostics import Diagnostic, Span, advice_on_code
from tvmscript_tx.loading.project.documents import Document

_COMMENT = re.compile(r"#\s*tx:\s*ignore(?:\s*\[(?P<codes>[^\]]*)\]|(?!\s*\[|[\w-]))")
_CODE = re.compile(r"[^,\s]+")
_EVERY_CODE = "*"


def drop_silenced(
    diagnostics: Iterable[Diagnostic], document: Document, ignore: Collection[str]
) -> list[Diagnostic]:
    """The diagnostics that are left, each once: the document's own first, and in source order.

    A comment silences what starts on its line, and what has a note there, such as a macro's call.
    """
    found = list(dict.fromkeys(diagnostics))
    silenced: dict[int, list[str]] = {}
    for code, span in _comments(document) if _may_matter(document, found) else ():
        silenced.setdefault(span.line, []).append(code)
        if code != _EVERY_CODE and (advice := advice_on_code(code)):
            found.append(
                Diagnostic("unknown-code", f"there is no code `{code}`", span, advice, (), "warning")
            )
    kept = [diagnostic for diagnostic in found if diagnostic.code not in ignore]
    path = os.path.abspath(document.name)

    def is_silenced(diagnostic: Diagnostic) -> bool:
        spans = [diagnostic.span, *(note.span for note in diagnostic.notes)]
        return any(
            code in (diagnostic.code, _EVERY_CODE)
            for span in spans
            if os.path.abspath(span.file) == path
            for code in silenced.get(span.line, ())
        )

    return sorted(
        (diagnostic for diagnostic in kept if not is_silenced(diagnostic)),
        key=lambda diagnostic: (os.path.abspath(diagnostic.span.file) != path, diagnostic.span[1:3]),
    )


def _may_matter(document: Document, found: Collection[Diagnostic]) -> bool:
    """A look that saves most files, and most edits, from being split into tokens."""
    if b"tx:" not in document.source:
        return False
    listed = " ".join(_COMMENT.findall("\n".join(document.lines())))
    return bool(found) or any(map(advice_on_code, _CODE.findall(listed)))


def _comments(document: Document) -> Iterator[tuple[str, Span]]:
    """Each code that a comment names, and where."""
    import tokenize

    lines = iter([f"{line}\n" for line in document.lines()])
    with suppress(tokenize.TokenError, SyntaxError):  # The comments above a syntax error still count.
        for token in tokenize.generate_tokens(lambda: next(lines, "")):
            if token.type == tokenize.COMMENT and (found := _COMMENT.search(token.string)):
                line, column = token.start[0], token.start[1] + 1
                if found["codes"] is None:
                    yield _EVERY_CODE, Span(document.name, line, column, line, column)
                    continue
                for code in _CODE.finditer(token.string, *found.span("codes")):
                    yield code[0], Span(document.name, line, column + code.start(), line, column + code.end())
