"""Rewrites a sum of products of narrow integers for the target's dot-product instructions.

Two or four terms of each operand share a 32-bit word, and the sum runs over words. The terms of a word lie a
half or a quarter of the axis apart, so each load keeps its stride. A sum that wraps is the same in any order.
"""

from __future__ import annotations

from functools import reduce

from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.dtype import INT32, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.intrinsics import DOT_PRODUCTS, DOT_U8_I8_SATURATING, WIDENING_MULTIPLY
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.target.dot_products import dot_instructions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.layout import simplify_stage
from tvmscript_tx.tir.autoschedule.ranges import holds, product_range, value_range
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by

_INT16 = DType("int16")


def group_terms_into_words(stage: Stage, context: Context) -> Stage | None:
    """The same stage as a sum of dot products. None unless the factors are proved to fit an instruction's."""
    reduction = stage.reduction
    if reduction is None or reduction.combine is not e.Add or reduction.accumulator.dtype is not INT32:
        return None
    factors = match_factors(reduction.term)
    chosen = factors and _choose_instruction(*factors, context.target)
    if factors and not chosen:
        return _multiply_halves(stage, factors, context.target)
    if not chosen or axes_used_by(stage.all_axes, *(axis.extent for axis in stage.all_axes)):
        return None
    op, a, b = chosen
    count = 32 // DOT_PRODUCTS[op][0].bits
    axis = min(reduction.axes, key=lambda each: -each.estimate % count / each.estimate, default=None)
    if axis is None or count * -(-axis.estimate // count) >= 2 * axis.estimate:
        return None
    words = Axis.new(axis.var.name, build.ceildiv(axis.extent, count), -(-axis.estimate // count))
    left, right = [], []
    for field in range(count):
        # A part that would pass the end moves back, and the terms that it then repeats count as zero.
        due = build.mul(words.extent, field)
        start = build.minimum(due, build.sub(axis.extent, words.extent)) if field else due
        position = build.add(words.var, start)
        is_new = build.TRUE if context.facts.equal(start, due) else build.ge(position, due)
        first, second = (build.cast(substitute(each, {axis.var: position}), INT32) for each in (a, b))
        left.append(build.mul(first, build.cast(is_new, INT32)))
        right.append(second)
    term = build.call(op, build.const(0, INT32), join_fields(left), join_fields(right))
    axes = tuple(words if each == axis else each for each in reduction.axes)
    grouped = stage._replace(reduction=reduction._replace(axes=axes, term=term, ordered=False))
    return simplify_stage(grouped, context.facts)


def _multiply_halves(stage: Stage, factors: tuple[Expr, Expr], target: Target) -> Stage | None:
    """Arm has no dot product of int16, but multiplies them into each lane faster than it does int32."""
    if target.architecture != "aarch64" or not all(holds(_INT16, value_range(each)) for each in factors):
        return None
    assert stage.reduction is not None
    halves = (
        each.value if isinstance(each, e.Cast) and each.value.dtype is _INT16 else build.cast(each, _INT16)
        for each in factors
    )
    return stage._replace(reduction=stage.reduction._replace(term=build.call(WIDENING_MULTIPLY, *halves)))


def match_factors(term: Expr) -> tuple[Expr, Expr] | None:
    """Integers whose true product is the int32 `term`, but for its wrapping."""
    if isinstance(term, e.Mul):
        return term.a, term.b
    if isinstance(term, e.Cast) and isinstance(product := term.value, e.Mul) and product.dtype.is_integer:
        is_exact = holds(product.dtype, product_range(value_range(product.a), value_range(product.b)))
        return (product.a, product.b) if is_exact else None
    return None


def _choose_instruction(a: Expr, b: Expr, target: Target) -> tuple[Op, Expr, Expr] | None:
    """The one that takes the most terms at once, and the factors in its order."""
    for op, dtypes in sorted(DOT_PRODUCTS.items(), key=lambda each: each[1][0].bits):
        if op is not DOT_U8_I8_SATURATING and target.vector_bits // 32 in dot_instructions(target, op):
            for factors in (a, b), (b, a):
                if all(map(holds, dtypes, map(value_range, factors))):
                    return op, *factors
    return None


def join_fields(values: list[Expr]) -> Expr:
    """An int32 with the low bits of each value, the first lowest."""
    bits = 32 // len(values)
    fields = [build.binary(e.BitAnd, each, (1 << bits) - 1) for each in values[:-1]] + values[-1:]
    moved = (build.binary(e.ShiftLeft, each, at * bits) if at else each for at, each in enumerate(fields))
    return reduce(e.BitOr, moved)
