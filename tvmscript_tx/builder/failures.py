"""Turns an exception that a script raised into diagnostics at the user's own lines."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from types import FrameType, TracebackType

from tvmscript_tx.builder.captures import Globals
from tvmscript_tx.builder.frames import Abandoned
from tvmscript_tx.builder.positions import SOURCE, Source
from tvmscript_tx.diagnostics import Diagnostic, Mistake, Note, ScriptError, Span

_MOST_NOTES = 6


def diagnose(error: Exception, fallback: Span | None, dialect: object = None) -> list[Diagnostic]:
    """The diagnostics for `error`; none if it only follows from one that has been reported.

    `dialect` is that of the function which was being built.
    """
    if isinstance(error, Abandoned):
        return []
    if isinstance(error, ScriptError):
        return list(error.diagnostics)
    from tvmscript_tx.builder.explanations.explainer import restate
    from tvmscript_tx.builder.explanations.kinds import explain
    from tvmscript_tx.builder.sites import sites_of

    sites = list(sites_of(error.__traceback__))
    if isinstance(error, Mistake) and sites and sites[-1].source is None and sites[-1].has_raised:
        plugin = sites[-1].statement.file  # It reports the mistake, and has not made it.
        sites = [site for site in sites if site.statement.file != plugin]
    if not any(site.source for site in sites):
        notes = [Note("raised here", site.span) for site in sites[-1:]]
        return [restate(error).at(fallback)._replace(notes=tuple(notes))]
    last = sites[-1]
    if last.is_script and last.source is not None and last.source.has_error_in(last.statement):
        return []
    mistake = explain(error, last, dialect)
    own = [site for site in sites if site.is_script] or [site for site in sites if site.source]
    shown, found = own[-1], mistake.at(None)
    notes = []
    if shown is not last:  # The script's line comes first, and the Python helper's in a note.
        notes = [Note("raised here", found.span)]
        found = found._replace(span=shown.span, fix=found.fix and found.fix.within(found.span))
    seen = {last.statement, shown.statement}
    for site in reversed(sites[sites.index(own[0]) :]):
        if site.statement not in seen and len(notes) < _MOST_NOTES:
            seen.add(site.statement)
            notes.append(Note("in this call", site.span))
    if notes and found.fix is not None:  # Another call may pass Python's own numbers.
        found = found._replace(fix=found.fix._replace(is_safe=False))
    return [found._replace(notes=tuple(notes))]


class _MissingMember(AttributeError):
    """Its advice is looked for only if it is shown, since `hasattr` raises these too."""

    def __str__(self) -> str:
        from tvmscript_tx.transpiler.advice import explain_member, find_aliases

        letter = next(iter(find_aliases([("", self.obj)])), "")
        return str(explain_member([letter, str(self.name)], self.obj, None, {}))


def missing_member(namespace: str, name: str) -> Exception:
    """What the `__getattr__` of a dialect's module raises for a name that it lacks."""
    if name.startswith("_"):
        return AttributeError(f"module {namespace!r} has no attribute {name!r}")
    error = _MissingMember(name=name, obj=sys.modules[namespace])
    return restate_in_header(error) if name in sys._getframe(2).f_code.co_names else error


def restate_in_header(error: Exception) -> Exception:
    """`error`, as a `ScriptError` if plain Python is evaluating a script's decorator or annotation."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("tvmscript_tx."):
        frame = frame.f_back
    if SOURCE in frame.f_globals:
        return error
    from tvmscript_tx.builder.explanations.kinds import explain
    from tvmscript_tx.builder.sites import Site

    site = Site(frame, frame.f_lasti, frame.f_lineno)
    return (
        ScriptError([explain(error, site, None).at(None)]) if site.is_users and site.is_in_header else error
    )


class OurFramesHidden:
    """Drops the frames so far from a `ScriptError`. A generator's context manager would add its own."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ScriptError):
            drop_our_frames(error)


def drop_our_frames(error: ScriptError) -> None:
    """Leave Python nothing to print but the user's frames, and the exception that their own code raised."""
    from tvmscript_tx.builder.sites import sites_of

    cause = error.__cause__
    if cause is not None and any(each.code == "python-error" for each in error.diagnostics):
        sites = [site for site in sites_of(cause.__traceback__) if not site.is_generated]
        cause.__traceback__ = None
        for frame, offset, line in (site.instruction for site in reversed(sites)):
            cause.__traceback__ = TracebackType(cause.__traceback__, frame, offset, line)
    else:
        error.__cause__ = None
    error.__traceback__ = None


def narrow(diagnostic: Diagnostic, source: Source | None) -> Diagnostic:
    """A finding about a whole statement, at the expression that its message names, if that is clear."""
    from tvmscript_tx.builder.sites import script_text
    from tvmscript_tx.transpiler.excerpts import Excerpt

    named = re.search(r"`(\w+)[`\[]", diagnostic.message)
    if named is None or source is None or diagnostic.span.file != source.file:
        return diagnostic
    excerpt = Excerpt(script_text(source), diagnostic.span)
    uses = excerpt.uses_of(named[1])
    quoted = set(map(_strip_spelling, re.findall(r"`(.+?)`", f"{diagnostic.message} {diagnostic.help}")))
    if spelled := [
        each for each in uses if "[" in (code := excerpt.code_of(each)) and _strip_spelling(code) in quoted
    ]:
        uses = spelled[-1:] if " is read" in diagnostic.message else spelled[:1]
    if len(uses) > 1 and (index := re.search(r"index (-?\d+)", diagnostic.message)):
        uses = [each for each in uses if re.search(rf"[\[, ]{index[1]}[],]", excerpt.code_of(each))]
    if not uses or (len(uses) > 1 and any(excerpt.code_of(each) != named[1] for each in uses)):
        return diagnostic  # Of several accesses, any may be meant.
    node = uses[0]
    if diagnostic.severity == "warning" and excerpt.span_of(node).line != diagnostic.span.line:
        return diagnostic  # A comment that silences it stands on the statement's first line.
    fix = diagnostic.fix and diagnostic.fix.within(diagnostic.span)
    return diagnostic._replace(span=excerpt.span_of(node), fix=fix)


def _strip_spelling(code: str) -> str:
    """A message writes an index with its own blanks, and its integers bare."""
    return re.sub(r"\s|\w+\.int\d+\(|[()]", "", code)


def instance_notes(frame: FrameType | None, definition: Span | None) -> Iterator[Note]:
    """The calls of factories and of `specialize`, from `frame` outward, that have built `definition`."""
    from tvmscript_tx.builder.sites import Site, is_ours

    instance = "this instance"
    while frame is not None:
        site, code = Site(frame, frame.f_lasti, frame.f_lineno), frame.f_code
        if not is_ours(frame) and frame.f_globals.get("__name__") != "contextlib":
            if not site.is_users:
                return
            if definition is None or not _is_at(site.statement, definition):
                yield Note(f"in {instance}", site.span)
            if code.co_name == "<module>" and not isinstance(frame.f_globals, Globals):  # A live one goes on.
                return
            if not code.co_name.startswith("<"):
                instance = f"the instance `{_describe_call(frame)}`"
        frame = frame.f_back


def _is_at(span: Span, definition: Span) -> bool:
    """A live definition starts at its header, and Python is then at one of its decorators."""
    return span.file == definition.file and span.line <= definition.line <= span.line + 1


def _describe_call(frame: FrameType) -> str:
    code, values = frame.f_code, frame.f_locals
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    shown = (
        f"{name}={value!r}"
        for name in names
        if isinstance(value := values.get(name), (int, float, str, tuple)) and len(repr(value)) < 40
    )
    return f"{code.co_name}({', '.join(shown)})"
