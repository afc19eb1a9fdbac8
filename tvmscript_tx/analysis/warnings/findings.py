"""Makes the diagnostics of the warnings."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.warnings.survey import Site
from tvmscript_tx.diagnostics import Diagnostic, Fix, Note, Span


def warning(
    code: str,
    message: str,
    at: Site | Span,
    advice: str,
    notes: tuple[Note, ...] = (),
    fix: Fix | None = None,
) -> Diagnostic:
    return Diagnostic(code, message, at.span if isinstance(at, Site) else at, advice, notes, "warning", fix)


def note_at(place: ir.Node | Site, message: str) -> tuple[Note, ...]:
    """One note, or none for IR without positions."""
    return (Note(message, place.span),) if place.span else ()
