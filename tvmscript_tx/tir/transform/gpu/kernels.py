"""Gives each kernel one form: parallel loops over blocks, shared memory, loops over threads, one program.

As on a GPU, all the loops of a kernel that are bound to the same tag mean the same thread.
"""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, has_effect
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.queries import inner_statements, is_call, is_statement, own_jumps, variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.traversal import Steps, defined_by
from tvmscript_tx.tir.transform.blocks import REDUCTION
from tvmscript_tx.tir.transform.gpu.allreduce import lower_allreduce
from tvmscript_tx.tir.transform.gpu.jumps import skip_to_end
from tvmscript_tx.tir.transform.gpu.lockstep import enforce_lockstep
from tvmscript_tx.tir.transform.gpu.memory import claim_memory, hoist_shared, share_among
from tvmscript_tx.tir.transform.gpu.shuffles import hoist_shuffles
from tvmscript_tx.tir.transform.gpu.threads import (
    BARRIER,
    is_barrier,
    is_local,
    is_shared,
    is_thread_loop,
    outermost_thread_loops,
)

_BLOCK_TAGS = ("blockIdx",)
_VIRTUAL_TAGS = ("vthread", "cthread")
_THREAD_TAGS = ("threadIdx", *_VIRTUAL_TAGS)

UNIFIED = "tx.unified_threads"
"""The attribute of a function whose kernels have this form. Unifying them again would change the result."""


class _Axis(NamedTuple):
    var: ir.Var
    extent: ir.Expr


class _Context(NamedTuple):
    tags: dict[str, ir.Expr]
    """Those of the loops around a statement, with their extents."""
    reducer: ir.CommReducer | None = None
    in_one_step: bool = False
    """Within a step of a reduction across threads, which no barrier may split."""


def has_kernels(function: ir.PrimFunc) -> bool:
    return any(
        isinstance(each, ir.LaunchThread) or is_thread_loop(each) or _synchronizes(each)
        for each in inner_statements(function)
    )


def _synchronizes(stmt: ir.Stmt) -> bool:
    return is_barrier(stmt) or (
        isinstance(stmt, ir.Evaluate) and is_call(stmt.value, intrinsics.THREAD_ALLREDUCE)
    )


def unify_threads(function: ir.PrimFunc) -> ir.PrimFunc:
    if UNIFIED in function.attrs or not has_kernels(function):
        return function
    function = function.with_attr(UNIFIED, True)
    function = claim_memory(ir.rewrite(function, {ir.LaunchThread: _convert_to_loop}, enter=is_statement))
    for each in ir.walk(function, lambda each: is_statement(each) and not is_thread_loop(each)):
        if isinstance(each, ir.Stmt) and _synchronizes(each):
            advice = "move it into a loop that is bound to a thread, in the same function"
            raise Mistake("cannot-compile", "there are no threads here to synchronise", advice, each.span)
    owners = storage_owners(function)
    return ir.rewrite(
        function,
        replacing={each: _Kernel(each, owners).unify() for each in outermost_thread_loops(function)},
    )


def _convert_to_loop(launch: ir.LaunchThread) -> ir.For:
    loop = build.loop(launch.var, launch.extent, launch.body, kind=ir.ForKind.THREAD_BINDING)
    return loop.replace(thread=launch.thread, span=launch.span)


def _tag(loop: ir.For, context: _Context) -> str:
    tag = loop.thread or ""
    if (
        not tag.startswith(_BLOCK_TAGS + _THREAD_TAGS)
        or loop.step is not None
        or ir.Break in own_jumps(loop.body)
    ):
        advice = "bind loops that have no step and no `break` to `blockIdx`, `threadIdx` or `vthread`"
        raise Mistake("cannot-compile", f"this loop over `{tag}` cannot run on a CPU", advice, loop.span)
    while tag.startswith(_VIRTUAL_TAGS) and tag in context.tags:
        tag += "'"  # Virtual threads within each other are different ones.
    return tag


class _Kernel:
    def __init__(self, root: ir.For, owners: dict[ir.Var, ir.Var]) -> None:
        self._root, self._owners = root, owners
        self._axes: dict[str, _Axis] = {}
        self._inner = {var for each in inner_statements(root) for var in defined_by(each)}
        self._per_block: set[ir.Buffer] = set()
        self._common: dict[ir.Buffer, set[ir.Var]] = {}
        """The buffers that some threads have in common, with the variables of those threads."""

    def unify(self) -> ir.Stmt:
        self._find_axes()
        body: ir.Stmt = ir.trampoline(self._program(self._root, _Context({})))
        several = [var for var, extent in self._threads if build.constant(extent) != 1]
        body = enforce_lockstep(body, several, self._owners)
        body = share_among(skip_to_end(body, ir.Return), self._common, self._threads)
        shared, body = hoist_shared(body, self._per_block, self._inner | {each.var for each in self._threads})
        for var, extent in reversed(self._threads or [_Axis(build.variable("thread"), build.as_expr(1))]):
            body = build.loop(var, extent, body, kind=ir.ForKind.THREAD_BINDING).replace(thread="threadIdx.x")
        body = ir.sequence(*shared, body)
        for tag, (var, extent) in reversed(self._axes.items()):
            if tag.startswith(_BLOCK_TAGS):
                body = build.loop(var, extent, body, kind=ir.ForKind.PARALLEL).replace(span=self._root.span)
        return body

    @property
    def _threads(self) -> list[_Axis]:
        return list(self._threads_by_tag.values())

    @property
    def _threads_by_tag(self) -> dict[str, _Axis]:
        return {tag: axis for tag, axis in self._axes.items() if tag.startswith(_THREAD_TAGS)}

    def _find_axes(self) -> None:
        """Give each tag one variable, and the greatest extent that it has."""
        pending = [(self._root, _Context({}))]
        while pending:
            loop, context = pending.pop()
            tag, extent = _tag(loop, context), SIZE_FACTS.simplify(build.sub(loop.stop, loop.start))
            if not self._inner.isdisjoint(variables_in(extent)):
                message = f"the extent of `{tag}` depends on a value from within its kernel"
                raise Mistake(
                    "cannot-compile", message, "use the largest extent, and an `if` inside", loop.span
                )
            if tag in context.tags and not SIZE_FACTS.equal(context.tags[tag], extent):
                message = f"this loop over `{tag}` is within another that has a different extent"
                raise Mistake("cannot-compile", message, "give both the same extent", loop.span)
            var, most = self._axes.get(tag) or (build.variable(loop.var.name, loop.var.dtype), extent)
            self._axes[tag] = _Axis(
                var, most if SIZE_FACTS.equal(most, extent) else build.maximum(most, extent)
            )
            inside = _Context({**context.tags, tag: extent})
            pending += [(each, inside) for each in reversed(outermost_thread_loops(loop.body))]

    def _program(self, body: ir.Stmt | None, context: _Context) -> Steps[ir.Stmt]:
        """What each thread runs."""
        done = []
        for stmt in ir.statements(body):
            if isinstance(stmt, ir.For) and is_thread_loop(stmt):
                stmt = yield self._thread_loop(stmt, context)
            elif isinstance(stmt, ir.AttrStmt):
                stmt = yield self._attribute(stmt, context)
            elif isinstance(stmt, ir.For | ir.While):
                stmt = stmt.replace(body=(yield self._program(stmt.body, context)))
            elif isinstance(stmt, ir.IfThenElse):
                then_case = yield self._program(stmt.then_case, context)
                else_case = stmt.else_case and (yield self._program(stmt.else_case, context))
                stmt = stmt.replace(then_case=then_case, else_case=else_case)
            else:
                exchanges, stmt = hoist_shuffles(stmt, self._threads_by_tag)
                stmt = ir.sequence(*exchanges, self._simple(stmt, context))
            done.append(stmt)
        return ir.sequence(*done)

    def _thread_loop(self, loop: ir.For, context: _Context) -> Steps[ir.Stmt]:
        tag, extent = _tag(loop, context), build.sub(loop.stop, loop.start)
        axis = self._axes[tag]
        body = ir.substitute(
            loop.body, {loop.var: build.add(loop.start, build.cast(axis.var, loop.var.dtype))}
        )
        body = yield self._program(body, context._replace(tags={**context.tags, tag: extent}))
        body = skip_to_end(body, ir.Continue)
        if not SIZE_FACTS.equal(extent, axis.extent):
            body = ir.IfThenElse(build.lt(axis.var, extent), body)
        # All its iterations are done before what follows, as they would be in any other loop.
        return (
            body
            if tag.startswith(_BLOCK_TAGS) or context.in_one_step
            else ir.sequence(BARRIER, body, BARRIER)
        )

    def _attribute(self, stmt: ir.AttrStmt, context: _Context) -> Steps[ir.Stmt]:
        across = variables_in(stmt.value) & {each.var for each in self._threads}
        if stmt.key != REDUCTION or not across or context.in_one_step:
            if isinstance(stmt.subject, ir.CommReducer):
                context = context._replace(reducer=stmt.subject)
            return ir.sequence((yield self._program(stmt.body, context)))
        body = yield self._program(stmt.body, context._replace(in_one_step=True))
        inside = {each.buffer for each in inner_statements(body) if isinstance(each, ir.AllocBuffer)}
        accumulators = [
            each.buffer
            for each in inner_statements(body)
            if isinstance(each, ir.BufferStore) and each.buffer not in inside
        ]
        if not stmt.subject and all(map(is_local, accumulators)):
            # With no `init` to begin a common accumulator, each thread keeps a part of its own.
            return ir.sequence(body)
        self._common |= {each: across for each in accumulators if is_local(each)}
        if not any(map(is_local, accumulators)):
            # Threads that differ only in what the step does not use would each add the same term.
            used = variables_in(body) | across
            body = build.when(
                build.all_of(build.eq(var, 0) for var, _ in self._threads if var not in used), body
            )
        return ir.sequence(BARRIER, stmt.replace(body=body), BARRIER)

    def _simple(self, stmt: ir.Stmt, context: _Context) -> ir.Stmt:
        call = stmt.value if isinstance(stmt, ir.Evaluate) else None
        if isinstance(call, ir.Call) and call.op is intrinsics.THREAD_ALLREDUCE:
            return lower_allreduce(call, context.reducer, self._threads)
        if isinstance(call, ir.Call) and is_barrier(stmt):
            self._refuse_grid_barrier(call, stmt)
        if isinstance(stmt, ir.Return) and stmt.value is not None:
            raise Mistake("cannot-compile", "a thread of a kernel cannot return a value", span=stmt.span)
        if isinstance(stmt, ir.AllocBuffer) and not is_local(stmt.buffer) and not is_shared(stmt.buffer):
            # Global memory is common to the threads whose loops lie within its scope.
            threads = {each.var for each in self._threads}
            within = threads - {self._axes[tag].var for tag in context.tags}
            if within == threads:
                self._per_block.add(stmt.buffer)
            elif within:
                self._common[stmt.buffer] = within
        return self._run_once(stmt, context)

    def _refuse_grid_barrier(self, barrier: ir.Call, stmt: ir.Stmt) -> None:
        scope = barrier.args[0]
        extents = [axis.extent for tag, axis in self._axes.items() if tag.startswith(_BLOCK_TAGS)]
        if (
            isinstance(scope, ir.StringImm)
            and scope.value == "global"
            and any(build.constant(each) != 1 for each in extents)
        ):
            message = "blocks run one after another here, so they cannot wait for each other"
            raise Mistake("cannot-compile", message, "end the kernel here, and start another", stmt.span)

    def _run_once(self, stmt: ir.Stmt, context: _Context) -> ir.Stmt:
        """What is written outside the loop over a tag is written once, not by each of its threads."""
        if isinstance(stmt, ir.BufferStore):
            owner = self._owners.get(stmt.buffer, stmt.buffer)
            if is_local(owner) and owner in self._inner:
                return stmt
            everywhere = owner not in self._inner
        elif isinstance(stmt, ir.Evaluate) and not is_barrier(stmt) and has_effect(stmt):
            everywhere = True
        else:
            return stmt
        others = [
            axis.var
            for tag, axis in self._axes.items()
            if tag not in context.tags and (everywhere or tag.startswith(_THREAD_TAGS))
        ]
        if not others:
            return stmt
        once = ir.IfThenElse(build.all_of(build.eq(var, 0) for var in others), stmt)
        return once if context.in_one_step else ir.sequence(BARRIER, once, BARRIER)
