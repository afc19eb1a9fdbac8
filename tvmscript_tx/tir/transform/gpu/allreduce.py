"""`tvm_thread_allreduce`: the threads add to a shared accumulator in turn, and then each reads it."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.tir.transform.blocks import REDUCTION
from tvmscript_tx.tir.transform.gpu.threads import BARRIER
from tvmscript_tx.tir.transform.intrinsics import lower_intrinsic


def lower_allreduce(
    call: ir.Call, reducer: ir.CommReducer | None, threads: Sequence[tuple[ir.Var, ir.Expr]]
) -> ir.Stmt:
    """`threads` are the variables of the block's threads, each with its extent."""
    if reducer is None:
        advice = 'put it under `with T.attr(T.comm_reducer(...), "reduce_scope", 0):`'
        raise Mistake("cannot-compile", "this `tvm_thread_allreduce` has no reducer", advice, call.span)
    reducer, count = ir.rewrite(reducer, {ir.Call: lower_intrinsic}), len(reducer.result)
    values, targets = call.args[1 : count + 1], call.args[count + 2 : 2 * count + 2]
    places = [each for each in targets if isinstance(each, ir.BufferLoad)]
    if len(places) != count:
        message = f"`tvm_thread_allreduce` needs {count} element(s) for its results, after its condition"
        raise Mistake("wrong-arguments", message, span=call.span)
    across = {var for each in call.args[2 * count + 2 :] for var in variables_in(each)}
    group = [var for var, _ in threads if var not in across]
    shape = [extent for var, extent in threads if var not in across]
    accumulators = [build.new_buffer("accumulator", shape, each.dtype, "shared") for each in values]
    so_far = [build.load(accumulator, *group) for accumulator in accumulators]
    operands = dict(zip((*reducer.lhs, *reducer.rhs), (*so_far, *values), strict=True))
    results = [
        ir.Bind(ir.substitute(each, operands), build.variable("sum", each.dtype)) for each in reducer.result
    ]
    updates = (
        build.store(accumulator, group, each.var)
        for accumulator, each in zip(accumulators, results, strict=True)
    )
    step = build.when(call.args[count + 1], ir.sequence(*results, *updates))
    return ir.sequence(
        *map(ir.AllocBuffer, accumulators),
        BARRIER,
        *(
            build.store(accumulator, group, identity)
            for accumulator, identity in zip(accumulators, reducer.identity, strict=True)
        ),
        BARRIER,
        ir.AttrStmt(None, REDUCTION, build.as_expr(0), step),
        BARRIER,
        *(
            build.store(place.buffer, place.indices, accumulator)
            for place, accumulator in zip(places, so_far, strict=True)
        ),
    )
