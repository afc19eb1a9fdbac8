"""Lets large temporaries whose lifetimes do not overlap use the same memory."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import is_statement
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.stmt import NOTHING

_LARGEST_LEFT_ALONE = 1 << 10  # In bytes.
_BYTE = ir.DType("uint8")


class _Slot:
    """Memory that several buffers use in turn."""

    def __init__(self, size: Polynomial, first: ir.Buffer) -> None:
        self.size, self.buffers, self.busy_until = size, [first], -1


def rewrite_storage(function: ir.PrimFunc) -> ir.PrimFunc:
    owners = storage_owners(function)
    return ir.rewrite(function, {ir.Seq: lambda body: _share_in_sequence(body, owners)}, enter=is_statement)


def _share_in_sequence(body: ir.Seq, owners: dict[ir.Var, ir.Var]) -> ir.Stmt:
    allocations = {each.buffer: each for each in body.stmts if isinstance(each, ir.AllocBuffer)}
    if len(allocations) < 2:
        return body
    sizes = {buffer: size for buffer in allocations if (size := _bytes(buffer)) is not None}
    if len(sizes) < 2:
        return body
    slots: list[_Slot] = []
    for buffer, (first, last) in _lifetimes(body, sizes, owners).items():
        slot = _best_fit([each for each in slots if each.busy_until < first], sizes[buffer])
        if slot is None:
            slots.append(slot := _Slot(sizes[buffer], buffer))
        else:
            slot.buffers.append(buffer)
            slot.size = max(slot.size, sizes[buffer], key=lambda size: size.constant)
        slot.busy_until = last
    position = {buffer: index for index, buffer in enumerate(allocations)}
    replacing: dict[ir.Stmt, ir.Stmt] = {}
    for slot in slots:
        if len(slot.buffers) > 1:
            buffers = sorted(slot.buffers, key=position.__getitem__)
            replacing |= _views(slot, [allocations[buffer] for buffer in buffers])
    return ir.sequence(*(replacing.get(each, each) for each in body.stmts))


def _views(slot: _Slot, allocations: list[ir.AllocBuffer]) -> dict[ir.Stmt, ir.Stmt]:
    """The first allocation makes the slot, and each buffer becomes a view of it."""
    first, size = allocations[0], slot.size.value
    if size is None:
        memory = build.new_buffer(first.buffer.name, first.buffer.shape, first.buffer.dtype)
    else:
        memory = build.new_buffer(first.buffer.name, [size], _BYTE)
    return {
        each: ir.sequence(
            each.replace(buffer=memory) if each is first else NOTHING,
            ir.DeclBuffer(ir.BufferData(memory), each.buffer),
        )
        for each in allocations
    }


def _bytes(buffer: ir.Buffer) -> Polynomial | None:
    """The size of a buffer that is worth sharing. Two sizes are equal only if they are for all values."""
    size = Polynomial(buffer.dtype.bytes)
    for extent in buffer.shape:
        size = size * SIZE_FACTS.polynomial(build.maximum(extent, 0))
    return size if size.value is None or _LARGEST_LEFT_ALONE < size.value < 1 << 62 else None


def _best_fit(free: list[_Slot], size: Polynomial) -> _Slot | None:
    """The smallest slot that is large enough, or else the one that has least to grow."""
    if size.value is None:
        return next((each for each in free if each.size == size), None)
    fixed = [each for each in free if each.size.value is not None]
    return min(
        fixed,
        key=lambda each: (each.size.constant < size.constant, abs(each.size.constant - size.constant)),
        default=None,
    )


def _lifetimes(
    body: ir.Seq, buffers: dict[ir.Buffer, Polynomial], owners: dict[ir.Var, ir.Var]
) -> dict[ir.Buffer, tuple[int, int]]:
    """The first and the last statement that uses each buffer, in the order of the first."""
    lifetimes: dict[ir.Buffer, tuple[int, int]] = {}
    for position, stmt in enumerate(body.stmts):
        if isinstance(stmt, ir.AllocBuffer) or (
            isinstance(stmt, ir.DeclBuffer) and isinstance(stmt.data, ir.BufferData)
        ):
            continue
        nodes = dict.fromkeys(ir.walk(stmt))
        # A pointer that is kept where it cannot be followed may be used at any later time.
        keeps_pointers = any(_keeps_pointer(each, owners) for each in nodes)
        for each in nodes:
            owner = owners.get(each, each) if isinstance(each, ir.Var) else None
            if isinstance(owner, ir.Buffer) and owner in buffers:
                first, last = lifetimes.get(owner, (position, position))
                lifetimes[owner] = first, len(body.stmts) if keeps_pointers else max(last, position)
    return lifetimes


def _keeps_pointer(node: ir.Node, owners: dict[ir.Var, ir.Var]) -> bool:
    match node:
        case ir.DeclBuffer():
            return node.buffer not in owners
        case ir.Bind() | ir.BufferStore() if node.value.dtype.kind == "handle":
            return not isinstance(node, ir.Bind) or node.var not in owners
        case ir.Cast():
            return node.value.dtype.kind == "handle"
        case ir.Call():
            return node.op is intrinsics.REINTERPRET and node.args[0].dtype.kind == "handle"
    return False
