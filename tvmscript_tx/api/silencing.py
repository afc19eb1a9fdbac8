"""Leaves out the diagnostics that the settings or a `# tx: ignore[code]` comment silence."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from tvmscript_tx.api.documents import Document
from tvmscript_tx.diagnostics import Diagnostic

_COMMENT = re.compile(r"#\s*tx:\s*ignore(?:\s*\[(?P<codes>[^\]]*)\]|(?!\s*\[|[\w-]))")
_EVERY_CODE = "*"


def audible(
    diagnostics: Iterable[Diagnostic], document: Document, ignore: Collection[str]
) -> list[Diagnostic]:
    """The diagnostics that are left, each once: the document's own first, and in source order.

    A comment silences what starts on its line, and what has a note there, such as a macro's call.
    """
    kept = [diagnostic for diagnostic in dict.fromkeys(diagnostics) if diagnostic.code not in ignore]
    silenced = _silenced(document) if kept and b"tx:" in document.source else {}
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


def _silenced(document: Document) -> dict[int, list[str]]:
    """The codes that each line's comment names."""
    import tokenize

    lines = iter([f"{line}\n" for line in document.lines()])
    silenced = {}
    with suppress(tokenize.TokenError, SyntaxError):  # The comments above a syntax error still count.
        for token in tokenize.generate_tokens(lambda: next(lines, "")):
            if token.type == tokenize.COMMENT and (found := _COMMENT.search(token.string)):
                codes = found["codes"]
                silenced[token.start[0]] = [_EVERY_CODE] if codes is None else re.split(r"[,\s]+", codes)
    return silenced
