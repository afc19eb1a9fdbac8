"""TensorIR statements. A definition is in scope until the end of the sequence that holds it."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.buffer import Buffer, BufferRegion
from tvmscript_tx.ir.dtype import HANDLE, INT32, DType
from tvmscript_tx.ir.expr import Expr, IntImm, Range, Var
from tvmscript_tx.ir.node import Node, attribute, binder, node, note, pattern


@node
class Stmt(Node):
    """Something that a TensorIR function does."""


@node
class Seq(Stmt):
    """Two or more statements, none of them a sequence. Make one with `sequence`."""

    stmts: tuple[Stmt, ...]

    @property
    def seq(self) -> tuple[Stmt, ...]:
        return self.stmts

    def __getitem__(self, index: int) -> Stmt:
        return self.stmts[index]

    def __iter__(self) -> Iterator[Stmt]:
        return iter(self.stmts)

    def __len__(self) -> int:
        return len(self.stmts)


@node
class Evaluate(Stmt):
    """Computes a value for its effect. With the constant zero, it is the empty statement."""

    value: Expr


NOTHING = Evaluate(IntImm(INT32, 0))


def statements(body: Stmt | None) -> tuple[Stmt, ...]:
    """The statements of a body, in order; none for an empty one."""
    if type(body) is Seq:
        return body.stmts
    if body is None or (type(body) is Evaluate and type(body.value) is IntImm and body.value.value == 0):
        return ()
    return (body,)


def sequence(*parts: Stmt | None) -> Stmt:
    """The parts one after another, as a flat body."""
    flat = [stmt for part in parts for stmt in statements(part)]
    if len(flat) > 1:
        return Seq(tuple(flat))
    return flat[0] if flat else NOTHING


@node
class Bind(Stmt):
    """Evaluates `value` once, here."""

    value: Expr
    var: Var = binder()


@node
class BufferStore(Stmt):
    """Writes as `BufferLoad` reads. `value` has the dtype that such a load would give."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    predicate: Expr | None = None


@node
class AllocBuffer(Stmt):
    """Gives a buffer new, uninitialised memory."""

    buffer: Buffer = binder()
    annotations: Attrs = attribute(default=NO_ATTRS)


@node
class AllocConst(Stmt):
    """Gives a buffer read-only memory that holds `data`: its elements, row-major and little-endian."""

    buffer: Buffer = binder()
    data: bytes
    annotations: Attrs = attribute(default=NO_ATTRS)


@node
class DeclBuffer(Stmt):
    """Makes a buffer a view of the memory at the pointer `data`."""

    data: Expr
    buffer: Buffer = binder()


class ForKind(Enum):
    SERIAL = "serial"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unroll"
    THREAD_BINDING = "thread_binding"

    def __int__(self) -> int:
        """TVM's number for it, which programs also compare it with."""
        return list(ForKind).index(self)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is int and other == int(self))

    __hash__ = Enum.__hash__


@node
class For(Stmt):
    """Runs `body` as Python's `for var in range(start, stop, step)` does, with `step` 1 if None.

    The bounds have the dtype of `var`, and are evaluated once.
    """

    start: Expr
    stop: Expr
    step: Expr | None
    var: Var = binder()
    body: Stmt
    kind: ForKind = attribute(default=ForKind.SERIAL)
    thread: str | None = None  # Such as "threadIdx.x", for a thread binding.
    annotations: Attrs = attribute(default=NO_ATTRS)

    @property
    def loop_var(self) -> Var:
        return self.var

    @property
    def min(self) -> Expr:
        return self.start

    @property
    def extent(self) -> Expr:
        """`stop - start`, whatever the step."""
        return Range(self.start, self.stop).extent

    @property
    def thread_binding(self) -> IterVar | None:
        if self.thread is None:
            return None
        return IterVar(self.var, Range(self.start, self.stop), "ThreadIndex", self.thread)


FINAL = "tx.final"
"""Annotates a loop that the code generator should neither vectorise nor unroll."""
GENERATED = "tx.generated"
"""The key of an attribute around the scheduler's loops. No access leaves a buffer that is defined in them."""


@node
class LaunchThread(Stmt):
    """Runs `body` on `extent` GPU-style threads; `var` is each one's number along `thread`."""

    thread: str
    extent: Expr
    var: Var = binder()
    body: Stmt


@node
class While(Stmt):
    condition: Expr
    body: Stmt


@node
class IfThenElse(Stmt):
    condition: Expr
    then_case: Stmt
    else_case: Stmt | None = None

    def __post_init__(self) -> None:
        if not statements(self.else_case):  # One form, so that a script reads back as the same IR.
            object.__setattr__(self, "else_case", None)


@node
class Break(Stmt):
    """Leaves the innermost `For` or `While`."""


@node
class Continue(Stmt):
    """Goes on to the next iteration of the innermost `For` or `While`."""


@node
class Return(Stmt):
    value: Expr | None = None


@node
class Assert(Stmt):
    """Raises the built-in exception named `error_kind` unless `condition` holds.

    The message is its parts joined: strings, and pointers to them, as they are, and integers in decimal.
    """

    condition: Expr
    error_kind: str
    message: tuple[Expr, ...]


@node
class AttrStmt(Stmt):
    """Says something about `subject` that holds within `body`."""

    subject: object = attribute()  # A node, or any value that an attribute may have.
    key: str
    value: Expr
    body: Stmt

    @property
    def attr_key(self) -> str:
        return self.key


@node
class CommReducer(Expr):
    """A commutative and associative way to combine tuples of values."""

    lhs: tuple[Var, ...] = binder()
    rhs: tuple[Var, ...] = binder()
    result: tuple[Expr, ...]
    identity: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return HANDLE


class AxisKind(Enum):
    SPATIAL = "spatial"
    REDUCE = "reduce"
    SCAN = "scan"
    OPAQUE = "opaque"


ITERATION_TYPES = (
    *("DataPar", "ThreadIndex", "CommReduce", "Ordered", "Opaque"),
    *("Unrolled", "Vectorized", "Parallelized", "Tensorized"),
)
"""TVM's kinds of iteration, in the order of their numbers."""
AXIS_TYPES = {AxisKind.SPATIAL: 0, AxisKind.REDUCE: 2, AxisKind.SCAN: 3, AxisKind.OPAQUE: 4}


@node
class BlockAxis(Node):
    """One coordinate of a block's instances. `value` is None only where the block is not realized."""

    kind: AxisKind = attribute()
    domain: Range
    value: Expr | None
    var: Var = binder()

    @property
    def dom(self) -> Range:
        return self.domain

    @property
    def iter_type(self) -> int:
        return AXIS_TYPES[self.kind]


@node
class MatchBuffer(Node):
    """Makes `buffer` a view of `source`, and so defines the sizes and strides that it leaves open."""

    source: BufferRegion
    buffer: Buffer = pattern()


@node
class Block(Stmt):
    """One instance of a computation, run if `predicate` holds.

    `init` runs first where every reduce axis is at the start of its domain. The instances along a
    reduce axis may be combined in any order.
    """

    name: str = note()
    predicate: Expr | None
    axes: tuple[BlockAxis, ...]
    alloc_buffers: tuple[Buffer, ...] = binder()
    match_buffers: tuple[MatchBuffer, ...]
    reads: tuple[BufferRegion, ...]
    writes: tuple[BufferRegion, ...]
    init: Stmt | None
    body: Stmt
    annotations: Attrs = attribute(default=NO_ATTRS)
    realized: bool = True

    @property
    def name_hint(self) -> str:
        return self.name

    @property
    def iter_vars(self) -> tuple[BlockAxis, ...]:
        return self.axes

    @property
    def iter_values(self) -> tuple[Expr | None, ...]:
        return tuple(axis.value for axis in self.axes)

    @property
    def block(self) -> Block:
        """TVM has two nodes, a block and its realization around it. This one is both."""
        return self

    identity: object = note(default=None, kw_only=True)
    """What a schedule knows the block by. Rewrites keep it, and None makes a new one."""
    init_span: Span | None = note(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.identity is None:
            object.__setattr__(self, "identity", object())


@node
class IterVar(Node):
    """`T.iter_var(var, domain, kind, thread)`: the subject of an attribute about a loop."""

    var: Var
    domain: Range | None
    kind: str
    thread: str

    @property
    def dom(self) -> Range | None:
        return self.domain

    @property
    def iter_type(self) -> int:
        return ITERATION_TYPES.index(self.kind)

    @property
    def thread_tag(self) -> str:
        return self.thread
