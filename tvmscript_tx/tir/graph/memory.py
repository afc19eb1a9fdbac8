"""Plans a lowered graph's memory: one allocation for each call, whatever its sizes."""

from __future__ import annotations

from collections import Counter

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import is_speculatable, may_return, variables_in
from tvmscript_tx.analysis.sizes import MOST_ELEMENTS
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.function import GRAPH
from tvmscript_tx.tir.transform.calls import size_variables
from tvmscript_tx.tir.transform.storage import rewrite_storage

_LARGEST_LEFT_ON_STACK = 16 << 10  # Bytes of a kernel's own buffer.
_ALIGNMENT = 64
_BYTE = ir.DType("uint8")


def plan_memory(module: ir.IRModule) -> ir.IRModule:
    """A kernel's large buffers become its caller's. Those and the tensors between kernels share an arena."""
    functions = {name: each for name, each in module.functions.items() if isinstance(each, ir.PrimFunc)}
    graphs = {name: each for name, each in functions.items() if GRAPH in each.attrs}
    calls = Counter(name for graph in graphs.values() for name in _callees(graph.body))
    if not calls:
        return module
    mentions = Counter(var.name for each in functions.values() for var in ir.find(each, ir.GlobalVar))
    scratch = {
        name: buffers
        for name, count in calls.items()
        if count == mentions[name] and name not in graphs and (buffers := _find_scratch(functions[name]))
    }
    kernels = {name: _take_as_parameters(functions[name], buffers) for name, buffers in scratch.items()}
    callees = {name: ir.GlobalVar(name, kernel.ty) for name, kernel in kernels.items()}

    def pass_scratch(stmt: ir.Stmt) -> ir.Stmt:
        call = _call_in(stmt)
        if call is None or not isinstance(call.op, ir.GlobalVar) or call.op.name not in scratch:
            return stmt
        name = call.op.name
        kernel, given = functions[name], len(functions[name].params)
        values = dict(zip((*kernel.params, *size_variables(kernel)), call.args, strict=True))
        own = [each.replace(ty=ir.substitute(each.ty, values)) for each in scratch[name]]
        args = (*call.args[:given], *map(ir.BufferData, own), *call.args[given:])
        return ir.sequence(*map(ir.AllocBuffer, own), ir.Evaluate(call.replace(op=callees[name], args=args)))

    planned = {}
    for name, graph in graphs.items():
        shared = rewrite_storage(
            graph.replace(body=ir.rewrite(graph.body, {ir.Evaluate: pass_scratch}, enter=_is_outer))
        )
        known = _scalars_of(graph)
        body = ir.rewrite(
            shared.body, {ir.Seq: lambda each, known=known: _merge(each, known)}, enter=_is_outer
        )
        planned[name] = shared.replace(body=body)
    changed = {name: each for name, each in module.functions.items() if name not in kernels}
    return module.replace(
        functions={**changed, **planned, **{callees[name]: kernels[name] for name in kernels}}
    )


def _is_outer(node: ir.Node) -> bool:
    """As the `enter` of a walk, it stays out of loops and expressions."""
    return isinstance(node, ir.Seq | ir.IfThenElse | ir.Evaluate)


def _call_in(stmt: ir.Node) -> ir.Call | None:
    return stmt.value if isinstance(stmt, ir.Evaluate) and isinstance(stmt.value, ir.Call) else None


def _callees(body: ir.Stmt) -> list[str]:
    calls = (_call_in(each) for each in ir.walk(body, _is_outer))
    return [call.op.name for call in calls if call is not None and isinstance(call.op, ir.GlobalVar)]


def _scalars_of(function: ir.PrimFunc) -> set[ir.Var]:
    return {var for var in (*function.params, *size_variables(function)) if not isinstance(var, ir.Buffer)}


def _is_known(buffer: ir.Buffer, known: set[ir.Var]) -> bool:
    """Whether its size can be computed ahead from the variables `known`, with no risk of an error."""
    return all(variables_in(each) <= known and is_speculatable(each) for each in buffer.shape)


def _find_scratch(kernel: ir.PrimFunc) -> list[ir.Buffer]:
    """The buffers that it would take from the heap on every call."""
    if not kernel.noalias or "global_symbol" in kernel.attrs or may_return(kernel.body):
        return []
    known = _scalars_of(kernel)
    return [
        each.buffer
        for each in ir.statements(kernel.body)
        if isinstance(each, ir.AllocBuffer)
        and _is_known(each.buffer, known)
        and (build.constant(_bytes(each.buffer)) or MOST_ELEMENTS) > _LARGEST_LEFT_ON_STACK
    ]


def _take_as_parameters(kernel: ir.PrimFunc, buffers: list[ir.Buffer]) -> ir.PrimFunc:
    stmts = ir.statements(kernel.body)
    kept = (each for each in stmts if not (isinstance(each, ir.AllocBuffer) and each.buffer in buffers))
    return kernel.replace(params=(*kernel.params, *buffers), body=ir.sequence(*kept))


def _bytes(buffer: ir.Buffer) -> ir.Expr:
    """In whole cache lines. A size that its kernel will refuse must not make an offset wrap before that."""
    count = build.product(build.maximum(build.cast(each, INT64), 0) for each in buffer.shape)
    count = build.maximum(build.minimum(count, MOST_ELEMENTS), 0)
    lines = build.floordiv(build.add(build.mul(count, buffer.dtype.bytes), _ALIGNMENT - 1), _ALIGNMENT)
    return build.mul(lines, _ALIGNMENT)


def _merge(body: ir.Seq, known: set[ir.Var]) -> ir.Stmt:
    """Make views of one arena of the allocations in `body`. Those of constant size come first."""
    sizes = {
        each: _bytes(each.buffer)
        for each in body.stmts
        if isinstance(each, ir.AllocBuffer) and each.buffer.shape and _is_known(each.buffer, known)
    }
    if len(sizes) < 2:
        return body
    bindings: list[ir.Stmt] = []
    offsets: dict[ir.AllocBuffer, ir.Expr] = {}
    end: ir.Expr = build.const(0, INT64)
    for allocation in sorted(sizes, key=lambda each: build.constant(sizes[each]) is None):
        offsets[allocation], end = end, build.add(end, sizes[allocation])
        if build.constant(end) is None:
            bindings.append(ir.Bind(end, end := build.variable("end")))
    arena = build.new_buffer("temporaries", [end], _BYTE)
    start = ir.BufferData(arena)
    replacing: dict[ir.Stmt, ir.Stmt] = {
        each: ir.DeclBuffer(build.call(intrinsics.ADD_BYTE_OFFSET, start, offset, ty=start.ty), each.buffer)
        for each, offset in offsets.items()
    }
    first = next(iter(sizes))
    replacing[first] = ir.sequence(*bindings, ir.AllocBuffer(arena), replacing[first])
    return ir.sequence(*(replacing.get(each, each) for each in body.stmts))
