"""`comm_reducer`, and the reducers that `tvm.te` comes with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, operations, promotion
from tvmscript_tx.ir.dtype import FLOAT_FORMATS, DType
from tvmscript_tx.ir.expr import Add, Expr, Max, Min
from tvmscript_tx.ir.operands import as_expr, as_sequence, operand
from tvmscript_tx.ir.stmt import CommReducer
from tvmscript_tx.tir.te.tensor import Axis, Reduce


def comm_reducer(
    fcombine: Callable[[Any, Any], Any], fidentity: Callable[..., object], name: str = "reduce"
) -> Callable[..., Any]:
    """A reducer, called as `reducer(value, axis=k)`, or on several values to combine them at once.

    `fcombine` takes two values or two tuples, and `fidentity` the dtype of each value.
    """

    def reducer(expr: object, axis: object, where: object = None, init: object = None, *more: object) -> Any:
        axes = as_sequence(axis)
        if not isinstance(axis, tuple | list) and not _is_reduced(axis):
            values = [each for each in (expr, axis, where, init, *more) if each is not None]
            return reduce(fcombine, map(operand, values))
        if len({each for each in axes if _is_reduced(each)}) != len(axes):
            raise Mistake("wrong-arguments", f"`{name}` takes distinct axes that `reduce_axis` has made")
        is_tuple = isinstance(expr, tuple | list)
        source = tuple(map(as_expr, as_sequence(expr)))
        dtypes = [each.dtype for each in source]
        lhs, rhs = (tuple(build.variable(side, dtype) for dtype in dtypes) for side in "xy")
        result = fcombine(lhs, rhs) if is_tuple else fcombine(lhs[0], rhs[0])
        identity = fidentity(*dtypes) if init is None else init
        combiner = CommReducer(lhs, rhs, _convert(name, result, dtypes), _convert(name, identity, dtypes))
        condition = None if where is None else operations.condition(operand(where), "`where`")
        results = tuple(Reduce(source, tuple(axes), condition, combiner, n) for n in range(len(source)))
        return results if len(results) > 1 else results[0]

    reducer.__name__ = name
    return reducer


def _is_reduced(value: object) -> bool:
    return isinstance(value, Axis) and value.is_reduced


def _convert(name: str, given: object, dtypes: Sequence[DType]) -> tuple[Expr, ...]:
    if len(values := as_sequence(given)) != len(dtypes):
        raise Mistake("wrong-count", f"`{name}` reduces {len(dtypes)} value(s), and gives {len(values)}")
    return tuple(map(promotion.convert, map(operand, values), dtypes))


def _limit(dtype: DType, greatest: bool) -> Expr:
    """As in TVM, a float's limits are finite."""
    if not dtype.is_float:
        return build.const(dtype.limits[greatest], dtype)
    return build.const(FLOAT_FORMATS[dtype.element].largest * (1 if greatest else -1), dtype)


sum = comm_reducer(partial(operations.arithmetic, Add), partial(build.const, 0), "sum")
min = comm_reducer(partial(operations.arithmetic, Min), partial(_limit, greatest=True), "min")
max = comm_reducer(partial(operations.arithmetic, Max), partial(_limit, greatest=False), "max")
