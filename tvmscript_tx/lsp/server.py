"""Connects the protocol's messages to a session."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from lsprotocol import types

from tvmscript_tx.lsp import assistance
from tvmscript_tx.lsp.buffers import Buffer
from tvmscript_tx.lsp.lifetime import run_session
from tvmscript_tx.lsp.session import Session
from tvmscript_tx.tools.editor.names import Imports
from tvmscript_tx.transpiler.literals import cut_literals


def serve(plugins: tuple[str, ...] = ()) -> NoReturn:
    """Answer an editor on standard input and output, and then end the process."""
    session = Session(plugins)
    _follow_files(session)
    _assist(session)
    gc.freeze()  # No collection during an edit need look at the protocol's thousands of classes.
    channel = sys.stdout.buffer
    with redirect_stdout(sys.stderr):  # A plugin may print.
        status = run_session(session, sys.stdin.buffer, channel)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # Python would wait for the thread that reads the input.


def _follow_files(session: Session) -> None:
    @session.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        session.editor_process = params.process_id
        session.configure(params.initialization_options)

    @session.feature(types.SHUTDOWN)
    def shutdown(_: None) -> None:
        session.shut_down()

    @session.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def did_change_configuration(params: types.DidChangeConfigurationParams) -> None:
        session.configure(params.settings)
        for uri in session.files:
            session.check(uri)

    @session.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: types.DidOpenTextDocumentParams) -> None:
        session.did_open(params.text_document)

    @session.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: types.DidChangeTextDocumentParams) -> None:
        session.did_change(params.text_document.uri, params.content_changes, params.text_document.version)

    # Clients differ in which of the three they send. Only the first to arrive finds anything to write.
    @session.feature(types.TEXT_DOCUMENT_WILL_SAVE)
    def will_save(params: types.WillSaveTextDocumentParams) -> None:
        session.generate(params.text_document.uri)

    @session.feature(types.TEXT_DOCUMENT_WILL_SAVE_WAIT_UNTIL)
    def will_save_wait_until(params: types.WillSaveTextDocumentParams) -> list[types.TextEdit]:
        session.generate(params.text_document.uri)
        return []

    @session.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def did_save(params: types.DidSaveTextDocumentParams) -> None:
        session.did_save(params.text_document.uri)

    @session.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: types.DidCloseTextDocumentParams) -> None:
        session.did_close(params.text_document.uri)


def _assist(session: Session) -> None:
    def context(
        document: types.TextDocumentIdentifier, at: types.Position
    ) -> tuple[Buffer, types.Position, Imports]:
        buffer = session.buffer(document.uri)
        return buffer, at, Imports(cut_literals(buffer.text)[0], session.config(buffer)[0].generation)

    @session.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
    def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
        return assistance.completions(*context(params.text_document, params.position))

    @session.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        return assistance.hover(*context(params.text_document, params.position))

    @session.feature(
        types.TEXT_DOCUMENT_SIGNATURE_HELP, types.SignatureHelpOptions(trigger_characters=["(", ","])
    )
    def signature(params: types.SignatureHelpParams) -> types.SignatureHelp | None:
        return assistance.signature_help(*context(params.text_document, params.position))

    @session.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions([types.CodeActionKind.QuickFix, assistance.FIX_ALL]),
    )
    def fix(params: types.CodeActionParams) -> list[types.CodeAction]:
        file = session.files.get(params.text_document.uri)
        buffer = session.buffer(params.text_document.uri)
        return assistance.code_actions(buffer, params, file.findings if file else ())
