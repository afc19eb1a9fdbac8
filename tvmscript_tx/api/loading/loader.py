"""Runs a script file, as an import does, and hands back its definitions as IR."""

from __future__ import annotations
import __future__

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple, cast

from tvmscript_tx.api.loading import siblings
from tvmscript_tx.api.loading.placeholders import ADVICE, NEEDS_TVM, Unusable, foreign_use, use
from tvmscript_tx.api.project.config import DEFAULTS, Config, config_for
from tvmscript_tx.api.project.documents import Document
from tvmscript_tx.api.project.files import SourceFile, read_script
from tvmscript_tx.api.transpiling import translating
from tvmscript_tx.builder.base import collect_warnings, report
from tvmscript_tx.builder.failures import diagnose
from tvmscript_tx.builder.frames import Abandoned
from tvmscript_tx.builder.positions import SOURCE, Source
from tvmscript_tx.diagnostics import Diagnostic, Mistake, ScriptError, Span
from tvmscript_tx.transpiler.format import Definition, Translation, is_generated

_IMPORTS_TVM = r"(?m)^[ \t]*(import|from)\b.*\btvm(_tirx)?\b"


class _Program(NamedTuple):
    translation: Translation
    statements: Sequence[tuple[CodeType, tuple[str, ...]]] = ()
    """The code of each top-level statement, and the names that it binds."""


class _ScriptModule(ModuleType):
    """A module whose names raise if the statement that should have bound them was skipped."""

    def __getattribute__(self, name: str) -> object:
        value = super().__getattribute__(name)
        if type(value) is Unusable:
            use(value)
        return value


class Loaded:
    """A script that has been run as far as it would go."""

    def __init__(self, module: ModuleType, source: Source, definitions: Sequence[Definition]) -> None:
        self.module = module
        self.definitions = definitions
        self.diagnostics: list[Diagnostic] = []
        """Errors and warnings: the static ones, and if none is an error, those of running it."""
        self._source = source
        self._cause: BaseException | None = None

    def unbuilt(self) -> list[Definition]:
        """The definitions that nothing has built or expanded so far."""
        built = self._source.built
        return [d for d in self.definitions if built.isdisjoint(range(d.span.line, d.span.end_line + 1))]

    def raise_errors(self) -> None:
        """Raise `ScriptError` if there are any."""
        if errors := [each for each in self.diagnostics if each.severity == "error"]:
            raise ScriptError(errors) from self._cause

    def evaluate(self, expression: str) -> object:
        """The value of Python such as `make(128)` in the module. Warnings join `diagnostics`.

        Raises `ScriptError` for what goes wrong in the script, and anything else as it is.
        """
        with collect_warnings() as warnings, siblings.forgotten_afterwards():
            try:
                # Globals of its own, so that this code is not taken for a line of the generated module.
                value = eval(expression, {k: v for k, v in vars(self.module).items() if k != SOURCE})
                return use(value) if isinstance(value, Unusable) else value
            except Abandoned:
                self.raise_errors()
                raise
            except Exception as error:
                nowhere = Span(self._source.file, 1, 1, 1, 1)
                diagnostics = diagnose(error, nowhere)
                if isinstance(error, ScriptError) or (
                    diagnostics[0].span is nowhere and not isinstance(error, Mistake)
                ):
                    raise
                raise ScriptError(diagnostics) from error
            finally:
                self.diagnostics += [each for each in warnings if each not in self.diagnostics]

    def run(self, program: _Program) -> None:
        """Execute the top-level statements in turn."""
        self.diagnostics += program.translation.diagnostics
        names = vars(self.module)
        names[SOURCE] = self._source
        siblings.install()
        with collect_warnings() as warnings:
            for code, bound in program.statements:
                before = [names.get(name) for name in bound]
                try:
                    exec(code, names)
                except (Exception, SystemExit) as error:
                    failure = self._skip(error)
                    if failure is None:
                        break
                    # What an import or the start of a block has already bound anew is good.
                    names.update(
                        {n: failure for n, old in zip(bound, before, strict=True) if names.get(n) is old}
                    )
        self.diagnostics = sorted(dict.fromkeys([*self.diagnostics, *warnings]), key=lambda each: each.span)

    def _skip(self, error: Exception | SystemExit) -> Unusable | None:
        """Report a statement that failed; returns what stands for the names that it should have bound.

        After a wrong definition the others are still built. Any other error ends the run, as in Python.
        """
        if isinstance(error, SystemExit):
            error = RuntimeError("the file exits while it is being loaded").with_traceback(
                error.__traceback__
            )
        found = diagnose(self._as_missing_tvm(error) or error, Span(self._source.file, 1, 1, 1, 1))
        if not found or any(each.code != NEEDS_TVM for each in found):
            self.diagnostics += found
            self._cause = self._cause or (error.__cause__ if isinstance(error, ScriptError) else error)
            is_definition = isinstance(error, (ScriptError, Abandoned))
            return Unusable(Abandoned, "a value whose statement failed") if is_definition else None
        first = found[0]
        message = f"this statement was skipped: {first.message}"
        self.diagnostics.append(first._replace(message=message, severity="warning"))
        reason = f"this has no value, because line {first.span.line} needs TVM and was skipped"
        return Unusable(lambda: Mistake(NEEDS_TVM, reason, first.help), f"skipped at line {first.span.line}")

    def _as_missing_tvm(self, error: Exception) -> Exception | None:
        """An error of the Python around the scripts, restated if running with TVM would have avoided it."""
        if isinstance(error, ModuleNotFoundError) and error.name == "tvm_ffi":
            message = "`tvm_ffi` is part of TVM, not of its script language"
        elif isinstance(error, AssertionError) and any(each.code == NEEDS_TVM for each in self.diagnostics):
            message = "its check fails, after statements that need TVM were skipped"
        elif isinstance(error.__context__, Mistake) and error.__context__.code == NEEDS_TVM:
            message = error.__context__.message  # A library has caught it, and raised its own.
        elif (asked := foreign_use(error)) and re.search(_IMPORTS_TVM, self._source.text or ""):
            message = f"{asked} is part of TVM, not of its script language"
        else:
            return None
        return Mistake(NEEDS_TVM, message, ADVICE).with_traceback(error.__traceback__)


def load(
    path: str | os.PathLike[str], *, generation: str | None = None, plugins: Iterable[str] = ()
) -> ModuleType:
    """Run a script or a notebook and return it as a module, in which each script definition is IR.

    A top-level statement that needs TVM itself is skipped with a `ScriptWarning`, and reading a name that it
    assigns raises. Raises `ScriptError` if the script is wrong. The options add to those of `pyproject.toml`.
    """
    content, config = read_script(Path(path)), config_for(path).overridden(generation, plugins)
    document = Document.of(SourceFile(Path(path), config, content=content))
    return _finish(load_source(document.source, os.fspath(path), config)).module


def parse(
    text: str, extra_vars: Mapping[str, object] | None = None, *, generation: str | None = None
) -> object:
    """The last script definition in `text`, where `T`, `R`, `I` and `extra_vars` need no import."""
    if isinstance(text, str) and text.lstrip("\r\n")[:1] in (" ", "\t"):
        from textwrap import dedent

        text = dedent(text)
    filename = "<script>"
    translation = translating.translate(text, filename, DEFAULTS.overridden(generation), given=extra_vars)
    program = _compile(translation, filename)
    module = _ScriptModule("_script_")
    vars(module).update(extra_vars or {})
    loaded = _finish(_run(module, program, filename, text))
    names = [each.name for each in loaded.definitions if each.owner is None]
    if not names or names[-1] not in vars(module):
        help = "decorate a top-level function or class, such as with `@T.prim_func`"
        raise ScriptError(
            [Diagnostic("misplaced", "the text defines no script", Span(filename, 1, 1, 1, 1), help)]
        )
    return getattr(module, names[-1])


def load_source(content: bytes, filename: str, config: Config) -> Loaded:
    """Run `content` as the script `filename`. A wrong script raises nothing: see `Loaded.diagnostics`."""
    module = _ScriptModule(f"_script_{Path(filename).stem}")
    vars(module).update({"__file__": os.path.abspath(filename), siblings.CONFIG: config})
    program = _program(content, filename, config)
    with siblings.kept_apart(filename, content):
        return _run(module, program, filename, content)


def import_into(module: ModuleType, config: Config | None) -> None:
    """Run the file of a module that a script imports from beside itself."""
    filename = str(module.__file__)
    content = Path(filename).read_bytes()
    vars(module)[siblings.CONFIG] = config
    if is_generated(content) or not (b"tvm" in content or b"@" in content):
        vars(module)[SOURCE] = Source(filename)
        exec(compile(content, filename, "exec", dont_inherit=True), vars(module))
        return
    program = _program(content, filename, config or config_for(filename))
    loaded = Loaded(module, _source(program, filename, content), program.translation.definitions)
    loaded.run(program)
    _finish(loaded)


def _finish(loaded: Loaded) -> Loaded:
    loaded.raise_errors()
    for warning in loaded.diagnostics:
        report(warning)
    return loaded


def _source(program: _Program, filename: str, content: str | bytes) -> Source:
    from tvmscript_tx.transpiler.text import decode

    if not program.translation.origins:
        return Source(filename)
    return Source(filename, decode(content, filename), program.translation.code, program.translation.origins)


def _run(module: ModuleType, program: _Program, filename: str, content: str | bytes) -> Loaded:
    loaded = Loaded(module, _source(program, filename, content), program.translation.definitions)
    sys.modules[module.__name__] = module  # Where `dataclasses` looks for it.
    try:
        with siblings.forgotten_afterwards():
            loaded.run(program)
    finally:
        sys.modules.pop(module.__name__, None)
    return loaded


def _program(content: bytes, filename: str, config: Config) -> _Program:
    if config.plugins:
        from tvmscript_tx.api.transpiling.plugins import load_plugins

        load_plugins(config.plugins, config.root)  # Cached code imports them too.
    if is_generated(content):
        return _compile(Translation(content.decode(errors="replace"), statements=((1, ()),)), filename)
    entry = translating.cache_entry("program", content, filename, config, str(sys.flags.optimize))
    if entry is not None and (stored := entry.read()) is not None:
        packed, statements = cast("tuple[object, Sequence[tuple[CodeType, tuple[str, ...]]]]", stored)
        return _Program(translating.unpack(packed), statements)
    translation = translating.translate_file(content, filename, config)
    program = _compile(translation, filename)
    if entry is not None and not program.translation.errors:
        entry.write(translating.pack(program), translating.plugin_files(config))
    return program


def _compile(translation: Translation, filename: str) -> _Program:
    """Compile each top-level statement alone, so that one can be skipped."""
    lines = translation.code.split("\n")
    name = f"<generated from {filename}>" if translation.origins else filename
    starts = [line for line, _ in translation.statements]
    statements = []
    flags = 0
    for (start, bound), end in zip(translation.statements, [*starts[1:], len(lines) + 1], strict=False):
        try:
            code = compile(
                "\n".join([*lines[start - 1 : end - 1], ""]), name, "exec", flags, dont_inherit=True
            )
        except (SyntaxError, RecursionError, MemoryError) as error:
            return _Program(translation._replace(diagnostics=(translation.refusal(error, filename, start),)))
        flags |= code.co_flags & __future__.annotations.compiler_flag  # It holds for the statements below.
        statements.append((_moved(code, start - 1), bound))
    return _Program(translation, tuple(statements))


def _moved(code: CodeType, lines: int) -> CodeType:
    """The same code, that many lines further down."""
    constants = tuple(_moved(each, lines) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=constants)
