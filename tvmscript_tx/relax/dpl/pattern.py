"""Patterns of Relax expressions. Each class says how it matches, by listing the ways in which it does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import InitVar, dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, FloatImm, GlobalVar, IntImm, StringImm, Var
from tvmscript_tx.ir.relax import (
    Constant,
    DataflowVar,
    ExternFunc,
    Function,
    SeqExpr,
    ShapeExpr,
    TensorType,
    Tuple,
    TupleGetItem,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait, relax_operator
from tvmscript_tx.ir.types import Type
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.relax.dpl.context import Edge, are_same_sizes, find_context
from tvmscript_tx.relax.relations import Fit, fit, match_sizes
from tvmscript_tx.relax.types import shape_values, with_sizes


class _Match(NamedTuple):
    """A match so far."""

    values: Mapping[Var, Expr]
    parts: dict[DFPattern, Expr]
    sizes: dict[Var, Expr]
    """What the variables in the patterns' types stand for."""

    def resolve(self, expr: Expr) -> Expr:
        while True:
            if isinstance(expr, Var) and expr in self.values:
                expr = self.values[expr]
            elif isinstance(expr, SeqExpr) and not expr.blocks:
                expr = expr.body
            else:
                return expr

    def extend(self, pattern: DFPattern, expr: Expr) -> Iterator[_Match]:
        """A pattern that occurs twice matches one expression."""
        expr = self.resolve(expr)
        if pattern not in self.parts:
            for each in pattern._list_matches(expr, self):
                yield each._replace(parts=each.parts | {pattern: expr})
        elif self.parts[pattern] is expr:
            yield self

    def extend_all(self, patterns: Sequence[DFPattern], exprs: Sequence[Expr]) -> Iterator[_Match]:
        if len(patterns) == len(exprs) == 0:
            yield self
        elif len(patterns) == len(exprs):
            for each in self.extend(patterns[0], exprs[0]):
                yield from each.extend_all(patterns[1:], exprs[1:])


class _Linkable:
    """A pattern or a chain of them, which the current `PatternContext` can relate to another."""

    def _list_patterns(self) -> list[DFPattern]:
        raise NotImplementedError

    def used_by(self, other: _Linkable, index: int = -1) -> PatternSeq:
        """`self ^ other`: this one is an operand of the other; the one at `index`, if that is given."""
        return PatternSeq.link(self, other, index, is_only_use=False)

    def only_used_by(self, other: _Linkable, index: int = -1) -> PatternSeq:
        """`self >> other`: as `used_by`, and no other binding uses it."""
        return PatternSeq.link(self, other, index, is_only_use=True)

    __xor__, __rshift__ = used_by, only_used_by

    def fork_to(self, *others: _Linkable) -> None:
        for other in others:
            self.used_by(other)


class DFPattern(_Linkable):
    """Matches expressions. Calling it gives a pattern of calls, and `|`, `&` and `~` combine patterns."""

    def _list_patterns(self) -> list[DFPattern]:
        return [self]

    def _list_matches(self, expr: Expr, match: _Match) -> Iterable[_Match]:
        return [match] if self._accepts(expr) else []

    def _accepts(self, expr: Expr) -> bool:
        """The whole test, for a pattern without parts."""
        raise NotImplementedError

    def match(self, expr: Expr, var2val: Mapping[Var, Expr] | None = None) -> bool:
        """Whether `expr` matches. A variable in `var2val` counts as its value."""
        return self.extract_matched_expr(expr, var2val) is not None

    def extract_matched_expr(
        self, expr: Expr, var2val: Mapping[Var, Expr] | None = None
    ) -> dict[DFPattern, Expr] | None:
        """What each part of this pattern matches, or None."""
        return next((each.parts for each in _Match(var2val or {}, {}, {}).extend(self, expr)), None)

    def __call__(
        self, *args: DFPattern, varg_default_wildcard: bool = False, add_constraint: bool = True
    ) -> CallPattern:
        return CallPattern(self, args, varg_default_wildcard, add_constraint)

    def __or__(self, other: DFPattern) -> OrPattern:
        return OrPattern(self, other)

    def __and__(self, other: DFPattern) -> AndPattern:
        return AndPattern(self, other)

    def __invert__(self) -> NotPattern:
        return NotPattern(self)

    def has_attr(self, attrs: Mapping[str, object]) -> AttrPattern:
        return AttrPattern(self, attrs)

    def has_ty(self, ty: Type) -> TypePattern:
        return TypePattern(self, ty)

    has_type = has_struct_info = has_ty

    def has_dtype(self, dtype: str) -> DataTypePattern:
        return DataTypePattern(self, dtype)

    def has_shape(self, shape: Sequence[Expr | int]) -> ShapePattern:
        return ShapePattern(self, shape)

    def same_shape_as(self, *others: DFPattern) -> SameShapeConstraint:
        return SameShapeConstraint(self, *others)

    def dup(self) -> DFPattern:
        """An equal pattern, which may match another expression."""
        return copy(self)


def _check_patterns(given: Sequence[DFPattern]) -> list[DFPattern]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, DFPattern) for each in given):
        raise TypeError(f"expected a list of patterns, not {given!r}; `is_expr` makes one of an expression")
    return list(given)


class WildcardPattern(DFPattern):
    """Anything."""

    def _accepts(self, expr: Expr) -> bool:
        return True


class ConstantPattern(DFPattern):
    """Any constant tensor."""

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr, Constant)


@dataclass(eq=False)
class ExprPattern(DFPattern):
    """An expression that is structurally equal to `expr`."""

    expr: Expr

    def _accepts(self, expr: Expr) -> bool:
        return structural_equal(self.expr, expr)


@dataclass(eq=False)
class VarPattern(DFPattern):
    """A variable of this name, or of any if it is empty."""

    KIND: ClassVar[type[Var]] = Var
    name: str = ""

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr, self.KIND) and self.name in ("", expr.name)


class DataflowVarPattern(VarPattern):
    """A dataflow variable of this name, or of any if it is empty."""

    KIND = DataflowVar


@dataclass(eq=False)
class GlobalVarPattern(DFPattern):
    """A function of the module whose name contains `name`, so that `add` also finds `add1`."""

    name: str = ""

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr, GlobalVar) and self.name in expr.name


@dataclass(eq=False)
class ExternFuncPattern(DFPattern):
    """A packed function of this name, or of any if it is empty."""

    global_symbol: str = ""

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr, ExternFunc) and self.global_symbol in ("", expr.global_symbol)


class PrimArrPattern(DFPattern):
    """A shape with these sizes."""

    def __init__(self, shape: Sequence[Expr | int]) -> None:
        self.fields = shape_values(to_shape(shape).ty) or ()

    def __getitem__(self, index: int) -> Expr:
        return self.fields[index]

    def __len__(self) -> int:
        return len(self.fields)

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr, ShapeExpr) and are_same_sizes(self.fields, expr.values)


@dataclass(eq=False)
class CallPattern(DFPattern):
    """A call. `varg_default_wildcard` allows more arguments. An operator that commutes matches either way."""

    op: DFPattern
    args: Sequence[DFPattern]
    varg_default_wildcard: bool = False
    add_constraint: InitVar[bool] = True

    def __post_init__(self, add_constraint: bool) -> None:
        self.args = _check_patterns(self.args)
        for index, arg in enumerate(self.args if add_constraint else ()):
            arg.used_by(self, index)

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        if isinstance(expr, Call):
            count = len(self.args) if self.varg_default_wildcard else None
            for args in (expr.args, expr.args[::-1]) if has_trait(expr, Trait.COMMUTATIVE) else (expr.args,):
                yield from match.extend_all([self.op, *self.args], [expr.op, *args[:count]])


@dataclass(eq=False)
class FunctionPattern(DFPattern):
    """A Relax function."""

    params: Sequence[DFPattern]
    body: DFPattern

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        if isinstance(expr, Function):
            yield from match.extend_all([*self.params, self.body], [*expr.params, expr.body])


class _FieldsPattern(DFPattern):
    def __init__(self, fields: Sequence[DFPattern]) -> None:
        self.fields = _check_patterns(fields)

    def __len__(self) -> int:
        return len(self.fields)


class TuplePattern(_FieldsPattern):
    """A tuple. Indexing it gives a pattern of an item; of any item, for None."""

    def __getitem__(self, index: int | None) -> TupleGetItemPattern:
        return TupleGetItemPattern(self, None if index is None else range(len(self))[index])

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        if isinstance(expr, Tuple):
            yield from match.extend_all(self.fields, expr.fields)


class UnorderedTuplePattern(_FieldsPattern):
    """A tuple with these fields in any order."""

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        if isinstance(expr, Tuple) and len(expr) == len(self):
            yield from _match_unordered(self.fields, expr.fields, match)


def _match_unordered(
    patterns: Sequence[DFPattern], fields: tuple[Expr, ...], match: _Match
) -> Iterator[_Match]:
    if not patterns:
        yield match
    for index, field in enumerate(fields):
        for each in match.extend(patterns[0], field):
            yield from _match_unordered(patterns[1:], fields[:index] + fields[index + 1 :], each)


@dataclass(eq=False)
class TupleGetItemPattern(DFPattern):
    """The item `index` of a tuple, or any if that is None or -1."""

    tuple_value: DFPattern
    index: int | None = None

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        if isinstance(expr, TupleGetItem) and self.index in (None, -1, expr.index):
            yield from match.extend(self.tuple_value, expr.tuple_value)


@dataclass(eq=False)
class OrPattern(DFPattern):
    """Either pattern; the left one if both match."""

    left: DFPattern
    right: DFPattern

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        yield from match.extend(self.left, expr)
        yield from match.extend(self.right, expr)


@dataclass(eq=False)
class AndPattern(DFPattern):
    """Both patterns."""

    left: DFPattern
    right: DFPattern

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        return match.extend_all([self.left, self.right], [expr, expr])


@dataclass(eq=False)
class NotPattern(DFPattern):
    """Whatever `reject` does not match."""

    reject: DFPattern

    def _list_matches(self, expr: Expr, match: _Match) -> list[_Match]:
        return [] if any(match.extend(self.reject, expr)) else [match]


@dataclass(eq=False)
class _RefinedPattern(DFPattern):
    """What `pattern` matches, if it passes one more test."""

    pattern: DFPattern

    def _list_matches(self, expr: Expr, match: _Match) -> Iterable[_Match]:
        return match.extend(self.pattern, expr) if self._accepts(expr) else ()


@dataclass(eq=False)
class TypePattern(_RefinedPattern):
    """A value that surely has the type `ty`. A size variable stands for one size throughout a match."""

    ty: Type

    def _list_matches(self, expr: Expr, match: _Match) -> Iterator[_Match]:
        for each in match.extend(self.pattern, expr):
            sizes = match_sizes([(self.ty, expr.ty)]) | each.sizes
            if fit(with_sizes(self.ty, sizes), expr.ty) is Fit.ALWAYS:
                yield each._replace(sizes=sizes)


@dataclass(eq=False)
class DataTypePattern(_RefinedPattern):
    """A tensor of this dtype."""

    dtype: str

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr.ty, TensorType) and expr.ty.dtype is DType(self.dtype)


class ShapePattern(_RefinedPattern):
    """A tensor of this shape."""

    def __init__(self, pattern: DFPattern, shape: Sequence[Expr | int]) -> None:
        self.pattern, self.shape = pattern, PrimArrPattern(shape).fields

    def _accepts(self, expr: Expr) -> bool:
        return isinstance(expr.ty, TensorType) and are_same_sizes(self.shape, shape_values(expr.ty))


@dataclass(eq=False)
class AttrPattern(_RefinedPattern):
    """A call or a function with these attributes. An operator has one, `TOpPattern`."""

    attrs: Mapping[str, object]

    def _accepts(self, expr: Expr) -> bool:
        operator = relax_operator(expr)
        held = {"TOpPattern": operator.op_pattern} if operator else getattr(expr, "attrs", {})
        return all(
            key in held and structural_equal(_to_plain(held[key]), _to_plain(value))
            for key, value in self.attrs.items()
        )


def _to_plain(value: object) -> object:
    value = getattr(value, "node", value)  # A script's value wraps its node.
    if isinstance(value, list | tuple):
        return tuple(map(_to_plain, value))
    if isinstance(value, IntImm | FloatImm | StringImm):
        return _to_plain(value.value)
    return str(value) if isinstance(value, DType) else int(value) if isinstance(value, bool) else value


class SameShapeConstraint:
    """Tells the current context that these patterns match values of one shape."""

    def __init__(self, *args: DFPattern) -> None:
        self.args = _check_patterns(args)
        find_context().same_shapes.append(self.args)


class PatternSeq(_Linkable):
    """A chain of patterns, each of which is used by the next."""

    def __init__(self, patterns: Sequence[DFPattern], only_use: bool = False) -> None:
        self.patterns = _check_patterns(patterns)
        self._edges = [Edge(*pair, -1, only_use) for pair in pairwise(self.patterns)]
        find_context().edges += self._edges

    @staticmethod
    def link(first: _Linkable, second: _Linkable, index: int, is_only_use: bool) -> PatternSeq:
        if not isinstance(second, _Linkable):
            raise TypeError(f"only a pattern can use a pattern, not {second!r}")
        chain, before, after = PatternSeq([]), first._list_patterns(), second._list_patterns()
        find_context().edges.append(edge := Edge(before[-1], after[0], index, is_only_use))
        chain.patterns = before + after
        chain._edges = [*getattr(first, "_edges", ()), edge, *getattr(second, "_edges", ())]
        return chain

    def _list_patterns(self) -> list[DFPattern]:
        return self.patterns

    def __getitem__(self, index: int) -> DFPattern:
        return self.patterns[index]

    def dup(self) -> PatternSeq:
        """An equal chain, which matches other bindings."""
        chain = PatternSeq([])
        chain.patterns = [each.dup() for each in self.patterns]
        links = zip(self._edges, pairwise(chain.patterns), strict=True)
        chain._edges = [edge._replace(producer=a, consumer=b) for edge, (a, b) in links]
        find_context().edges += chain._edges
        return chain
