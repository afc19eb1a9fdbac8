"""A run of `bench` as a JSON file. docs/cli.md describes the format."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.errors import InputError
from tvmscript_tx.tools.outputs import read_output

FORMAT = 1
_KIND = "tvmscript-tx bench"


class SiteProfile(NamedTuple):
    """One place where a kernel is called. Here and below, the figures are for one call of the function."""

    file: str | None
    lines: list[int]
    calls: float
    seconds: float
    flops: int | None


class KernelProfile(NamedTuple):
    name: str
    calls: float
    seconds: float
    share: float
    flops: int | None
    sites: list[SiteProfile]


class Profile(NamedTuple):
    mean_seconds: float
    outside_seconds: float
    """What no kernel took: checks, allocation and Python."""
    kernels: list[KernelProfile]

    def as_data(self) -> dict[str, object]:
        kernels = [
            {**kernel._asdict(), "sites": [site._asdict() for site in kernel.sites]}
            for kernel in self.kernels
        ]
        return {**self._asdict(), "kernels": kernels}


class Case(NamedTuple):
    """The timing of one choice of sizes."""

    sizes: dict[str, int]
    median_seconds: float
    least_seconds: float
    calls: int
    flops: int | None
    bytes: int


class Record(NamedTuple):
    setting: dict[str, object]
    """What was timed, how and where."""

    cases: Sequence[Case]
    profiles: Sequence[Profile] = ()
    """One for each case, or none. They are written, and never read back."""

    def to_json(self, release: str, stored: Record | None = None) -> str:
        header = {"format": _KIND, "version": FORMAT, "release": release}
        cases = [case._asdict() for case in self.cases]
        for case, profile in zip(cases, self.profiles, strict=False):
            case["profile"] = profile.as_data()
        for case in cases if stored else ():
            old = stored and stored.find(case["sizes"])
            case["stored_median_seconds"] = old and old.median_seconds
        return json.dumps({**header, "setting": self.setting, "cases": cases}, indent=2) + "\n"

    def find(self, sizes: dict[str, int]) -> Case | None:
        return next((case for case in self.cases if case.sizes == sizes), None)

    def differences(self, setting: dict[str, object]) -> Iterator[str]:
        for key, value in setting.items():
            if self.setting.get(key, value) != value:
                yield f"{key} was {json.dumps(self.setting[key])}, and is {json.dumps(value)}"


def read_record(path: str) -> Record | None:
    """None if the file is missing or empty. Raises `InputError` unless it is a run that we can read."""
    if not (content := read_output(Path(path))):
        return None
    try:
        stored = json.loads(content)
        if stored["format"] != _KIND:
            raise ValueError
        if stored["version"] <= FORMAT:
            cases = [Case(*(case[field] for field in Case._fields)) for case in stored["cases"]]
            if not all(isinstance(case.sizes, dict) and 0 < case.median_seconds < math.inf for case in cases):
                raise ValueError
            return Record(dict(stored["setting"]), cases)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a run of `bench`, or is damaged; choose another file") from error
    raise InputError(f"{path} was written by a newer release of tvmscript-tx; upgrade it")
