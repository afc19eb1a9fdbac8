"""Runs generated definitions. Each hook takes the script's decorator and options, and decorates a `def`."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from itertools import islice
from types import FunctionType
from typing import NoReturn, TypeVar, cast

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder, collect_warnings, current_span, report, with_at_group_
from tvmscript_tx.builder.captures import freeze, mentioned_names
from tvmscript_tx.builder.decorators import Decorator
from tvmscript_tx.builder.failures import diagnose, drop_our_frames, instance_notes, narrow
from tvmscript_tx.builder.frames import Abandoned, FunctionFrame, ModuleFrame, ModuleReference, unknown_name
from tvmscript_tx.builder.plain import as_dialect
from tvmscript_tx.builder.positions import SOURCE, Source
from tvmscript_tx.collector import collector_paused
from tvmscript_tx.diagnostics import Diagnostic, Mistake, ScriptError, Span
from tvmscript_tx.ir.function import NotCompiled

_C = TypeVar("_C")

CHECK_OPTION = "check_well_formed"
_MOST_INSTANCES = 3

_Steps = Generator[list[str] | None, object, None]
"""A generated function. Between its signature and its body, a template yields its run-time parameters."""

_MEMBERS: ContextVar[list[_Function]] = ContextVar("members")


class _Failures:
    """Gathers what goes wrong in the parts of a definition, so that each part can report its own."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.cause: BaseException | None = None

    @contextmanager
    def catch(self, span: Span | None, function: _Function | None = None) -> Iterator[None]:
        """If `function` is what fails inside, its other mistakes are looked for too."""
        builder = IRBuilder.current()
        frames, conditionals = len(builder.frames), len(builder.conditionals)
        try:
            yield
        except Exception as error:
            del builder.frames[frames:], builder.conditionals[conditionals:]
            self.diagnostics += function.diagnose(error) if function else diagnose(error, span)
            if self.cause is None or isinstance(self.cause, Abandoned):
                self.cause = (error.__cause__ if isinstance(error, ScriptError) else None) or error

    def raise_any(self, span: Span | None) -> None:
        """`span` is that of the definition."""
        if self.cause is None:
            return
        if not self.diagnostics:
            raise Abandoned  # It follows from a mistake that has been reported already.
        notes = tuple(islice(instance_notes(sys._getframe(1), span), _MOST_INSTANCES))
        found = [
            each._replace(notes=tuple({note.span: note for note in (*each.notes, *notes)}.values()))
            for each in dict.fromkeys(self.diagnostics)
        ]
        raise ScriptError(sorted(found, key=lambda each: each.span)) from self.cause


@contextmanager
def _open_builder(span: Span | None) -> Iterator[tuple[IRBuilder, _Failures]]:
    """A builder of its own, even in the midst of another script, and no collection of the growing IR."""
    failures = _Failures()
    with collector_paused(), IRBuilder() as builder:
        builder.is_script = True
        yield builder, failures
    failures.raise_any(span)


def all_options(
    decorator: object, options: Mapping[str, object], known: Mapping[str, object]
) -> dict[str, object]:
    """A decorator's options, with those that it was given earlier. Each must be in `known`."""
    options = {**(decorator.options if isinstance(decorator, Decorator) else {}), **options}
    for key in options:
        if key not in known and not (isinstance(decorator, Decorator) and key in decorator.markers):
            mistake = unknown_name(f"this decorator has no option `{key}`", key, known)
            mistake.help = mistake.help or f"its options are {', '.join(known)}"
            raise mistake
    return options


def keyword_only(function: Callable[..., object]) -> tuple[str, ...]:
    """The names of the keyword-only parameters of a generated function."""
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


def note_built(code: Callable[..., object], span: Span | None) -> None:
    """Record that the definition at `span` has been used."""
    source = code.__globals__.get(SOURCE)
    if source is not None and span is not None:
        source.built.add(span.line)


def static_errors(code: Callable[..., object], span: Span | None) -> list[Span]:
    """Where the transpiler has found errors in the outermost definition around `span`."""
    source: Source | None = code.__globals__.get(SOURCE)
    return source.errors_around(span) if source is not None and span is not None else []


class _Function:
    """One generated function on its way to being built."""

    frame: FunctionFrame
    _steps: _Steps

    def __init__(
        self, decorator: object, code: Callable[..., object], name: str | None, options: Mapping[str, object]
    ) -> None:
        info = registry.function_info(decorator)
        if info is None:
            raise TypeError(f"{decorator!r} is not registered as a function decorator")
        self._decorator, self._info, self._dialect = decorator, info, as_dialect(info.builder)
        self.code, self._options = code, options
        self.name = name or code.__name__
        self.span = current_span()
        self.checks = True
        self.is_wrong = bool(static_errors(code, self.span))
        """Whether the transpiler has found a mistake in it, so that it is read only to find the others."""
        self._parameters: list[str] = []
        self._constants: Mapping[str, object] = {}
        self._run = code
        self._is_reading = False

    def may_be_local(self) -> bool:
        """Whether its dialect's `function` takes `local=True`."""
        from inspect import signature

        parameters = signature(self._dialect.function).parameters.values()
        return any(each.name == "local" or each.kind is each.VAR_KEYWORD for each in parameters)

    def declare(self, constants: Mapping[str, object], **extra: object) -> None:
        """Build the signature."""
        note_built(self.code, self.span)
        self._constants = constants
        names = self._info.option_map or {}
        options = all_options(self._decorator, self._options, {**names, CHECK_OPTION: None})
        self.checks &= bool(options.pop(CHECK_OPTION, True))
        keywords = {
            **(self._info.defaults or {}),
            **{names[k]: value for k, value in options.items() if k in names},
            **extra,
        }
        self.frame = with_at_group_(self.span, lambda: self._dialect.function(decl=True, **keywords))
        self._steps = cast(_Steps, self._run(self._dialect, **constants))
        self._is_reading = True
        with self._enter_frame():
            self._dialect.func_name_(self.name)
            self._parameters = self._steps.send(None) or []

    def define(self) -> None:
        """Build the body."""
        if self.is_wrong:
            raise Abandoned
        with self._enter_frame(), suppress(StopIteration):
            self._steps.send(self.frame.reference)
        self._is_reading = False

    def diagnose(self, error: Exception) -> list[Diagnostic]:
        """The diagnostics for `error`, and for the mistakes in this function that do not follow from it."""
        first = self._locate(error)
        is_final = any(each.code in ("limit-exceeded", "needs-tvm", "host-mutation") for each in first)
        if is_final or not self._is_reading:
            return first
        others = self._read_again()
        # If it now fails elsewhere, the Python that it calls has a state, and anything may follow.
        places = {each.span.line for each in first}
        if places and not self.is_wrong and not places.issuperset(each.span.line for each in others[:1]):
            return first
        return [*first, *(each for each in others if all(each.span != known.span for known in first))]

    def _locate(self, error: Exception) -> list[Diagnostic]:
        found = diagnose(error, self.span, self._dialect)
        source = self.code.__globals__.get(SOURCE)
        return found if self._is_reading else [narrow(each, source) for each in found]

    def _read_again(self) -> list[Diagnostic]:
        from tvmscript_tx.builder.recovery import Recovery

        source, outer = self.code.__globals__.get(SOURCE), IRBuilder.current()
        if source is None or not source.spans:
            return []
        recovery, again = Recovery(cast(FunctionType, self.code), source, self._dialect), copy(self)
        again.is_wrong, again._run = False, recovery.run
        with IRBuilder(checks=outer.checks) as builder, collect_warnings():
            builder.absent_parameters = outer.absent_parameters
            if (module := outer.find(ModuleFrame)) is not None:
                builder.frames.append(scratch := copy(module))
                scratch.functions = {key: each for key, each in module.functions.items() if key != self.name}
            try:
                again.declare(self._constants)
                again.define()
                again.check()
            except Exception as error:
                is_verdict = isinstance(error, Mistake | ScriptError) and not again._is_reading
                recovery.found += filter(recovery.is_certain, again._locate(error) if is_verdict else ())
        return recovery.found

    @contextmanager
    def _enter_frame(self) -> Iterator[None]:
        builder = IRBuilder.current()
        outer, builder.checks = builder.checks, builder.checks and self.checks
        try:
            with self.frame:
                if self.frame.local:  # It runs as often as it is called.
                    self.frame.watch_host_state()
                yield
        finally:
            builder.checks = outer

    def check(self, module: object = None, module_span: Span | None = None) -> None:
        if self.checks:
            with collect_warnings() as warnings:
                self._dialect.check_well_formed_(self.frame.result, module)
            for warning in warnings:
                self._report(warning, module_span or self.span)

    def _report(self, warning: Diagnostic, definition: Span | None) -> None:
        """A warning that several instances share names the first of them."""
        source: Source | None = self.code.__globals__.get(SOURCE)
        found = narrow(warning, source)
        notes = islice(instance_notes(sys._getframe(), definition), _MOST_INSTANCES)
        found = found._replace(notes=(*found.notes, *notes))
        report(found if source is None else source.warnings.setdefault(warning, found))

    def build(self, constants: Mapping[str, object], absent: frozenset[str] = frozenset()) -> object:
        """Build it alone, outside any module."""
        with _open_builder(self.span) as (builder, failures), failures.catch(self.span, self):
            builder.absent_parameters = absent
            self.declare(constants)
            if name := min(absent.difference(self._parameters), default=None):
                self._is_reading = False
                raise unknown_name(f"`{self.name}` has no parameter `{name}`", name, self._parameters)
            self.define()
            self.check()
        return builder.get()


def function_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], object]:
    """Builds a function."""
    return lambda code: _Function(decorator, code, name, options).build({})


def local_function_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], object]:
    """Builds a function inside the current one."""

    def build(code: Callable[..., object]) -> object:
        function = _Function(decorator, code, name, options)
        if not function.may_be_local():
            message = "this kind of function cannot be defined inside another"
            raise Mistake("misplaced", message, "move it out, or make it a macro")
        function.is_wrong = False
        function.declare({}, local=True)
        function.define()
        return function.frame.reference

    return build


def member_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], None]:
    """Adds a function to the current module, which builds it once it has them all."""
    return lambda code: _MEMBERS.get().append(_Function(decorator, code, name, options))


def module_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], object]:
    """Builds a module: its own statements, then every signature, then every body, and then checks them."""

    def build(code: Callable[..., object]) -> object:
        span = current_span()
        note_built(code, span)
        members: list[_Function] = []
        with _open_builder(span) as (builder, failures), failures.catch(span):
            builder.checks = bool(
                all_options(decorator, options, {CHECK_OPTION: None}).get(CHECK_OPTION, True)
            )
            module = ModuleFrame(name or code.__name__)
            module.__enter__()
            token = _MEMBERS.set(members)
            try:
                code(ModuleReference(module))
            finally:
                _MEMBERS.reset(token)
            if errors := static_errors(code, span):
                failures.cause = Abandoned()
                _blame_members(module, members, errors, code.__globals__[SOURCE])
            _build_members(module, members, failures)
            if failures.cause is None:
                module.__exit__()
            for member in members if builder.checks else ():
                with failures.catch(member.span, member):
                    if member.name not in module.failed:
                        member.check(module.result, span)
        return builder.get()

    return build


def _blame_members(module: ModuleFrame, members: list[_Function], errors: list[Span], source: Source) -> None:
    """Tell which members the transpiler's errors are in. One that it left out has its error at its name."""
    from tvmscript_tx.builder.sites import script_text

    starts = [member.span.line if member.span else 0 for member in members]
    wrong = {bisect_right(starts, error.line) - 1 for error in errors}
    for index, member in enumerate(members):
        member.is_wrong = index in wrong
    text = script_text(source)
    named = {text[text.place(error)] for error in errors}
    module.failed |= named - {member.name for member in members}


def _build_members(module: ModuleFrame, members: list[_Function], failures: _Failures) -> None:
    def attempt(member: _Function, step: Callable[[_Function], None]) -> None:
        if member.name not in module.failed:
            module.failed.add(member.name)
            with failures.catch(member.span, member):
                step(member)
                module.failed.remove(member.name)

    for member in members:
        attempt(member, lambda each: each.declare({}))
    for member in _callees_first([each for each in members if each.name not in module.failed]):
        attempt(member, _Function.define)


def _callees_first(members: list[_Function]) -> Iterator[_Function]:
    """As they are written, except that one whose result is inferred comes before those that name it."""
    inferred = {each.name: each for each in members if each.frame.infers_result()}
    seen: set[_Function] = set()
    pending = [(each, False) for each in reversed(members)]
    while pending:
        member, is_ready = pending.pop()
        if is_ready:
            yield member
        elif member not in seen:
            seen.add(member)
            pending.append((member, True))
            names = mentioned_names(member.code.__code__)
            pending += [(inferred[name], False) for name in names if name in inferred]


class Template:
    """A function with `constexpr` parameters, which is built when `specialize` gives their values."""

    def __init__(self, function: _Function) -> None:
        self._function = function
        self.__name__ = function.name
        self._constants = keyword_only(function.code)
        self._defaults = function.code.__kwdefaults__ or {}
        self._built: dict[str, object] = {}

    def specialize(self, **values: object) -> object:
        """The function for these constants. None for an optional parameter leaves it out."""
        try:
            return self._specialize(values)
        except ScriptError as error:
            drop_our_frames(error)
            raise

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        error = NotCompiled.of(f"{self.__name__}.specialize(...)", self.__name__)
        error.message = f"`{self.__name__}` is not specialised and compiled yet, so Python cannot call it"
        raise error

    def _specialize(self, values: Mapping[str, object]) -> object:
        absent = frozenset(name for name in values if name not in self._constants)
        for name in sorted(absent):
            if values[name] is not None:
                message = f"`{self.__name__}` has no constexpr parameter `{name}`"
                mistake = unknown_name(message, name, self._constants)
                mistake.help = mistake.help or f"it has {', '.join(self._constants) or 'none'}"
                raise mistake
        constants = {**self._defaults, **{name: values[name] for name in values if name not in absent}}
        if missing := [name for name in self._constants if name not in constants]:
            message = f"`{self.__name__}` needs a value for {', '.join(f'`{name}`' for name in missing)}"
            raise Mistake("wrong-arguments", message, "pass it to `specialize` by keyword")
        if not all(map(_is_literal, constants.values())):
            return copy(self._function).build(constants, absent)
        key = repr((sorted(constants.items()), sorted(absent)))
        if key not in self._built:
            self._built[key] = copy(self._function).build(constants, absent)
        return self._built[key]

    def __repr__(self) -> str:
        return (
            f"<template {self.__name__}: call specialize({', '.join(f'{n}=...' for n in self._constants)})>"
        )


def _is_literal(value: object) -> bool:
    """Whether `repr` tells `value` from every other, as `==` does not for 1, 1.0 and True."""
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def template_(
    decorator: object, name: str | None = None, /, **options: object
) -> Callable[[Callable[..., object]], Template]:
    """Makes a function that waits to be specialised."""
    return lambda code: Template(_Function(decorator, freeze(code), name, options))


def unrewritten_(callee: _C) -> _C:
    """Return `callee`, which the transpiler could not identify, and which is given a string literal."""
    policy = registry.get_args_policy(callee)
    if policy is not None and "global_info" in policy.fields.values():
        message = "this callee has an argument policy, but what it is was not known before the file ran"
        help = "call it by the name that it is imported under, from a module that is loaded as a plugin"
        raise Mistake("not-constant", message, help)
    return callee
