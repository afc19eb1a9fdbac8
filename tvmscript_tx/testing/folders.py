"""`tvm.contrib.utils.tempdir`, where programs put what they export."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import TemporaryDirectory


class TempDirectory:
    """A new folder, which is removed with this object."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory()
        self.temp_dir = self._folder.name
        self.path = Path(self.temp_dir)
        self.remove = self._folder.cleanup

    def relpath(self, name: str) -> str:
        return os.path.join(self.temp_dir, name)

    def listdir(self) -> list[str]:
        return os.listdir(self.temp_dir)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __enter__(self) -> TempDirectory:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
