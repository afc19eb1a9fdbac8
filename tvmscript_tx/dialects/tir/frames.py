"""The frames that collect TensorIR statements, apart from a function's and a block's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import NamedTuple, NoReturn

from tvmscript_tx.builder.base import Frame, IRBuilder
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.values import Value, name_variables
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.build import variable
from tvmscript_tx.ir.expr import Expr, Var


class Collector:
    """A frame that statements can be added to."""

    stmts: list[s.Stmt]


def add(stmt: s.Stmt) -> None:
    """Append a statement to the innermost frame. With no frame, it is the builder's result."""
    builder = IRBuilder.current()
    if not builder.frames:
        builder.set_result(stmt)
    elif isinstance(frame := builder.frames[-1], Collector):
        frame.stmts.append(stmt)
    elif isinstance(frame, IfFrame):
        raise Mistake(
            "misplaced", "a statement is directly inside `T.If`", "move it into `T.Then` or `T.Else`"
        )
    else:
        raise Mistake(
            "misplaced", "a TensorIR statement is outside any TensorIR function", "move it into one"
        )


class BodyFrame(Frame, Collector):
    """Statements that `build` makes one statement of. By itself, it only groups them."""

    runs_once = True

    def __init__(self, build: Callable[[s.Stmt], s.Stmt] | None = None, target: Value | None = None) -> None:
        super().__init__()
        self.stmts = []
        self.build = build
        self.target = target
        """What `with ... as` receives."""

    def name_targets(self, names: Sequence[str]) -> None:
        name_variables(self.target, names[0])

    def enter(self) -> object:
        self.stmts = []
        return self.target

    def exit(self) -> None:
        body = s.sequence(*self.stmts)
        add(body if self.build is None else self.build(body).replace(span=self.span))


class Definition(Value):
    """A value whose defining statement has been added. `with` on it limits nothing but open frames."""

    __slots__ = ("_frame",)

    def __enter__(self) -> Value:
        self._frame = BodyFrame()
        self._frame.__enter__()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._frame.__exit__(kind, error, traceback)


class Loop(NamedTuple):
    start: Expr
    stop: Expr
    step: Expr | None = None


class ForFrame(BodyFrame):
    """A nest of loops of one kind, outermost first."""

    runs_once = False

    def __init__(
        self,
        loops: Sequence[Loop],
        kind: s.ForKind = s.ForKind.SERIAL,
        thread: str | None = None,
        annotations: Attrs = NO_ATTRS,
    ) -> None:
        super().__init__()
        self.loops, self.kind, self.thread, self.annotations = loops, kind, thread, annotations
        self.names = [f"i{index}" for index in range(len(loops))] if len(loops) != 1 else ["i"]
        self.unpacked = len(loops) != 1
        self.vars: dict[Var, Loop] = {}

    def __iter__(self) -> NoReturn:
        message = "only a script's `for` statement can run over this loop, and Python cannot"
        raise Mistake("misplaced", message, "if it is in a Python function, make that a `@T.inline`")

    def name_targets(self, names: str | Sequence[str]) -> None:
        """One name takes all the variables; several take one each, and a `*starred` one the rest."""
        count = len(self.loops)
        if isinstance(names, str):
            self.names = [names] if count == 1 else [f"{names}_{index}" for index in range(count)]
            return
        starred = any(name[0] == "*" for name in names)
        spare = count - len(names) + starred
        if spare < 0 or (spare and not starred):
            advice = "give `T.grid` one extent for each variable, as in `T.grid(4, 8)` or `T.grid(*A.shape)`"
            raise Mistake("wrong-count", f"{count} loop(s) are given {len(names)} variable(s)", advice)
        self.names = [
            each
            for name in names
            for each in ([f"{name[1:]}_{index}" for index in range(spare)] if name[0] == "*" else [name])
        ]
        self.unpacked = True

    def enter(self) -> object:
        super().enter()
        self.vars = {
            variable(name, loop.stop.dtype): loop for name, loop in zip(self.names, self.loops, strict=True)
        }
        values = list(map(Value, self.vars))
        return values if self.unpacked else values[0]

    def exit(self) -> None:
        body = s.sequence(*self.stmts)
        for var, loop in reversed(self.vars.items()):
            body = s.For(*loop, var, body, self.kind, self.thread, self.annotations, span=self.span)
        add(body)


class WhileFrame(BodyFrame):
    runs_once = False

    def __init__(self, condition: Expr) -> None:
        super().__init__(lambda body: s.While(condition, body))


class IfFrame(Frame):
    """Holds a `BranchFrame` for each of its branches."""

    def __init__(self, condition: Expr) -> None:
        super().__init__()
        self.condition = condition
        self.branches: list[s.Stmt] = []

    def exit(self) -> None:
        if not self.branches:
            raise Mistake("misplaced", "this `T.If` has no branch", "add `with T.Then():` inside it")
        otherwise = s.sequence(*self.branches[1:])
        add(
            s.IfThenElse(
                self.condition,
                self.branches[0],
                otherwise if s.statements(otherwise) else None,
                span=self.span,
            )
        )


class BranchFrame(BodyFrame):
    runs_once = False

    def __init__(self, *, is_else: bool) -> None:
        super().__init__()
        self.is_else = is_else

    def enter(self) -> object:
        name = "T.Else" if self.is_else else "T.Then"
        parent = next(iter(IRBuilder.current().frames[-2:-1]), None)
        if not isinstance(parent, IfFrame):
            raise Mistake("misplaced", f"`{name}` is not directly inside a `T.If`")
        if len(parent.branches) > self.is_else:
            raise Mistake("duplicate", f"this `T.If` already has a `{name}`", "join the two")
        if len(parent.branches) < self.is_else:
            raise Mistake("misplaced", "`T.Else` comes before `T.Then`", "swap them")
        self.parent = parent
        return super().enter()

    def exit(self) -> None:
        self.parent.branches.append(s.sequence(*self.stmts))


def loop_exit(kind: type[s.Break | s.Continue]) -> s.Stmt:
    """`break` or `continue`, for the innermost loop."""
    word = kind.__name__.lower()
    for frame in reversed(IRBuilder.current().frames):
        if isinstance(frame, WhileFrame) or (isinstance(frame, ForFrame) and frame.loops):
            return kind()
    raise Mistake("misplaced", f"`{word}` is not inside a loop")


def check_directly_in(owner: Frame, what: str, whole: str) -> None:
    """Refuse a declaration that holds for all of `owner`, where a loop or a branch suggests otherwise."""
    for frame in reversed(IRBuilder.current().frames):
        if frame is owner:
            return
        if isinstance(frame, ForFrame | WhileFrame | IfFrame):
            message = f"`{what}` holds for the whole of {whole}, so it cannot be inside a loop or a branch"
            raise Mistake("misplaced", message, f"move it to the top of {whole}")
