"""Folds the weights that scale a float sum into one, as in a batch norm that is written in pieces."""

from __future__ import annotations

from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.traversal import rewrite, walk
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.stage import Stage
from tvmscript_tx.tir.autoschedule.summation import is_free_sum


def fold_scales(stage: Stage, context: Context) -> Stage:
    """`sum / u * v` as `sum * (v / u)`, whose quotient is computed ahead.

    The shifts stay where they are, so a zero, infinite or NaN scale gives what it gives as written.
    """
    reduction = stage.reduction
    if reduction is None or not is_free_sum(reduction) or not context.weights.storages:
        return stage

    def fold(product: e.Mul) -> e.Expr:
        for quotient, factor in (product.a, product.b), (product.b, product.a):
            if isinstance(quotient, e.Div) and quotient.dtype.is_float and quotient.dtype.bits >= 32:
                scale = e.Div(factor, quotient.b)
                if reduction.accumulator in walk(quotient.a) and context.weights.determine(scale, stage.axes):
                    return e.Mul(quotient.a, scale)
        return product

    return stage._replace(value=rewrite(stage.value, {e.Mul: fold}))
