"""What a type rule sees of its operands, and gives as its result.

Where only the rank of an operand is known, each of its sizes is a placeholder. A rule computes with those
as with any symbolic size, and a result that depends on one keeps only its rank.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import Binary, Cast, Choice, Expr, FloatImm, IntImm, Not, Var
from tvmscript_tx.ir.node import node
from tvmscript_tx.ir.relax import ShapeExpr, ShapeType, TensorType
from tvmscript_tx.ir.traversal import walk
from tvmscript_tx.ir.types import PrimType, TupleType, Type, type_of_dtype
from tvmscript_tx.tir.te.term import Like, Shape, Term, size, spell_shape


@node
class _Placeholder(Var):
    """A size that no type states."""


def unknown_size() -> Term:
    return Term(_Placeholder("?", type_of_dtype(INT64)))


def unknown_shape(ndim: int) -> Shape:
    return tuple(unknown_size() for _ in range(ndim))


def _can_be_written(extent: Term) -> bool:
    """Whether a size is plain arithmetic on symbolic sizes, as those in a type must be."""
    return type(extent.expr) is IntImm or all(
        isinstance(part, IntImm | FloatImm | Binary | Cast | Choice | Not)
        or (isinstance(part, Var) and type(part) is not _Placeholder and type(part.ty) is PrimType)
        for part in walk(extent.expr)
    )


class Shaped:
    """A shape operand, or the shape of a tensor. `ndim` is -1 if unknown, and then there is no `shape`."""

    __slots__ = ("_sizes", "ndim", "source")

    def __init__(self, sizes: Iterable[Like] | None, source: Expr | None = None) -> None:
        self._sizes = None if sizes is None else tuple(map(size, sizes))
        self.ndim = -1 if self._sizes is None else len(self._sizes)
        self.source = source  # The expression that a type gave the shape by.

    @property
    def shape(self) -> Shape:
        assert self._sizes is not None, "a type rule must first deal with an unknown rank"
        return self._sizes

    def of(self, dtype: DType | None) -> TensorInfo:
        """A tensor of this shape."""
        return TensorInfo(self._sizes, dtype, self.source)

    def __str__(self) -> str:
        return "of unknown rank" if self._sizes is None else spell_shape(self._sizes)


class TensorInfo(Shaped):
    """What is known of a tensor. `dtype` is None if unknown."""

    __slots__ = ("dtype",)

    def __init__(self, sizes: Iterable[Like] | None, dtype: DType | None, source: Expr | None = None) -> None:
        super().__init__(sizes, source)
        self.dtype = dtype

    def with_shape(self, sizes: Iterable[Like] | None) -> TensorInfo:
        return TensorInfo(sizes, self.dtype)

    def to_type(self) -> TensorType:
        if self.source is not None or self._sizes is None:
            return TensorType(self.source, self.dtype, ndim=self.ndim)
        sizes = [extent.simplify() for extent in self._sizes]
        if not all(map(_can_be_written, sizes)):
            return TensorType(None, self.dtype, ndim=self.ndim)
        return TensorType(ShapeExpr(tuple(extent.expr for extent in sizes)), self.dtype)


def shape_info(shape: Expr | None, ndim: int = -1) -> Shaped:
    """What is known of the shape that an expression gives."""
    ty = shape.ty if shape is not None else None
    if isinstance(ty, ShapeType):
        if ty.values is not None:
            return Shaped(map(Term, ty.values), shape)
        ndim = max(ndim, ty.ndim)
    return Shaped(unknown_shape(ndim) if ndim >= 0 else None, shape)


def tensor_info(ty: TensorType) -> TensorInfo:
    return shape_info(ty.shape, ty.ndim).of(ty.dtype)


Result = TensorInfo | Sequence[TensorInfo] | Type


def result_type(result: Result) -> Type:
    if isinstance(result, Type):
        return result
    if isinstance(result, TensorInfo):
        return result.to_type()
    return TupleType(tuple(each.to_type() for each in result))
