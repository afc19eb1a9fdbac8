"""Takes the stages, and the parts of stages, that depend on weights alone out of a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute, walk
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.matching import is_contraction
from tvmscript_tx.tir.autoschedule.precomputation import is_no_larger, precompute
from tvmscript_tx.tir.autoschedule.stage import Stage, axes_used_by, unproved_accesses
from tvmscript_tx.tir.autoschedule.strategies.thin_tiling import match_thin_product
from tvmscript_tx.tir.autoschedule.weights import has_static_shape


def is_product(stage: Stage, context: Context) -> bool:
    """Whether it is a contraction, or one but for having a single row. Both lay their weights out anew."""
    return is_contraction(stage) or match_thin_product(stage, context.facts) is not None


def find_constant_storage(stages: Iterable[Stage], private: set[Buffer], context: Context) -> set[Buffer]:
    """The temporaries that one stage fills from weights alone, before any other reads them."""
    if not context.weights.storages:
        return set()
    memory, stages = context.memory, list(stages)
    writers: dict[Buffer, int] = defaultdict(int)
    for stage in stages:
        writers[memory.storage(stage.target.buffer)] += 1
    found: set[Buffer] = set()
    read: set[Buffer] = set()
    for stage in stages:
        storage = memory.storage(stage.target.buffer)
        read.update(memory.storage(load.buffer) for load in stage.loads())
        is_own = storage in private and writers[storage] == 1 and storage not in read
        if is_own and has_static_shape(storage) and _is_constant(stage, found, context):
            found.add(storage)
    return found


def _is_constant(stage: Stage, found: set[Buffer], context: Context) -> bool:
    reduction, memory, loads = stage.reduction, context.memory, stage.loads()
    if not loads or any(axis.size is None for axis in stage.all_axes):
        return False
    known = {axis.var for axis in stage.all_axes}
    blank = {reduction.accumulator: build.const(0, reduction.accumulator.dtype)} if reduction else {}
    for operand in (substitute(each, blank) for each in stage.operands):
        if any(find(operand, BufferLoad)):
            if not context.weights.determine(operand, stage.all_axes, found):
                return False
        elif not known.issuperset(free_vars(operand)):
            return False
    target = stage.target
    return (
        memory.is_plain(target.buffer)
        and has_static_shape(target.buffer)
        and all(known.issuperset(free_vars(index)) for index in target.indices)
        and not unproved_accesses(stage, context.facts)
    )


def split_constant_stages(
    stages: Sequence[Stage], private: set[Buffer], context: Context
) -> tuple[list[Stage], list[Stage]]:
    """Those that can run ahead, each into a new buffer, and the others, which read those buffers."""
    memory, constant = context.memory, find_constant_storage(stages, private, context)
    if not constant:
        return [], list(stages)
    moved: dict[Buffer, Buffer] = {storage: storage.replace() for storage in constant}
    context.weights.storages.update(moved.values())

    def move(access: BufferLoad) -> Node:
        storage = memory.storage(access.buffer)
        if storage not in constant:
            return access
        if access.buffer not in moved:
            moved[access.buffer] = memory.new_view(moved[storage], access.buffer)
        return access.replace(buffer=moved[access.buffer])

    ahead: list[Stage] = []
    rest: list[Stage] = []
    for stage in stages:
        is_constant = memory.storage(stage.target.buffer) in constant
        (ahead if is_constant else rest).append(
            stage.map_expressions(lambda each: rewrite(each, {BufferLoad: move}))
        )
    return ahead, rest


def precompute_parts(stage: Stage, context: Context) -> Stage:
    """The stage with a load for each largest part that weights determine, unless that takes more memory.

    The terms of a product are left to its strategy.
    """
    if not context.weights.storages:
        return stage
    skipped = stage.reduction.term if stage.reduction and is_product(stage, context) else None
    found: dict[Expr, Expr] = {}

    def enter(part: Node) -> bool:
        if isinstance(part, BufferLoad) or part is skipped or not isinstance(part, Expr) or part in found:
            return False
        if part.dtype.is_bool or not context.weights.determine(part, stage.all_axes):
            return True
        if not is_no_larger(part, stage.all_axes):
            return True
        axes = axes_used_by(stage.all_axes, part)
        found[part] = precompute(f"{stage.name}_constant", axes, part, context)
        return False

    for operand in stage.operands:
        list(walk(operand, enter))
    return stage.map_operands(lambda each: substitute(each, found))
