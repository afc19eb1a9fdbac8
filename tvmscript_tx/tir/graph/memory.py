"""Plans a lowered graph's memory: one allocation for each call, whatever its sizes."""

from __future__ import annotations

from functools import partial

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import is_speculatable, is_statement, may_return, variables_in
from tvmscript_tx.analysis.sizes import MOST_ELEMENTS
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.function import KERNEL
from tvmscript_tx.tir.transform.calls import size_variables
from tvmscript_tx.tir.transform.storage import rewrite_storage

_LARGEST_LEFT_ON_STACK = 16 << 10  # Bytes of a kernel's own buffer.
_ALIGNMENT = 64
_BYTE = ir.DType("uint8")


def plan_memory(module: ir.IRModule) -> ir.IRModule:
    """A kernel's large buffers become its caller's. Those and the tensors between kernels share an arena."""
    functions = {name: each for name, each in module.functions.items() if isinstance(each, ir.PrimFunc)}
    kernels = {name: _lift_scratch(each) for name, each in functions.items() if KERNEL in each.attrs}
    if not kernels:
        return module
    callees = {name: ir.GlobalVar(name, kernel.ty) for name, kernel in kernels.items()}

    def pass_scratch(stmt: ir.Evaluate) -> ir.Stmt:
        scratch: list[ir.Buffer] = []

        def extend(call: ir.Call) -> ir.Expr:  # It may stand under the checks of its arguments.
            if not isinstance(call.op, ir.GlobalVar) or (name := call.op.name) not in kernels:
                return call
            params, sizes = kernels[name].params, size_variables(kernels[name])
            given = len(call.args) - len(sizes)
            values = dict(zip((*params[:given], *sizes), call.args, strict=True))
            own = [
                each.replace(ty=ir.substitute(each.ty, values))
                for each in params[given:]
                if isinstance(each, ir.Buffer)
            ]
            scratch.extend(own)
            args = (*call.args[:given], *map(ir.BufferData, own), *call.args[given:])
            return call.replace(op=callees[name], args=args)

        extended = ir.rewrite(stmt, {ir.Call: extend})
        return ir.sequence(*map(ir.AllocBuffer, scratch), extended)

    def plan(caller: ir.PrimFunc) -> ir.PrimFunc:
        shared = rewrite_storage(ir.rewrite(caller, {ir.Evaluate: pass_scratch}, enter=is_statement))
        merge = partial(_merge, known=_scalars_of(caller))
        return shared.replace(body=ir.rewrite(shared.body, {ir.Seq: merge}, enter=_is_outside_loops))

    callers = {
        name: plan(each)
        for name, each in functions.items()
        if name not in kernels and any(var.name in kernels for var in ir.find(each, ir.GlobalVar))
    }
    return module.replace(
        functions={**module.functions, **callers, **kernels}, global_vars={**module.global_vars, **callees}
    )


def _is_outside_loops(node: ir.Node) -> bool:
    return isinstance(node, ir.Seq | ir.IfThenElse)


def _scalars_of(function: ir.PrimFunc) -> set[ir.Var]:
    return {var for var in (*function.params, *size_variables(function)) if not isinstance(var, ir.Buffer)}


def _is_known(buffer: ir.Buffer, known: set[ir.Var]) -> bool:
    """Whether its size can be computed ahead from the variables `known`, with no risk of an error."""
    return all(variables_in(each) <= known and is_speculatable(each) for each in buffer.shape)


def _lift_scratch(kernel: ir.PrimFunc) -> ir.PrimFunc:
    """Make its last parameters of the buffers that it would take from the heap on every call."""
    if not kernel.noalias or may_return(kernel.body):
        return kernel
    known, stmts = _scalars_of(kernel), ir.statements(kernel.body)
    lifted = [
        each
        for each in stmts
        if isinstance(each, ir.AllocBuffer)
        and _is_known(each.buffer, known)
        and (build.constant(_bytes(each.buffer)) or MOST_ELEMENTS) > _LARGEST_LEFT_ON_STACK
    ]
    body = ir.sequence(*(each for each in stmts if each not in lifted))
    return kernel.replace(params=(*kernel.params, *(each.buffer for each in lifted)), body=body)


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
