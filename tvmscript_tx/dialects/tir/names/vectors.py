"""Intrinsics on whole vectors."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_buffer
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.signatures import intrinsic, stated_type
from tvmscript_tx.dialects.tir.values import Value, as_dtype, as_expr, operand, subscript_of
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Call, Expr, Ramp, Shuffle
from tvmscript_tx.ir.promotion import an
from tvmscript_tx.ir.stmt import Stmt


def _lanes(vectors: tuple[Expr, ...], start: int, count: int) -> Expr:
    return Shuffle(vectors, tuple(map(build.as_expr, range(start, start + count))))


def _lower_part(call: Call, *, last: bool, parts: int) -> Expr:
    """Half of a vector, or two joined; the stated dtype must say which."""
    total, count = sum(arg.dtype.lanes for arg in call.args), call.dtype.lanes
    if total != count * parts or any(arg.dtype.element is not call.dtype.element for arg in call.args):
        raise Mistake("vector-lanes", f"these vectors do not give {an(call.dtype)}", span=call.span)
    return _lanes(call.args, total - count if last else 0, count)


def _lower_lane_mask(call: Call) -> Expr:
    base, limit = call.args
    return build.lt(Ramp(base, build.const(1, base.dtype), call.dtype.lanes, call.dtype.scalable), limit)


def _lower_dot_product(call: Call) -> Expr:
    *vectors, accumulator = call.args
    a, b = (build.cast(vector, INT32.shaped_like(vector.dtype)) for vector in vectors)
    product = build.mul(a, b)
    return build.total(
        [
            build.cast(accumulator, INT32),
            *(_lanes((product,), lane, 1) for lane in range(product.dtype.lanes)),
        ]
    )


_vscale = intrinsic("vscale() -> int32", "How many times 128 bits a scalable vector has.", pure=True)
intrinsic(
    "vectorlow(vec:number) -> ?",
    "The first half of a vector.",
    pure=True,
    lower=lambda call: _lower_part(call, last=False, parts=2),
)
intrinsic(
    "vectorhigh(vec:number) -> ?",
    "The second half of a vector.",
    pure=True,
    lower=lambda call: _lower_part(call, last=True, parts=2),
)
intrinsic(
    "vectorcombine(vec1:number, vec2:number) -> ?",
    "Two vectors end to end.",
    pure=True,
    lower=lambda call: _lower_part(call, last=False, parts=1),
)
intrinsic(
    "get_active_lane_mask(base:int, limit:int) -> ?",
    "True in each lane where `base + lane < limit`.",
    pure=True,
    lower=_lower_lane_mask,
)
intrinsic(
    "dp4a(vec1:int, vec2:int, acc:int = 0) -> int32",
    "`acc` plus the dot product of two vectors of four bytes.",
    pure=True,
    lower=_lower_dot_product,
)


@register_name("get_vscale_expr")
def vscale_lanes(dtype: object, min_size: int = 128) -> Value:
    """How many lanes of `dtype` a scalable vector has."""
    return min_size // as_dtype(dtype).bits * _vscale()


def _apply_mask(what: str, buffer: object, indices_and_mask: tuple[object, ...]) -> BufferLoad:
    if not indices_and_mask:
        raise Mistake("wrong-arguments", f"{what} needs indices and a mask")
    return indexing.load(
        as_buffer(buffer, what), subscript_of(indices_and_mask[:-1]), as_expr(indices_and_mask[-1])
    )


@register_name("masked_load")
def masked_load(*args: object, **keywords: object) -> Value:
    """`T.masked_load(dtype, buffer, *indices, mask)`: a vector, with zero in the masked-off lanes."""
    ty, rest = stated_type("masked_load", args, keywords)
    load = _apply_mask("`T.masked_load`", rest[0] if rest else None, tuple(rest[1:]))
    if load.dtype != ty.dtype:
        raise Mistake("type-mismatch", f"this loads {an(load.dtype)}, not {an(ty.dtype)}")
    return Value(load)


@register_name("masked_store")
def masked_store(buffer: object, value: object, *indices_and_mask: object) -> Stmt:
    """The statement that stores the lanes of `value` where the mask, the last argument, holds."""
    return indexing.store(_apply_mask("`T.masked_store`", buffer, indices_and_mask), operand(value))
