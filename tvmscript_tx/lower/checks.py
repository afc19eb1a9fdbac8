"""Checked mode: every access raises IndexError where it would leave its buffer.

The checks are written plainly. Those that can be proved are removed by the simplifier.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from tvmscript_tx import ir
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.lower.flatten import flat_index, span_of, widened
from tvmscript_tx.lower.intrinsics import unless_failing
from tvmscript_tx.lower.scopes import inner_statements, is_pure

N = TypeVar("N", bound=ir.Node)
Access = TypeVar("Access", ir.BufferLoad, ir.BufferStore)


def check_indices(root: N, only: ir.Buffer | None = None) -> N:
    """`root` with a check before each load and store, or each one of the buffer `only`."""
    owners: dict[ir.Buffer, ir.Buffer] = {}
    for stmt in inner_statements(root):
        if isinstance(stmt, ir.DeclBuffer) and isinstance(stmt.data, ir.BufferData):
            owners[stmt.buffer] = owners.get(stmt.data.buffer, stmt.data.buffer)
    unchecked: dict[ir.Expr, ir.Expr] = {}

    def load(access: ir.BufferLoad) -> ir.Expr:
        if not access.indices or only not in (None, access.buffer):
            return access
        bindings, named = _with_named_operands(access)
        value = _checked(named, named, owners.get(access.buffer))
        for binding in reversed(bindings):
            value = ir.Let(binding.value, binding.var, value)
        unchecked[value] = access
        return value

    def store(access: ir.BufferStore) -> ir.Stmt:
        if not access.indices or only not in (None, access.buffer):
            return access
        bindings, named = _with_named_operands(access)
        check = _checked(named, NOTHING.value, owners.get(access.buffer))
        return ir.sequence(*bindings, ir.Evaluate(check, span=access.span), named)

    def call(call: ir.Call) -> ir.Expr:
        if call.op is not intrinsics.ADDRESS_OF:
            return call
        return call.replace(args=[unchecked.get(each, each) for each in call.args])  # Nothing is read.

    return ir.rewrite(root, {ir.BufferLoad: load, ir.BufferStore: store, ir.Call: call})


def _with_named_operands(access: Access) -> tuple[list[ir.Bind], Access]:
    """Bind the indices that read memory, so that the check and the access see one value."""
    bindings = []

    def named(operand: ir.Expr) -> ir.Expr:
        if is_pure(operand):
            return operand
        if isinstance(operand, ir.Ramp):
            return operand.replace(base=named(operand.base), stride=named(operand.stride))
        bindings.append(ir.Bind(operand, build.variable("index", operand.dtype), span=access.span))
        return bindings[-1].var

    indices = tuple(map(named, access.indices))
    return bindings, access.replace(indices=indices, predicate=access.predicate and named(access.predicate))


def _checked(access: ir.BufferLoad | ir.BufferStore, value: ir.Expr, owner: ir.Buffer | None) -> ir.Expr:
    buffer = access.buffer
    for indices, is_on in reversed(list(_elements(access))):
        subject = (f"`{buffer.name}[", *_listed(indices), "]` is outside ")
        if owner is not None:
            end = build.mul(build.add(flat_index(buffer, indices), 1), buffer.dtype.bytes)
            size = build.mul(span_of(owner), owner.dtype.bytes)
            inside = build.any_of(
                [build.negation(is_on), build.all_of([build.gt(end, 0), build.le(end, size)])]
            )
            message = (*subject, f"the memory of `{owner.name}`, whose shape is ", *_shape(owner))
            value = unless_failing(inside, value, "IndexError", *message)
        within = build.all_of(
            test
            for index, size in zip(indices, buffer.shape, strict=True)
            for test in (build.ge(index, 0), build.lt(index, build.cast(size, INT64)))
        )
        inside = build.any_of([build.negation(is_on), within])
        value = unless_failing(inside, value, "IndexError", *subject, "the shape ", *_shape(buffer))
    return value


def _elements(access: ir.BufferLoad | ir.BufferStore) -> Iterator[tuple[list[ir.Expr], ir.Expr]]:
    """The indices of the elements whose being inside means that all are, each with its predicate."""
    *leading, last = map(widened, access.indices)
    lanes, predicate = last.dtype.lanes, access.predicate or build.TRUE
    ends_suffice = isinstance(last, ir.Ramp) and not predicate.dtype.is_vector
    for lane in dict.fromkeys((0, lanes - 1)) if ends_suffice else range(lanes):
        yield [*leading, _lane(last, lane)], _lane(predicate, lane * predicate.dtype.lanes // lanes)


def _lane(vector: ir.Expr, lane: int) -> ir.Expr:
    if isinstance(vector, ir.Ramp):
        return build.add(vector.base, build.mul(vector.stride, lane))
    return ir.Shuffle((vector,), (build.as_expr(lane),)) if vector.dtype.is_vector else vector


def _listed(values: Sequence[ir.Expr]) -> list[str | ir.Expr]:
    shown = (str(value.value) if isinstance(value, ir.IntImm) else value for value in values)
    return [part for value in shown for part in (", ", value)][1:]


def _shape(buffer: ir.Buffer) -> list[str | ir.Expr]:
    return ["(", *_listed(buffer.shape), ",)" if len(buffer.shape) == 1 else ")"]
