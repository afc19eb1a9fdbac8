"""Turns each vectorized loop into operations on vectors, or into a serial loop where that cannot be done.

A condition that differs between lanes stays an `if`, on a vector: the code generator masks its branches.
"""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import conjuncts
from tvmscript_tx.analysis.dependence import lanes_may_clash
from tvmscript_tx.analysis.pointers import exposed_buffer
from tvmscript_tx.analysis.queries import (
    defined_in,
    is_pure,
    is_speculatable,
    is_statement,
    own_jumps,
    trip_count,
    variables_in,
)
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.dtype import INT32, INT64
from tvmscript_tx.ir.stmt import FINAL
from tvmscript_tx.ir.traversal import Rules, with_fresh_definitions
from tvmscript_tx.tir.transform.intrinsics import FAIL, is_check

MOST_LANES_AT_ONCE = 64
_LANES_OF_A_LONG_LOOP = 16
_MOST_ODD_LANES = 8


class _NotVectorizable(Exception):
    """The lanes of a loop cannot run together."""


def vectorize(function: ir.PrimFunc) -> ir.PrimFunc:
    return ir.rewrite(function, {ir.For: _loop}, enter=is_statement)


def _loop(loop: ir.For) -> ir.Stmt:
    if loop.kind is not ir.ForKind.VECTORIZED:
        return loop
    if any(
        len(each.indices) > 1 for each in ir.walk(loop) if isinstance(each, ir.BufferLoad | ir.BufferStore)
    ):
        message = "`VectorizeLoop` takes only flat buffers"
        raise Mistake("cannot-compile", message, "run `FlattenBuffer` before it", loop.span)
    serial = loop.replace(kind=ir.ForKind.SERIAL)
    count, step = trip_count(loop), 1 if loop.step is None else build.constant(loop.step)
    if not step or own_jumps(loop.body):
        return serial
    try:
        if count is not None and count <= MOST_LANES_AT_ONCE:
            return _vectorize_whole(loop, step, count)
        return _strip_mine(serial, step)
    except _NotVectorizable:
        return serial.replace(
            annotations={key: value for key, value in loop.annotations.items() if key != FINAL}
        )


def _vectorize_whole(loop: ir.For, step: int, count: int) -> ir.Stmt:
    """LLVM keeps a wide vector in registers only if its lanes are a power of two, so 27 is 16, 8 and 3."""
    start = loop.start
    pieces: list[ir.Stmt] = []
    while count:
        lanes = count if count <= _MOST_ODD_LANES else 1 << count.bit_length() - 1
        piece = with_fresh_definitions(loop) if pieces else loop
        if lanes == 1:
            pieces.append(ir.substitute(piece.body, {piece.var: start}))
        else:
            pieces.append(_Vectorizer(piece, start, step, lanes).body())
        start, count = build.add(start, lanes * step), count - lanes
    return ir.sequence(*pieces)


def _strip_mine(loop: ir.For, step: int) -> ir.Stmt:
    """Whole vectors, and then what is left one at a time."""
    dtype, reach = loop.var.dtype, step * _LANES_OF_A_LONG_LOOP
    if dtype not in (INT32, INT64):
        raise _NotVectorizable
    start, stop = build.variable("start", dtype), build.variable("stop", dtype)
    pieces, piece = build.variable("pieces"), build.variable(loop.var.name)

    def position(piece: ir.Expr) -> ir.Expr:
        return build.cast(build.add(start, build.mul(piece, reach)), dtype)

    first = build.variable("first", dtype)
    body = ir.sequence(
        ir.Bind(position(piece), first), _Vectorizer(loop, first, step, _LANES_OF_A_LONG_LOOP).body()
    )
    whole = build.maximum(build.floordiv(build.sub(build.cast(stop, INT64), start), reach), 0)
    final = {FINAL: True}
    return ir.sequence(
        ir.Bind(loop.start, start, span=loop.span),
        ir.Bind(loop.stop, stop),
        ir.Bind(whole, pieces),
        build.loop(piece, pieces, body).replace(annotations=final),
        with_fresh_definitions(loop).replace(start=position(pieces), stop=stop, annotations=final),
    )


class _Vectorizer:
    """The body of a loop for several iterations at once. Whatever differs between them becomes a vector."""

    def __init__(self, loop: ir.For, first: ir.Expr, step: int, lanes: int) -> None:
        self._loop, self._lanes = loop, lanes
        self._ramp = ir.Ramp(first, build.const(step, first.dtype), lanes)
        self._private: set[ir.Buffer] = set()
        self._assumed: list[ir.Expr] = []

    def body(self) -> ir.Stmt:
        rules: Rules = {ir.Expr: self._expression, ir.Stmt: self._statement}
        body = ir.rewrite(self._loop.body, rules, replacing=self._find_varying())
        if lanes_may_clash(body, self._lanes, self._private):
            raise _NotVectorizable
        body = ir.sequence(*map(_add_unmasked_path, ir.statements(body)))
        return build.when(build.all_of(self._assumed), body, self._scalarize()) if self._assumed else body

    def _scalarize(self) -> ir.Stmt:
        loop, lane = with_fresh_definitions(self._loop), build.variable("lane", self._loop.var.dtype)
        position = ir.Bind(build.add(self._ramp.base, build.mul(lane, self._ramp.stride)), loop.var)
        return build.loop(lane, self._lanes, position, loop.body).replace(annotations={FINAL: True})

    def _find_varying(self) -> dict[ir.Var, ir.Expr]:
        """What takes the place of each variable and buffer that differs between lanes."""
        varying: dict[ir.Var, ir.Expr] = {self._loop.var: self._ramp}
        definitions: list[ir.Bind | ir.Let] = []
        for each in ir.walk(self._loop.body):
            if isinstance(each, ir.Ramp | ir.Broadcast | ir.Var) and each.dtype.is_vector:
                raise _NotVectorizable
            if isinstance(each, ir.Bind | ir.Let):
                definitions.append(each)
            elif isinstance(each, ir.AllocBuffer):
                size = build.constant(each.buffer.shape[0]) if each.buffer.shape else 1
                if size is None or len(each.buffer.shape) > 1:
                    raise _NotVectorizable
                wider = build.new_buffer(each.buffer.name, [size * self._lanes], each.buffer.dtype, "local")
                varying[each.buffer] = wider
                self._private.add(wider)
        for each in definitions:
            if not varying.keys().isdisjoint(variables_in(each.value)):
                if isinstance(each.var, ir.Buffer) or each.var.dtype.kind == "handle":
                    raise _NotVectorizable
                varying[each.var] = build.variable(each.var.name, each.var.dtype.with_lanes(self._lanes))
        return varying

    def _vector(self, value: ir.Expr) -> ir.Expr:
        return value if value.dtype.is_vector else ir.Broadcast(value, self._lanes)

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        vector = self._vector
        if (exposed := exposed_buffer(expr)) is not None and exposed in self._private:
            raise _NotVectorizable
        match expr:
            case ir.Binary() if _any_vector(expr.a, expr.b):
                return _ramp_arithmetic(expr) or expr.replace(a=vector(expr.a), b=vector(expr.b))
            case ir.Cast() if expr.value.dtype.is_vector:
                return self._cast(expr.value, expr.dtype)
            case ir.Conditional() if is_check(expr):
                value = vector(expr.true_value) if expr.condition.dtype.is_vector else expr.true_value
                return expr.replace(true_value=value, false_value=expr.false_value.replace(ty=value.ty))
            case ir.Choice() if _any_vector(expr.condition, expr.true_value, expr.false_value):
                return expr.replace(true_value=vector(expr.true_value), false_value=vector(expr.false_value))
            case ir.Let() if expr.var.dtype.is_vector:
                return expr.replace(value=vector(expr.value), body=vector(expr.body))
            case ir.BufferLoad():
                return expr.replace(indices=self._indices(expr))
            case ir.Call():
                return self._call(expr)
            case ir.Shuffle():
                raise _NotVectorizable
        return expr

    def _cast(self, value: ir.Expr, dtype: ir.DType) -> ir.Expr:
        """A widened ramp is still a ramp, and needs no gather, unless it has wrapped between its lanes."""
        if isinstance(value, ir.Ramp) and dtype is INT64 and value.base.dtype is INT32:
            wide = ir.Ramp(build.cast(value.base, dtype), build.cast(value.stride, dtype), value.lanes)
            if value is self._ramp:
                return wide
            if _lane(value, 0) is not None and self._is_known_before(value.base):
                self._assumed.append(_does_not_wrap(value))
                return wide
        return ir.Cast(dtype.shaped_like(value.dtype), value)

    def _is_known_before(self, value: ir.Expr) -> bool:
        return is_speculatable(value) and defined_in(self._loop.body).isdisjoint(variables_in(value))

    def _indices(self, access: ir.BufferLoad | ir.BufferStore) -> tuple[ir.Expr, ...]:
        if access.buffer in self._private:
            first = build.mul(access.indices[0], self._lanes) if access.indices else build.const(0, INT64)
            lanes = ir.Add(first, ir.Ramp(build.const(0, INT64), build.const(1, INT64), self._lanes))
            return (_ramp_arithmetic(lanes) or lanes,)
        if (
            access.predicate is not None
            and access.predicate.dtype.is_vector
            and not _any_vector(*access.indices)
        ):
            raise _NotVectorizable
        return access.indices

    def _call(self, call: ir.Call) -> ir.Expr:
        definition = call.op.definition if isinstance(call.op, ir.Op) else None
        if not isinstance(definition, ir.Intrinsic) or definition.effect is ir.Effect.OPAQUE:
            if call.op is FAIL or (call.op is intrinsics.PREFETCH and not _any_vector(*call.args)):
                return call
            raise _NotVectorizable
        if not _any_vector(*call.args):
            return call
        if not definition.elementwise or "handle" in (call.dtype.kind, call.args[0].dtype.kind):
            raise _NotVectorizable
        return call.replace(
            args=map(self._vector, call.args), ty=ir.PrimType(call.dtype.with_lanes(self._lanes))
        )

    def _statement(self, stmt: ir.Stmt) -> ir.Stmt:
        match stmt:
            case ir.BufferStore() if _any_vector(*(indices := self._indices(stmt))):
                return stmt.replace(indices=indices, value=self._vector(stmt.value))
            case ir.Bind():
                return stmt.replace(value=self._vector(stmt.value)) if stmt.var.dtype.is_vector else stmt
            case ir.For() if stmt.kind is not ir.ForKind.PARALLEL and not own_jumps(stmt.body):
                if not _any_vector(stmt.start, stmt.stop, stmt.start if stmt.step is None else stmt.step):
                    return stmt
            case ir.DeclBuffer() if not stmt.data.dtype.is_vector:
                return stmt
            case ir.Assert() if not _any_vector(*stmt.message):
                return stmt
            case ir.Seq() | ir.IfThenElse() | ir.Evaluate() | ir.AllocBuffer() | ir.AllocConst():
                return stmt
        raise _NotVectorizable


def _any_vector(*values: ir.Expr) -> bool:
    return any(value.dtype.is_vector for value in values)


def _ramp_arithmetic(expr: ir.Binary) -> ir.Expr | None:
    """A sum or a product as a ramp, if it is one: an access by a ramp needs no gather."""
    a, b = expr.a, expr.b
    if not isinstance(expr, ir.Add | ir.Sub | ir.Mul) or any(
        each.dtype.is_vector and not isinstance(each, ir.Ramp) for each in (a, b)
    ):
        return None
    lanes = max(a.dtype.lanes, b.dtype.lanes)
    if isinstance(expr, ir.Mul):
        ramp, factor = (a, b) if isinstance(a, ir.Ramp) else (b, a)
        if not isinstance(ramp, ir.Ramp) or factor.dtype.is_vector:
            return None
        return ir.Ramp(build.mul(ramp.base, factor), build.mul(ramp.stride, factor), lanes)
    left, right = (
        (each.base, each.stride) if isinstance(each, ir.Ramp) else (each, build.const(0, each.dtype))
        for each in (a, b)
    )
    base, stride = (build.binary(type(expr), mine, theirs) for mine, theirs in zip(left, right, strict=True))
    return ir.Ramp(base, stride, lanes)


def _add_unmasked_path(stmt: ir.Stmt) -> ir.Stmt:
    """Guard a copy without masks by the first and the last lane, where those decide for all."""
    if (
        not isinstance(stmt, ir.IfThenElse)
        or not stmt.condition.dtype.is_vector
        or not is_pure(stmt.condition)
    ):
        return stmt
    tests: list[ir.Expr] = []
    for part in conjuncts(stmt.condition):
        if isinstance(part, ir.Broadcast):
            tests.append(part.value)
            continue
        if not isinstance(part, ir.LT | ir.LE | ir.GT | ir.GE) or part.a.dtype.element not in (INT32, INT64):
            return stmt
        for lane in 0, part.dtype.lanes - 1:
            a, b = _lane(part.a, lane), _lane(part.b, lane)
            if a is None or b is None:
                return stmt
            tests.append(build.binary(type(part), a, b))
        tests += [_does_not_wrap(each) for each in (part.a, part.b) if isinstance(each, ir.Ramp)]
    if any(build.constant(test) == 0 for test in tests):
        return stmt
    return build.when(build.all_of(tests), with_fresh_definitions(stmt.then_case), stmt)


def _does_not_wrap(ramp: ir.Ramp) -> ir.Expr:
    reach, (least, greatest) = (build.constant(ramp.stride) or 0) * (ramp.lanes - 1), ramp.base.dtype.limits
    return build.le(ramp.base, greatest - reach) if reach > 0 else build.ge(ramp.base, least - reach)


def _lane(vector: ir.Expr, lane: int) -> ir.Expr | None:
    if isinstance(vector, ir.Ramp) and abs(build.constant(vector.stride) or 0) in range(1, 1 << 16):
        return build.add(vector.base, build.mul(vector.stride, lane))
    return vector.value if isinstance(vector, ir.Broadcast) else None
