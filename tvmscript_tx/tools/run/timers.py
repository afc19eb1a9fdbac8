"""Puts timers in lowered TensorIR. Each adds to counters in this process's memory."""

from __future__ import annotations

import time
from collections.abc import Mapping

import numpy as np

from tvmscript_tx import ir
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.types import HANDLE_TYPE, type_of_dtype

# The places of the counters. Two hold a `struct timespec`, and the least and greatest of each size follow.
_CALLS, _NANOSECONDS, _DEPTH, _CLOCK, _SIZES = 0, 1, 2, 3, 5


class Timer:
    """For one stretch of code that no two threads run at once. It must outlive that code's calls.

    `sizes` has the integers to note in each run, as the timed code spells them.
    """

    def __init__(self, sizes: Mapping[ir.Var, ir.Expr]) -> None:
        self._sizes = sizes
        self._counters = np.zeros(_SIZES + 2 * len(sizes), np.int64)
        self.reset()

    def reset(self) -> None:
        self._counters[:] = 0
        self._counters[_SIZES::2] = np.iinfo(np.int64).max
        self._counters[_SIZES + 1 :: 2] = np.iinfo(np.int64).min

    @property
    def calls(self) -> int:
        return int(self._counters[_CALLS])

    @property
    def seconds(self) -> float:
        return int(self._counters[_NANOSECONDS]) / 1e9

    @property
    def sizes(self) -> dict[ir.Var, int]:
        """Those that were the same in every run."""
        ranges = zip(self._sizes, self._counters[_SIZES:].reshape(-1, 2).tolist(), strict=True)
        return {var: least for var, (least, greatest) in ranges if least == greatest}

    def wrap(self, stmt: ir.Stmt) -> ir.Stmt:
        """`stmt`, timed until it ends or returns. Of runs that nest, only the outermost counts."""
        counters = build.new_buffer("counters", self._counters.shape, INT64)

        def point_at(place: int) -> ir.Expr:
            address = build.const(self._counters[place:].ctypes.data, ir.DType("uint64"))
            return build.call(intrinsics.REINTERPRET, address, ty=HANDLE_TYPE)

        def update(place: int, operation: type[ir.Binary], value: ir.Expr | int) -> ir.Stmt:
            return build.store(counters, [place], build.binary(operation, build.load(counters, place), value))

        def read_clock(operation: type[ir.Binary]) -> ir.Stmt:
            args = ir.StringImm("clock_gettime"), build.const(time.CLOCK_MONOTONIC, INT32), point_at(_CLOCK)
            call = build.call(intrinsics.CALL_EXTERN, *args, ty=type_of_dtype(INT32))
            now = build.add(build.mul(build.load(counters, _CLOCK), 10**9), build.load(counters, _CLOCK + 1))
            return ir.sequence(ir.Evaluate(call), update(_NANOSECONDS, operation, now))

        def if_outermost(*stmts: ir.Stmt) -> ir.Stmt:
            return build.when(build.binary(ir.EQ, build.load(counters, _DEPTH), 0), ir.sequence(*stmts))

        def stop() -> ir.Stmt:
            return ir.sequence(update(_DEPTH, ir.Sub, 1), if_outermost(read_clock(ir.Add)))

        def stop_before(leave: ir.Return) -> ir.Stmt:
            if leave.value is None:
                return ir.sequence(stop(), leave)
            result = ir.Var("result", leave.value.ty)
            return ir.sequence(ir.Bind(leave.value, result), stop(), leave.replace(value=result))

        notes = (
            update(_SIZES + 2 * at + offset, extreme, build.cast(size, INT64))
            for at, size in enumerate(self._sizes.values())
            for offset, extreme in enumerate((ir.Min, ir.Max))
        )
        return ir.sequence(
            ir.DeclBuffer(point_at(0), counters),
            if_outermost(update(_CALLS, ir.Add, 1), *notes, read_clock(ir.Sub)),
            update(_DEPTH, ir.Add, 1),
            ir.rewrite(stmt, {ir.Return: stop_before}),
            stop(),
        )
