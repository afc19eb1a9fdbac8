"""Reads the Python out of a Jupyter notebook."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any

from tvmscript_tx.errors import InputError

POSTPONE_ANNOTATIONS = '__import__("__future__").annotations'
"""Stands for that `__future__` import, which IPython allows in any cell and Python only at a file's top."""

# The magics whose argument is Python that runs once, in the notebook's own namespace.
_RUNNING_CELL = re.compile(r"%%(capture|time|(?:debug|prun)(?!.*[=(]))(?:[ \t]+(.*))?\n")
_TIMED = re.compile(r"(?P<start>[^'\"#\n]*?)get_ipython\(\)\.run_line_magic\('time', (?P<code>.*)\)\n")
_FUTURE = re.compile(r"(?m)^from[ \t]+__future__[ \t]+import[ \t]*(\([^)]*\)|[\w, \t]+)")
_AUTOMAGIC = re.compile(r"(cat|cd|conda|env|ls|matplotlib|mkdir|pip|pwd|run|time|timeit)\b(?![ \t]*[=,(])")


def is_notebook(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".ipynb")


def code_cells(data: bytes, name: str) -> list[tuple[int, str]]:
    """Each Python cell's number, from 1, and its text with `\\n` for line ends."""
    import json

    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not a notebook: {error}") from error
    match notebook:
        case {"metadata": {"kernelspec": {"language": str(language)}}} if "python" not in language.lower():
            return []
        case {"cells": list(cells)}:
            texts = [_code(cell, f"{name}: cell {number}") for number, cell in enumerate(cells, 1)]
            return [(number, text) for number, text in enumerate(texts, 1) if text is not None]
    raise InputError(f"{name}: not a notebook of format 4: it has no list of cells")


def _code(cell: object, where: str) -> str | None:
    match cell:
        case {"cell_type": "code", "source": str(source) | list(source)}:
            if all(isinstance(part, str) for part in source):
                return "".join(source).replace("\r\n", "\n").replace("\r", "\n")
        case {"cell_type": str(kind)} if kind != "code":
            return None
    raise InputError(f"{where} is malformed: it needs a `cell_type` and a `source`")


def to_python(cell: str) -> str:
    """The Python that IPython makes of a cell, with each line on the line where it was."""
    python = cell if _is_python(cell) else _transform(cell + "\n").removesuffix("\n")
    python = _FUTURE.sub(_replace_future_import, python) if "__future__" in python else python
    return python + "\n" * (cell.count("\n") - python.count("\n"))


def _is_python(cell: str) -> bool:
    import ast

    if re.match(r"\s*In \[\d+\]: ", cell):
        return False  # A prompt, though it parses as an annotation.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(cell)
    except (SyntaxError, ValueError):
        return False
    except (RecursionError, MemoryError):
        pass  # The transpiler says what is too deep.
    return True


def _replace_future_import(found: re.Match[str]) -> str:
    return (POSTPONE_ANNOTATIONS if "annotations" in found[1] else "pass") + "\n" * found[0].count("\n")


def _transform(cell: str) -> str:
    """The steps of IPython's `transform_cell`, with blank lines for those that a step drops."""
    from IPython.core.inputtransformer2 import TransformerManager

    manager: Any = TransformerManager()  # type: ignore[no-untyped-call]
    lines = re.findall(r".*\n", cell)
    for clean in manager.cleanup_transforms:
        lines = clean(lines)
    above, cell = "\n" * (cell.count("\n") - len(lines)), "".join(lines)
    if magic := _RUNNING_CELL.match(cell):
        outputs = [each for each in (magic[2] or "").split() if magic[1] == "capture" and each.isidentifier()]
        first = "".join(f'{name} = get_ipython().getoutput("%%capture")' for name in outputs[:1])
        return f"{above}{first}\n{to_python(cell[magic.end() :])}"
    if cell.startswith("%%"):
        return above + "".join(manager.line_transforms[0](lines[:-1] if lines[-1] == "\n" else lines))
    if _is_python(cell):
        return above + cell
    lines = ["%" + line if _AUTOMAGIC.match(line) and _is_automagic(line, cell) else line for line in lines]
    for _ in range(2 * len(lines)):
        is_changed, changed = manager.do_one_token_transform(lines)
        if not is_changed:
            break
        index = next(
            index for index, (old, new) in enumerate(zip(lines, changed, strict=False)) if old != new
        )
        blanks = ["\n"] * (len(lines) - len(changed))
        lines = [*changed[:index], _inline_time(changed[index]), *blanks, *changed[index + 1 :]]
    return above + "".join(lines)


def _is_automagic(line: str, cell: str) -> bool:
    """IPython takes a magic without its `%` if it is all of the cell."""
    return line.strip() == cell.strip() or re.match(r"(pip|conda) +install ", line) is not None


def _inline_time(line: str) -> str:
    """`%time` runs its code in place, and has its value."""
    import ast

    if (timed := _TIMED.fullmatch(line)) is None:
        return line
    code = ast.literal_eval(timed["code"]).strip().removeprefix("--no-raise-error").strip()
    if timed["start"].strip() and not _is_python(f"({code}\n)"):
        return f"{timed['start']}None; {code}\n"
    return f"{timed['start']}{code or 'pass'}\n"
