"""Completion, hover, signatures and quick fixes, in the protocol's terms."""

from __future__ import annotations

from collections.abc import Iterable

from lsprotocol import types

from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.lsp.buffers import Buffer
from tvmscript_tx.tools.editor import cursor
from tvmscript_tx.tools.editor.findings import find_respelling
from tvmscript_tx.tools.editor.names import Imports, documentation_of, members_of, parameters_of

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


def quick_fixes(buffer: Buffer, asked: types.Range, findings: Iterable[Diagnostic]) -> list[types.CodeAction]:
    """A correction for each misspelling on the lines of `asked`."""
    actions = []
    for finding in findings:
        is_near = finding.span.line - 1 <= asked.end.line and asked.start.line <= finding.span.end_line - 1
        if is_near and finding.span.file == buffer.name and (fix := find_respelling(finding, buffer.lines)):
            edit = types.WorkspaceEdit({buffer.uri: [types.TextEdit(buffer.range(fix.span), fix.text)]})
            actions.append(
                types.CodeAction(
                    f"Change to `{fix.text}`",
                    kind=types.CodeActionKind.QuickFix,
                    diagnostics=[buffer.diagnostic(finding)],
                    is_preferred=True,
                    edit=edit,
                )
            )
    return actions
