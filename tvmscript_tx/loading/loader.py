"""Runs a script file, as an import does, and hands back its definitions as IR."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Coroutine, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

from tvmscript_tx.builder.base import collect_warnings, report
from tvmscript_tx.builder.failures import diagnose
from tvmscript_tx.builder.frames import Abandoned
from tvmscript_tx.builder.positions import SOURCE
from tvmscript_tx.diagnostics import Diagnostic, Mistake, ScriptError, Span
from tvmscript_tx.loading import placeholders
from tvmscript_tx.loading.imports import Project
from tvmscript_tx.loading.modules import ScriptModule, builtins_of
from tvmscript_tx.loading.placeholders import ADVICE, NEEDS_TVM, Placeholder, record_uses, use
from tvmscript_tx.loading.programs import Program, compile_python, compile_script, compile_translation
from tvmscript_tx.loading.project.config import DEFAULTS, Config, config_for
from tvmscript_tx.loading.project.notebooks import is_notebook
from tvmscript_tx.loading.transpiling import translator
from tvmscript_tx.threads import on_fit_thread
from tvmscript_tx.transpiler.format import Definition, is_generated
from tvmscript_tx.transpiler.literals import Literal, cut_literals

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IMPORTS_TVM = r"(?m)^[ \t]*(import|from)\b.*\btvm(_tirx)?\b"


class Loaded:
    """A script that has been run as far as it would go."""

    def __init__(
        self,
        module: ScriptModule,
        project: Project,
        program: Program,
        filename: str,
        content: str | bytes,
        literals: Sequence[Literal],
    ) -> None:
        self.module = module
        self.program = program
        self.definitions = program.translation.definitions
        self.diagnostics = list(program.translation.diagnostics)
        """Errors and warnings: the static ones, and those of running it."""
        self.missing = builtins_of(module).missing
        """The names that have no value, because a statement was skipped or failed."""
        self.python_error: Exception | None = None
        """What ended the run, if it came from the Python around the scripts."""
        self._project = project
        self._statements = program.statements
        self._source = program.source(filename, content)
        self._source.literals = literals
        self._skipped_lines: set[int] = set()
        self._cause: BaseException | None = None
        self._loop: AbstractEventLoop | None = None

    def unbuilt(self) -> list[Definition]:
        """The definitions that nothing has built or expanded so far."""
        built = self._source.built
        return [d for d in self.definitions if built.isdisjoint(range(d.span.line, d.span.end_line + 1))]

    def skipped(self) -> list[Definition]:
        """The top-level functions and modules that have no value, because their own statement was skipped."""
        return [
            each
            for each in self.definitions
            if each.owner is None and each.kind != "macro" and each.name in self.missing
            if self._start_of(each) in self._skipped_lines
        ]

    def _start_of(self, definition: Definition) -> int:
        """The first line of the top-level statement that holds it."""
        return max((line for _, line in self._statements if line <= definition.span.line), default=0)

    @cached_property
    def _definition_starts(self) -> set[int]:
        """Those of the top-level statements that are one definition and no more."""
        return {self._start_of(each) for each in self.definitions if each.span.column == 1}

    def raise_errors(self) -> None:
        """Raise `ScriptError` if there are any."""
        if errors := [each for each in self.diagnostics if each.severity == "error"]:
            raise ScriptError(errors) from self._cause

    def evaluate(self, expression: str, origin: Span | None = None) -> object:
        """The value of Python such as `make(128)` in the module. Warnings join `diagnostics`.

        Raises `ScriptError` for what goes wrong in the script, and anything else as it is. But if the
        expression is written at `origin`, a `Mistake` of its own is a `ScriptError` there.
        """
        with collect_warnings() as warnings, self._project.activate(), record_uses(vars(self.module)) as uses:
            try:
                # Globals of its own, so that this code is not taken for a line of the generated module.
                value = eval(expression, {k: v for k, v in vars(self.module).items() if k != SOURCE})
                if uses:
                    raise uses[0]
                return use(value) if isinstance(value, Placeholder) else value
            except Abandoned:
                self.raise_errors()
                raise
            except Exception as error:
                nowhere = origin or Span(self._source.file, 1, 1, 1, 1)
                diagnostics = diagnose(error, nowhere)
                if not diagnostics:
                    self.raise_errors()
                is_placed = isinstance(error, Mistake) and (origin is not None or error.code == NEEDS_TVM)
                if isinstance(error, ScriptError) or (diagnostics[0].span is nowhere and not is_placed):
                    raise
                raise ScriptError(diagnostics) from error
            finally:
                self.diagnostics += [each for each in warnings if each not in self.diagnostics]

    def run(self) -> None:
        """Execute the top-level statements in turn."""
        vars(self.module)[SOURCE] = self._source
        with collect_warnings() as warnings:
            for code, line in self._statements:
                if not self._run_statement(code, Span(self._source.file, line, 1, line, 1)):
                    break
        vars(self.module).get(
            SOURCE, self._source
        ).literals = ()  # The module would keep the whole file in memory.
        self.diagnostics = sorted(dict.fromkeys([*self.diagnostics, *warnings]), key=lambda each: each.span)

    def report_import_error(self, error: Exception) -> None:
        """Record that a package around the script could not be imported."""
        self.diagnostics += diagnose(error, Span(self._source.file, 1, 1, 1, 1))
        self._cause = self._cause or error

    def _run_statement(self, code: CodeType, span: Span) -> bool:
        """Whether the run goes on: it does after a misuse of the language, but after no other error."""
        names = vars(self.module)
        earlier = dict(names)
        error: Exception | None = None
        with record_uses(names) as uses:
            try:
                self._execute(code)
            except SystemExit as exit:
                error = RuntimeError("the file exits while it is being loaded").with_traceback(
                    exit.__traceback__
                )
            except Exception as raised:
                error = raised
        has_stopped = len(uses) <= (error is not None)
        if uses and not isinstance(error, ScriptError):
            error = uses[0]  # Whatever came after it may be its consequence.
        if error is not None:
            if (failure := self._report(error, span)) is None:
                return False
            from tvmscript_tx.loading import effects, skipping

            settled = skipping.settled_names(code, names, earlier, has_stopped)
            reach = effects.Effects(self._project, code, names, earlier)
            # What a wrong definition reads stays, so that the next ones are checked too.
            if span.line not in self._skipped_lines and span.line in self._definition_starts:
                skipping.unbind_rebound(reach, failure, settled)
            else:
                skipping.unbind_affected(self._project, reach, failure, settled)
        builtins_of(self.module).unbind_placeholders()
        return True

    def _execute(self, code: CodeType) -> None:
        if self._project.unsettled:
            from tvmscript_tx.loading.skipping import unsettled_input

            if (failure := unsettled_input(self._project, self.module, code)) is not None:
                use(failure)
        if (coroutine := eval(code, vars(self.module))) is not None:
            self._await(coroutine)

    def _await(self, coroutine: Coroutine[object, object, object]) -> None:
        """Finish a notebook's statement that has `await`, though the caller may be in a loop of its own."""
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._project.undo.callback(self._loop.close)
        callers = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            self._loop.run_until_complete(coroutine)
        finally:
            asyncio._set_running_loop(callers)

    def _report(self, error: Exception, span: Span) -> Placeholder | None:
        """Report a statement that failed; returns what stands for its results, if the run can go on."""
        found = diagnose(self._as_missing_tvm(error) or error, span)
        if not found or any(each.code != NEEDS_TVM for each in found):
            self.diagnostics += found
            self._cause = self._cause or (error.__cause__ if isinstance(error, ScriptError) else error)
            is_misuse = isinstance(error, Mistake) and bool(self.definitions)
            if not found or is_misuse or isinstance(error, ScriptError):
                return Placeholder(Abandoned)
            self.python_error = error
            return None
        first = found[0]
        self._skipped_lines.add(span.line)
        message = f"this statement was skipped: {first.message}"
        self.diagnostics.append(first._replace(message=message, severity="warning"))
        is_main = self.module is self._project.scripts[0] and first.span.file == span.file
        place = f"line {first.span.line}" + ("" if is_main else f" of {os.path.basename(first.span.file)}")
        return Placeholder(
            lambda: Mistake(NEEDS_TVM, f"this has no value, because {place} was skipped", first.help)
        )

    def _as_missing_tvm(self, error: Exception) -> Exception | None:
        """An error of the Python around the scripts, restated if running with TVM would have avoided it."""
        advice = ADVICE
        if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] == "tvm_ffi":
            message = placeholders.lack("`tvm_ffi`").message  # A stored generated module imports it plainly.
        elif isinstance(error, ModuleNotFoundError) and self._is_only_for_the_package():
            message, advice = f"`{error.name}` is not installed", "install it"
        elif isinstance(error, AssertionError) and any(each.code == NEEDS_TVM for each in self.diagnostics):
            message = "its check fails, after statements that need TVM were skipped"
        elif isinstance(error, NameError) and error.name in self.missing:
            message = f"`{error.name}` has no value to delete"
        elif (asked := placeholders.foreign_use(error)) and re.search(_IMPORTS_TVM, self._source.text or ""):
            message = f"tvmscript-tx has no {asked}"
        else:
            return None
        return Mistake(NEEDS_TVM, message, advice).with_traceback(error.__traceback__)

    def _is_only_for_the_package(self) -> bool:
        """Whether this file runs only for an `__init__.py` above the script, and outside any `try`."""
        frames = placeholders.script_frames()
        return self._project.is_importing_parents and not any(map(placeholders.is_in_try, frames))


@on_fit_thread
def parse(text: str, extra_vars: Mapping[str, object] | None = None, *, generation: str | None = None) -> Any:
    """The last script definition in `text`, where `T`, `R`, `I` and `extra_vars` need no import."""
    if isinstance(text, str) and text.lstrip("\r\n")[:1] in (" ", "\t"):
        from textwrap import dedent

        text = dedent(text)
    filename = "<script>"
    text, literals = cut_literals(text) if isinstance(text, str | bytes) else (text, ())
    translation = translator.translate(
        text, filename, DEFAULTS.overridden(generation), given=extra_vars, will_compile=True
    )
    project = Project(import_into, None, None)
    module = project.adopt(ScriptModule("_script_"))
    vars(module).update({**(extra_vars or {}), **vars(module)})
    loaded = Loaded(module, project, compile_translation(translation, filename), filename, text, literals)
    with project.activate():
        _run_alone(loaded)
    names = [each.name for each in _finish(loaded).definitions if each.owner is None]
    if not names or not (names[-1] in vars(module) or names[-1] in loaded.missing):
        help = "decorate a top-level function or class, such as with `@T.prim_func`"
        raise ScriptError(
            [Diagnostic("misplaced", "the text defines no script", Span(filename, 1, 1, 1, 1), help)]
        )
    return getattr(module, names[-1])


def load_source(content: bytes, filename: str, config: Config, literals: Sequence[Literal] = ()) -> Loaded:
    """Run `content` as the script `filename`. A wrong script raises nothing: see `Loaded.diagnostics`.

    `literals` are what has been cut out of it.
    """
    program = compile_script(content, filename, config)
    project = Project(import_into, filename, config, content)
    module = project.adopt(ScriptModule(f"_script_{Path(filename).stem}"))
    vars(module).update(__file__=os.path.abspath(filename), __package__=project.package)
    loaded = Loaded(module, project, program, filename, content, literals)
    with project.activate():
        if is_notebook(filename):
            from tvmscript_tx.loading.shell import Shell

            Shell(module, project)
            module.__name__ = "__main__"
            loaded.run()
        elif program.statements and project.is_imported_from(content):
            with collect_warnings():  # The package's other files have their own checks.
                try:
                    project.import_as_member(module, loaded.run)
                except Exception as error:
                    loaded.report_import_error(error)
        else:
            _run_alone(loaded)
    return loaded


def import_into(module: ScriptModule, project: Project) -> None:
    """Run the file of a module that a script imports from its project."""
    filename = str(module.__file__)
    content = project.written.get(filename)
    if content is None:
        if (failure := project.unsettled.get(os.path.basename(filename))) is not None:
            use(failure)
        content = Path(filename).read_bytes()
    content, literals = cut_literals(content)
    if is_generated(content) or not (b"tvm" in content or re.search(rb"(?m)^\s*@", content)):
        program = compile_python(content, filename)
    else:
        program = compile_script(content, filename, project.config or config_for(filename))
    loaded = Loaded(module, project, program, filename, content, literals)
    loaded.run()
    if isinstance(loaded.python_error, ImportError) or (loaded.python_error and not loaded.definitions):
        raise loaded.python_error  # The importer may expect it.
    _finish(loaded)


def _run_alone(loaded: Loaded) -> None:
    name = loaded.module.__name__
    earlier = sys.modules.get(name)
    sys.modules[name] = loaded.module  # Where `dataclasses` looks for it.
    try:
        loaded.run()
    finally:
        sys.modules.pop(name, None)
        if earlier is not None and placeholders.script_frames():  # That of an enclosing load.
            sys.modules[name] = earlier


def _finish(loaded: Loaded) -> Loaded:
    loaded.raise_errors()
    for warning in loaded.diagnostics:
        report(warning)
    return loaded
