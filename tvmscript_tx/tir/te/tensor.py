"""The graph that `te` programs build: tensors, and the operations that produce them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferType
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Range, Var
from tvmscript_tx.ir.node import Node, node, note
from tvmscript_tx.ir.operands import as_expr
from tvmscript_tx.ir.overloading import Operators, build_operator
from tvmscript_tx.ir.stmt import CommReducer, Stmt
from tvmscript_tx.ir.traversal import find


@node
class TensorBuffer(Buffer):
    """What an element of a tensor is loaded from, until `create_prim_func` gives it a plain buffer."""

    tensor: Any = note(default=None)


@node
class Axis(Var):
    """An index that carries its range."""

    dom: Any = note(default=None)
    is_reduced: bool = note(default=False)

    @property
    def var(self) -> Axis:
        return self


@node
class Reduce(Expr):
    """Result `value_index` of combining `source` over `axis`, where `condition` holds."""

    source: tuple[Expr, ...]
    axis: tuple[Axis, ...]
    condition: Expr | None
    combiner: CommReducer
    value_index: int

    @property
    def dtype(self) -> DType:
        return self.source[self.value_index].dtype

    def __repr__(self) -> str:
        return f"reduce({self.source[self.value_index]!r}, axis={list(self.axis)!r})"


class Shape(tuple[Expr, ...]):
    """Sizes that join with lists as well as tuples, as TVM's do: `x.shape[:-1] + [8]`."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Shape(found) if isinstance(found, tuple) else found

    def __add__(self, other: Iterable[Any]) -> Shape:
        return Shape((*self, *other))

    def __radd__(self, other: Iterable[Any]) -> Shape:
        return Shape((*other, *self))


class Tensor(Operators[Any]):
    """One result of an operation. Indexing gives an element; arithmetic on whole tensors broadcasts."""

    def __init__(self, name: str, shape: Iterable[Expr], dtype: DType) -> None:
        self.name, self.shape, self.dtype = name, Shape(shape), dtype
        self.ndim = len(self.shape)
        self.buffer = TensorBuffer(name, BufferType(tuple(self.shape), dtype), self)
        self.op: Operation
        self.value_index = 0

    def __call__(self, *indices: object) -> Expr:
        return self.buffer[indices]

    def __getitem__(self, at: object) -> Any:
        return TensorSlice(self, ())[at]

    def __iter__(self) -> NoReturn:
        raise TypeError(f"`{self.name}` is one tensor, and cannot be unpacked")

    def as_operand(self) -> Expr:
        return self()

    def apply_operator(self, name: str, *operands: object) -> Any:
        if not any(isinstance(each, Tensor) and each.ndim for each in operands):
            return self().apply_operator(name, *(x() if isinstance(x, Tensor) else x for x in operands))
        return build_operator("te", name, *operands)

    def astype(self, dtype: object) -> Any:
        return build_operator("te", "cast", self, dtype) if self.ndim else self().astype(dtype)

    def __repr__(self) -> str:
        return f"Tensor(shape={list(self.shape)!r}, op.name={self.op.name})"


class TensorSlice:
    """A tensor with its first indices given, as in `A[i][j]`."""

    def __init__(self, tensor: Tensor, indices: tuple[object, ...]) -> None:
        self.tensor, self.indices = tensor, indices

    def __getitem__(self, at: object) -> Any:
        indices = (*self.indices, *(at if isinstance(at, tuple | list) else (at,)))
        return TensorSlice(self.tensor, indices) if len(indices) < self.tensor.ndim else self.tensor(*indices)

    def __iter__(self) -> NoReturn:
        raise TypeError(f"a part of `{self.tensor.name}` cannot be unpacked")


class Operation:
    """Produces `outputs` from `input_tensors`."""

    def __init__(
        self,
        name: str,
        outputs: Sequence[Tensor],
        inputs: Iterable[Tensor] = (),
        tag: str = "",
        attrs: Mapping[str, object] | None = None,
    ) -> None:
        self.name, self.outputs, self.tag, self.attrs = name, tuple(outputs), tag, dict(attrs or {})
        self.input_tensors = [each for each in dict.fromkeys(inputs) if each not in self.outputs]
        self.num_outputs = len(self.outputs)
        for index, tensor in enumerate(self.outputs):
            tensor.op, tensor.value_index = self, index

    def output(self, index: int) -> Tensor:
        return self.outputs[index]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    """An input of the function."""


class ComputeOp(Operation):
    """Gives each element of each result by one expression of `body`."""

    def __init__(
        self, name: str, axis: Sequence[Axis], body: Sequence[Expr], tag: str, attrs: Mapping[str, object]
    ) -> None:
        self.axis, self.body = list(axis), list(body)
        self.reduce_axis = list(body[0].axis) if isinstance(body[0], Reduce) else []
        shape = [each.dom.stop for each in axis]
        names = name_results(name, len(body))
        outputs = [Tensor(own, shape, value.dtype) for own, value in zip(names, body, strict=True)]
        inputs = find_tensors(*body, *(each.dom for each in self.reduce_axis))
        super().__init__(name, outputs, inputs, tag, attrs)


class ExternOp(Operation):
    """Runs statements that write its results, with `temporaries` to work in."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        body: Stmt,
        temporaries: Sequence[Buffer] = (),
        tag: str = "",
        attrs: Mapping[str, object] | None = None,
    ) -> None:
        self.body, self.temporaries = body, tuple(temporaries)
        super().__init__(name, outputs, [*inputs, *find_tensors(body)], tag, attrs)


def load_element(producer: Tensor, indices: Sequence[object]) -> Expr:
    return producer(*indices)


def name_results(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}.v{index}" for index in range(count)]


def find_tensors(*roots: Node) -> Iterator[Tensor]:
    return (buffer.tensor for root in roots for buffer in find(root, TensorBuffer))


def to_sizes(shape: Any) -> tuple[Expr, ...]:
    """A shape from one size or from a sequence of them."""
    is_one = not isinstance(shape, Iterable) or (isinstance(shape, Expr) and shape.dtype.is_integer)
    sizes = tuple(map(as_expr, [shape] if is_one else shape))
    for extent in sizes:
        if not extent.dtype.is_integer or (build.constant(extent) or 0) < 0:
            raise Mistake("type-mismatch", f"a size is an integer that is not negative, not {extent!r}")
    return sizes


def new_axis(name: str, start: Expr, stop: Expr, *, is_reduced: bool = False) -> Axis:
    start, stop = build.match_dtypes(start, stop)
    return Axis(name, stop.ty, Range(start, stop), is_reduced)
