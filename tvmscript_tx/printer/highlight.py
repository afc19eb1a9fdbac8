"""Printed scripts as coloured HTML."""

from __future__ import annotations

import keyword
import re
from html import escape

# Mid-tones, which show on a notebook's light theme and on its dark one.
_COLOURS = {"string": "#c2571a", "namespace": "#2b7bd6", "keyword": "#a347d1", "number": "#18915c"}
_TOKENS = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
    r"|(?P<namespace>@?\b[TIR](?:\.\w+)+)"
    rf"|(?P<keyword>\b(?:{'|'.join(keyword.kwlist)})\b)"
    r"|(?P<number>\b\d[\d.]*(?:e[-+]?\d+)?)"
    r"|[<>&]"
)


def python_as_html(text: str) -> str:
    """A `<pre>` element that needs no style sheet."""
    return f"<pre>{_TOKENS.sub(_colour_token, text)}</pre>"


def _colour_token(token: re.Match[str]) -> str:
    text = escape(token[0], quote=False)
    return f'<span style="color:{_COLOURS[token.lastgroup]}">{text}</span>' if token.lastgroup else text
