"""Runs the threads of a block in turn, from one barrier to the next.

Each stretch between barriers gets its own loop over the threads. A loop or a branch that holds a
barrier goes outside those loops, and what a thread keeps across a barrier is stored once for each.
"""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import address_of
from tvmscript_tx.analysis.queries import is_pure, is_statement, own_jumps, variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import BOOL, HANDLE
from tvmscript_tx.ir.traversal import Steps, defined_by, with_fresh_definitions
from tvmscript_tx.tir.transform.flatten import span_of
from tvmscript_tx.tir.transform.gpu.jumps import remove_jumps
from tvmscript_tx.tir.transform.gpu.kernels import UNIFIED
from tvmscript_tx.tir.transform.gpu.threads import (
    has_barrier,
    is_barrier,
    is_thread_loop,
    outermost_thread_loops,
)

Resumption = tuple[ir.Bind | ir.DeclBuffer | ir.Expr, ...]
"""How a thread takes up its work after a barrier: definitions to repeat, and conditions to test again."""


def split_at_barriers(function: ir.PrimFunc) -> ir.PrimFunc:
    blocks = {each: _Block(each).lower() for each in outermost_thread_loops(function)}
    return ir.rewrite(function, replacing=blocks, enter=is_statement).without_attr(UNIFIED)


class _Block:
    def __init__(self, outermost: ir.For) -> None:
        self._loops = [outermost]
        while isinstance(inner := self._loops[-1].body, ir.For) and is_thread_loop(inner):
            self._loops.append(inner)
        self._threads = [loop.var for loop in self._loops]
        self._varying: set[ir.Var] = set(self._threads)

    def lower(self) -> ir.Stmt:
        return ir.trampoline(self._split(self._loops[-1].body, ()))

    def _is_uniform(self, *values: ir.Node | None) -> bool:
        return all(
            is_pure(each) and self._varying.isdisjoint(variables_in(each))
            for each in values
            if each is not None
        )

    def _stretch(self, resumption: Resumption, *stmts: ir.Stmt) -> ir.Stmt:
        """Every thread resumes, and runs `stmts`."""
        body = ir.sequence(*stmts)
        if not ir.statements(body):
            return body
        needed = variables_in(body)
        for step in reversed(resumption):
            if isinstance(step, ir.Expr) or needed.intersection(defined_by(step)):
                body = ir.IfThenElse(step, body) if isinstance(step, ir.Expr) else ir.sequence(step, body)
                needed |= variables_in(step)
        for loop in reversed(self._loops):
            body = build.loop(loop.var, loop.stop, body)
        return with_fresh_definitions(body)

    def _split(self, body: ir.Stmt | None, resumption: Resumption) -> Steps[ir.Stmt]:
        pending = list(ir.statements(body))[::-1]
        done: list[ir.Stmt] = []
        while pending:
            stretch = []
            while pending:
                if not has_barrier(pending[-1]):
                    stretch.append(pending.pop())
                elif (simpler := self._simplify_around_barrier(pending[-1], stretch)) is not None:
                    pending[-1:] = ir.statements(simpler)[::-1]
                else:
                    break
            used_later = {var for each in pending for var in variables_in(each)}
            resumption = self._run(stretch, resumption, used_later, done)
            if pending and not is_barrier(stmt := pending.pop()):
                done.append((yield self._split_around_barrier(stmt, resumption)))
        return ir.sequence(*done)

    def _simplify_around_barrier(self, stmt: ir.Stmt, before: list[ir.Stmt]) -> ir.Stmt | None:
        """A statement that holds a barrier, one step nearer to what `_split_around_barrier` takes."""
        for each in before:
            if not isinstance(each, ir.Bind) or not self._is_uniform(each.value):
                self._varying.update(defined_by(each) if not isinstance(each, ir.For) else ())
        if isinstance(stmt, ir.AttrStmt):
            return stmt.body
        if isinstance(stmt, ir.IfThenElse) and not is_pure(stmt.condition):
            taken = build.variable("taken", stmt.condition.dtype)
            return ir.sequence(ir.Bind(stmt.condition, taken), stmt.replace(condition=taken))
        if isinstance(stmt, ir.For | ir.While) and own_jumps(stmt.body):
            return remove_jumps(stmt)
        if isinstance(stmt, ir.For) and not self._is_uniform(stmt.start, stmt.stop, stmt.step):
            return _convert_to_while(stmt)
        return None

    def _run(
        self, stretch: list[ir.Stmt], resumption: Resumption, used_later: set[ir.Var], done: list[ir.Stmt]
    ) -> Resumption:
        """Add a stretch to `done`. Gives the resumption that also has what the stretch defines."""
        for stmt in reversed(stretch):
            if isinstance(stmt, ir.Bind | ir.DeclBuffer | ir.AllocBuffer) and used_later.intersection(
                defined_by(stmt)
            ):
                used_later |= variables_in(stmt)
        stmts: list[ir.Stmt] = []
        later = list(resumption)
        for stmt in stretch:
            if isinstance(stmt, ir.For) or used_later.isdisjoint(defined_by(stmt)):
                stmts.append(stmt)
            elif isinstance(stmt, ir.AllocConst) or (
                isinstance(stmt, ir.Bind) and self._is_uniform(stmt.value)
            ):
                done.append(stmt)
            elif isinstance(stmt, ir.AllocBuffer):
                view = self._privatize(stmt, done)
                stmts.append(view)
                later.append(view)
            else:
                assert isinstance(stmt, ir.Bind | ir.DeclBuffer)
                field, value = ("value", stmt.value) if isinstance(stmt, ir.Bind) else ("data", stmt.data)
                if not is_pure(value):
                    kept = self._allocate_per_thread(
                        "kept", value.dtype if field == "value" else HANDLE, done
                    )
                    stmts.append(ir.BufferStore(kept, tuple(self._threads), value, span=stmt.span))
                    stmt = stmt.replace(**{field: build.load(kept, *self._threads)})
                stmts.append(stmt)
                later.append(stmt)
        done.append(self._stretch(resumption, *stmts))
        return tuple(later)

    def _allocate_per_thread(
        self, name: str, dtype: ir.DType, done: list[ir.Stmt], *shape: ir.Expr
    ) -> ir.Buffer:
        buffer = build.new_buffer(name, [*(loop.stop for loop in self._loops), *shape], dtype)
        done.append(ir.AllocBuffer(buffer))
        return buffer

    def _privatize(self, allocation: ir.AllocBuffer, done: list[ir.Stmt]) -> ir.DeclBuffer:
        buffer = allocation.buffer
        if not self._is_uniform(buffer.ty):
            message = (
                f"`{buffer.name}` is kept across a barrier, so its shape must be the same in every thread"
            )
            raise Mistake(
                "cannot-compile", message, "give it the largest shape that it needs", allocation.span
            )
        every = self._allocate_per_thread(buffer.name, buffer.dtype, done, span_of(buffer))
        return ir.DeclBuffer(address_of(every, *self._threads), buffer)

    def _split_around_barrier(self, stmt: ir.Stmt, resumption: Resumption) -> Steps[ir.Stmt]:
        if isinstance(stmt, ir.For):
            return stmt.replace(body=(yield self._split(stmt.body, resumption)), kind=ir.ForKind.SERIAL)
        if isinstance(stmt, ir.While):
            loop: ir.Stmt = yield self._while(stmt, resumption)
            return loop
        assert isinstance(stmt, ir.IfThenElse)
        if self._is_uniform(stmt.condition):
            then_case = yield self._split(stmt.then_case, resumption)
            return stmt.replace(
                then_case=then_case, else_case=(yield self._split(stmt.else_case, resumption))
            )
        then_case = yield self._split(stmt.then_case, (*resumption, stmt.condition))
        return ir.sequence(
            then_case, (yield self._split(stmt.else_case, (*resumption, ir.Not(stmt.condition))))
        )

    def _while(self, loop: ir.While, resumption: Resumption) -> Steps[ir.Stmt]:
        """Go round until every thread has left. Those that have left sit out."""
        done: list[ir.Stmt] = []
        inside = self._allocate_per_thread("inside", BOOL, done)
        any_inside = build.new_buffer("any", (), BOOL, "local")
        is_inside = build.load(inside, *self._threads)
        test = (
            build.store(inside, self._threads, ir.And(is_inside, loop.condition)),
            build.store(any_inside, (), ir.Or(build.load(any_inside), is_inside)),
        )
        body = yield self._split(loop.body, (*resumption, is_inside))
        return ir.sequence(
            *done,
            ir.AllocBuffer(any_inside),
            build.store(any_inside, (), build.TRUE),
            self._stretch((), build.store(inside, self._threads, build.TRUE)),
            ir.While(
                build.load(any_inside),
                ir.sequence(build.store(any_inside, (), build.FALSE), self._stretch(resumption, *test), body),
            ),
        )


def _convert_to_while(loop: ir.For) -> ir.Stmt:
    dtype = loop.var.dtype
    counter = build.new_buffer(loop.var.name, (), dtype, "local")
    stop, step = build.variable("stop", dtype), build.variable("step", dtype)
    value = build.load(counter)
    within = build.select(
        build.gt(step, 0), build.lt(value, stop), build.all_of([build.lt(step, 0), build.gt(value, stop)])
    )
    advance = build.store(counter, (), build.add(loop.var, step))
    return ir.sequence(
        ir.AllocBuffer(counter),
        build.store(counter, (), loop.start),
        ir.Bind(loop.stop, stop),
        ir.Bind(build.const(1, dtype) if loop.step is None else loop.step, step),
        ir.While(within, ir.sequence(ir.Bind(value, loop.var), advance, loop.body), span=loop.span),
    )
