"""What to write for the syntax of C, where Python refuses it."""

from __future__ import annotations

import re

from tvmscript_tx.diagnostics import Diagnostic, Edit, Fix

_TYPES = {"float": "float32", "double": "float64", "int": "int32", "long": "int64", "bool": "bool"}

_HABITS = (
    # The pattern, what replaces it, whether nothing else can be meant, and what to do.
    (r"(?<=\S) *&& *", " and ", True, "write `and` for `&&`"),
    (r"(?<=\S) *\|\| *", " or ", True, "write `or` for `||`"),
    (r"\belse +if\b", "elif", True, "write `elif` for `else if`"),
    (r"(?<![\w.])(\d*\.\d+(?:[eE][-+]?\d+)?|\d+\.)[fF]\b", r"\1", True, "a number takes no suffix"),
    (r"\bfor *\(.*;.*;.*\)", None, False, "write `for i in range(n):`, and indent the loop's body"),
    (r"(?<=[\w\]])([+-])\1(?= *;? *$)", r" \1= 1", False, "write `x += 1` or `x -= 1`"),
    (r"!(?!=) *", "not ", False, "write `not` for `!`"),
    (r"\?.*:", None, False, "write `a if condition else b`"),
    (r"(?<!\S)(?:^|(?<=^ )|(?<=  ))//|/\*", None, False, "a comment starts with `#`"),
    (
        r"(?<=\)) *\{ *$|(?<=else) *\{ *$",
        ":",
        False,
        "a block follows a colon and is indented, without braces",
    ),
    *(
        (rf"\b{c_type} +(\w+)(?= *=)", rf"\1: T.{dtype}", False, f"declare it as `name: T.{dtype} = value`")
        for c_type, dtype in _TYPES.items()
    ),
)
_TEXT = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1|#.*""")


def with_advice(error: Diagnostic, line: str) -> Diagnostic:
    """A syntax error on `line`, with the help and the fix for the habit that it shows, if it shows one."""
    code = _TEXT.sub(lambda text: (" " if text[0][0] == "#" else "_") * len(text[0]), line[:1000])
    span = error.span
    for pattern, replacement, is_safe, help in _HABITS:
        for found in re.finditer(pattern, code):
            if found.start() <= span.column and (span.column - 1 <= found.end() or replacement is None):
                at = span._replace(column=found.start() + 1, end_line=span.line, end_column=found.end() + 1)
                if replacement is None:
                    return error._replace(help=help)
                new = found.expand(replacement)
                fix = Fix(f"Change to `{new.strip()}`", (Edit(None, new, at),), is_safe)
                return error._replace(help=help, fix=fix)
    end = len(code.rstrip()) + 1
    if error.message.endswith("expected ':'") and span.column >= end:
        at = span._replace(column=end, end_line=span.line, end_column=end)
        return error._replace(help="end the line with `:`", fix=Fix("Add `:`", (Edit(None, ":", at),), True))
    return error
