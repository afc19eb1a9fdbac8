"""Statements and loops. Those with bodies are generators, for `trampoline`."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.backend import memory
from tvmscript_tx.backend.allocation import allocate, constant_data
from tvmscript_tx.backend.arithmetic import binary
from tvmscript_tx.backend.calls import message_parts
from tvmscript_tx.backend.conversions import convert
from tvmscript_tx.backend.expressions import access_mask, evaluate, locate, run
from tvmscript_tx.backend.frame import Frame, LoopExits, Mask
from tvmscript_tx.backend.outline import Outline
from tvmscript_tx.backend.values import active, any_lane, invert, known_integer, register_type
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType
from tvmscript_tx.ir.dtype import BOOL, INT64
from tvmscript_tx.ir.intrinsics import STREAMED
from tvmscript_tx.ir.stmt import FINAL
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.tir.transform.loops import OWN_FUNCTION

RESULT = "%result"
_UINT64 = DType("uint64")
_LEAVE_AS_IS = """!900 = distinct !{!900, !901, !902}
!901 = !{!"llvm.loop.isvectorized", i32 1}
!902 = !{!"llvm.loop.unroll.disable"}"""


def emit(f: Frame, body: ir.Stmt | None) -> Steps[None]:
    for stmt in ir.statements(body):
        f.span = stmt.span or f.span
        try:
            if isinstance(stmt, ir.For):
                yield _emit_for(f, stmt)
            elif isinstance(stmt, ir.IfThenElse):
                yield _emit_masked_if(f, stmt) if stmt.condition.dtype.is_vector else _emit_if(f, stmt)
            elif isinstance(stmt, ir.While):
                yield _emit_while(f, stmt)
            else:
                _emit_simple(f, stmt)
        except Mistake as mistake:
            mistake.span = mistake.span or f.span
            raise


def _emit_simple(f: Frame, stmt: ir.Stmt) -> None:
    match stmt:
        case ir.BufferStore():
            value = evaluate(f, stmt.value)
            place = run(f, locate(f, ir.BufferLoad(stmt.buffer, stmt.indices)))
            mask = run(f, access_mask(f, stmt.predicate, place.dtype.lanes))
            if mask is None and isinstance(stmt.value, ir.Call) and stmt.value.op is STREAMED:
                memory.stream(f, place, value)
            else:
                memory.store(f, place, value, mask)
        case ir.Bind():
            f.values[stmt.var] = evaluate(f, stmt.value)
        case ir.DeclBuffer():
            f.values[stmt.buffer] = evaluate(f, stmt.data)
        case ir.AllocBuffer():
            f.values[stmt.buffer] = allocate(f, stmt.buffer)
        case ir.AllocConst():
            f.values[stmt.buffer] = constant_data(f, stmt.data)
        case ir.Evaluate():
            evaluate(f, stmt.value)
        case ir.Assert():
            _emit_assert(f, stmt)
        case ir.Break():
            f.leave(f.loops[-1].on_break)
        case ir.Continue():
            f.leave(f.loops[-1].on_continue)
        case ir.Return():
            if stmt.value is not None:
                f.do(f"store {register_type(stmt.value.dtype)} {evaluate(f, stmt.value)}, ptr {RESULT}")
            f.leave("done")
        case _:
            raise Mistake("cannot-compile", f"a {type(stmt).__name__} statement cannot run on a CPU")


def _emit_assert(f: Frame, stmt: ir.Assert) -> None:
    dtype = stmt.condition.dtype
    broken = active(f, invert(f, evaluate(f, stmt.condition), dtype), dtype.lanes)
    with f.when(any_lane(f, broken, dtype.lanes)):
        operands = ["" if isinstance(part, ir.StringImm) else evaluate(f, part) for part in stmt.message]
        f.fail(stmt.error_kind, *message_parts(f, stmt.message, operands))


def _condition(f: Frame, condition: ir.Expr) -> str:
    return convert(f, evaluate(f, condition), condition.dtype, BOOL)


def _emit_if(f: Frame, stmt: ir.IfThenElse) -> Steps[None]:
    condition = _condition(f, stmt.condition)
    if (known := known_integer(condition)) is not None:
        yield emit(f, stmt.then_case if known else stmt.else_case)
        return
    labels, after = (f.label(), f.label()), f.label()
    f.branch(condition, *labels)
    for label, body in zip(labels, (stmt.then_case, stmt.else_case), strict=True):
        f.start(label)
        yield emit(f, body)
        f.jump(after)
    f.start(after)


def _emit_masked_if(f: Frame, stmt: ir.IfThenElse) -> Steps[None]:
    """Run each branch on the lanes that take it."""
    condition, dtype = evaluate(f, stmt.condition), stmt.condition.dtype
    for body, taken in (stmt.then_case, condition), (stmt.else_case, invert(f, condition, dtype)):
        if body is not None:
            mask = Mask(active(f, taken, dtype.lanes), dtype.lanes, some_lane_is_on=True)
            with f.when(any_lane(f, mask.operand, mask.lanes)), f.use_mask(mask):
                yield emit(f, body)


def _emit_loop_body(f: Frame, body: ir.Stmt, exits: LoopExits) -> Steps[None]:
    f.loops.append(exits)
    yield emit(f, body)
    f.loops.pop()
    f.jump(exits.on_continue)


def _emit_while(f: Frame, loop: ir.While) -> Steps[None]:
    test, body, after = f.label(), f.label(), f.label()
    f.jump(test)
    f.start(test)
    f.intrinsic("void", "sideeffect")  # LLVM drops a call that writes nothing, even one that never returns.
    f.branch(_condition(f, loop.condition), body, after)
    f.start(body)
    yield _emit_loop_body(f, loop.body, LoopExits(test, after))
    f.start(after)


def _emit_for(f: Frame, loop: ir.For) -> Steps[None]:
    if OWN_FUNCTION in loop.annotations and not f.outlined:
        outline = Outline(f, loop, is_task=False)
        yield _emit_for(outline.frame, loop)
        outline.call()
        return
    dtype = loop.var.dtype
    start, stop = evaluate(f, loop.start), evaluate(f, loop.stop)
    step = "1" if loop.step is None else evaluate(f, loop.step)
    known = [value for value in map(known_integer, (start, stop, step)) if value is not None]
    if loop.kind is ir.ForKind.UNROLLED and len(known) == 3 and known[2]:
        yield _emit_unrolled_loop(f, loop, range(*known))
    elif loop.kind is ir.ForKind.PARALLEL and not f.in_task:
        yield _emit_parallel_loop(f, loop, start, step, _trip_count(f, start, stop, step, dtype))
    elif step == "1":
        yield _emit_counted_loop(f, loop, start, stop, dtype)
    else:
        yield _emit_counted_loop(
            f, loop, "0", _trip_count(f, start, stop, step, dtype), _UINT64, (start, step)
        )


def _trip_count(f: Frame, start: str, stop: str, step: str, dtype: DType) -> str:
    """As an unsigned `i64`, which holds it even where `stop - start` overflows the loop's own dtype."""
    if not known_integer(step):
        with f.when(binary(f, ir.EQ, step, "0", dtype)):
            f.fail("ValueError", f"the step of a loop is zero{f.position()}")

    def count_upward(low: str, high: str, stride: str) -> str:
        first, last = (convert(f, each, dtype, _UINT64) for each in (low, high))
        distance = binary(f, ir.Sub, binary(f, ir.Sub, last, first, _UINT64), "1", _UINT64)
        count = binary(f, ir.Add, binary(f, ir.Div, distance, stride, _UINT64), "1", _UINT64)
        return _emit_select(f, binary(f, ir.LT, low, high, dtype), count, "0")

    stride = convert(f, step, dtype, _UINT64)
    downward = count_upward(stop, start, binary(f, ir.Sub, "0", stride, _UINT64))
    return _emit_select(f, binary(f, ir.GT, step, "0", dtype), count_upward(start, stop, stride), downward)


def _emit_select(f: Frame, condition: str, if_true: str, if_false: str) -> str:
    if (known := known_integer(condition)) is not None:
        return if_true if known else if_false
    return f.op(f"select i1 {condition}, i64 {if_true}, i64 {if_false}")


def _emit_counted_loop(
    f: Frame, loop: ir.For, begin: str, end: str, dtype: DType, scale: tuple[str, str] | None = None
) -> Steps[None]:
    """Count up by one. The loop's variable is the counter, or `start + counter * step` given a `scale`."""
    type_, before, following = register_type(dtype), f.block, f.name()
    body, latch, after = f.label(), f.label(), f.label()
    f.branch(binary(f, ir.LT, begin, end, dtype), body, after)
    f.start(body)
    value = counter = f.op(f"phi {type_} [{begin}, %{before}], [{following}, %{latch}]")
    if scale is not None:
        # In 64 bits a narrower variable cannot overflow, which lets LLVM follow it into addresses.
        start, step = (convert(f, each, loop.var.dtype, INT64) for each in scale)
        flags = "nsw " if loop.var.dtype.bits < 64 else ""
        value = binary(f, ir.Add, start, binary(f, ir.Mul, counter, step, INT64, flags), INT64, flags)
        if flags:
            exact = "nsw" if loop.var.dtype.kind == "int" else "nuw"
            value = f.op(f"trunc {exact} i64 {value} to {register_type(loop.var.dtype)}")
    f.values[loop.var] = value
    yield _emit_loop_body(f, loop.body, LoopExits(latch, after))
    f.start(latch)
    f.do(f"{following} = add {'nsw' if dtype.kind == 'int' else 'nuw'} {type_} {counter}, 1")
    hints = (
        f", !llvm.loop {f.module.define('!900', lambda: _LEAVE_AS_IS)}" if loop.annotations.get(FINAL) else ""
    )
    f.do(f"br i1 {binary(f, ir.LT, following, end, dtype)}, label %{body}, label %{after}{hints}")
    f.start(after)


def _emit_unrolled_loop(f: Frame, loop: ir.For, values: range) -> Steps[None]:
    after = f.label()
    for value in values:
        f.values[loop.var], following = str(value), f.label()
        yield _emit_loop_body(f, loop.body, LoopExits(following, after))
        f.start(following)
    f.jump(after)
    f.start(after)


def _emit_parallel_loop(f: Frame, loop: ir.For, start: str, step: str, count: str) -> Steps[None]:
    outline, type_ = Outline(f, loop, is_task=True), register_type(loop.var.dtype)
    task, scale = outline.frame, (outline.share(type_, start), outline.share(type_, step))
    task.intrinsic("void", "assume", f"i1 {task.op('icmp sge i64 %begin, 0')}")
    if known_integer(count) is not None:
        task.intrinsic("void", "assume", f"i1 {task.op(f'icmp ule i64 %end, {count}')}")
    yield _emit_counted_loop(task, loop, "%begin", "%end", INT64, scale)
    outline.run_in_parallel(count)
