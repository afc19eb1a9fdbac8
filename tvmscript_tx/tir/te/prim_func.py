"""`create_prim_func`: a graph of tensors as a TensorIR function, in the form that TVM gives it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tvmscript_tx.analysis.regions import infer_regions
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr, IntImm, Range, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.node import Node, map_field
from tvmscript_tx.ir.operands import as_dtype, as_sequence, describe
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.ir.stmt import AxisKind, Bind, Block, BlockAxis, Stmt, sequence
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.tir.te.index_dtype import set_index_dtype
from tvmscript_tx.tir.te.tensor import Axis, ComputeOp, ExternOp, Operation, PlaceholderOp, Reduce, Tensor

_LAYOUT_FREE = "layout_free_placeholders"


def create_prim_func(ops: Sequence[object], index_dtype_override: object = None) -> PrimFunc:
    """A function whose parameters are these tensors and scalars, with a block for each `compute`."""
    given = [_check_parameter(each) for each in (ops if isinstance(ops, tuple | list) else [ops])]
    tensors = [each for each in given if isinstance(each, Tensor)]
    if len(set(tensors)) != len(tensors):
        raise Mistake("duplicate", "a tensor is listed twice among the parameters", "list each once")
    order = _order_operations(tensors)
    buffers: dict[Buffer, Buffer] = {
        x.buffer: Buffer(x.name, x.buffer.ty) for op in order for x in op.outputs
    }
    temporaries: list[Buffer] = []
    stages: list[Stmt] = []
    for op in order:
        if isinstance(op, PlaceholderOp) and op.output(0) not in tensors:
            message = f"the placeholder `{op.name}` is used, and is not a parameter"
            raise Mistake("wrong-arguments", message, "add it to the list")
        if isinstance(op, ExternOp):
            temporaries += op.temporaries
            stages.append(op.body)
        elif isinstance(op, ComputeOp):
            stages.append(_write_stage(op, _annotate(op, tensors)))
        temporaries += [buffers[x.buffer] for x in op.outputs if x not in tensors]
    body = substitute(_number_blocks(sequence(*stages)), buffers)
    root = Block("root", None, (), tuple(temporaries), (), (), (), None, body)
    attrs: dict[str, object] = {"global_symbol": "main", "tirx.noalias": True, "s_tir": True}
    free = [x for op in order for x in as_sequence(op.attrs.get(_LAYOUT_FREE, ()))]
    if positions := tuple(n for n, each in enumerate(given) if isinstance(each, Tensor) and each in free):
        attrs["layout_free_buffers"] = positions
    params = tuple(buffers[each.buffer] if isinstance(each, Tensor) else each for each in given)
    function = PrimFunc(params, UNIT_TYPE, root, FrozenMap(attrs))
    for stray in find(function, Axis):
        message = f"the axis `{stray.name}` is used outside its `compute` or its reduction"
        raise Mistake("misplaced", message, "reduce over it with `axis=`")
    if index_dtype_override is not None:
        function = set_index_dtype(function, as_dtype(index_dtype_override))
    assert isinstance(function.body, Block)
    final: dict[Node, Node] = dict(
        zip((*params, *temporaries), (*function.params, *function.body.alloc_buffers), strict=True)
    )
    return _relink_annotations(function, {old: final[new] for old, new in buffers.items()})


def _relink_annotations(function: PrimFunc, buffers: Mapping[Node, Node]) -> PrimFunc:
    """Rewrites leave annotations alone, and these may name tensors."""

    def relink(block: Block) -> Block:
        annotations = map_field(block.annotations, lambda value: buffers.get(value, value))
        return block if annotations is block.annotations else block.replace(annotations=annotations)

    return rewrite(function, {Block: relink})


def _check_parameter(given: object) -> Tensor | Var:
    if isinstance(given, Tensor):
        return given
    if isinstance(given, Operators) and isinstance(scalar := given.as_operand(), Var):
        return scalar
    raise Mistake("type-mismatch", f"a parameter is a tensor or a variable, not {describe(given)}")


def _order_operations(tensors: Iterable[Tensor]) -> list[Operation]:
    """Each operation after those that it reads."""
    done: dict[Operation, None] = {}
    pending = [each.op for each in tensors][::-1]
    while pending:
        if waiting := [each.op for each in pending[-1].input_tensors if each.op not in done]:
            pending += reversed(waiting)
        else:
            done[pending.pop()] = None
    return list(done)


def _annotate(op: ComputeOp, params: Sequence[Tensor]) -> FrozenMap[object]:
    def convert(value: object) -> object:
        if isinstance(value, tuple | list):
            return tuple(map(convert, value))
        return value.buffer if isinstance(value, Tensor) else value

    attrs = dict(op.attrs)
    # The function's own attribute lists the parameters.
    if inner := [each for each in as_sequence(attrs.pop(_LAYOUT_FREE, ())) if each not in params]:
        attrs[_LAYOUT_FREE] = inner
    return FrozenMap({key: convert(value) for key, value in attrs.items()})


def _number_blocks(body: Stmt) -> Stmt:
    """Schedules find a block by its name, so each gets its own."""
    taken = {"root"}

    def rename(block: Block) -> Block:
        name = stem = block.name.replace(".", "_")
        count = 0
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name)
        return block.replace(name=name)

    return rewrite(body, {Block: rename})


def _write_stage(op: ComputeOp, annotations: FrozenMap[object]) -> Stmt:
    first = op.body[0]
    axes = list(op.axis)
    places = [BufferLoad(x.buffer, tuple(op.axis)) for x in op.outputs]
    parts: list[tuple[str, Stmt | None, Stmt]]
    if not isinstance(first, Reduce):
        stores = (_store(place, _orient_comparisons(x)) for place, x in zip(places, op.body, strict=True))
        parts = [(x.name, None, store) for x, store in zip(op.outputs, stores, strict=True)]
    else:
        init = sequence(*map(_store, places, first.combiner.identity))
        update = _write_update(first, places)
        if all(map(_is_rectangular, first.axis)):
            axes += first.axis
            parts = [(op.name, init, update)]
        else:
            # A block's `init` would not run where the range is empty, so these loops go inside the block.
            counters = {axis: build.variable(axis.name, axis.dtype) for axis in first.axis}
            parts = [(op.name, None, sequence(init, _nest(counters, update)))]
    counters = {axis: build.variable(axis.name, axis.dtype) for axis in axes}
    blocks = [_write_block(name, counters, init, body, annotations) for name, init, body in parts]
    return _nest(counters, sequence(*blocks))


def _is_rectangular(axis: Axis) -> bool:
    """Whether its range is the same for every element, and is not known to be empty."""
    length = build.constant(axis.dom.extent)
    varies = any(isinstance(each, Axis | Buffer) for each in free_vars(axis.dom))
    return not varies and (length is None or length > 0)


def _nest(counters: Mapping[Axis, Var], body: Stmt) -> Stmt:
    for axis, counter in reversed(list(counters.items())):
        body = build.loop(counter, axis.dom.stop, body, start=axis.dom.start)
    return substitute(body, counters)


def _write_block(
    name: str, counters: Mapping[Axis, Var], init: Stmt | None, body: Stmt, annotations: FrozenMap[object]
) -> Block:
    own = {axis: build.variable(f"v_{axis.name}", axis.dtype) for axis in counters}
    axes = tuple(
        BlockAxis(AxisKind.REDUCE if axis.is_reduced else AxisKind.SPATIAL, axis.dom, counters[axis], var)
        for axis, var in own.items()
    )
    return complete_block(substitute(Block(name, None, axes, (), (), (), (), init, body, annotations), own))


def complete_block(block: Block) -> Block:
    """With its regions, and with the one axis that TVM gives the block of a scalar."""
    zero, one = build.as_expr(0), build.as_expr(1)
    unit = BlockAxis(AxisKind.SPATIAL, Range(zero, one), zero, build.variable("vi", one.dtype))
    return infer_regions(block.replace(axes=block.axes or (unit,)))


def _store(place: BufferLoad, value: Expr) -> Stmt:
    return build.store(place.buffer, place.indices, value)


def _write_update(reduction: Reduce, accumulators: Sequence[BufferLoad]) -> Stmt:
    combiner = reduction.combiner
    operands = (*accumulators, *map(_orient_comparisons, reduction.source))
    values = dict(zip((*combiner.lhs, *combiner.rhs), operands, strict=True))
    results = [substitute(each, values) for each in combiner.result]
    if len(results) == 1:
        update = _store(accumulators[0], results[0])
    else:  # Every result is computed before any accumulator changes.
        names = [build.variable(f"v_{x.buffer.name}".replace(".", "_"), x.dtype) for x in accumulators]
        update = sequence(*map(Bind, results, names), *map(_store, accumulators, names))
    return update if reduction.condition is None else build.when(reduction.condition, update)


def _orient_comparisons(value: Expr) -> Expr:
    """As TVM's simplifier leaves them: with `<` and `<=` only, and an axis compared with one constant."""

    def orient(test: e.Comparison) -> Expr:
        if isinstance(test, e.GT | e.GE):
            test = (e.LT if isinstance(test, e.GT) else e.LE)(test.b, test.a)
        match test.a, test.b:
            case (
                (e.Add(a=Axis() as axis, b=IntImm() as shift) | e.Sub(a=Axis() as axis, b=IntImm() as shift)),
                IntImm() as limit,
            ):
                moved = limit.value + (shift.value if isinstance(test.a, e.Sub) else -shift.value)
                return build.binary(type(test), axis, moved) if axis.dtype.kind == "int" else test
        return test

    return rewrite(value, {e.Comparison: orient})
