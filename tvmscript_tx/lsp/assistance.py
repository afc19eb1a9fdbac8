"""Completion, hover, signatures and quick fixes, in the protocol's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lsprotocol import types

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.lsp.buffers import Buffer
from tvmscript_tx.tools.editor import cursor
from tvmscript_tx.tools.editor.names import Imports, documentation_of, members_of, parameters_of
from tvmscript_tx.tools.edits import choose_edits

FIX_ALL = "source.fixAll.tvmscript-tx"

_LINES_OF_A_CALL = 40


def completions(buffer: Buffer, position: types.Position, imports: Imports) -> list[types.CompletionItem]:
    """The names of the namespace before the last dot. The client filters them."""
    owner = imports.resolve(cursor.name_before(buffer.before(position)).rpartition(".")[0])
    return [
        types.CompletionItem(
            name,
            kind=types.CompletionItemKind.Function if callable(value) else types.CompletionItemKind.Module,
            detail=_signature(name, value),
            documentation=documentation_of(value) or None,
        )
        for name, value in ({} if owner is None else members_of(owner)).items()
    ]


def hover(buffer: Buffer, position: types.Position, imports: Imports) -> types.Hover | None:
    name = cursor.name_at(buffer.line(position.line), buffer.column(position))
    value = imports.resolve(name)
    if value is None:
        return None
    text = f"```python\n{_signature(name, value)}\n```\n\n{documentation_of(value)}"
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text.rstrip()))


def signature_help(buffer: Buffer, position: types.Position, imports: Imports) -> types.SignatureHelp | None:
    """For the innermost open call of a dialect's name."""
    for call in cursor.open_calls(buffer.before(position, _LINES_OF_A_CALL)):
        value = imports.resolve(call.callee)
        if (parameters := parameters_of(value)) is not None:
            information = types.SignatureInformation(
                _signature(call.callee, value),
                documentation=documentation_of(value) or None,
                parameters=[types.ParameterInformation(each) for each in parameters],
            )
            return types.SignatureHelp([information], 0, _active(call, parameters))
    return None


def _active(call: cursor.OpenCall, parameters: list[str]) -> int | None:
    for index, parameter in enumerate(parameters):
        if call.keyword is None and (index == call.position or parameter.startswith("*")):
            return index
        if call.keyword is not None and (
            parameter.partition("=")[0] == call.keyword or parameter.startswith("**")
        ):
            return index
    return None


def _signature(name: str, value: object) -> str:
    parameters = parameters_of(value)
    return name if parameters is None else f"{name}({', '.join(parameters)})"


def code_actions(
    buffer: Buffer, asked: types.CodeActionParams, findings: Sequence[Diagnostic]
) -> list[types.CodeAction]:
    """The fix of each finding on the lines that are asked about; or all the safe fixes, as one action."""

    def changes(edits: Mapping[Span, str]) -> types.WorkspaceEdit:
        return types.WorkspaceEdit(
            {buffer.uri: [types.TextEdit(buffer.range(span), text) for span, text in edits.items()]}
        )

    def is_wanted(kind: str) -> bool:
        return any(f"{kind}.".startswith(f"{each}.") for each in kinds)

    kinds = [getattr(each, "value", each) for each in asked.context.only or [types.CodeActionKind.QuickFix]]
    actions = []
    for finding in findings if is_wanted(types.CodeActionKind.QuickFix.value) else ():
        shown = buffer.diagnostic(finding)
        is_near = (
            shown.range.start.line <= asked.range.end.line and asked.range.start.line <= shown.range.end.line
        )
        if is_near and finding.fix and (edits := choose_edits([finding.fix], buffer.name)[0]):
            actions.append(
                types.CodeAction(
                    finding.fix.title,
                    kind=types.CodeActionKind.QuickFix,
                    diagnostics=[shown],
                    is_preferred=finding.fix.is_safe,
                    edit=changes(edits),
                )
            )
    safe = (each.fix for each in findings if each.fix and each.fix.is_safe)
    if is_wanted(FIX_ALL) and (edits := choose_edits(safe, buffer.name)[0]):
        actions.append(types.CodeAction("Apply tvmscript-tx's safe fixes", kind=FIX_ALL, edit=changes(edits)))
    return actions
