"""Cuts a file down to the functions that an edit touched, so that checking it costs only those."""

from __future__ import annotations

import re

_DECORATED = re.compile(
    r"^(?P<indent>[ \t]*)@(?P<decorator>[\w.]+).*\n(?P=indent)def (?P<name>\w+).*"
    r"(?:\n(?:(?P=indent)[ \t)].*|[ \t]*(?:#.*)?$))*",
    re.MULTILINE,
)


def focus_on(content: str, lines: range) -> str:
    """`content` with the same line numbers, and little left of the decorated functions outside `lines`."""
    line, position = 1, 0
    in_class = False

    def reduce(function: re.Match[str]) -> str:
        nonlocal line, position, in_class
        between = content[position : function.start()]
        first = line + between.count("\n")
        line, position = first + function[0].count("\n"), function.end()
        is_method = between.strip() == "" and in_class
        headers = re.findall(r"^([ \t]*)(class|def) ", between, re.MULTILINE)
        outer = [word for indent, word in headers if len(indent) < len(function["indent"])]
        in_class = bool(function["indent"]) and (outer[-1] == "class" if outer else in_class)
        is_touched = first < lines.stop and lines.start <= line
        # Its end is judged by indentation alone, which a long string can mislead.
        has_open_string = function[0].count('"""') % 2 or function[0].count("'''") % 2
        if is_touched or has_open_string or "policy" in function["decorator"]:
            return function[0]
        stub = "" if is_method and in_class else f"{function['indent']}{function['name']} = None"
        return stub + "\n" * (line - first)

    return _DECORATED.sub(reduce, content)
