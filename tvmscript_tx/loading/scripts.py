"""A script that has been run: its definitions by name, and the instances that the settings list for it."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.diagnostics import Diagnostic, Mistake, Note, ScriptError, Span, nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import relax
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.loading.loader import load_source
from tvmscript_tx.loading.placeholders import NEEDS_TVM
from tvmscript_tx.loading.project.documents import Document
from tvmscript_tx.loading.project.files import SourceFile

Built = IRModule | BaseFunc


class EntryPoint(NamedTuple):
    """One function to call."""

    ir: Built
    """What to compile: the function, or its module."""

    symbol: str
    function: PrimFunc | relax.Function


class Script:
    """Runs a file. What is wrong with it is in `diagnostics`, and only `select` and `target` raise that."""

    def __init__(self, file: SourceFile, document: Document | None = None) -> None:
        self.document = document or Document.of(file)
        self._file = file
        # A script that reads its command line must not see ours.
        ours, sys.argv = sys.argv, [self.document.name]
        try:
            self._loaded = load_source(
                self.document.source, self.document.name, file.config, self.document.literals
            )
        finally:
            sys.argv = ours

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The errors and warnings of everything that has been built so far."""
        return self._loaded.diagnostics

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)

    def definitions(self) -> dict[str, Built]:
        """The modules and functions that the file's top level names, each under its first name."""
        names: dict[Built, str] = {}
        for name, value in vars(self._loaded.module).items():
            if isinstance(value, Built):
                names.setdefault(value, name)
        return {name: value for value, name in names.items()}

    def instances(self) -> dict[str, Built]:
        """Build the calls that are listed under `instances`. Their errors join `diagnostics`."""
        built = {}
        for call in self._file.config.instances_of(self._file.path):
            origin = _find_listing(call, self._file.config.root / "pyproject.toml")
            try:
                built[call] = self._evaluate(call, origin)
            except ScriptError as error:
                note = Note(f"in the instance `{call}`", origin)
                self.diagnostics.extend(
                    each if each.span == origin else each._replace(notes=(*each.notes, note))
                    for each in error.diagnostics
                    if each not in self.diagnostics
                )
            except InputError as error:
                if not self.has_errors:  # Otherwise the factory may never have been defined.
                    raise InputError(f"{error} (listed under `instances` in pyproject.toml)") from error
        return built

    def unbuilt(self) -> list[Diagnostic]:
        """A warning for each function or module that nothing has built so far; an error if it was skipped."""
        found, lines, skipped = [], self.document.lines(), self._loaded.skipped()
        for definition in dict.fromkeys([*skipped, *self._loaded.unbuilt()]):
            name, kind, span, owner = definition
            if kind == "macro":
                continue
            header = span._replace(end_line=span.line, end_column=len(lines[span.line - 1].rstrip()) + 1)
            if definition in skipped:
                message = f"`{name}` cannot be built, because it may depend on what was skipped"
                found.append(Diagnostic(NEEDS_TVM, message, header, "compute what it needs in plain Python"))
                continue
            message = f"nothing builds `{name}`, so only its syntax and its names were checked"
            call = f"{owner}(...)" if owner else f"{name}.specialize(...)"
            advice = f"list a call such as `{call}` for this file under `instances` in pyproject.toml"
            can_be_called = owner is not None or kind == "template"
            found.append(
                Diagnostic("unbuilt", message, header, advice if can_be_called else None, severity="warning")
            )
        return found

    def unchecked(self) -> list[Span]:
        """The definitions that nothing has built or expanded so far."""
        return [each.span for each in self._loaded.unbuilt()]

    def select(self, name: str | None) -> tuple[Built, str | None]:
        """What a command's NAME stands for, and the function in it if NAME picks one from a module."""
        self._loaded.raise_errors()
        definitions = self.definitions()
        if name is None:
            return self._evaluate(self._only_choice(definitions)), None
        if name.isidentifier() and name not in {*vars(self._loaded.module), *self._loaded.missing}:
            owners = [key for key, ir in definitions.items() if isinstance(ir, IRModule) and name in ir]
            if len(owners) != 1:
                raise self._unknown(name, [f"{owner}.{name}" for owner in owners] or _names(definitions))
            name = f"{owners[0]}.{name}"
        if parts := re.fullmatch(r"(.+)\.(\w+)", name, re.DOTALL):
            module = self._value(parts[1])
            if isinstance(module, IRModule):
                if parts[2] not in module:
                    raise self._unknown(name, [f"{parts[1]}.{each}" for each in module])
                return _with_public(module, parts[2]), parts[2]
        return self._evaluate(name), None

    def target(self, name: str | None) -> EntryPoint:
        """The function that NAME stands for: of a module, `main` or the only public one."""
        ir, key = self.select(name)
        if isinstance(ir, IRModule) and key is None:
            public = [each for each in ir if "global_symbol" in ir[each].attrs] or list(ir)
            if "main" not in ir and len(public) != 1:
                raise InputError(f"{self.document.name}: name one of the module's functions: {', '.join(ir)}")
            key = "main" if "main" in ir else public[0]
            ir = _with_public(ir, key)
        function = ir[key] if isinstance(ir, IRModule) and key else ir
        if not isinstance(function, PrimFunc | relax.Function):
            raise InputError(f"{self.document.name}: `{key or name}` has no body that could be run")
        return EntryPoint(ir, key or function.name, function)

    def _only_choice(self, definitions: dict[str, Built]) -> str:
        skipped = [each.name for each in self._loaded.skipped()]
        choices = [*definitions, *skipped] or self._file.config.instances_of(self._file.path)
        if len(choices) == 1:
            return choices[0]
        if choices:
            raise InputError(
                f"{self.document.name} has several definitions; name one of {', '.join(choices)}"
            )
        factory = next((each.owner for each in self._loaded.definitions if each.owner), None)
        advice = f"; name a call of its factory, such as '{factory}(...)'" if factory else ""
        raise InputError(f"{self.document.name} builds no function or module by itself{advice}")

    def _evaluate(self, name: str, origin: Span | None = None) -> Built:
        value = self._value(name, origin)
        if isinstance(value, Built):
            return value
        callee = f"{name}.specialize" if hasattr(value, "specialize") else name
        advice = f"; call it, as in '{callee}(...)'" if callee != name or callable(value) else ""
        raise InputError(f"{self.document.name}: `{name}` is not a script's function or module{advice}")

    def _value(self, expression: str, origin: Span | None = None) -> object:
        try:
            return self._loaded.evaluate(expression, origin)
        except ScriptError:
            raise
        except NameError as error:
            raise self._unknown(error.name or expression, list(vars(self._loaded.module))) from error
        except (Exception, SystemExit) as error:
            reason = error if isinstance(error, Mistake) else f"{type(error).__name__}: {error}"
            raise InputError(f"{self.document.name}: `{expression}` cannot be evaluated: {reason}") from error

    def _unknown(self, name: str, known: list[str]) -> InputError:
        close = nearest(name, known)
        listed = ", ".join(_names(self.definitions())) or "no definition"
        advice = f"did you mean `{close}`?" if close else f"it has {listed}"
        return InputError(f"{self.document.name} has no `{name}`; {advice}")


def _find_listing(call: str, settings: Path) -> Span:
    """Where the settings list an instance. If TOML escapes its text, that is the line of the key."""
    lines: list[str] = []
    with suppress(OSError):
        lines = settings.read_text("utf-8-sig", "replace").split("\n")
    for text in (call, "instances"):
        for number, line in enumerate(lines, 1):
            if (start := line.find(text)) >= 0:
                return Span(str(settings), number, start + 1, number, start + 1 + len(text))
    return Span(str(settings), 1, 1, 1, 1)


def _names(definitions: dict[str, Built]) -> list[str]:
    members = [
        f"{name}.{each}" for name, ir in definitions.items() if isinstance(ir, IRModule) for each in ir
    ]
    return [*definitions, *members]


def _with_public(module: IRModule, key: str) -> IRModule:
    """Asking for a private function by name is reason enough to give it an entry."""
    if "global_symbol" in module[key].attrs:
        return module
    return module.with_functions({key: module[key].with_attr("global_symbol", key)})
