"""Runs LLVM on a second thread, while the caller writes its next job."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tvmscript_tx.runtime import llvm

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

# Each call into LLVM gives up the GIL, and by default would wait 5 ms to have it back.
_SWITCH_SECONDS = 2e-4


class BackgroundTranslator:
    """Its thread starts with the first job. Leaving its `with` drops the jobs that have not begun."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._started: list[Future[bytes]] = []
        self._usual_switch = sys.getswitchinterval()

    def start(self, job: llvm.Job) -> None:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(1, "tvmscript-tx")
            if self._owns_switch:
                sys.setswitchinterval(_SWITCH_SECONDS)
        self._started.append(self._pool.submit(llvm.translate, job))

    def results(self) -> list[bytes]:
        return [each.result() for each in self._started]

    @property
    def _owns_switch(self) -> bool:
        """False if it was short already, as when another thread is compiling too."""
        return self._usual_switch > 2 * _SWITCH_SECONDS

    def __enter__(self) -> BackgroundTranslator:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
            if self._owns_switch:
                sys.setswitchinterval(self._usual_switch)
