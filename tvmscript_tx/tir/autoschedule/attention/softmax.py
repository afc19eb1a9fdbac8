"""The arithmetic of a softmax that is taken in pieces, with the infinities and NaNs of one taken whole."""

from __future__ import annotations

import sys

from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.tir.autoschedule.stage import Axis

_LARGEST_FLOAT32 = float.fromhex("0x1.fffffep127")


def underflow(dtype: DType) -> float:
    """Below this, the exponential is zero."""
    return -105.0 if dtype.bits <= 32 else -747.0


def shift_of(peak: Expr) -> Expr:
    """What is subtracted from a piece's scores. If they are all -inf, their weights must still be zero."""
    return build.maximum(peak, -(_LARGEST_FLOAT32 if peak.dtype.bits <= 32 else sys.float_info.max))


def weight(score: Expr, shift: Expr) -> Expr:
    """`shift` is no less than `score`, unless the row is NaN in any case."""
    return build.call(intrinsics.EXP_NONPOSITIVE, build.sub(score, shift))


def spoil(total: Expr, peak: Expr, keys: Axis) -> Expr:
    """A whole row's sum, or NaN if its peak is -inf: as written, that is subtracted from itself."""
    return build.add(total, build.select(build.gt(keys.extent, 0), build.sub(peak, peak), 0))
