"""Golden files in tests. Installing the package gives pytest the fixture `tx_golden`, which is a `Golden`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tvmscript_tx.ir.node import Node

__all__ = ["Golden"]


class Golden:
    """Compares scripts and IR with stored files, for the test `test_name` in `test_file`.

    A difference raises `AssertionError` with the diff. With `update`, the stored file is written instead.
    """

    def __init__(self, test_file: str | os.PathLike[str], test_name: str, *, update: bool = False) -> None:
        self._test_file, self._test_name, self._update = Path(test_file), test_name, update
        self._stored: set[str] = set()

    def script(self, path: str | os.PathLike[str], stage: str | None = None) -> None:
        """Compare a script as the `golden` command does. `path` starts at the test's folder."""
        __tracebackhide__ = True
        from tvmscript_tx.loading.project.config import GOLDEN_STAGES, config_for
        from tvmscript_tx.loading.project.files import SourceFile
        from tvmscript_tx.tools import golden

        source = Path(os.path.abspath(self._test_file.parent / path))
        config = config_for(source)
        stage = stage or config.golden_stage
        if stage not in GOLDEN_STAGES:
            raise ValueError(f"there is no stage {stage!r}; choose {' or '.join(GOLDEN_STAGES)}")
        rendering = golden.render(SourceFile(source, config), stage)
        if rendering is None or rendering.text is None:
            reasons = map(str, rendering.diagnostics if rendering else ())
            raise AssertionError("\n".join([f"{source} gives nothing to compare", *reasons]))
        self._compare(golden.Mirror.of(source, config).path(source, stage), rendering.text)

    def ir(self, ir: Node, name: str | None = None) -> None:
        """Compare IR with a file that is named after the test. Several in one test each need a `name`."""
        __tracebackhide__ = True
        from tvmscript_tx.loading.project.config import config_for
        from tvmscript_tx.tools import golden

        title = self._test_name if name is None else f"{self._test_name}.{name}"
        if title in self._stored:
            raise ValueError(f"{title} already has a golden file; give each comparison its own `name`")
        self._stored.add(title)
        folder = golden.Mirror.of(self._test_file, config_for(self._test_file)).path(self._test_file, "tests")
        self._compare(folder / f"{_file_name(title)}.txt", golden.render_ir({title: ir}))

    def _compare(self, path: Path, current: str) -> None:
        __tracebackhide__ = True
        from tvmscript_tx.tools import golden

        comparison = golden.compare(path, current)
        if self._update:
            golden.accept(comparison)
        elif not comparison.verdict.passes:
            details = golden.diff(comparison) if comparison.verdict is golden.Verdict.CHANGED else ""
            advice = "if that is intended, run pytest with --tx-update-golden"
            raise AssertionError(f"{path} is {comparison.verdict.value}; {advice}\n{details}".rstrip())


def _file_name(title: str) -> str:
    """A name that every file system takes, and that differs for different titles."""
    from hashlib import sha256

    plain = re.sub(r"[^\w.\[\]-]", "_", title, flags=re.ASCII)[:100]
    data = title.encode("utf-8", "surrogatepass")
    digest = sha256(len(data).to_bytes(8, "little") + data).hexdigest()  # Stored files are named by it.
    return plain if plain == title else f"{plain}-{digest[:8]}"
