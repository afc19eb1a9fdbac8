"""Where the buffers of a kernel live: local ones in each thread, and shared ones in each block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import exposed_buffer, storage_owners
from tvmscript_tx.analysis.queries import inner_statements, is_statement, variables_in
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.transform.blocks import REDUCTION
from tvmscript_tx.tir.transform.gpu.threads import is_local, is_shared, is_thread_loop, outermost_thread_loops


def claim_memory(function: ir.PrimFunc) -> ir.PrimFunc:
    """Move each local or shared buffer that only kernels use, and each of them writes, into those kernels."""
    owners, kernels = storage_owners(function), outermost_thread_loops(function)
    definitions: dict[ir.Stmt, ir.Var] = {}
    outside: set[ir.Var] = set()

    def enters(node: ir.Node) -> bool:
        return not is_thread_loop(node) and node not in definitions

    for each in ir.walk(function.body, enters):
        if isinstance(each, ir.AllocBuffer) and (is_local(each.buffer) or is_shared(each.buffer)):
            definitions[each] = each.buffer
        elif isinstance(each, ir.DeclBuffer) and isinstance(each.data, ir.BufferData):
            definitions[each] = owners[each.buffer]
        elif isinstance(each, ir.Var):
            outside.add(owners.get(each, each))
    uses = [{owners.get(var, var) for var in variables_in(kernel)} for kernel in kernels]
    for kernel, used in zip(kernels, uses, strict=True):
        outside |= used - {owners.get(buffer, buffer) for buffer in _maybe_written(kernel)}
    claimed = {owner for stmt, owner in definitions.items() if isinstance(stmt, ir.AllocBuffer)} - outside
    moved = {stmt: owner for stmt, owner in definitions.items() if owner in claimed}
    replacing: dict[ir.Stmt, ir.Stmt] = dict.fromkeys(moved, NOTHING)
    for kernel, used in zip(kernels, uses, strict=True):
        own = (stmt for stmt, owner in moved.items() if owner in used)
        replacing[kernel] = with_fresh_definitions(kernel.replace(body=ir.sequence(*own, kernel.body)))
    return ir.rewrite(function, replacing=replacing, enter=is_statement)


def _maybe_written(kernel: ir.For) -> Iterator[ir.Buffer]:
    for each in ir.walk(kernel):
        if isinstance(each, ir.BufferStore):
            yield each.buffer
        elif (buffer := exposed_buffer(each)) is not None:
            yield buffer
        elif isinstance(each, ir.Call) and each.op is intrinsics.THREAD_ALLREDUCE:
            count = build.constant(each.args[0]) or 0
            yield from (
                target.buffer for target in each.args[count + 2 :] if isinstance(target, ir.BufferLoad)
            )


def hoist_shared(
    program: ir.Stmt, also: set[ir.Buffer], inner: set[ir.Var]
) -> tuple[list[ir.AllocBuffer], ir.Stmt]:
    """Take the allocations of shared buffers, and of those in `also`, out of what each thread runs."""
    allocations = [
        each
        for each in inner_statements(program)
        if isinstance(each, ir.AllocBuffer) and (is_shared(each.buffer) or each.buffer in also)
    ]
    for each in allocations:
        if not inner.isdisjoint(variables_in(each.buffer.ty)):
            message = f"the shape of the shared `{each.buffer.name}` depends on a value from its kernel"
            raise Mistake("cannot-compile", message, "give it the largest shape that it needs", each.span)
    return allocations, ir.rewrite(program, replacing=dict.fromkeys(allocations, NOTHING), enter=is_statement)


def share_among(
    program: ir.Stmt, common: dict[ir.Buffer, set[ir.Var]], threads: Sequence[tuple[ir.Var, ir.Expr]]
) -> ir.Stmt:
    """Give each buffer in `common` one copy for all the threads that differ only in its variables."""
    allocated = {each.buffer for each in inner_statements(program) if isinstance(each, ir.AllocBuffer)}
    for buffer, across in common.items():
        if buffer in allocated:
            _check_shareable(program, buffer)
            program = _share_within_groups(
                program, buffer, [each for each in threads if each[0] not in across]
            )
    return program


def _check_shareable(program: ir.Stmt, buffer: ir.Buffer) -> None:
    for each in ir.walk(program, lambda each: not (isinstance(each, ir.AttrStmt) and each.key == REDUCTION)):
        if exposed_buffer(each) is buffer:
            message = f"some threads have `{buffer.name}` in common, so it cannot be viewed or passed on"
            raise Mistake(
                "cannot-compile", message, 'declare it with `scope="shared"`', each.span or buffer.span
            )
        is_written = isinstance(each, ir.BufferStore) and each.buffer is buffer
        if (
            is_written
            and is_local(buffer)
            and any(load.buffer is buffer for load in ir.find(each, ir.BufferLoad))
        ):
            message = (
                f"`{buffer.name}` holds a reduction across threads, so each thread cannot also change it"
            )
            raise Mistake("cannot-compile", message, "copy the sum to another buffer first", each.span)


def _share_within_groups(program: ir.Stmt, local: ir.Buffer, groups: list[tuple[ir.Var, ir.Expr]]) -> ir.Stmt:
    shared = build.new_buffer(
        local.name, [*(extent for _, extent in groups), *local.shape], local.dtype, "shared"
    )

    def access(access: ir.BufferLoad | ir.BufferStore) -> ir.Node:
        if access.buffer is not shared:
            return access
        return access.replace(indices=[*(var for var, _ in groups), *access.indices])

    return ir.rewrite(program, {ir.BufferLoad: access, ir.BufferStore: access}, replacing={local: shared})
