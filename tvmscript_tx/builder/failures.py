"""Turns an exception that generated code raised into diagnostics at the script's own lines."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from itertools import islice
from types import FrameType, ModuleType, SimpleNamespace, TracebackType
from typing import NamedTuple

from tvmscript_tx.builder.frames import Abandoned
from tvmscript_tx.builder.positions import Source, source_of
from tvmscript_tx.diagnostics import Diagnostic, Mistake, Note, ScriptError, Span, nearest
from tvmscript_tx.registry import COMPARISON_HOOKS

_MOST_NOTES = 6
_COMPARISONS = {hook: symbol for symbol, hook in COMPARISON_HOOKS.items()}


class _Step(NamedTuple):
    """A frame of generated code that an exception passed through."""

    source: Source
    traceback: TracebackType
    span: Span
    is_script: bool


def diagnose(error: Exception, fallback: Span | None) -> list[Diagnostic]:
    """The diagnostics for `error`; none if it only follows from one that has been reported."""
    if isinstance(error, Abandoned):
        return []
    if isinstance(error, ScriptError):
        return list(error.diagnostics)
    steps = list(_steps(error.__traceback__))
    statements = [step for step in steps if step.is_script] or steps
    mistake = error if isinstance(error, Mistake) else _explain(error, steps[-1] if steps else None)
    if not statements:
        return [mistake.at(fallback)]
    innermost = statements[-1]
    span = mistake.span if mistake.span not in (None, innermost.span) else None
    notes = [Note("raised here", steps[-1].span)] if steps[-1] is not innermost else []
    seen = {innermost.span}
    for step in reversed(statements):
        if step.span not in seen and not _is_nested_body(step):
            seen.add(step.span)
            notes.append(Note("in this call", _narrow_span(step, None)))
    span = span or _narrow_span(innermost, error if steps[-1] is innermost else None)
    return [mistake.at(span)._replace(span=span, notes=tuple(notes[:_MOST_NOTES]))]


def _steps(traceback: TracebackType | None) -> Iterator[_Step]:
    while traceback is not None:
        source, line = source_of(traceback.tb_frame), traceback.tb_lineno or 0
        if source is not None and line in source.spans:
            yield _Step(source, traceback, source.spans[line], True)
        elif source is not None and 0 < line <= len(source.origins):
            yield _Step(source, traceback, _whole_line(source, source.origins[line - 1]), False)
        traceback = traceback.tb_next


def _is_nested_body(step: _Step) -> bool:
    """Whether the step only calls the `def` that a deeply nested body was moved into."""
    following = step.traceback.tb_next
    return following is not None and following.tb_frame.f_code.co_name.startswith("_nested_")


def _explain(error: Exception, step: _Step | None) -> Mistake:
    if isinstance(error, NameError):
        name = _name_in(error)
        close = nearest(name, _names_of(step.traceback.tb_frame)) if step else None
        return Mistake("undefined-name", f"`{name}` is not defined", close and f"did you mean `{close}`?")
    if isinstance(error, AttributeError) and error.name is not None and error.obj is not None:
        close = nearest(error.name, [name for name in dir(error.obj) if name[0] != "_"])
        is_namespace = isinstance(error.obj, (ModuleType, SimpleNamespace, type))
        message = f"{'this namespace' if is_namespace else 'this value'} has no `{error.name}`"
        return Mistake("unknown-name", message, close and f"did you mean `{close}`?")
    if isinstance(error, RecursionError):
        return Mistake("limit-exceeded", "the calls are nested too deeply", "check that the recursion ends")
    if isinstance(error, TypeError) and re.match(r"'(PrimFunc|Function)' object is not callable", str(error)):
        advice = "put both functions in one module, or make it a macro; from Python, compile it first"
        return Mistake("misplaced", "a finished script function cannot be called", advice)
    if isinstance(error, TypeError):
        return Mistake("wrong-arguments" if "argument" in str(error) else "type-mismatch", str(error))
    return Mistake("python-error", f"{type(error).__name__}: {error}".removesuffix(": "))


def _name_in(error: NameError) -> str:
    return error.name or str(error).partition("'")[2].partition("'")[0]


def _names_of(frame: FrameType) -> list[str]:
    return [name for name in (*frame.f_locals, *frame.f_globals) if name[0] != "_"]


def _script_text(source: Source) -> str:
    if source.text is None:
        from tvmscript_tx.transpiler.text import decode

        try:
            with open(source.file, "rb") as file:
                source.text = decode(file.read(), source.file)
        except (OSError, ScriptError):
            source.text = ""
    return source.text


def _whole_line(source: Source, number: int) -> Span:
    line = "".join(_script_text(source).split("\n", number)[number - 1 : number])
    return Span(source.file, number, len(line) - len(line.lstrip()) + 1, number, len(line.rstrip()) + 1)


def _narrow_span(step: _Step, error: Exception | None) -> Span:
    """The expression that failed, if it reads the same in the script; otherwise the statement."""
    from tvmscript_tx.transpiler.text import Place, Text

    code = _name_in(error) if isinstance(error, NameError) else _failing_code(step)
    if code and ".require_defined(" in code[:24]:
        code = code.rpartition(", ")[2].strip('")')
    if code and (call := re.fullmatch(r"\w+\.(\w\w)\((.*)\)", code)) and call[1] in _COMPARISONS:
        operands = Text(call[2], "")
        pieces = operands.split(Place(0, len(call[2])), ",")
        code = f" {_COMPARISONS[call[1]]} ".join(operands[each] for each in pieces)
    text = Text(_script_text(step.source), step.span.file)
    place = text.place(step.span)
    found = text.find(place, code) if code else place
    if code and found == place:  # The transpiler respells a variable that would hide another.
        found = text.find(place, re.sub(r"(?<=\w)_\d*\b", "", code))
    return step.span if found == place else text.span(found)


def _failing_code(step: _Step) -> str | None:
    if sys.version_info < (3, 11):
        return None
    import linecache

    code = step.traceback.tb_frame.f_code
    line, end_line, start, end = next(islice(code.co_positions(), step.traceback.tb_lasti // 2, None))
    if line is None or line != end_line or start is None:
        return None
    if step.source.generated is None:
        text = linecache.getline(code.co_filename, line)
    else:
        text = step.source.generated.split("\n", line)[line - 1]
    return text.encode()[start:end].decode(errors="replace")
