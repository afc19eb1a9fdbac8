"""`IndexMap`: a function from indices to indices, such as a buffer's new layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, cast

from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Binary, Cast, Expr, IntImm, Var
from tvmscript_tx.ir.node import Node, attribute, binder, node
from tvmscript_tx.ir.operands import as_dtype, as_expr
from tvmscript_tx.ir.overloading import build_operator
from tvmscript_tx.ir.traversal import fold, substitute


@node
class IndexMap(Node):
    """`T.index_map(lambda *initial: final)`. An axis separator stands before each of `separators`."""

    initial: tuple[Var, ...] = binder()
    final: tuple[Expr, ...]
    inverse_index_map: IndexMap | None = None
    separators: tuple[int, ...] = attribute(default=())

    AXIS_SEPARATOR: ClassVar[str] = "axis_separator"

    @property
    def initial_indices(self) -> tuple[Var, ...]:
        return self.initial

    @property
    def final_indices(self) -> tuple[Expr, ...]:
        return self.final

    @staticmethod
    def from_func(
        mapping_function: Callable[..., object] | IndexMap,
        ndim: int | None = None,
        inverse_index_map: Callable[..., object] | IndexMap | None = None,
        *,
        index_dtype: object = "int64",
    ) -> IndexMap:
        """What a Python function does to indices. One that takes `*indices` needs their number, `ndim`."""
        if isinstance(mapping_function, IndexMap):
            return mapping_function
        positional, keywords = _make_arguments(mapping_function, ndim, as_dtype(index_dtype))
        results = mapping_function(*positional, **keywords)
        final: list[Expr] = []
        separators = []
        for item in results if isinstance(results, list | tuple) else [results]:
            if isinstance(item, str) and item == IndexMap.AXIS_SEPARATOR:
                separators.append(len(final))
            else:
                final.append(as_expr(item))
        inverse = inverse_index_map and IndexMap.from_func(
            inverse_index_map, len(final), index_dtype=index_dtype
        )
        return IndexMap((*positional, *keywords.values()), tuple(final), inverse, tuple(separators))

    @staticmethod
    def from_func_with_separators(*args: Any, **options: Any) -> tuple[IndexMap, list[int]]:
        index_map = IndexMap.from_func(*args, **options)
        return index_map.replace(separators=()), list(index_map.separators)

    def apply(self, indices: Sequence[Expr]) -> list[Expr]:
        """The results for `indices`, in their dtypes and not simplified."""
        if len(indices) != len(self.initial):
            raise ValueError(f"the map takes {len(self.initial)} indices, and is given {len(indices)}")
        values = dict(zip(self.initial, indices, strict=True))
        widest = max((each.dtype for each in indices), key=lambda each: each.bits, default=INT32)
        results = (substitute_indices(each, values) for each in self.final)
        return [each if isinstance(each, Expr) else build.const(each, widest) for each in results]

    def map_indices(self, indices: Sequence[object]) -> list[Expr]:
        return cast("list[Expr]", build_operator("index_map", "map_indices", self, indices))

    def map_shape(self, shape: Sequence[object]) -> list[Expr]:
        """The shape that holds the results for all indices of `shape`."""
        return cast("list[Expr]", build_operator("index_map", "map_shape", self, shape))

    def inverse(self, shape: Sequence[object]) -> IndexMap:
        """The map back, if this one takes `shape` to the whole of its new shape."""
        inverse, is_padding = self.non_surjective_inverse(shape)
        if build.constant(is_padding) != 0:
            raise ValueError(f"the map has no inverse, as it leaves padding where {is_padding!r}")
        return inverse

    def non_surjective_inverse(self, shape: Sequence[object]) -> tuple[IndexMap, Expr]:
        """The map back, and the condition on its indices under which they are padding."""
        return cast("tuple[IndexMap, Expr]", build_operator("index_map", "invert_map", self, shape))

    def is_equivalent_to(self, other_map: IndexMap) -> bool:
        return bool(build_operator("index_map", "are_equivalent", self, other_map))


def substitute_indices(index: Expr, values: Mapping[Var, Expr]) -> Expr | int:
    """`index` with `values`, which may have other widths than their variables. Its constants follow them."""
    cast_values = {var: build.cast(value, var.dtype) for var, value in values.items()}

    def parts(each: Expr) -> list[Expr]:
        if isinstance(each, Binary) and each.a.dtype.kind == "int":
            return [each.a, each.b]
        is_widening = isinstance(each, Cast) and each.dtype.kind == "int" and each.value.dtype == INT32
        return [each.value] if is_widening and isinstance(each, Cast) else []

    def combine(each: Expr, operands: list[Expr | int]) -> Expr | int:
        if isinstance(each, Binary) and operands and all(isinstance(part, int) for part in operands):
            folded = build.binary(type(each), *(build.cast(part, each.a.dtype) for part in operands))
            return folded.value if isinstance(folded, IntImm) and folded.dtype.kind == "int" else folded
        if operands:
            return build.binary(type(each), *operands) if isinstance(each, Binary) else operands[0]
        if isinstance(each, IntImm) and each.dtype.kind == "int":
            return each.value
        return values.get(each, each) if isinstance(each, Var) else substitute(each, cast_values)

    return fold(index, combine, parts) if index.dtype.kind == "int" else substitute(index, cast_values)


def _make_arguments(
    function: Callable[..., object], ndim: int | None, dtype: DType
) -> tuple[list[Var], dict[str, Var]]:
    from inspect import signature

    if not callable(function):
        raise TypeError(f"an index map is a function, such as `lambda i, j: (j, i)`, not {function!r}")
    parameters = signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    for rest in (each for each in parameters if each.kind is each.VAR_POSITIONAL):
        if ndim is None:
            raise ValueError(f"a map that takes `*{rest.name}` needs `ndim`, the number of its indices")
        names += [f"{rest.name}_{at}" for at in range(ndim - len(names) - len(keywords))]
    positional = [build.variable(name, dtype) for name in names]
    return positional, {name: build.variable(name, dtype) for name in keywords}
