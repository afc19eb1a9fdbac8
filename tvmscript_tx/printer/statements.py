"""Bindings, loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.build import TRUE
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, StringImm, Var
from tvmscript_tx.ir.stmt import For, ForKind, Stmt
from tvmscript_tx.ir.traversal import Steps, find
from tvmscript_tx.printer.buffers import annotations_of, stored_value
from tvmscript_tx.printer.calls import member
from tvmscript_tx.printer.code import call, list_of, quote, tuple_of
from tvmscript_tx.printer.expressions import is_zero
from tvmscript_tx.printer.spellings import CLASSIC, TIRX
from tvmscript_tx.printer.writer import Printer, statement


def write_suite(printer: Printer, body: Stmt) -> Steps[None]:
    """Write `body` at the current indentation, as all that is left of its suite."""
    pending = list(reversed(s.statements(body) or (body,)))
    while pending:
        current = pending.pop()
        if pending and (initial := _initial_value(printer, current, pending[-1])):
            pending.pop()
            value = stored_value(printer, initial)
            printer.line(f"{printer.names.define(initial.buffer)}: T.{initial.buffer.dtype} = {value}")
        elif not pending and isinstance(current, s.AttrStmt) and printer.spelling is not TIRX:
            # It covers the rest of the suite, so a run of them need not use up Python's indentation.
            printer.line(_attribute_call(printer, current))
            pending = list(reversed(s.statements(current.body) or (current.body,)))
        else:
            yield printer.write_steps(current)


def write_indented_suite(printer: Printer, header: str, body: Stmt) -> Steps[None]:
    printer.line(f"{header}:")
    with printer.indent():
        yield write_suite(printer, body)


def _initial_value(printer: Printer, current: Stmt, following: Stmt) -> s.BufferStore | None:
    """The store that can share a line with the declaration of a mutable scalar."""
    if (
        isinstance(current, s.AllocBuffer)
        and isinstance(following, s.BufferStore)
        and following.buffer is current.buffer
        and current.buffer in printer.scalars
        and current.buffer not in find(following.value, Var)
    ):
        return following
    return None


@statement(s.Seq)
def _sequence(printer: Printer, node: s.Seq) -> Steps[None]:
    return write_suite(printer, node)


@statement(s.Evaluate)
def _evaluate(printer: Printer, node: s.Evaluate) -> None:
    value = printer.code(node.value)
    printer.line(value if isinstance(node.value, Call) else call("T.evaluate", value))


@statement(s.Bind)
def _bind(printer: Printer, node: s.Bind) -> None:
    value, ty = printer.code(node.value), printer.code(node.var.ty)
    if isinstance(node.value, StringImm):
        value = printer.value(node.value)
    annotation = ty if printer.spelling is CLASSIC else f"T.let[{ty}]"
    printer.line(f"{printer.names.define(node.var)}: {annotation} = {value}")


def _is_plain(loop: For) -> bool:
    return loop.kind is ForKind.SERIAL and is_zero(loop.start) and loop.step is None and not loop.annotations


def _grid(loop: For) -> list[For]:
    """`loop`, and those directly within it that make a rectangle with it."""
    loops = {loop.var: loop}
    while _is_plain(loop) and isinstance(inner := loop.body, For) and _is_plain(inner):
        if inner.var in loops or any(var in loops for var in find(inner.stop, Var)):
            break
        loops[inner.var] = loop = inner
    return list(loops.values())


def _iterator(printer: Printer, loops: Sequence[For]) -> str:
    if len(loops) > 1:
        return call("T.grid", *(printer.code(each.stop) for each in loops))
    [loop] = loops
    step = printer.code(loop.step) if loop.step is not None else None
    if step:
        printer.refuse_in("a loop with a step", CLASSIC)
    if loop.thread is not None:
        printer.refuse_in("a loop that is bound to a thread", TIRX)
    bounds = printer.codes([loop.stop] if is_zero(loop.start) and not step else [loop.start, loop.stop])
    if loop.kind is ForKind.SERIAL and not loop.annotations:
        return call("range", *bounds, *([step] if step else []))
    thread = None if loop.thread is None else quote(loop.thread)
    annotations = annotations_of(printer, loop.annotations)
    return call(f"T.{loop.kind.value}", *bounds, thread=thread, step=step, annotations=annotations)


@statement(For)
def _loop(printer: Printer, node: For) -> Steps[None]:
    loops = _grid(node)
    iterator = _iterator(printer, loops)
    printer.loops.update({each.var: (each.start, each.stop) for each in loops if each.step is None})
    with printer.names.scope():
        targets = ", ".join(printer.names.define(each.var) for each in loops)
        yield write_indented_suite(printer, f"for {targets} in {iterator}", loops[-1].body)


@statement(s.LaunchThread)
def _launch(printer: Printer, node: s.LaunchThread) -> Steps[None]:
    launch = call("T.launch_thread", quote(node.thread), printer.code(node.extent))
    with printer.names.scope():
        yield write_indented_suite(printer, f"with {launch} as {printer.names.define(node.var)}", node.body)


@statement(s.While)
def _while(printer: Printer, node: s.While) -> Steps[None]:
    return write_indented_suite(printer, f"while {printer.code(node.condition)}", node.body)


def _condition(printer: Printer, condition: Expr) -> str:
    code = printer.code(condition)
    return call("T.tx.mask", code) if condition.dtype.is_vector else code


@statement(s.IfThenElse)
def _branches(printer: Printer, node: s.IfThenElse) -> Steps[None]:
    chain = [node]
    while isinstance(following := chain[-1].else_case, s.IfThenElse):
        chain.append(following)
    # All the conditions first: no line can be hoisted to just before an `elif`.
    conditions = [_condition(printer, each.condition) for each in chain]
    for branch, condition in zip(chain, conditions, strict=True):
        yield write_indented_suite(
            printer, f"{'if' if branch is node else 'elif'} {condition}", branch.then_case
        )
    if following is not None:
        yield write_indented_suite(printer, "else", following)


@statement(s.Break, s.Continue)
def _jump(printer: Printer, node: s.Break | s.Continue) -> None:
    word = type(node).__name__.lower()
    printer.refuse_in(f"`{word}`", CLASSIC)
    printer.line(word)


@statement(s.Return)
def _return(printer: Printer, node: s.Return) -> None:
    if node.value is None:
        printer.refuse_in("a `return` without a value", CLASSIC, TIRX)
        printer.line("T.Return()")
    else:
        value = printer.code(node.value)
        printer.line(call("T.ret", value) if printer.spelling is CLASSIC else f"return {value}")


@statement(s.Assert)
def _assert(printer: Printer, node: s.Assert) -> None:
    condition, parts = (
        _condition(printer, node.condition),
        [_message_part(printer, each) for each in node.message],
    )
    if node.error_kind == "RuntimeError" and [type(part) for part in node.message] == [StringImm]:
        printer.line(f"assert {condition}, {parts[0]}")
    else:
        printer.refuse_in("an assertion with its own exception, or with a message in parts", CLASSIC)
        printer.line(f"assert {condition}, {tuple_of([quote(node.error_kind), list_of(parts)])}")


def _message_part(printer: Printer, part: Expr) -> str:
    is_pointer = not isinstance(part, StringImm) and part.dtype.kind == "handle"
    return call("T.tx.c_string", printer.code(part)) if is_pointer else printer.code(part)


def _attribute_call(printer: Printer, node: s.AttrStmt) -> str:
    if node.key == "tirx.device_entry" and node.subject == 0 and structural_equal(node.value, TRUE):
        return call(f"T.{member(printer, 'device_entry')}")
    printer.refuse_in("`T.attr`", TIRX)
    key = quote(printer.spelling.key(node.key))
    return call("T.attr", printer.value(node.subject), key, printer.code(node.value))


@statement(s.AttrStmt)
def _attribute(printer: Printer, node: s.AttrStmt) -> Steps[None]:
    return write_indented_suite(printer, f"with {_attribute_call(printer, node)}", node.body)
