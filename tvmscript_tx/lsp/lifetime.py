"""Runs a session on the standard streams until something ends it, and says with which status."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from pygls.io_ import run_async

from tvmscript_tx.lsp.session import Session

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_WATCH_SECONDS = 0.5


class _Channel:
    """The streams as pygls wants them. Either one failing means that the editor has gone."""

    def __init__(self, source: BinaryIO, sink: BinaryIO, session: Session) -> None:
        self._source, self._sink, self._session = source, sink, session
        self._reader = ThreadPoolExecutor(1)

    async def readline(self) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._reader, self._source.readline)

    async def readexactly(self, n: int) -> bytes:
        data = await asyncio.get_running_loop().run_in_executor(self._reader, self._source.read, n)
        return data if len(data) == n else b""

    def write(self, data: bytes) -> None:
        try:
            self._sink.write(data)
            self._sink.flush()
        except OSError:
            self._session.end()

    def close(self) -> None:
        """The stream stays open until the process ends."""


def run_session(session: Session, source: BinaryIO, sink: BinaryIO) -> int:
    """The exit status. Running checks have been stopped, but a thread may still be waiting for input."""
    try:
        asyncio.run(_answer(session, _Channel(source, sink, session)))
    except SystemExit:  # How pygls obeys `exit`.
        session.end()
    return session.status


async def _answer(session: Session, channel: _Channel) -> None:
    loop = asyncio.get_running_loop()

    def end_on(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends even a plugin that never returns.
        if not loop.is_closed():
            loop.call_soon_threadsafe(session.end, 128 + number)

    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, end_on)
    session.protocol.set_writer(channel)
    reading = run_async(threading.Event(), channel, session.protocol, None, session.report_server_error)
    tasks = [asyncio.create_task(each) for each in (reading, _outlive_editor(session), session.ended.wait())]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    session.end()
    for task in done:
        if not isinstance(task.exception(), OSError):
            task.result()


async def _outlive_editor(session: Session) -> None:
    """Return once the process that `initialize` named has gone, though another may hold our input open."""
    parent = os.getppid()
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        editor = session.editor_process
        if editor and not (os.getppid() == parent if editor == parent else _exists(editor)):
            return


def _exists(process: int) -> bool:
    try:
        if sys.platform != "win32":  # There, `kill` has no signal that only asks.
            os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
