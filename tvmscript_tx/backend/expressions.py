"""Expressions. A rule yields each operand that it needs, and is sent that operand's value."""

from __future__ import annotations

from collections.abc import Callable, Generator
from itertools import islice
from typing import TypeVar

from tvmscript_tx import ir
from tvmscript_tx.backend import calls, memory
from tvmscript_tx.backend.arithmetic import binary
from tvmscript_tx.backend.conversions import convert
from tvmscript_tx.backend.frame import Frame, Mask
from tvmscript_tx.backend.values import (
    active,
    any_lane,
    broadcast,
    invert,
    known_integer,
    literal,
    memory_type,
    permute,
    register_type,
    select,
)
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.build import DIVISIONS, FALSE, TRUE, constant
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.tir.transform.intrinsics import is_check

R = TypeVar("R")
Needs = Generator[ir.Expr, str, R]

_LARGEST_SPECULATED = 16  # In nodes.


def evaluate(f: Frame, expr: ir.Expr) -> str:
    """Write the code that computes `expr`, and give its operand."""
    return run(f, _operand(expr))


def evaluate_index(f: Frame, expr: ir.Expr) -> str:
    return run(f, _index(f, expr))


def run(f: Frame, rule: Needs[R]) -> R:
    """Drive a rule to its result, evaluating what it asks for on an explicit stack."""
    results: list[R] = []

    def outermost() -> Needs[str]:
        results.append((yield from rule))
        return ""

    stack = [outermost()]
    value: str | None = None
    while stack:
        try:
            wanted = next(stack[-1]) if value is None else stack[-1].send(value)
        except StopIteration as stop:
            stack.pop()
            value = stop.value
            continue
        if (value := _leaf(f, wanted)) is None:
            stack.append(_rule(f, wanted))
    return results[0]


def _leaf(f: Frame, expr: ir.Expr) -> str | None:
    if isinstance(expr, ir.BufferData):
        expr = expr.buffer
    if isinstance(expr, ir.Var):
        if expr not in f.values:
            advice = "make it a parameter, or a dimension of one"
            raise Mistake("unbound-variable", f"nothing gives `{expr.name}` a value", advice)
        return f.values[expr]
    if isinstance(expr, ir.IntImm | ir.FloatImm):
        return literal(expr.value, expr.dtype)
    if isinstance(expr, ir.StringImm):
        return f.add_origin(f.module.string(expr.value), exclusive=True)
    return None


def _rule(f: Frame, expr: ir.Expr) -> Needs[str]:
    rule = _RULES.get(type(expr), _binary if isinstance(expr, ir.Binary) else None)
    if rule is None:
        raise Mistake("cannot-compile", f"a {type(expr).__name__} has no value at run time", span=expr.span)
    return rule(f, expr)


def _operand(expr: ir.Expr) -> Needs[str]:
    return (yield expr)


def _binary(f: Frame, expr: ir.Binary) -> Needs[str]:
    a = yield expr.a
    b = yield expr.b
    return binary(f, type(expr), a, b, expr.a.dtype)


def _not(f: Frame, expr: ir.Not) -> Needs[str]:
    return invert(f, (yield expr.a), expr.dtype)


def _cast(f: Frame, expr: ir.Cast) -> Needs[str]:
    return convert(f, (yield expr.value), expr.value.dtype, expr.dtype)


def _let(f: Frame, expr: ir.Let) -> Needs[str]:
    f.values[expr.var] = yield expr.value
    return (yield expr.body)


def _broadcast(f: Frame, expr: ir.Broadcast) -> Needs[str]:
    register_type(expr.dtype)
    return broadcast(f, (yield expr.value), register_type(expr.value.dtype), expr.lanes)


def _ramp(f: Frame, expr: ir.Ramp) -> Needs[str]:
    dtype, scalar = expr.dtype, expr.base.dtype
    register_type(dtype)
    base = yield expr.base
    stride = convert(f, (yield expr.stride), expr.stride.dtype, scalar)
    if expr.lanes == 1:
        return base
    base, stride = (broadcast(f, each, register_type(scalar), expr.lanes) for each in (base, stride))
    steps = f"<{', '.join(f'{register_type(scalar)} {literal(lane, scalar)}' for lane in range(expr.lanes))}>"
    return binary(f, ir.Add, base, binary(f, ir.Mul, steps, stride, dtype), dtype)


def _shuffle(f: Frame, expr: ir.Shuffle) -> Needs[str]:
    element, all_lanes = register_type(expr.dtype.element), sum(each.dtype.lanes for each in expr.vectors)
    joined_type, joined, filled = f"<{all_lanes} x {element}>", "poison", 0
    for vector in expr.vectors:
        value, lanes = (yield vector), vector.dtype.lanes
        if lanes == 1:
            joined = f.op(f"insertelement {joined_type} {joined}, {element} {value}, i32 {filled}")
        elif lanes == all_lanes:
            joined = value
        else:
            padded = permute(
                f, register_type(vector.dtype), value, (lane % lanes for lane in range(all_lanes))
            )
            order = (lane if lane < filled else all_lanes + lane - filled for lane in range(all_lanes))
            joined = permute(f, joined_type, joined, order, padded)
        filled += lanes
    indices = []
    for index in expr.indices:
        indices.append(convert(f, (yield index), index.dtype, INT64))
    known = [lane for lane in map(known_integer, indices) if lane is not None and 0 <= lane < all_lanes]
    if len(known) == len(indices) > 1:
        return permute(f, joined_type, joined, known)
    result = "poison"
    for position, lane in enumerate(indices):
        with f.when(active(f, binary(f, ir.GE, lane, str(all_lanes), ir.DType("uint64")), 1)):
            f.fail("IndexError", f"a shuffle asks for a lane outside its {all_lanes} lanes{f.position()}")
        picked = f.op(f"extractelement {joined_type} {joined}, i64 {lane}")
        if len(indices) == 1:
            return picked
        result = f.op(
            f"insertelement {register_type(expr.dtype)} {result}, {element} {picked}, i32 {position}"
        )
    return result


def _select(f: Frame, expr: ir.Choice) -> Needs[str]:
    condition = yield expr.condition
    if_true = yield expr.true_value
    if_false = yield expr.false_value
    type_ = register_type(expr.dtype)
    return f.op(
        f"select {register_type(expr.condition.dtype)} {condition}, {type_} {if_true}, {type_} {if_false}"
    )


def _check(f: Frame, condition: ir.Expr, value: ir.Expr, failure: ir.Call) -> Needs[str]:
    """One branch for all lanes, after which `value` needs no mask of its own."""
    lanes = condition.dtype.lanes
    broken = active(f, invert(f, (yield condition), condition.dtype), lanes)
    with f.when(any_lane(f, broken, lanes)), f.use_mask(Mask(broken, lanes, True) if lanes > 1 else f.mask):
        operands = []
        for part in failure.args:
            operands.append("" if isinstance(part, ir.StringImm) else (yield part))
        calls.raise_failure(f, failure, operands)
    return (yield value)


def _conditional(f: Frame, expr: ir.Choice) -> Needs[str]:
    if is_check(expr) and isinstance(expr.false_value, ir.Call):
        return (yield from _check(f, expr.condition, expr.true_value, expr.false_value))
    if _is_harmless(expr.true_value) and _is_harmless(expr.false_value):
        return (yield from _select(f, expr))
    condition, dtype = (yield expr.condition), expr.condition.dtype
    if dtype.is_vector:
        with f.use_mask(Mask(active(f, condition, dtype.lanes), dtype.lanes)):
            if_true = yield expr.true_value
        with f.use_mask(Mask(active(f, invert(f, condition, dtype), dtype.lanes), dtype.lanes)):
            if_false = yield expr.false_value
        return select(f, condition, expr.dtype, if_true, if_false)
    labels, after, incoming = (f.label(), f.label()), f.label(), []
    f.branch(condition, *labels)
    for label, arm in zip(labels, (expr.true_value, expr.false_value), strict=True):
        f.start(label)
        value = yield arm
        incoming.append(f"[{value}, %{f.block}]")
        f.jump(after)
    f.start(after)
    return "" if expr.dtype.kind == "void" else f.op(f"phi {register_type(expr.dtype)} {', '.join(incoming)}")


def _logical(f: Frame, expr: ir.And | ir.Or) -> Needs[str]:
    decided: ir.Expr = FALSE if isinstance(expr, ir.And) else TRUE
    if expr.dtype.is_vector:
        decided = ir.Broadcast(decided, expr.dtype.lanes)
    arms = (expr.b, decided) if isinstance(expr, ir.And) else (decided, expr.b)
    return _conditional(f, ir.Conditional(expr.a, *arms))


def _is_harmless(expr: ir.Expr) -> bool:
    """Whether `expr` is small, and can be computed even where its value is not wanted."""
    nodes = list(islice(ir.walk(expr), _LARGEST_SPECULATED + 1))
    return len(nodes) <= _LARGEST_SPECULATED and not any(
        isinstance(each, ir.BufferLoad | ir.Call | ir.Shuffle)
        or (isinstance(each, DIVISIONS) and not each.dtype.is_float and not constant(each.b))
        for each in nodes
    )


def _index(f: Frame, expr: ir.Expr) -> Needs[str]:
    """An index as `i64`."""
    return convert(f, (yield expr), expr.dtype, INT64.shaped_like(expr.dtype))


def locate(f: Frame, access: ir.BufferLoad) -> Needs[memory.Place]:
    """Where the lanes of an access to a flat buffer are."""
    data, dtype, width = (yield access.buffer), access.dtype, access.buffer.dtype.lanes
    if not access.indices:
        return memory.Place(data, dtype, "0")
    (index,) = access.indices
    stride: int | None = 1
    if isinstance(index, ir.Ramp) and (stride := constant(index.stride)) is not None and 1 in (stride, width):
        stride = stride if index.lanes > 1 else 1
        index = index.base
    offset = yield from _index(f, index)
    if index.dtype.is_vector:
        return memory.locate_lanes(f, data, dtype, offset, index.dtype.lanes)
    if width > 1:
        offset = binary(f, ir.Mul, offset, str(width), INT64, "nsw ")
    return memory.Place(data, dtype, offset, stride)


def access_mask(f: Frame, predicate: ir.Expr | None, lanes: int) -> Needs[str | None]:
    """The lanes that an access touches, given its predicate and the current mask; None for all."""
    if predicate is not None:
        value, count = (yield predicate), predicate.dtype.lanes
        if count == 1:
            value = broadcast(f, value, "i1", lanes)
        elif count != lanes:
            value = permute(f, f"<{count} x i1>", value, (lane * count // lanes for lane in range(lanes)))
        return active(f, value, lanes)
    if f.mask is None or (f.mask.lanes != lanes and f.mask.some_lane_is_on):
        return None
    if f.mask.lanes == lanes:
        return f.mask.operand
    return broadcast(f, any_lane(f, f.mask.operand, f.mask.lanes), "i1", lanes)


def _load(f: Frame, expr: ir.BufferLoad) -> Needs[str]:
    place = yield from locate(f, expr)
    return memory.load(f, place, (yield from access_mask(f, expr.predicate, place.dtype.lanes)))


def _call(f: Frame, expr: ir.Call) -> Needs[str]:
    if expr.op is intrinsics.ADDRESS_OF:
        return (yield from _address(f, expr.args[0]))
    arguments: list[str] = []
    for argument in expr.args:
        is_text = isinstance(argument, ir.StringImm) and calls.takes_text(expr, len(arguments))
        arguments.append("" if is_text else (yield argument))
    return calls.emit_call(f, expr, arguments)


def _address(f: Frame, target: ir.Expr) -> Needs[str]:
    if not isinstance(target, ir.BufferLoad):
        if not isinstance(target, ir.Buffer):
            raise Mistake("cannot-compile", "only an element of a buffer has an address", span=target.span)
        return (yield target)
    place = yield from locate(f, target)
    first = place.offset
    if place.stride is None:
        first = f.op(f"extractelement <{place.dtype.lanes} x i64> {first}, i32 0")
    return f.offset(place.data, memory_type(place.dtype.element), first)


_RULES: dict[type, Callable[..., Needs[str]]] = {
    ir.And: _logical,
    ir.Or: _logical,
    ir.Not: _not,
    ir.Cast: _cast,
    ir.Let: _let,
    ir.Broadcast: _broadcast,
    ir.Ramp: _ramp,
    ir.Shuffle: _shuffle,
    ir.Select: _select,
    ir.Conditional: _conditional,
    ir.BufferLoad: _load,
    ir.Call: _call,
}
