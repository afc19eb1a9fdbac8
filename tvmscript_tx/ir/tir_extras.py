"""TensorIR nodes that describe a device or a schedule, and mostly have no meaning on a CPU."""

from __future__ import annotations

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs, FrozenMap
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.index_map import IndexMap as IndexMap
from tvmscript_tx.ir.node import Node, attribute, binder, node
from tvmscript_tx.ir.stmt import IterVar as IterVar
from tvmscript_tx.ir.stmt import Stmt


@node
class Target(Node):
    """`T.target(config)`. `config` has a `kind`, and its `host`, if any, is another such map."""

    config: Attrs = attribute()


MEMORY_AXIS = "m"


@node
class LayoutDigit(Node):
    """`extent` steps of `stride` along a hardware axis: memory, or one such as `laneid`."""

    extent: Expr
    stride: Expr
    axis: str = MEMORY_AXIS


@node
class TileLayout(Node):
    """Where each element lives: its row-major position is split into the digits of `shard`.

    Every element is repeated along `replica`, and moved by `offsets` along the axes that they name.
    """

    shard: tuple[LayoutDigit, ...]
    replica: tuple[LayoutDigit, ...] = ()
    offsets: FrozenMap[Expr] = NO_ATTRS


@node
class ComposeLayout(Node):
    """A tile layout whose addresses are then swizzled, to spread them over the banks of shared memory."""

    per_element: int
    swizzle_len: int
    atom_len: int
    tile_layout: TileLayout
    swizzle_inner: bool = True


@node
class ScopeIds(Stmt):
    """`vars = T.<query>(extents)`: the running thread's place in a GPU's hierarchy, such as `lane_id`.

    Like a binding, it is in scope until the end of its sequence. With no extents there is one variable.
    """

    query: str
    extents: tuple[Expr, ...]
    preferred: tuple[Expr, ...]
    vars: tuple[Var, ...] = binder()


@node
class TilePrimitiveCall(Stmt):
    """`T.tile.<scope>.<op>(*args, ...)`: an operation on whole regions by a group of a device's threads.

    An argument is a region, an expression, or a plain value such as None, a string or a tuple of axes. The
    arguments of `compose_op` are the calls that it fuses.
    """

    op: str
    args: tuple[object, ...]
    scope: str = "thread"
    workspace: FrozenMap[Buffer] = NO_ATTRS
    config: Attrs = attribute(default=NO_ATTRS)
    dispatch: str | None = None
