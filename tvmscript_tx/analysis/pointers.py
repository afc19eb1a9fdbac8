"""Which buffer a pointer leads into."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64


def storage_owners(root: ir.Node) -> dict[ir.Var, ir.Var]:
    """For each view or pointer that is derived from a buffer or a pointer parameter, that variable."""
    owners: dict[ir.Var, ir.Var] = {}
    for stmt in inner_statements(root):
        record_owners(stmt, owners)
    return owners


def record_owners(stmt: ir.Stmt, owners: dict[ir.Var, ir.Var]) -> None:
    """Add the views and pointers that `stmt` itself defines."""
    pairs: list[tuple[ir.Var, ir.Var | None]] = []
    if isinstance(stmt, ir.DeclBuffer):
        pairs = [(stmt.buffer, _pointee(stmt.data))]
    elif isinstance(stmt, ir.Bind) and stmt.var.dtype.kind == "handle":
        pairs = [(stmt.var, _pointee(stmt.value))]
    elif isinstance(stmt, ir.Block):
        pairs = [(match.buffer, match.source.buffer) for match in stmt.match_buffers]
    for derived, source in pairs:
        if source is not None:
            owners[derived] = owners.get(source, source)


def _pointee(pointer: ir.Expr) -> ir.Var | None:
    """The buffer or the pointer variable that `pointer` is derived from."""
    while isinstance(pointer, ir.Call) and pointer.op in (intrinsics.ADDRESS_OF, intrinsics.ADD_BYTE_OFFSET):
        pointer = pointer.args[0]
        if isinstance(pointer, ir.BufferLoad):
            return pointer.buffer
    if isinstance(pointer, ir.BufferData):
        return pointer.buffer
    return pointer if isinstance(pointer, ir.Var) else None


def address_of(buffer: ir.Buffer, *leading: ir.Expr) -> ir.Expr:
    """The address of the first element whose indices begin with `leading`."""
    zeros = (build.as_expr(0),) * (len(buffer.shape) - len(leading))
    element = ir.BufferLoad(buffer, (*leading, *zeros))
    return ir.Call(intrinsics.ADDRESS_OF, (element,), ty=ir.BufferData(buffer).ty)


def as_integer(pointer: ir.Expr) -> ir.Expr:
    """The address as an int64."""
    return build.call(intrinsics.REINTERPRET, pointer, ty=ir.PrimType(INT64))


def exposed_buffer(node: ir.Node) -> ir.Buffer | None:
    """The buffer that `node` gives a pointer into."""
    if (
        isinstance(node, ir.Call)
        and node.op is intrinsics.ADDRESS_OF
        and isinstance(node.args[0], ir.BufferLoad)
    ):
        return node.args[0].buffer
    return node.buffer if isinstance(node, ir.BufferData) else None
