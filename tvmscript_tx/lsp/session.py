"""The server's state: the open files, and what is done when one changes or is saved."""

from __future__ import annotations

import asyncio
import traceback
from collections.abc import Coroutine, Iterable, Sequence
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from tvmscript_tx import __version__
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config, config_for
from tvmscript_tx.loading.project.files import is_excluded
from tvmscript_tx.loading.transpiling.plugins import load_plugins, untrusted_plugins
from tvmscript_tx.lsp.buffers import Buffer
from tvmscript_tx.lsp.full_check import full_check
from tvmscript_tx.lsp.settings import Settings
from tvmscript_tx.tools import build as building
from tvmscript_tx.tools.editor.findings import LiveCheck

_PAUSE_SECONDS = 0.002  # Long enough to read the edits that are already waiting, and so check only the last.


class OpenFile:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.check = LiveCheck(buffer.name)
        self.findings: Sequence[Diagnostic] = ()
        self.task: asyncio.Task[None] | None = None


class Session(LanguageServer):
    """`plugins` are those on the server's command line, which the editor's owner wrote."""

    def __init__(self, plugins: tuple[str, ...]) -> None:
        # To apply a partial change, pygls would alter its range, and it takes a form feed for a line's end.
        super().__init__("tvmscript-tx", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)
        self.settings = Settings()
        self.files: dict[str, OpenFile] = {}
        self.editor_process: int | None = None
        self.ended = asyncio.Event()
        self.status = 1
        """To exit with. The protocol asks for 0 only after a `shutdown`."""
        self._plugins = plugins
        self._told: set[str] = set()

    def shut_down(self) -> None:
        """Stop all work. The editor's `exit` comes next."""
        self.status = 0
        for file in self.files.values():
            if file.task:
                file.task.cancel()

    def end(self, status: int | None = None) -> None:
        if status is not None and self.status and not self.ended.is_set():
            self.status = status
        self.ended.set()

    def configure(self, options: object) -> None:
        try:
            self.settings = self.settings.merge(options)
        except InputError as error:
            self._tell(str(error))

    def buffer(self, uri: str) -> Buffer:
        """The text of an open file; any other is empty."""
        file = self.files.get(uri)
        return file.buffer if file else Buffer(uri, "", None, self.workspace.position_codec)

    def config(self, buffer: Buffer) -> tuple[Config, bool]:
        """The settings that can be followed, their plugins loaded; and whether those are all of them."""
        config = Config(Path.cwd(), trusted=self.settings.trusted)
        try:
            if buffer.path:
                config = config_for(buffer.path)._replace(trusted=config.trusted)
            config = config.overridden(plugins=self._plugins)
            unrequested = [each for each in config.plugins if each not in self._plugins]
            if not config.trusted and (refused := unrequested or untrusted_plugins(config)):
                raise InputError(
                    f"{config.root} names the plugin `{refused[0]}`, which only the editor's setting "
                    "`trusted` lets the server load. Until then findings may be wrong, and nothing is built."
                )
            load_plugins(config)
        except InputError as error:
            self._tell(str(error))
            return config._replace(plugins=()), False
        return config, True

    def did_open(self, item: types.TextDocumentItem) -> None:
        self.files[item.uri] = OpenFile(
            Buffer(item.uri, item.text, item.version, self.workspace.position_codec)
        )
        self.check(item.uri)

    def did_change(
        self, uri: str, changes: Iterable[types.TextDocumentContentChangeEvent], version: int
    ) -> None:
        if file := self.files.get(uri):
            for change in changes:
                file.buffer = file.buffer.apply_change(change, version)
            self.check(uri)

    def check(self, uri: str) -> None:
        self._start(uri, self._check(uri, runs=False))

    def did_save(self, uri: str) -> None:
        if uri in self.files:
            self.generate(uri)
            self._start(uri, self._check(uri, runs=self.settings.trusted))

    def did_close(self, uri: str) -> None:
        if (file := self.files.pop(uri, None)) and file.task:
            file.task.cancel()
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def generate(self, uri: str) -> None:
        """Bring the file's `NAME_tx.py` up to date with the editor's text, if the settings ask for one."""
        buffer = self.buffer(uri)
        config, is_complete = self.config(buffer)
        if buffer.path is None or not is_complete or self.settings.generate == "never":
            return
        try:
            if not is_excluded(buffer.path, config):
                building.regenerate(
                    buffer.path, buffer.text, config, create=self.settings.generate == "always"
                )
        except InputError as error:
            self._tell(str(error), once=False)

    def _start(self, uri: str, work: Coroutine[None, None, None]) -> None:
        """Whatever was being found out about the file is out of date."""
        file = self.files[uri]
        if file.task:
            file.task.cancel()
        file.task = asyncio.ensure_future(work)

    async def _check(self, uri: str, runs: bool) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        buffer = self.buffer(uri)
        config, is_complete = self.config(buffer)
        try:
            if buffer.path and is_excluded(buffer.path, config):
                return
            findings = self.files[uri].check.findings(buffer.text, config)
            self._publish(buffer, findings)
            if runs and is_complete and buffer.path and self.files[uri].check.is_script:
                seconds = self.settings.time_limit
                self._publish(buffer, await full_check(buffer.path, config.root, self._plugins, seconds))
        except InputError as error:
            self._tell(str(error), once=not runs)
        except Exception as error:  # Nobody awaits this task, so the findings would just stop changing.
            traceback.print_exc()
            self._tell(f"a bug in the server kept it from checking {buffer.name}: {error!r}")

    def _publish(self, buffer: Buffer, findings: Sequence[Diagnostic]) -> None:
        self.files[buffer.uri].findings = findings
        diagnostics = [buffer.diagnostic(each) for each in findings]
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
        )

    def _tell(self, message: str, once: bool = True) -> None:
        if not once or message not in self._told:
            self._told.add(message)
            self.window_show_message(
                types.ShowMessageParams(types.MessageType.Warning, f"tvmscript-tx: {message}")
            )
