"""The frame of a TensorIR function."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import Token
from types import TracebackType
from typing import TYPE_CHECKING

from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.builder.frames import FunctionFrame
from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.dialects.tir.frames import Collector
from tvmscript_tx.dialects.tir.generations import ACTIVE, Generation
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferData
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import PrimFunc, prim_func_type
from tvmscript_tx.ir.promotion import LITERALS_ADAPT
from tvmscript_tx.ir.traversal import free_vars, substitute
from tvmscript_tx.ir.types import UNIT_TYPE, Type

if TYPE_CHECKING:
    from tvmscript_tx.dialects.tir.dialect import TensorIR


class PrimFuncFrame(FunctionFrame, Collector):
    """While it is open, its generation's rules apply to every value."""

    def __init__(self, dialect: TensorIR, *, decl: bool, private: bool, flags: Mapping[str, bool]) -> None:
        super().__init__(dialect, decl=decl)
        self.rules = dialect.rules
        self.private = private
        self.flags = flags
        """Attributes that the decorator's options stand for, unless `T.func_attr` sets them."""
        self.stmts = []
        self.params: list[Var] = []
        self.ret_type: Type | None = None
        self.attrs: dict[str, object] = {}
        self.matched: dict[Var, Buffer] = {}
        """The buffers that take the place of handle parameters."""
        self.pointers: dict[Var, Buffer] = {}
        """Variables, those handles among them, that stand for a buffer's data."""
        self.root_buffers: list[Buffer] = []
        self.implies_root = True
        self.described: set[Buffer] = set()
        """The buffers of `T.Buffer` calls in the body that no statement has given memory yet."""
        self.threads: dict[Var, str] = {}
        """The variables of `T.env_thread`, with their tags."""
        self.launched: set[Var] = set()
        self.macro_locals: dict[Var, list[Span]] = {}
        """The scalars that macros have defined, each with the statements that called those macros."""
        self.last_block: s.Block | None = None
        """The block that ended last, with only the regions that it declared."""
        self._tokens: list[tuple[Token[Generation], Token[bool]]] = []

    def __enter__(self) -> object:
        self._tokens.append((ACTIVE.set(self.rules), LITERALS_ADAPT.set(self.rules.literals_adapt)))
        return super().__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        try:
            super().__exit__(kind, error, traceback)
        finally:
            generation, literals = self._tokens.pop()
            ACTIVE.reset(generation)
            LITERALS_ADAPT.reset(literals)

    def claim(self, buffer: Buffer, scope: str) -> bool:
        """Let a statement give memory in `scope` to a described buffer. False if it has memory already."""
        if buffer not in self.described:
            return False
        self.described.remove(buffer)
        # The script already holds this variable, and no statement defines it yet, so it changes in place.
        object.__setattr__(buffer, "ty", buffer.ty.replace(scope=scope))
        return True

    def varies(self, var: Var) -> bool:
        return not any(var in free_vars(self.matched.get(param, param).ty) for param in self.params)

    def signature(self) -> Type:
        return prim_func_type(self.params, self.ret_type or UNIT_TYPE)

    def finish(self) -> PrimFunc:
        attrs = dict(self.attrs)
        if not self.private and self.name is not None:
            attrs.setdefault("global_symbol", self.name)
        for key, is_set in self.flags.items():
            if is_set:
                attrs.setdefault(key, True)
        if self.last_block is not None or self.root_buffers:
            attrs.setdefault("s_tir", True)  # In every generation, so that their functions compare equal.
        body = substitute(
            self._body_with_root(), {var: BufferData(each) for var, each in self.pointers.items()}
        )
        return PrimFunc(
            tuple(self.matched.get(param, param) for param in self.params),
            self.ret_type or UNIT_TYPE,
            body,
            FrozenMap(attrs),
            self.name or "main",
            self.rules.name,
            span=self.span,
        )

    def _body_with_root(self) -> s.Stmt:
        """The body, under one root block if it has blocks. A root's regions are never inferred."""
        body = s.sequence(*self.stmts)
        if not self.root_buffers:
            if self.last_block is None or not self.implies_root:
                return body
            if isinstance(body, s.Block) and not body.axes:
                return self.last_block
        return s.Block("root", None, (), tuple(self.root_buffers), (), (), (), None, body, span=self.span)


def enclosing_function(what: str) -> PrimFuncFrame:
    frame = IRBuilder.current().find(PrimFuncFrame)
    if frame is None:
        raise Mistake("misplaced", f"`{what}` is not inside a TensorIR function", "move it into one")
    return frame
