"""From a script's source to builder Python. A hit in the cache loads no libcst and no plugin."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from tvmscript_tx.diagnostics import Diagnostic, Edit, Fix, Note, ScriptError, ScriptWarning, Span
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import DEFAULTS, Config
from tvmscript_tx.loading.transpiling.cache import Entry, Stored
from tvmscript_tx.transpiler.format import Definition, Translation
from tvmscript_tx.transpiler.literals import cut_literals, restore_literals

if TYPE_CHECKING:
    from tvmscript_tx.registry import Namespace

_Span: TypeAlias = tuple[str, int, int, int, int]
_Fix: TypeAlias = tuple[str, tuple[tuple["str | None", str, "_Span | None", bool], ...], bool]
_Warning: TypeAlias = tuple[str, str, _Span, "str | None", tuple[tuple[str, _Span], ...], str, "_Fix | None"]
_Packed: TypeAlias = tuple[
    str,
    tuple[_Warning, ...],
    tuple[tuple[str, str, _Span, "str | None"], ...],
    tuple[int, ...],
    tuple[tuple[int, tuple[str, ...]], ...],
    str,
]


def transpile(
    source: str | bytes,
    filename: str | os.PathLike[str] = "<script>",
    spans: bool = True,
    *,
    generation: str | None = None,
    plugins: Iterable[str] = (),
) -> str:
    """The builder Python for a script file. None of the file is run.

    Raises `ScriptError` with every error that can be seen without running it, and issues a `ScriptWarning`
    for each warning. `generation` overrides what the imports select.
    """
    import warnings

    source, literals = cut_literals(cast(Any, source)) if isinstance(source, str | bytes) else (source, ())
    translation = translate(
        source, os.fspath(filename), DEFAULTS.overridden(generation, plugins), spans=spans
    )
    if translation.errors:
        raise ScriptError(translation.errors)
    for each in translation.diagnostics:
        warnings.warn_explicit(ScriptWarning(each), ScriptWarning, each.span.file, each.span.line)
    return restore_literals(translation.code.encode(), literals).decode() if literals else translation.code


def translate(
    source: str | bytes,
    filename: str,
    config: Config = DEFAULTS,
    *,
    spans: bool = True,
    given: Mapping[str, object] | None = None,
    will_compile: bool = False,
) -> Translation:
    """The generated code and every static finding, as data; a wrong script raises nothing.

    The plugins of `config` are loaded first. The script may use the names in `given`.
    """
    from tvmscript_tx import registry
    from tvmscript_tx.loading.transpiling.plugins import load_plugins, require_own_modules
    from tvmscript_tx.transpiler import files, text

    if not isinstance(source, str | bytes):
        raise TypeError(f"expected a script's text, not a {type(source).__name__}; only `load` takes a path")
    load_plugins(config)
    borrowed = [entry.path for entry in _borrowed_namespaces(source, config)]
    if not filename.startswith("<"):
        require_own_modules(borrowed, Path(filename).parent)
        require_own_modules(borrowed, config.root)
    generation = config.generation
    known = dict.fromkeys(filter(None, (entry.generation for entry in registry.namespaces().values())))
    if generation is not None and generation not in known:
        raise InputError(f"there is no generation {generation!r}; choose from {', '.join(map(repr, known))}")
    try:
        content = text.decode(source, filename)
    except ScriptError as error:
        return Translation("", error.diagnostics)
    return files.translate(
        text.Text(content, filename),
        generation=generation,
        spans=spans,
        given=given,
        will_compile=will_compile,
    )


def translate_file(
    source: bytes, filename: str, config: Config, *, spans: bool = True, will_compile: bool = False
) -> Translation:
    """`translate`, through the cache. A caller that `will_compile` the code caches what comes of that."""
    entry = cache_entry("translation", source, filename, config, str(spans))
    if entry is not None and (stored := entry.read()) is not None:
        return unpack(stored)
    translation = translate(source, filename, config, spans=spans, will_compile=will_compile)
    if entry is not None and not (translation.errors or will_compile):
        entry.write(pack(translation), plugin_files(config))
    return translation


def cache_entry(kind: str, source: bytes, filename: str, config: Config, *options: str) -> Entry | None:
    """Where a result is cached; None if the file may use a namespace that its settings do not name."""
    if "tvmscript_tx.registry" in sys.modules and _borrowed_namespaces(source, config):
        return None
    # Which plugins are found, and which of them may load.
    search = (str(config.root), os.getcwd(), *sys.path) if config.plugins or not config.trusted else ()
    plugins = ascii((config.plugins, config.requested, config.trusted, search))
    return Entry(kind, source, ascii(filename), str(config.generation), *options, plugins)


def _borrowed_namespaces(source: str | bytes, config: Config) -> list[Namespace]:
    """Those that `source` may use, and that are registered in this process although `config` names none."""
    from tvmscript_tx.loading.transpiling.plugins import unexpected_namespaces

    data = source.encode("utf-8", "replace") if isinstance(source, str) else source
    return [
        entry
        for entry in unexpected_namespaces(config.plugins)
        if entry.letter or all(not part.isascii() or part.encode() in data for part in entry.path.split("."))
    ]


def plugin_files(config: Config) -> dict[str, str | None]:
    """The files of the plugins with their fingerprints, on which whatever is cached depends."""
    from tvmscript_tx.loading.transpiling.plugins import load_plugins, plugin_dependencies

    load_plugins(config)
    return plugin_dependencies()


def pack(value: object) -> Stored:
    """Named tuples as plain ones, which `marshal` can store."""
    return tuple(map(pack, value)) if isinstance(value, tuple) else cast(Stored, value)


def unpack(stored: object) -> Translation:
    """A translation that `pack` stored. It has no errors, for those are not cached."""
    code, warnings, definitions, origins, statements, _ = cast(_Packed, stored)
    return Translation(
        code,
        tuple(_warning(each) for each in warnings),
        tuple(Definition(name, kind, Span(*span), owner) for name, kind, span, owner in definitions),
        origins,
        statements,
    )


def _warning(stored: _Warning) -> Diagnostic:
    code, message, span, help, notes, _, fix = stored
    found = Diagnostic(
        code, message, Span(*span), help, tuple(Note(m, Span(*s)) for m, s in notes), "warning"
    )
    if fix is None:
        return found
    edits = tuple(Edit(old, new, at and Span(*at), every) for old, new, at, every in fix[1])
    return found._replace(fix=Fix(fix[0], edits, fix[2]))
