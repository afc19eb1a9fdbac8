"""Schedules a whole function: finds the runs of stages in each body, and leaves the rest in place."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.analysis.queries import is_plain_block, may_fail
from tvmscript_tx.analysis.sizes import is_size_check
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.traversal import find, free_vars, walk, with_fresh_definitions
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir.autoschedule.authored import (
    find_contested_storage,
    find_reason_to_keep,
    has_gpu_threads,
    is_parallel,
    is_pragma,
    privatize_scratch,
)
from tvmscript_tx.tir.autoschedule.compensation import compensate_sums
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.emission import schedule_run
from tvmscript_tx.tir.autoschedule.extract.extraction import extract
from tvmscript_tx.tir.autoschedule.extract.scalars import promote_scalars
from tvmscript_tx.tir.autoschedule.extract.stores import ExtractionError
from tvmscript_tx.tir.autoschedule.memory import Memory, are_disjoint
from tvmscript_tx.tir.autoschedule.nests import name_of, parallelize_nest, serialize_small_loops, work_of
from tvmscript_tx.tir.autoschedule.report import Remark, Strategy
from tvmscript_tx.tir.autoschedule.stage import Stage
from tvmscript_tx.tir.autoschedule.versioning import find_bounds_test
from tvmscript_tx.tir.autoschedule.weights import Weights

LEAST_WORK = 4000
"""Operations. Less than this is left to the code generator: it takes about as long as a call does."""
_DEEPEST_BODY = 12


class ScheduleResult(NamedTuple):
    function: PrimFunc
    report: tuple[Remark, ...]
    """For each block, what was done or why not."""


def schedule_function(function: PrimFunc, target: Target) -> ScheduleResult:
    """A function that computes the same, but for the order in which a block's reduce axes are summed."""
    if (body := serialize_small_loops(function.body, target)) is not function.body:
        function = function.replace(body=body)
    function, report = _schedule_stages(function, target)
    body = compensate_sums(function.body, may_overlap=not function.noalias)
    return ScheduleResult(function if body is function.body else function.replace(body=body), report)


def _schedule_stages(function: PrimFunc, target: Target) -> ScheduleResult:
    plain = promote_scalars(function.body)
    memory = Memory(plain)
    arrays = [param for param in function.params if isinstance(param, Buffer)]
    may_overlap = not function.noalias and len(arrays) > 1
    work = build.constant(work_of(plain))
    if not memory.is_traceable:
        return _leave_unscheduled(function, "it reaches memory through pointers")
    if may_overlap and not all(map(is_compact, arrays)):
        return _leave_unscheduled(function, "its strided arguments may overlap; declare `noalias`")
    if work is not None and work < LEAST_WORK:
        return _leave_unscheduled(function, "it is too little work")
    context = Context(target, memory, Weights(function, memory), entry_facts(function), [])
    body = _schedule_body(plain, context, 0)
    if body is plain:
        return ScheduleResult(function, tuple(context.report))
    if may_overlap:
        apart = are_disjoint(arrays, memory.written_storage(plain))
        body = build.when(apart, body, with_fresh_definitions(function.body))
        note = "without `noalias`, a call whose arguments overlap runs the loops as written"
        context.report.append(Remark(None, Strategy.UNSCHEDULED, (note,), function.span))
    return ScheduleResult(function.replace(body=context.weights.prepend_to(body)), tuple(context.report))


def _leave_unscheduled(function: PrimFunc, reason: str) -> ScheduleResult:
    stmts = [each for each in s.statements(function.body) if not is_size_check(each)]
    if len(stmts) == 1 and isinstance(stmts[0], s.Block) and is_plain_block(stmts[0]):
        stmts = list(s.statements(stmts[0].body))
    nests = (each for each in stmts if any(find(each, s.For)))
    return ScheduleResult(function, tuple(_explain(nest, Strategy.UNSCHEDULED, reason) for nest in nests))


def _explain(nest: s.Stmt, strategy: Strategy, reason: str) -> Remark:
    outcome = "only its outer loops run in parallel" if strategy is Strategy.PARALLEL else "left as written"
    return Remark(name_of(nest), strategy, (f"{outcome}, as {reason}",), nest.span)


def _schedule_body(body: s.Stmt, context: Context, depth: int) -> s.Stmt:
    if depth > _DEEPEST_BODY:
        return body
    if not (isinstance(body, s.Block) and is_plain_block(body)):
        return _BodyScheduler(body, (), context, depth).schedule()
    inner = _BodyScheduler(body.body, body.alloc_buffers, context, depth).schedule()
    if inner is body.body:
        return body
    needed = set(free_vars(inner))
    return body.replace(body=inner, alloc_buffers=[each for each in body.alloc_buffers if each in needed])


class _BodyScheduler:
    """One sequence of statements."""

    def __init__(self, body: s.Stmt, allocated: tuple[Buffer, ...], context: Context, depth: int) -> None:
        self.body, self.context, self.depth = body, context, depth
        self.movable = allocated
        stmts = s.statements(body)
        self.allocated = {*allocated, *(each.buffer for each in stmts if isinstance(each, s.AllocBuffer))}
        self.mentions = {
            each: context.memory.accessed_storage(each) for each in stmts if not _is_declaration(each)
        }
        self.users = Counter(storage for each in stmts for storage in self.mentions.get(each, ()))
        self.done: list[s.Stmt] = []
        self.run: list[Stage] = []
        self.run_nests: list[s.Stmt] = []
        self.run_users: Counter[Buffer] = Counter()

    def schedule(self) -> s.Stmt:
        stmts = s.statements(self.body)
        for stmt in stmts:
            if _is_declaration(stmt):
                self._declare(stmt)  # It moves ahead of the run that it is in.
            else:
                self._add(stmt)
        self._end_run()
        if len(self.done) == len(stmts) and all(
            new is old for new, old in zip(self.done, stmts, strict=True)
        ):
            return self.body
        return _remove_unused_buffers(s.sequence(*self.done))

    def _declare(self, stmt: s.Stmt) -> None:
        self.done.append(stmt)
        if isinstance(stmt, s.Bind):
            self.context = self.context._replace(facts=self.context.facts.with_value(stmt.var, stmt.value))
        elif isinstance(stmt, s.Assert):
            self.context = self.context._replace(facts=self.context.facts.assuming(stmt.condition))

    def _add(self, stmt: s.Stmt) -> None:
        context = self.context
        if not isinstance(stmt, s.For | s.Block | s.BufferStore):
            self._end_run()
            self.done.append(self._schedule_children(stmt))
            return
        if (kept := find_reason_to_keep(stmt, context)) is not None:
            self._end_run()
            self.done.append(stmt)
            context.report.append(_explain(stmt, Strategy.UNSCHEDULED, kept))
            return
        nest: s.Stmt = stmt
        if isinstance(nest, s.For) and is_parallel(nest):
            nest = privatize_scratch(nest, [each for each in self.movable if self.users[each] == 1], context)
        try:
            stages, buffers = extract(nest, context.facts, context.memory)
        except ExtractionError as reason:
            self._end_run()
            result = self._schedule_nest(nest, str(reason))
            self.done.append(stmt if result is nest else result)
        else:
            self.done += map(s.AllocBuffer, buffers)
            self.allocated.update(buffers)
            self.run += stages
            self.run_nests.append(nest)
            self.run_users.update(self.mentions[stmt])

    def _end_run(self) -> None:
        if self.run:
            private = {each for each in self.allocated if self.users[each] == self.run_users[each]}
            context, test = self.context, find_bounds_test(self.run, self.context.facts)
            if test is not None:
                context = context._replace(facts=context.facts.assuming(test))
            loops: s.Stmt = s.AttrStmt(
                0, s.GENERATED, build.as_expr(1), schedule_run(self.run, private, context)
            )
            if test is not None:
                loops = build.when(test, loops, with_fresh_definitions(s.sequence(*self.run_nests)))
            self.done.append(loops)
        self.run, self.run_nests, self.run_users = [], [], Counter()

    def _schedule_nest(self, nest: s.Stmt, reason: str) -> s.Stmt:
        report, strategy = self.context.report, Strategy.UNSCHEDULED
        result, inside = nest, self.context._replace(report=[])
        may_race = isinstance(nest, s.For) and is_parallel(nest) and find_contested_storage(nest, inside)
        if not (may_race or has_gpu_threads(nest)):
            if isinstance(nest, s.For) and (shared := parallelize_nest(nest, inside, self._schedule_inner)):
                result, strategy = shared, Strategy.PARALLEL
            elif (inner := self._schedule_children(nest)) is not nest:
                return inner
        if any(find(nest, s.For)):
            report += [_explain(nest, strategy, reason), *inside.report]
        return result

    def _schedule_inner(self, body: s.Stmt, context: Context) -> s.Stmt:
        """The body of a loop or a branch, scheduled if it is large. Only a change is reported."""
        work = build.constant(work_of(body))
        if not any(find(body, s.For)) or (work is not None and work < LEAST_WORK):
            return body
        own = context._replace(report=[])
        result = _schedule_body(body, own, self.depth + 1)
        context.report.extend(own.report if result is not body else ())
        return result

    def _schedule_children(self, stmt: s.Stmt) -> s.Stmt:
        """A statement that stays in order, with the bodies inside it scheduled."""
        context, schedule = self.context, self._schedule_inner
        changes: dict[str, s.Stmt] = {}
        if isinstance(stmt, s.For):
            may_fork = context.may_fork and not is_parallel(stmt)
            body = schedule(
                stmt.body, context._replace(facts=context.facts.with_loop(stmt), may_fork=may_fork)
            )
            if body is not stmt.body:  # It now has vectors and copies of its own.
                return stmt.replace(body=body, kind=stmt.kind if is_parallel(stmt) else s.ForKind.SERIAL)
        elif isinstance(stmt, s.While) or (isinstance(stmt, s.AttrStmt) and is_pragma(stmt)):
            changes["body"] = schedule(stmt.body, context)
        elif isinstance(stmt, s.IfThenElse):
            changes["then_case"] = schedule(stmt.then_case, context)
            if stmt.else_case:
                changes["else_case"] = schedule(stmt.else_case, context)
        elif isinstance(stmt, s.Block) and is_plain_block(stmt):
            return schedule(stmt, context)
        is_same = all(new is getattr(stmt, name) for name, new in changes.items())
        return stmt if is_same else stmt.replace(**changes)


def _is_declaration(stmt: s.Stmt) -> bool:
    """Whether it only names something or checks a size, and so may happen earlier."""
    if not isinstance(stmt, s.AllocBuffer | s.AllocConst | s.DeclBuffer | s.Bind) and not is_size_check(stmt):
        return False
    if isinstance(stmt, s.Bind) and may_fail(stmt.value):
        return False
    return not has_effect(stmt) and not any(isinstance(each, BufferLoad) for each in walk(stmt))


def _remove_unused_buffers(body: s.Stmt) -> s.Stmt:
    needed: set[object] = set()
    kept = []
    for stmt in reversed(s.statements(body)):
        if not isinstance(stmt, s.AllocBuffer | s.DeclBuffer) or stmt.buffer in needed:
            kept.append(stmt)
            needed.update(find(stmt, Buffer))
    return s.sequence(*reversed(kept))
