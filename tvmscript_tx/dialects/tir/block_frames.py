"""The frames of a block and of its `init`."""

from __future__ import annotations

from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.dialects.tir.frames import BodyFrame, add, check_directly_in
from tvmscript_tx.dialects.tir.function_frame import PrimFuncFrame
from tvmscript_tx.dialects.tir.indexing import extent_of
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferLoad, BufferRegion, BufferType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.traversal import find, free_vars


class BlockFrame(BodyFrame):
    """A block. The reads or writes that it does not declare are inferred."""

    def __init__(self, name: str, *, realized: bool = True) -> None:
        super().__init__()
        self.name, self.realized = name, realized
        self.axes: list[s.BlockAxis] = []
        self.predicate: Expr | None = None
        self.alloc_buffers: list[Buffer] = []
        self.match_buffers: list[s.MatchBuffer] = []
        self.regions: dict[str, tuple[BufferRegion, ...]] = {}
        """What `T.reads` and `T.writes` have declared, by their names."""
        self.init: s.Stmt | None = None
        self.init_span: Span | None = None
        self.annotations: dict[str, object] = {}

    def match(self, view: Buffer, source: BufferRegion) -> None:
        """Make `view` a name for `source` within the block."""
        _check_match(source, view.ty)
        self.match_buffers.append(s.MatchBuffer(source, view, span=current_span()))

    def _hoist_declared_views(self) -> None:
        """TVM prints a view inside the block that first uses it, even if `T.reads` or `T.writes` names it."""
        named = {region.buffer for regions in self.regions.values() for region in regions}
        own = {each.var for each in self.axes} | {each.buffer for each in self.match_buffers}
        own.update(self.alloc_buffers)
        while self.stmts and isinstance(view := self.stmts[0], s.DeclBuffer):
            is_independent = own.isdisjoint(free_vars(view)) and not any(find(view, BufferLoad))
            if view.buffer not in named or not is_independent:
                break
            add(self.stmts.pop(0))

    def exit(self) -> None:
        self._hoist_declared_views()
        reads, writes = self.regions.get("reads"), self.regions.get("writes")
        block = declared = s.Block(
            self.name,
            self.predicate,
            tuple(self.axes),
            tuple(self.alloc_buffers),
            tuple(self.match_buffers),
            reads or (),
            writes or (),
            self.init,
            s.sequence(*self.stmts),
            FrozenMap(self.annotations),
            self.realized,
            span=self.span,
            init_span=self.init_span,
        )
        if reads is None or writes is None:
            from tvmscript_tx.analysis.regions import accessed_regions

            inferred = dict(zip(("reads", "writes"), accessed_regions(block), strict=True))
            block = block.replace(**(inferred | self.regions))
        if (function := IRBuilder.current().find(PrimFuncFrame)) is not None:
            function.last_block = declared
        add(block)


class InitFrame(BodyFrame):
    runs_once = False

    def enter(self) -> object:
        self.block = enclosing_block("T.init")
        if self.block.init is not None:
            raise Mistake("duplicate", "this block already has a `T.init`", "move these statements into it")
        self.block.init = s.NOTHING
        return super().enter()

    def exit(self) -> None:
        self.block.init, self.block.init_span = s.sequence(*self.stmts), self.span


def enclosing_block(what: str, *, directly: bool = True) -> BlockFrame:
    """The innermost block. With `directly`, no loop or branch may lie between."""
    block = IRBuilder.current().find(BlockFrame)
    if block is None:
        raise Mistake("misplaced", f"`{what}` is not inside a block", "move it into `with T.sblock(name):`")
    if directly:
        check_directly_in(block, what, "its block")
    return block


def _check_match(source: BufferRegion, ty: BufferType) -> None:
    """Refuse a view of type `ty` whose dtype, scope or constant extents are not those of `source`."""
    extents = [extent_of(axis) for axis in source.region]
    name = source.buffer.name
    if ty.dtype is not source.buffer.dtype:
        raise Mistake(
            "type-mismatch",
            f"a buffer of {ty.dtype} cannot match `{name}`, which holds {source.buffer.dtype}",
        )
    if ty.scope != source.buffer.ty.scope:
        message = f"`{name}` is in the scope {source.buffer.ty.scope!r}, and so is any view of it"
        raise Mistake("type-mismatch", message, "leave `scope` out")
    dropped = len(extents) - len(ty.shape)
    if dropped < 0:
        raise Mistake(
            "shape-mismatch",
            f"a buffer with {len(ty.shape)} axes cannot match `{name}`, which has {len(extents)}",
        )
    wanted = [*[1] * dropped, *map(build.constant, ty.shape)]
    for axis, (given, extent) in enumerate(zip(map(build.constant, extents), wanted, strict=True)):
        if given is not None and extent is not None and given != extent:
            raise Mistake(
                "shape-mismatch",
                f"the region of `{name}` has the extent {given} on axis {axis}, not {extent}",
            )
