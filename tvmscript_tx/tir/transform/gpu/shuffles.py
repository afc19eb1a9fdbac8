"""Warp shuffles: every thread puts its value in shared memory, and then takes that of another."""

from __future__ import annotations

from collections.abc import Mapping

from tvmscript_tx import ir
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.tir.transform.gpu.threads import BARRIER

_WARP_ORDER = ("threadIdx.z", "threadIdx.y", "threadIdx.x")
"""A warp is a run of threads in this order."""


def hoist_shuffles(
    stmt: ir.Stmt, threads: Mapping[str, tuple[ir.Var, ir.Expr]]
) -> tuple[list[ir.Stmt], ir.Stmt]:
    """The exchanges that a statement without a body needs, and it with their results in place.

    `threads` has the variable and the extent for each tag of the block.
    """
    exchanges: list[ir.Stmt] = []

    def hoist(call: ir.Call) -> ir.Expr:
        if call.op not in intrinsics.WARP_SHUFFLES:
            return call
        me, count = build.const(0, INT32), build.const(1, INT32)
        for var, extent in (threads[tag] for tag in _WARP_ORDER if tag in threads):
            me, count = build.add(build.mul(me, extent), var), build.mul(count, extent)
        virtual = [axis for tag, axis in threads.items() if tag not in _WARP_ORDER]
        slots = build.new_buffer("lanes", [*(extent for _, extent in virtual), count], call.dtype, "shared")
        copy, source = [var for var, _ in virtual], _source(call, me)
        source = build.select(build.all_of([build.le(0, source), build.lt(source, count)]), source, me)
        result = build.variable("shuffled", call.dtype)
        exchanges.extend((ir.AllocBuffer(slots), BARRIER, build.store(slots, [*copy, me], call.args[1])))
        exchanges.extend((BARRIER, ir.Bind(build.load(slots, *copy, source), result)))
        return result

    return exchanges, ir.rewrite(stmt, {ir.Call: hoist})


def _source(call: ir.Call, me: ir.Expr) -> ir.Expr:
    """The thread whose value `me` gets: itself, if the other is outside its group of `width` lanes."""
    given, width = (build.cast(each, me.dtype) for each in call.args[2:4])
    lane = build.floormod(me, width)
    if call.op is intrinsics.WARP_SHUFFLE:
        other = build.floormod(given, width)
    elif call.op is intrinsics.WARP_SHUFFLE_XOR:
        other = build.binary(ir.BitXor, lane, given)
    else:
        other = build.sub(lane, given) if call.op is intrinsics.WARP_SHUFFLE_UP else build.add(lane, given)
    is_inside = build.all_of([build.le(0, other), build.lt(other, width)])
    return build.select(is_inside, build.add(build.sub(me, lane), other), me)
