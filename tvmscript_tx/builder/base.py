"""The builder's state: the stack of frames, the current position, and warnings."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from types import TracebackType
from typing import TYPE_CHECKING, Final, Generic, TypeAlias, TypeVar

from tvmscript_tx.builder.active import BUILDER
from tvmscript_tx.builder.host_state import Snapshot
from tvmscript_tx.builder.positions import SOURCE, running_statements
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Fix, Mistake, Note, ScriptWarning, Span

if TYPE_CHECKING:
    from tvmscript_tx.builder.frames import FunctionFrame

_V = TypeVar("_V")
_F = TypeVar("_F", bound="Frame")
_B = TypeVar("_B", bound="IRBuilder")

Location: TypeAlias = "Span | tuple[str, int, int, int, int] | None"

_WARNINGS: ContextVar[list[Diagnostic] | None] = ContextVar("warnings", default=None)


class _Missing:
    __slots__ = ()

    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = _Missing()
"""Stands for a value that was left out, or for a name that the chosen branch did not bind."""


class AlreadyEmitted(Generic[_V]):
    """The result of a call that has added its own statement: `emit_` does nothing more with it."""

    __slots__ = ("value",)

    def __init__(self, value: _V) -> None:
        self.value = value


class IRBuilder:
    """Holds the open frames while one function or module is built. Enter it, build, then `get` the result."""

    def __init__(self, *, checks: bool = True) -> None:
        self.frames: list[Frame] = []
        """The open frames, outermost first."""
        self.checks = checks
        """False while building a definition that says `check_well_formed=False`."""
        self.absent_parameters: frozenset[str] = frozenset()
        """The run-time parameters that `specialize` was given None for."""
        self.result: object = MISSING
        self.functions: list[FunctionFrame] = []
        """The frames of the finished functions, but for local ones."""
        self.locations: list[Span] = []
        """Positions given by `with_at_group_`, outermost first."""
        self.expansions = 0
        """How many times a macro has been called."""
        self.conditionals: list[Conditional] = []
        """The open `if` statements, outermost first."""
        self.last_conditional: Conditional | None = None
        """The one that ended last."""
        self.is_script = False
        """Whether generated code drives it. By hand, a `with` or an `if` is Python's own."""
        self._tokens: list[Token[IRBuilder | None]] = []

    def __enter__(self: _B) -> _B:
        self._tokens.append(BUILDER.set(self))
        return self

    def __exit__(self, *exception: object) -> None:
        BUILDER.reset(self._tokens.pop())

    @staticmethod
    def current() -> IRBuilder:
        """The builder that is at work; a `Mistake` if none is."""
        builder = BUILDER.get()
        if builder is None:
            raise Mistake(
                "misplaced",
                "this can only be used while a script is being built",
                "move it into a script function, or enter an `IRBuilder` first",
            )
        return builder

    @staticmethod
    def active() -> IRBuilder | None:
        """The builder that is at work, if any is."""
        return BUILDER.get()

    def find(self, kind: type[_F]) -> _F | None:
        """The innermost open frame of a class."""
        for frame in reversed(self.frames):
            if isinstance(frame, kind):
                return frame
        return None

    def set_result(self, result: object) -> None:
        """Called by an outermost frame as it ends."""
        if self.result is not MISSING:
            raise Mistake("misplaced", "this builder already has a result", "use a new `IRBuilder` for each")
        self.result = result

    def get(self) -> object:
        """What the outermost frame built."""
        if self.result is MISSING:
            raise Mistake("misplaced", "nothing has been built yet", "leave the outermost frame first")
        return self.result


class Frame:
    """A scope of the script, as a context manager. Subclasses override `enter` and `exit`."""

    is_function = False
    runs_once = False
    """Whether its body is sure to run exactly once, so that a script may change a Python object in it."""

    snapshot: Snapshot | None = None
    """Otherwise the Python state as its body began, which must be the same when it ends."""

    def __init__(self) -> None:
        self.span = current_span()
        self.result: object = None
        """What the frame stands for once it has ended, where that is a value."""

    def enter(self) -> object:
        """Called with this frame on top of the stack. Returns what `with ... as` receives."""
        return self

    def exit(self) -> None:
        """Called, unless the body failed, with the parent on top of the stack again."""

    def name_targets(self, names: Sequence[str]) -> None:
        """Called before `enter` with the names after `as`."""

    def watch_host_state(self) -> None:
        """Refuse, as this frame ends, any change to the Python objects that the script can reach now."""
        if IRBuilder.current().is_script:
            self.snapshot = Snapshot.of_script(sys._getframe(1))

    def __enter__(self) -> object:
        """Open the frame. If nobody leaves it, it ends just before its parent does."""
        frames = IRBuilder.current().frames
        frames.append(self)
        try:
            if not self.runs_once and SOURCE in sys._getframe(1).f_globals:
                self.watch_host_state()
            return self.enter()
        except BaseException:
            del frames[frames.index(self) :]
            raise

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        frames = IRBuilder.current().frames
        frame = None
        try:
            while kind is None and frame is not self:
                frame = frames.pop()
                if frame.snapshot is not None:
                    frame.snapshot.check(frame.span)
                    frame.snapshot = None
                frame.exit()
        except Mistake as mistake:
            mistake.span = mistake.span or (frame or self).span
            raise
        finally:
            if frame is not self and self in frames:
                del frames[frames.index(self) :]


class Conditional:
    """An `if` statement with its `elif`s, while it is being read."""

    __slots__ = ("branch", "decided", "frames", "span")

    def __init__(self) -> None:
        self.span = current_span()
        self.frames: list[Frame] = []
        """The open frames that it made, outermost first. None as long as Python decides its conditions."""
        self.branch: Frame | None = None
        """The open frame of a run-time condition's first branch."""
        self.decided = False
        """Whether Python has chosen a branch, so that the later ones are not read."""


def current_span() -> Span | None:
    """The statement that is being built; None without spans, or for IR that is built by hand."""
    frame = sys._getframe(1)
    builder = BUILDER.get()
    if builder is not None and builder.locations:
        return builder.locations[-1]
    while True:
        source = frame.f_globals.get(SOURCE)
        if source is not None:
            span: Span | None = source.span_of(frame)
            if span is not None:
                return span
        if frame.f_back is None:
            return None
        frame = frame.f_back


def warn(
    code: str, message: str, help: str | None = None, span: Span | None = None, fix: Fix | None = None
) -> None:
    """Report that the current statement, or the one at `span`, is accepted but probably wrong."""
    call = None if span else _macro_call()
    notes = (Note("in this call", call),) if call else ()
    report(Diagnostic(code, message, span or current_span() or NOWHERE, help, notes, "warning", fix))


def _macro_call() -> Span | None:
    """The statement that called the macro which the current statement is in, if it is in one."""
    statements = list(dict.fromkeys(span for _, span in running_statements(sys._getframe(1))))
    builder = BUILDER.get()
    # What runs the body of a function or a module is its decorator, where the frame for it was opened.
    opened = [frame.span for frame in builder.frames] if builder else []
    return statements[1] if len(statements) > 1 and statements[1] not in opened else None


def report(warning: Diagnostic) -> None:
    """Hand a warning to the innermost `collect_warnings`, or else to Python's `warnings`."""
    collected = _WARNINGS.get()
    if collected is None:
        warnings.warn_explicit(ScriptWarning(warning), ScriptWarning, warning.span.file, warning.span.line)
    elif warning not in collected:
        collected.append(warning)


@contextmanager
def collect_warnings() -> Iterator[list[Diagnostic]]:
    """Gather the warnings of whatever is built inside into a list."""
    collected: list[Diagnostic] = []
    token = _WARNINGS.set(collected)
    try:
        yield collected
    finally:
        _WARNINGS.reset(token)


def at_(location: Location, value: _V) -> _V:
    """Return `value`, having given `location` to it if it is a frame or has a `locate_(span)` method."""
    if location is not None:
        target = value.value if isinstance(value, AlreadyEmitted) else value
        if isinstance(target, Frame):
            target.span = Span(*location)
        elif (locate := getattr(type(target), "locate_", None)) is not None:
            locate(target, Span(*location))
    return value


def with_at_group_(location: Location, thunk: Callable[[], _V]) -> _V:
    """Call `thunk` once, with `location` as the position of whatever it builds or gets wrong."""
    builder = BUILDER.get()
    if location is None or builder is None:
        return at_(location, thunk())
    builder.locations.append(Span(*location))
    try:
        return at_(location, thunk())
    except Mistake as mistake:
        mistake.span = mistake.span or Span(*location)
        raise
    finally:
        builder.locations.pop()


def require_defined(value: _V, name: str) -> _V:
    """Return `value`, unless it is `MISSING`."""
    if value is MISSING:
        raise Mistake(
            "out-of-scope",
            f"`{name}` is not defined here: the branch or block that binds it has ended, or was not chosen",
            "bind it before that block, or keep the value in a buffer",
        )
    return value


def annotation_value_(name: str, value: _V) -> _V:
    """The annotation of `name`, which must have been resolved."""
    from tvmscript_tx.ir.types import MissingType

    if isinstance(value, MissingType):
        raise Mistake(
            "bad-annotation",
            f"the annotation of `{name}` has symbolic sizes but was made outside the script",
            "write the annotation in the signature itself",
        )
    return value
