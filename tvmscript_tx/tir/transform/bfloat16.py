"""bfloat16 is a storage format: results and private temporaries keep the precision of float32.

A value is rounded by a cast, and where it is stored in memory that others can see. This pass runs before the
scheduler and makes each rounding a cast of its own, so that no schedule can add one or leave one out.
"""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import exposed_buffer
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import FLOAT32

_TYPED = ir.Var | ir.Cast | ir.FloatImm


def legalize_bfloat16(function: ir.PrimFunc) -> ir.PrimFunc:
    nodes = list(ir.walk(function))
    if not any(isinstance(each, _TYPED) and _is_bfloat(each) for each in set(nodes)):
        return function
    exposed = {buffer for each in nodes for buffer in _exposed_by(each)}
    wide: dict[ir.Node, ir.Var] = {}
    for each in nodes:
        for buffer in _allocated_by(each):
            if _is_bfloat(buffer) and buffer not in exposed:
                wide[buffer] = buffer.replace(ty=buffer.ty.replace(dtype=_float32(buffer)))
        if isinstance(each, ir.Bind | ir.Let) and type(each.var) is ir.Var and _is_bfloat(each.var):
            wide[each.var] = build.variable(each.var.name, _float32(each.var))
    return _ComputeLegalizer(wide).apply(function)


def _allocated_by(node: ir.Node) -> tuple[ir.Buffer, ...]:
    if isinstance(node, ir.Block):
        return node.alloc_buffers
    return (node.buffer,) if isinstance(node, ir.AllocBuffer) else ()


def _exposed_by(node: ir.Node) -> Iterator[ir.Buffer]:
    """The buffers that `node` uses other than by loads and stores, so that they must keep their dtype."""
    if (buffer := exposed_buffer(node)) is not None:
        yield buffer
    elif isinstance(node, ir.MatchBuffer):
        yield node.source.buffer
    elif isinstance(node, ir.Call):
        # A collective such as `tvm_thread_allreduce` stores to an element that it is given.
        stores = isinstance(node.op, ir.Op) and node.op.definition.effect is ir.Effect.OPAQUE
        for argument in node.args:
            if isinstance(argument, ir.Buffer):
                yield argument
            elif stores and isinstance(argument, ir.BufferLoad):
                yield argument.buffer


def _is_bfloat(value: ir.Expr) -> bool:
    return value.dtype.element == "bfloat16"


def _float32(value: ir.Expr) -> ir.DType:
    return FLOAT32.shaped_like(value.dtype)


class _ComputeLegalizer:
    """Each rewritten expression keeps its dtype, by a cast that the next operation takes off again."""

    def __init__(self, wide: dict[ir.Node, ir.Var]) -> None:
        self._wide = wide
        self._unrounded: dict[ir.Expr, ir.Expr] = {}

    def apply(self, function: ir.PrimFunc) -> ir.PrimFunc:
        return ir.rewrite(function, {ir.Expr: self._expression, ir.Stmt: self._statement})

    def _promote(self, value: ir.Expr) -> ir.Expr:
        if value in self._wide:
            return self._wide[value]
        return self._unrounded.get(value) or (ir.Cast(_float32(value), value) if _is_bfloat(value) else value)

    def _demote(self, value: ir.Expr, dtype: ir.DType) -> ir.Expr:
        if value.dtype is dtype:
            return value
        rounded = ir.Cast(dtype, value)
        self._unrounded[rounded] = value
        return rounded

    def _keep_wide(self, value: ir.Expr) -> ir.Expr:
        """`value` for a scalar. An assignment converts by a cast, which need not round."""
        return (
            build.cast(value.value, _float32(value)) if isinstance(value, ir.Cast) else self._promote(value)
        )

    def _narrow(self, value: ir.Expr) -> ir.Expr:
        """`value` for a use that needs its bits."""
        return self._demote(self._wide[value], value.dtype) if value in self._wide else value

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        up = self._promote
        match expr:
            case ir.BufferLoad() if expr.buffer in self._wide:
                return self._demote(expr.replace(buffer=self._wide[expr.buffer]), expr.dtype)
            case ir.BufferRegion() if expr.buffer in self._wide:
                return expr.replace(buffer=self._wide[expr.buffer])
            case ir.Binary() if _is_bfloat(expr.a):
                return self._demote(expr.replace(a=up(expr.a), b=up(expr.b)), expr.dtype)
            case ir.Choice() if _is_bfloat(expr):
                return self._demote(
                    expr.replace(true_value=up(expr.true_value), false_value=up(expr.false_value)), expr.dtype
                )
            case ir.Cast() if _is_bfloat(expr.value):
                return build.cast(up(expr.value), expr.dtype)
            case ir.Broadcast() if _is_bfloat(expr):
                return self._demote(expr.replace(value=up(expr.value)), expr.dtype)
            case ir.Shuffle() if _is_bfloat(expr):
                return self._demote(expr.replace(vectors=map(up, expr.vectors)), expr.dtype)
            case ir.Let():
                let = expr.replace(body=up(expr.body))
                if expr.var in self._wide:
                    let = let.replace(value=up(expr.value), var=self._wide[expr.var])
                return self._demote(let, expr.dtype)
            case ir.Call() if any(map(_is_bfloat, expr.args)):
                return self._call(expr)
        return expr

    def _call(self, call: ir.Call) -> ir.Expr:
        computes = isinstance(call.op, ir.Op) and getattr(call.op.definition, "elementwise", False)
        if not computes or call.op in (intrinsics.REINTERPRET, intrinsics.NEXTAFTER):
            return call.replace(args=map(self._narrow, call.args))
        ty = ir.PrimType(_float32(call)) if _is_bfloat(call) else call.ty
        return self._demote(call.replace(args=map(self._promote, call.args), ty=ty), call.dtype)

    def _statement(self, stmt: ir.Stmt) -> ir.Stmt:
        match stmt:
            case ir.AllocBuffer() if stmt.buffer in self._wide:
                return stmt.replace(buffer=self._wide[stmt.buffer])
            case ir.Block() if any(each in self._wide for each in stmt.alloc_buffers):
                return stmt.replace(alloc_buffers=[self._wide.get(each, each) for each in stmt.alloc_buffers])
            case ir.Bind() if stmt.var in self._wide:
                return stmt.replace(value=self._keep_wide(stmt.value), var=self._wide[stmt.var])
            case ir.BufferStore() if stmt.buffer in self._wide:
                is_scalar = not stmt.indices and stmt.buffer.ty.scope == "local"
                value = self._keep_wide(stmt.value) if is_scalar else self._promote(stmt.value)
                return stmt.replace(buffer=self._wide[stmt.buffer], value=value)
            case ir.BufferStore() | ir.Return() | ir.Evaluate() if stmt.value is not None:
                return stmt.replace(value=self._narrow(stmt.value))
        return stmt
