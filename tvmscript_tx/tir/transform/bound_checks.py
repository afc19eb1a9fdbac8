"""Checked mode: every access raises IndexError where it would leave its buffer.

The checks are written plainly. `simplify` removes those that it can prove, and `hoist_checks` moves others
out of their loops. What the scheduler derives from accesses that it has proved gets none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import as_integer, storage_owners
from tvmscript_tx.analysis.queries import inner_statements, is_pure
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.function import GRAPH
from tvmscript_tx.ir.stmt import GENERATED, NOTHING
from tvmscript_tx.ir.traversal import children, with_children
from tvmscript_tx.tir.transform.flatten import flat_index, span_of, widen_index
from tvmscript_tx.tir.transform.intrinsics import guard_value

N = TypeVar("N", bound=ir.Node)
Access = TypeVar("Access", ir.BufferLoad, ir.BufferStore)
_LINEAR = ir.Add | ir.Sub | ir.Mul | ir.Cast | ir.Ramp


def check_indices(root: N, only: ir.Buffer | None = None) -> N:
    """`root` with a check before each load, store and atomic operation, or those of the buffer `only`."""
    owners = _owners(root)
    unchecked: dict[ir.Node, ir.Expr] = {}

    generated, by_lane = _find_generated_buffers(root), _masks_lanes(root)

    def is_exempt(access: ir.BufferLoad | ir.BufferStore) -> bool:
        return not access.indices or access.buffer in generated or only not in (None, access.buffer)

    def guard_access(access: ir.BufferLoad, use: Callable[[ir.BufferLoad], ir.Expr]) -> ir.Expr:
        if is_exempt(access):
            return use(access)
        bindings, named = _bind_operands(access)
        value = _check_access(named, use(named), owners.get(access.buffer), by_lane)
        for binding in reversed(bindings):
            value = ir.Let(binding.value, binding.var, value)
        return value

    def load(access: ir.BufferLoad) -> ir.Expr:
        value = guard_access(access, lambda element: element)
        unchecked[value] = access
        return value

    def store(access: ir.BufferStore) -> ir.Stmt:
        if is_exempt(access):
            return access
        bindings, named = _bind_operands(access)
        lanes = named.indices[-1].dtype.lanes if _is_checked_by_lane(named, by_lane) else 1
        nothing = ir.Broadcast(NOTHING.value, lanes) if lanes > 1 else NOTHING.value
        check = _check_access(named, nothing, owners.get(access.buffer), by_lane)
        return ir.sequence(*bindings, ir.Evaluate(check, span=access.span), named)

    def call(call: ir.Call) -> ir.Expr:
        match call:
            case ir.Call(op=intrinsics.ADDRESS_OF):  # Nothing is read.
                return cast(ir.Expr, with_children(call, lambda each: unchecked.get(each, each)))
            case ir.Call(
                args=[ir.Call(op=intrinsics.ADDRESS_OF, args=[ir.BufferLoad() as target]) as address, *rest]
            ) if call.op in intrinsics.ATOMICS:
                return guard_access(
                    target, lambda element: call.replace(args=(address.replace(args=[element]), *rest))
                )
        return call

    return ir.rewrite(root, {ir.BufferLoad: load, ir.BufferStore: store, ir.Call: call})


def check_passed_views(function: ir.PrimFunc) -> ir.PrimFunc:
    """Check that a view lies in its memory where it is passed to a function, which trusts its shape."""
    if GRAPH in function.attrs:  # Its views are whole tensors, and the compiler made them.
        return function
    owners = _owners(function)

    def check(call: ir.Call) -> ir.Expr:
        result: ir.Expr = call
        for view in call.args if isinstance(call.op, ir.GlobalVar) else ():
            if isinstance(view, ir.Buffer) and (owner := owners.get(view)):
                (first, end), (low, high) = _reach(view), _room(view, owner)
                within = build.all_of([build.ge(first, low), build.le(end, high)])
                if build.constant(within):
                    continue
                inside = build.any_of([within, *(build.le(size, 0) for size in view.shape)])
                message = f"`{view.name}` is outside the memory of `{owner.buffer.name}`, whose shape is "
                result = guard_value(inside, result, "IndexError", message, *_shape(owner.buffer))
        return result

    return ir.rewrite(function, {ir.Call: check}) if owners else function


def _find_generated_buffers(root: ir.Node) -> set[ir.Buffer]:
    """The scheduler's flat views, panels, tiles and accumulators."""
    return {
        stmt.buffer
        for region in inner_statements(root)
        if isinstance(region, ir.AttrStmt) and region.key == GENERATED
        for stmt in inner_statements(region)
        if isinstance(stmt, ir.AllocBuffer | ir.DeclBuffer)
    }


def _masks_lanes(root: ir.Node) -> bool:
    """Whether it branches on a vector, as vectorized code does. A lane that is off may be outside."""
    branches: list[ir.IfThenElse | ir.Conditional]
    branches = [*ir.find(root, ir.IfThenElse), *ir.find(root, ir.Conditional)]
    return any(each.condition.dtype.is_vector for each in branches)


class _Owner(NamedTuple):
    """The buffer whose memory a view is of."""

    buffer: ir.Buffer
    distance: ir.Expr  # In bytes, from its data to the view's.


def _owners(root: ir.Node) -> dict[ir.Var, _Owner]:
    buffers = storage_owners(root)
    owners: dict[ir.Var, _Owner] = {}
    for stmt in inner_statements(root):
        if isinstance(stmt, ir.DeclBuffer) and isinstance(buffer := buffers.get(stmt.buffer), ir.Buffer):
            if (offset := _find_constant_offset(stmt.data, buffer)) is not None:
                distance = build.const(offset, INT64)
            elif not isinstance(stmt.data, ir.BufferData):
                distance = build.sub(*(as_integer(ir.BufferData(each)) for each in (stmt.buffer, buffer)))
            elif stmt.data.buffer in owners:
                distance = owners[stmt.data.buffer].distance
            else:
                distance = build.const(0, INT64)
            owners[stmt.buffer] = _Owner(buffer, distance)
    return owners


def _find_constant_offset(pointer: ir.Expr, buffer: ir.Buffer) -> int | None:
    """In bytes, if `pointer` is the address of an element of `buffer` that is known now."""
    match pointer:
        case ir.Call(op=intrinsics.ADDRESS_OF, args=[ir.BufferLoad() as element]) if element.buffer is buffer:
            index = build.constant(flat_index(buffer, element.indices))
            return None if index is None or abs(index) >= 2**48 else index * buffer.dtype.bytes
    return None


def _reach(buffer: ir.Buffer) -> tuple[ir.Expr, ir.Expr]:
    """From its data to its lowest element, and to the one after its highest. A stride may be negative."""
    low, high = build.const(0, INT64), span_of(buffer)
    if buffer.ty.layout is None and buffer.ty.strides:
        for size, stride in zip(buffer.shape, build.strides_of(buffer), strict=True):
            back = build.minimum(build.mul(widen_index(build.sub(size, 1)), stride), 0)
            low, high = build.add(low, back), build.sub(high, back)
    return low, high


def _room(view: ir.Buffer, owner: _Owner) -> tuple[ir.Expr, ir.Expr]:
    """The reach of its owner, in elements of `view` from its data. In bytes, a wild index could wrap."""
    low, high = _reach(owner.buffer)
    size = view.dtype.bytes
    if size == owner.buffer.dtype.bytes and build.constant(owner.distance) == 0:
        return low, high
    low, high = (build.sub(build.mul(end, owner.buffer.dtype.bytes), owner.distance) for end in (low, high))
    return build.floordiv(build.add(low, size - 1), size), build.floordiv(high, size)


def _bind_operands(access: Access) -> tuple[list[ir.Bind], Access]:
    """Bind the parts of indices that read memory, so that the check and the access see one value.

    The sums around them stay in place: `A[start[i] + j]` is still seen to be contiguous in `j`.
    """
    bindings = []

    def terms(part: ir.Node) -> list[ir.Node]:
        return children(part) if isinstance(part, _LINEAR) else []

    def name(part: ir.Node, below: list[ir.Node]) -> ir.Node:
        if below:
            return with_children(part, dict(zip(terms(part), below, strict=True)).__getitem__)
        if not isinstance(part, ir.Expr) or is_pure(part):
            return part
        bindings.append(ir.Bind(part, build.variable("index", part.dtype), span=access.span))
        return bindings[-1].var

    def bind_operand(operand: ir.Expr) -> ir.Expr:
        return operand if is_pure(operand) else cast(ir.Expr, ir.fold(operand, name, terms))

    indices = tuple(map(bind_operand, access.indices))
    return bindings, access.replace(
        indices=indices, predicate=None if access.predicate is None else bind_operand(access.predicate)
    )


def _check_access(
    access: ir.BufferLoad | ir.BufferStore, value: ir.Expr, owner: _Owner | None, by_lane: bool
) -> ir.Expr:
    buffer = access.buffer
    for indices, is_on in reversed(list(_elements(access, by_lane))):
        subject = (f"`{buffer.name}[", *_format_list(indices), "]` is outside ")
        if owner is not None:
            position, (low, high) = flat_index(buffer, indices), _room(buffer, owner)
            within = build.all_of([build.ge(position, low), build.lt(position, high)])
            inside = build.any_of([build.negation(is_on), within])
            message = (
                *subject,
                f"the memory of `{owner.buffer.name}`, whose shape is ",
                *_shape(owner.buffer),
            )
            value = guard_value(inside, value, "IndexError", *message)
        within = build.all_of(
            test
            for index, size in zip(indices, buffer.shape, strict=True)
            for test in (build.ge(index, 0), build.lt(index, build.cast(size, INT64)))
        )
        inside = build.any_of([build.negation(is_on), within])
        value = guard_value(inside, value, "IndexError", *subject, "the shape ", *_shape(buffer))
    return value


def _is_checked_by_lane(access: ir.BufferLoad | ir.BufferStore, by_lane: bool) -> bool:
    return by_lane and access.predicate is None and not access.buffer.dtype.is_vector


def _elements(
    access: ir.BufferLoad | ir.BufferStore, by_lane: bool
) -> Iterator[tuple[list[ir.Expr], ir.Expr]]:
    """The indices of the elements whose being inside means that all are, each with its predicate."""
    *leading, last = map(widen_index, access.indices)
    lanes, predicate = last.dtype.lanes, build.or_true(access.predicate)
    if _is_checked_by_lane(access, by_lane):
        yield [*leading, last], predicate
        return
    ends_suffice = isinstance(last, ir.Ramp) and not predicate.dtype.is_vector
    for lane in dict.fromkeys((0, lanes - 1)) if ends_suffice else range(lanes):
        yield [*leading, _lane(last, lane)], _lane(predicate, lane * predicate.dtype.lanes // lanes)


def _lane(vector: ir.Expr, lane: int) -> ir.Expr:
    if isinstance(vector, ir.Ramp):
        return build.add(vector.base, build.mul(vector.stride, lane))
    return ir.Shuffle((vector,), (build.as_expr(lane),)) if vector.dtype.is_vector else vector


def _format_list(values: Sequence[ir.Expr]) -> list[str | ir.Expr]:
    shown = (str(value.value) if isinstance(value, ir.IntImm) else value for value in values)
    return [part for value in shown for part in (", ", value)][1:]


def _shape(buffer: ir.Buffer) -> list[str | ir.Expr]:
    return ["(", *_format_list(buffer.shape), ",)" if len(buffer.shape) == 1 else ")"]
