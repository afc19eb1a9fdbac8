"""A project's settings: the `[tool.tvmscript-tx]` table of its `pyproject.toml`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.diagnostics import advice_on_code, nearest
from tvmscript_tx.errors import InputError

FORMAT = 1
"""The newest `version` of the table that this release reads."""

GENERATIONS = ("classic", "0.27", "tirx")
OUTPUT_FORMATS = ("human", "concise", "json", "github")
GOLDEN_STAGES = ("builder", "ir")

_MISNAMED = ("tool.tvmscript_tx", "tools.tvmscript-tx", "tvmscript-tx")


class Config(NamedTuple):
    """The settings for one file. A field up to `instances` is the key of that name, with `-` for `_`."""

    root: Path
    """The project's folder. Paths and patterns in the settings start from it."""

    generation: str | None = None
    plugins: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    spans: bool = True
    output: str | None = None
    ignore: tuple[str, ...] = ()
    strict: bool = False
    static: bool = False
    format: str = "human"
    golden_dir: str = "golden"
    golden_stage: str = "builder"
    instances: tuple[tuple[str, tuple[str, ...]], ...] = ()

    requested: tuple[str, ...] = ()
    """Those of `plugins` that the caller named. They may also be in the working folder."""

    trusted: bool = True
    """Whether a plugin that is not `requested` may come from the project's folder."""

    def instances_of(self, file: str | os.PathLike[str]) -> tuple[str, ...]:
        """The factory calls that are listed for `file`."""
        real = os.path.realpath(file)
        listed = (calls for name, calls in self.instances if os.path.realpath(self.root / name) == real)
        return tuple(call for calls in listed for call in calls)

    def overridden(self, generation: str | None = None, plugins: Iterable[str] = ()) -> Config:
        """These settings with the caller's generation, if any, and with the caller's plugins added."""
        if isinstance(plugins, str):
            raise TypeError(f"`plugins` is a list of modules, such as [{plugins!r}]")
        requested = (*self.requested, *plugins)
        return self._replace(
            generation=self.generation if generation is None else generation,
            plugins=tuple(dict.fromkeys([*self.plugins, *requested])),
            requested=requested,
        )


DEFAULTS = Config(Path())
"""The settings for text that belongs to no project."""


def config_for(path: str | os.PathLike[str]) -> Config:
    """The settings for a file or folder, which need not exist. Raises `InputError` if they are wrong.

    The nearest `pyproject.toml` that has our table applies; the search ends at a repository's top.
    """
    start = Path(os.path.abspath(path))
    project = None
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file):
            if (table := _read_table(file)) is not None:
                config = _parse_table(table, file)
                if config.plugins or config.instances:
                    _require_trusted_owner(file, start)
                return config
            project = project or folder
        if os.path.exists(folder / ".git"):
            return Config(project or folder)
    return Config(project or Path.cwd())


def require_codes(codes: Iterable[str], where: str) -> None:
    """Raises `InputError` for the first of `codes` that no diagnostic can have."""
    for code in codes:
        if advice := advice_on_code(code):
            raise InputError(f"{where}: there is no code `{code}`; {advice}")


def _require_trusted_owner(settings: Path, path: Path) -> None:
    """Anybody can leave settings in a shared folder such as /tmp, above other people's scripts."""
    if not hasattr(os, "geteuid"):
        return
    nearest_existing = next(filter(os.path.exists, (path, *path.parents)))
    trusted = {0, os.geteuid(), nearest_existing.stat().st_uid}
    if not trusted.issuperset(each.st_uid for each in (settings.lstat(), settings.parent.stat())):
        raise InputError(
            f"{settings} names code to run, and it or its folder belongs to another user than {path} does; "
            "give your files a pyproject.toml of their own, with a [tool.tvmscript-tx] table"
        )


def _read_table(file: Path) -> object | None:
    text = _read_text(file)
    if not any(mark in text for mark in ("tvmscript-tx", "tool.tvmscript_tx", "\0")):
        return None  # Saves importing the parser, and leaves another project's broken file to its own tools.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid TOML: {error}") from error
    for name in _MISNAMED:
        if _find(document, name) is not None:
            raise InputError(f"{file}: the table is called [tool.tvmscript-tx], not [{name}]")
    return _find(document, "tool.tvmscript-tx")


def _find(table: object, name: str) -> object | None:
    for key in name.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _read_text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}:{line}: the text is not UTF-8; save it as UTF-8") from error


def _parse_table(table: object, file: Path) -> Config:
    where = f"{file}: [tool.tvmscript-tx]"
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table")
    version = table.pop("version", FORMAT)
    if type(version) is not int or version < 1:
        raise InputError(f"{where}: `version` must be a whole number, such as {FORMAT}")
    if version > FORMAT:
        raise InputError(f"{where} is version {version}, and this release reads up to {FORMAT}; upgrade it")
    for key, value in table.items():
        if key not in _KEYS:
            close = nearest(key, [*_KEYS, "version"])
            advice = f"did you mean `{close}`?" if close else f"the keys are {', '.join(_KEYS)}"
            raise InputError(f"{where}: unknown key `{key}`; {advice}")
        if not _KEYS[key].accepts(value):
            raise InputError(f"{where}: `{key}` must be {_KEYS[key].description}, not {value!r}")
    require_codes(table.get("ignore", ()), f"{where}: `ignore`")
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    settings |= {key: tuple(value) for key, value in settings.items() if isinstance(value, list)}
    settings["instances"] = tuple((name, tuple(calls)) for name, calls in table.get("instances", {}).items())
    return Config(file.parent, **settings)


class _Kind(NamedTuple):
    description: str
    accepts: Callable[[object], bool]


def _one_of(choices: tuple[str, ...]) -> _Kind:
    return _Kind("one of " + ", ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


def _is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_path(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


_FLAG = _Kind("true or false", lambda value: isinstance(value, bool))
_FOLDER = _Kind("a folder's name", _is_path)
_STRINGS = _Kind("a list of strings", _is_strings)
_KEYS = {
    "generation": _one_of(GENERATIONS),
    "plugins": _STRINGS,
    "exclude": _STRINGS,
    "spans": _FLAG,
    "output": _FOLDER,
    "ignore": _STRINGS,
    "strict": _FLAG,
    "static": _FLAG,
    "format": _one_of(OUTPUT_FORMATS),
    "golden-dir": _FOLDER,
    "golden-stage": _one_of(GOLDEN_STAGES),
    "instances": _Kind(
        'a table of quoted file names and lists of calls, such as "kernels.py" = ["make(128)"]',
        lambda value: (
            isinstance(value, dict) and all(map(_is_path, value)) and all(map(_is_strings, value.values()))
        ),
    ),
}
