"""The language that lowerings are written in: tensors, and an emitter that appends TensorIR stages.

A stage is a perfect nest of serial loops around one block, whose axes are the loop variables: spatial ones,
then those reduced. Stages state the plain mathematics, and the scheduler fuses and tiles them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferRegion
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Range, StringImm, Var
from tvmscript_tx.ir.stmt import (
    AllocBuffer,
    AllocConst,
    Assert,
    AxisKind,
    Bind,
    Block,
    BlockAxis,
    DeclBuffer,
    Stmt,
    While,
    sequence,
)
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.tir.te.term import (
    ZERO,
    Index,
    Like,
    Shape,
    Term,
    constant,
    extreme,
    is_equal,
    raw,
    select,
    size,
)


class Tensor:
    """An operand or a result: a compact buffer, or one scalar expression that every element equals."""

    __slots__ = ("dtype", "ndim", "shape", "source")

    def __init__(self, source: Expr, shape: Sequence[Term] = ()) -> None:
        self.source, self.dtype = source, source.dtype
        self.shape: Shape = tuple(map(size, map(Term, source.shape) if isinstance(source, Buffer) else shape))
        self.ndim = len(self.shape)

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.source, Buffer), "ask the emitter for `stored(tensor)` first"
        return self.source

    def __getitem__(self, at: Like | Sequence[Like]) -> Term:
        indices = _index(at)
        assert len(indices) == self.ndim
        return Term(BufferLoad(self.source, indices) if isinstance(self.source, Buffer) else self.source)

    def broadcast_at(self, at: Sequence[Term], shape: Sequence[Term]) -> Term:
        """The element at `at` of this tensor broadcast to `shape`."""
        return self[broadcast_index(at, shape, self.shape)]


def as_tensor(operand: Tensor | Term) -> Tensor:
    """A scalar as a tensor without axes."""
    return Tensor(operand.expr) if isinstance(operand, Term) else operand


def fill(value: float, dtype: DType, shape: Sequence[Term]) -> Tensor:
    """A tensor whose elements all equal `value`. It takes no memory."""
    return Tensor(constant(value, dtype).expr, shape)


def broadcast_index(at: Sequence[Term], shape: Sequence[Term], source: Sequence[Term]) -> Index:
    """Where in a tensor of shape `source` the element at `at` of its broadcast to `shape` is."""
    skipped = len(shape) - len(source)
    return tuple(
        index if is_equal(own, full) else select(own.eq(1), ZERO, index)
        for index, full, own in zip(at[skipped:], shape[skipped:], source, strict=True)
    )


def _index(at: Like | Sequence[Like]) -> tuple[Expr, ...]:
    return tuple(size(each).expr for each in (at if isinstance(at, Sequence) else (at,)))


class Reducer(NamedTuple):
    identity: Callable[[DType], Term]
    combine: Callable[[Term, Term], Term]


SUM = Reducer(lambda dtype: constant(0, dtype), lambda a, b: a | b if a.dtype.is_bool else a + b)
PRODUCT = Reducer(lambda dtype: constant(1, dtype), lambda a, b: a & b if a.dtype.is_bool else a * b)
MAXIMUM = Reducer(
    lambda dtype: extreme(dtype, greatest=False), lambda a, b: a | b if a.dtype.is_bool else a.max(b)
)
MINIMUM = Reducer(
    lambda dtype: extreme(dtype, greatest=True), lambda a, b: a & b if a.dtype.is_bool else a.min(b)
)


class Emitter:
    """Collects the body of one TensorIR function.

    A block's `init` does not run where its reduction is empty, so a guarded fill precedes a reduction over a
    symbolic size. With `assume_nonempty` that is left out, which lets the stage fuse, and the body is right
    only where every size in `assumed_positive` is positive.
    """

    def __init__(self, *, assume_nonempty: bool = False) -> None:
        self.assume_nonempty = assume_nonempty
        self.span: Span | None = None
        """Of the operator that is being written, for its loops and for the errors that it raises."""
        self.assumed_positive: list[Expr] = []
        self.annotations: dict[str, object] = {}
        """Of the root block."""
        self.checks: list[Assert] = []
        """The conditions on sizes, which run before anything else."""
        self._constants: list[Stmt] = []
        self._temporaries: dict[Buffer, None] = {}
        self._views: dict[Buffer, Buffer] = {}  # Each view's owner, which is not itself a view.
        self._delivered: dict[Buffer, Buffer] = {}
        self._body: list[Stmt] = []
        self._names: dict[str, int] = {}

    def _unique(self, name: str) -> str:
        self._names[name] = count = self._names.get(name, 0) + 1
        return name if count == 1 else f"{name}_{count}"

    def temporary(self, name: str, shape: Sequence[Like], dtype: DType) -> Tensor:
        """A new, uninitialised tensor."""
        sizes = (size(extent).simplify().expr for extent in shape)
        buffer = build.new_buffer(self._unique(name), sizes, dtype)
        self._temporaries[buffer] = None
        return Tensor(buffer)

    def constant(self, shape: Sequence[Expr], dtype: DType, content: bytes) -> Tensor:
        """A read-only tensor that is part of the code."""
        table, buffer = (build.new_buffer(self._unique(name), shape, dtype) for name in ("table", "constant"))
        self._constants.append(AllocConst(table, content))
        self._views[buffer] = table  # A script reaches such a table only through its pointer.
        return Tensor(buffer)

    def owner(self, tensor: Tensor) -> Expr:
        """The buffer whose memory `tensor` is in, or the scalar that fills it."""
        source = tensor.source
        return self._views.get(source, source) if isinstance(source, Buffer) else source

    @property
    def is_empty(self) -> bool:
        """Whether the body does nothing but check sizes."""
        return not self._body

    def view(self, tensor: Tensor, shape: Sequence[Term]) -> Tensor:
        """The same elements in the same order, under another shape."""
        if len(shape) == tensor.ndim and all(map(is_equal, shape, tensor.shape)):
            return tensor
        if not isinstance(tensor.source, Buffer):
            return Tensor(tensor.source, shape)
        owner = self._views.get(tensor.source, tensor.source)
        sizes = (extent.simplify().expr for extent in shape)
        buffer = build.new_buffer(self._unique(f"{owner.name}_view"), sizes, tensor.dtype)
        self._views[buffer] = owner
        return Tensor(buffer)

    def compute(self, name: str, shape: Sequence[Like], element: Callable[[Index], Term]) -> Tensor:
        """A stage that gives each element of a new tensor."""
        at = _variables("i", len(shape))
        value = element(at)
        result = self.temporary(name, shape, value.dtype)
        self._stage(result, at, value)
        return result

    def map(self, name: str, function: Callable[..., Term], first: Tensor, *others: Tensor) -> Tensor:
        """A stage that applies `function` to elements; the other tensors broadcast to the first."""
        shape = first.shape
        return self.compute(
            name, shape, lambda at: function(first[at], *(x.broadcast_at(at, shape) for x in others))
        )

    def convert(self, tensor: Tensor, dtype: DType) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        return self.map("astype", lambda x: x.astype(dtype), tensor)

    def reduce(
        self,
        name: str,
        shape: Sequence[Like],
        extents: Sequence[Like],
        element: Callable[[Index, Index], Term],
        reducer: Reducer = SUM,
    ) -> Tensor:
        """A stage that combines, for each `at` in `shape`, `element(at, over)` for `over` in `extents`."""
        at, over = _variables("i", len(shape)), _variables("k", len(extents))
        value, lengths = element(at, over), [size(extent).simplify() for extent in extents]
        result, identity = self.temporary(name, shape, value.dtype), reducer.identity(value.dtype)
        if not lengths or any(length.value == 0 for length in lengths):
            self._stage(result, at, identity if lengths else value)
            return result
        symbolic = [length for length in lengths if length.value is None]
        if self.assume_nonempty:
            self.assumed_positive += [length.expr for length in symbolic]
        elif symbolic:
            with self.when(Term(build.any_of((length <= 0).expr for length in symbolic))):
                self._stage(result, _variables("i", len(shape)), identity, suffix="_empty")
        self._stage(
            result, at, reducer.combine(result[at], value), dict(zip(over, lengths, strict=True)), identity
        )
        return result

    def _stage(
        self,
        target: Tensor,
        at: Index,
        value: Term,
        reduced: Mapping[Term, Term] | None = None,
        identity: Term | None = None,
        suffix: str = "",
    ) -> None:
        axes = [_axis(AxisKind.SPATIAL, *each) for each in zip(at, target.shape, strict=True)]
        axes += [_axis(AxisKind.REDUCE, *each) for each in (reduced or {}).items()]
        buffer, indices = target.buffer, _index(at)
        reads = tuple(
            _region(load) for load in dict.fromkeys(find(value.expr, BufferLoad)) if load.buffer is not buffer
        )
        writes = (_region(BufferLoad(buffer, indices)),)
        init = None if identity is None else build.store(buffer, indices, identity.expr)
        body = build.store(buffer, indices, value.expr)
        nest: Stmt = Block(buffer.name + suffix, None, tuple(axes), (), (), reads, writes, init, body)
        for axis in reversed(axes):
            assert isinstance(axis.value, Var) and axis.domain.stop is not None
            nest = build.loop(axis.value, axis.domain.stop, nest)
        self._body.append(nest.replace(span=self.span) if self.span else nest)

    def require(self, condition: Term, *message: str | Term) -> None:
        """Raise `ValueError`, before any stage runs, unless a condition on sizes holds."""
        if condition.value != 1:
            self.checks.append(_assertion(condition, "ValueError", message))

    def materialize(self, tensor: Tensor) -> Buffer:
        """A buffer that holds the elements of `tensor`."""
        return (tensor if isinstance(tensor.source, Buffer) else self.copy("constant", tensor)).buffer

    def copy(self, name: str, tensor: Tensor) -> Tensor:
        return self.compute(name, tensor.shape, tensor.__getitem__)

    def deliver(self, tensor: Tensor, output: Buffer) -> None:
        """Make `output`, of the same shape, hold `tensor`: its own stage writes there if it can."""
        if isinstance(tensor.source, Buffer):
            owner = self._views.get(tensor.source, tensor.source)
            if owner in self._temporaries:
                del self._temporaries[owner]
                self._delivered[tensor.source] = output
                if owner is not tensor.source:
                    del self._views[tensor.source]
                    self._views = {
                        view: output if base is owner else base for view, base in self._views.items()
                    }
                    self._views[owner] = output
                return
        at = _variables("i", tensor.ndim)
        self._stage(Tensor(output), at, tensor[at])

    def finish(self) -> Stmt:
        """The function's body: the checks, and a root block that owns the temporaries."""
        views = [DeclBuffer(BufferData(owner), view) for view, owner in self._views.items()]
        body = sequence(*self._constants, *views, *self._body)
        root = Block(
            "root", None, (), tuple(self._temporaries), (), (), (), None, body, FrozenMap(self.annotations)
        )
        return sequence(*self.checks, substitute(root, self._delivered))

    # What follows is for the operators that are not stages: sorts, scans and scatters.

    def append(self, statement: Stmt) -> None:
        self._body.append(statement)

    @contextmanager
    def _nest(self, wrap: Callable[[Stmt], Stmt]) -> Iterator[None]:
        outer, self._body = self._body, []
        yield
        nest = wrap(sequence(*self._body))
        outer.append(nest.replace(span=self.span) if self.span else nest)
        self._body = outer

    @contextmanager
    def loop(self, stop: Like, start: Like = 0, name: str = "j") -> Iterator[Term]:
        var = build.variable(name)
        with self._nest(lambda body: build.loop(var, raw(stop), body, start=raw(start))):
            yield Term(var)

    @contextmanager
    def grid(self, shape: Sequence[Term]) -> Iterator[Index]:
        """Loops over every index of `shape`, in row-major order."""
        variables = [build.variable(f"i{axis}") for axis in range(len(shape))]

        def nest(body: Stmt) -> Stmt:
            for var, extent in zip(reversed(variables), reversed(shape), strict=True):
                body = build.loop(var, extent.expr, body)
            return body

        with self._nest(nest):
            yield tuple(map(Term, variables))

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self._nest(lambda body: build.when(condition.expr, body)):
            yield

    @contextmanager
    def repeat_while(self, condition: Term) -> Iterator[None]:
        with self._nest(lambda body: While(condition.expr, body)):
            yield

    def let(self, name: str, value: Term) -> Term:
        """`value` as it is here, whatever is stored later."""
        var = build.variable(name, value.dtype)
        self._body.append(Bind(value.expr, var))
        return Term(var)

    def variable(self, name: str, value: Term) -> Term:
        """A scalar that `assign` can change."""
        buffer = build.new_buffer(name, (), value.dtype, "local")
        self._body += [AllocBuffer(buffer), build.store(buffer, (), value.expr)]
        return Term(BufferLoad(buffer, ()))

    def assign(self, place: Term, value: Like) -> None:
        """Store to a variable, or to an element of a tensor that this emitter made."""
        assert isinstance(place.expr, BufferLoad)
        self._body.append(build.store(place.expr.buffer, place.expr.indices, raw(value)))

    def check(self, condition: Term, error: str, *message: str | Term) -> None:
        """Raise the built-in exception named `error`, here, unless a condition on data holds."""
        if condition.value != 1:
            where = [f" at {self.span.file}:{self.span.line}"] if self.span else []
            self._body.append(_assertion(condition, error, [*message, *where]))


def _assertion(condition: Term, error: str, message: Sequence[str | Term]) -> Assert:
    return Assert(
        condition.expr,
        error,
        tuple(StringImm(part) if isinstance(part, str) else part.expr for part in message),
    )


def _variables(letter: str, count: int) -> Index:
    return tuple(Term(build.variable(f"v{letter}{axis}")) for axis in range(count))


def _axis(kind: AxisKind, index: Term, extent: Term) -> BlockAxis:
    assert isinstance(index.expr, Var)
    loop_variable = build.variable(index.expr.name.removeprefix("v"))
    return BlockAxis(kind, Range(ZERO.expr, extent.expr), loop_variable, index.expr)


def _region(load: BufferLoad) -> BufferRegion:
    """The element that is loaded, or the whole of each axis whose index comes from data."""
    ranges = (
        Range(ZERO.expr, size(Term(extent)).expr) if any(find(index, BufferLoad)) else Range(index)
        for index, extent in zip(load.indices, load.buffer.shape, strict=True)
    )
    return BufferRegion(load.buffer, tuple(ranges))
