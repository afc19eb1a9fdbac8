"""Fuses stages element by element, so that temporaries vanish. No value changes by a bit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from tvmscript_tx.analysis.arithmetic import Facts
from tvmscript_tx.analysis.queries import always_evaluated, may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.traversal import find, free_vars, rewrite, substitute
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.fusion.constants import find_constant_storage, is_product
from tvmscript_tx.tir.autoschedule.layout import address, coordinates, is_affine_in, simplify_stage
from tvmscript_tx.tir.autoschedule.loops import cycles
from tvmscript_tx.tir.autoschedule.matching import is_contraction
from tvmscript_tx.tir.autoschedule.ranges import narrowest_dtype
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import (
    Stage,
    assume_ranges,
    axes_used_by,
    estimate,
    points,
    tree_size,
    unproved_accesses,
)


def fuse(stages: Sequence[Stage], private: set[Buffer], context: Context) -> list[Stage]:
    """The same results from fewer stages. Nothing outside these stages touches the `private` storage."""
    run = _Fuser(stages, private, context)
    run.apply(run.fuse_initializer)
    # Copies go first: they only change where others read, and they may hide that a value has one reader.
    run.apply(lambda index: run.inline(index, _is_free_to_repeat))
    # Before its own operand joins it, after which it would be stored, and its range forgotten.
    run.apply(lambda index: run.inline(index, _is_narrow_factor))
    if constant := find_constant_storage(run.stages.values(), private, context):
        run.constant = constant
        run.apply(lambda index: run.inline(index, run.is_packed_later))
    run.apply(lambda index: run.inline(index, lambda *pair: _is_computed_once(*pair) or _is_joined(*pair)))
    run.apply(lambda index: run.inline(index, _is_decoding))
    run.apply(run.fuse_epilogue)
    run.apply(lambda index: run.inline(index, _is_cheap_to_repeat))
    return list(run.stages.values())


# Nodes. Past this a stage costs far more to compute than to store, and each fusion revisits all of it.
_LARGEST_FUSED = 200
_FEW_STEPS = 8
_LONGEST_DECODING = 40  # Cycles, with the arithmetic on positions that vectors later fold away.
_Consumers = list[tuple[Stage, list[BufferLoad]]]


def _is_free_to_repeat(producer: Stage, consumers: _Consumers) -> bool:
    """A constant, or a copy whose rows stay rows. A contraction lays its operands out anew in any case."""
    value = producer.value
    if isinstance(value, e.Cast) and narrowest_dtype(value) is value.value.dtype:
        value = value.value  # A load can widen an integer, whose range is then known to its readers.
    if not isinstance(value, BufferLoad):
        return not free_vars(producer.value)
    if len(producer.loads()) > 1:
        return False
    keeps_rows = axes_used_by(producer.axes, *value.indices[-1:]) == axes_used_by(
        producer.axes, *producer.target.indices[-1:]
    )
    return keeps_rows or all(is_contraction(consumer) for consumer, _ in consumers)


def _is_narrow_factor(producer: Stage, consumers: _Consumers) -> bool:
    """A narrow integer less its zero point, which only products read."""
    value = producer.value
    if narrowest_dtype(value) is value.dtype or cycles(value) > _FEW_STEPS or not producer.loads():
        return False
    return all(
        each.reduction and is_contraction(each) and set(loads) <= set(find(each.reduction.term, BufferLoad))
        for each, loads in consumers
    )


def _is_computed_once(producer: Stage, consumers: _Consumers) -> bool:
    [(consumer, loads), *others] = consumers
    if others or len(loads) > 1 or is_contraction(consumer):
        return False
    in_term = consumer.reduction is not None and loads[0] in find(consumer.reduction.term, BufferLoad)
    axes = consumer.all_axes if in_term else consumer.axes
    return axes_used_by(axes, loads[0]) == axes and points(axes) <= points(producer.axes)


def _is_joined(producer: Stage, consumers: _Consumers) -> bool:
    """A few steps on narrow integers, whose results are padded or concatenated on their way to a product."""
    [(consumer, loads), *others] = consumers
    if others or len(loads) > 1 or consumer.reduction or loads[0] in always_evaluated(consumer.value):
        return False
    is_narrow = producer.value.dtype.is_integer and narrowest_dtype(producer.value).bits <= 16
    is_few = cycles(producer.value) <= _FEW_STEPS and points(consumer.axes) <= _FEW_STEPS * points(
        producer.axes
    )
    return is_narrow and is_few


def _is_decoding(producer: Stage, consumers: _Consumers) -> bool:
    """A few steps that widen an operand of a product, which then reads less memory and knows its range."""
    [(consumer, loads), *others] = consumers
    if others or len(loads) > 1 or not consumer.reduction or not is_contraction(consumer):
        return False
    if loads[0] not in find(consumer.reduction.term, BufferLoad):
        return False
    # Under a sliding window it is computed ahead again, which pays only if that is in fewer bits.
    slides = points(axes_used_by(consumer.all_axes, loads[0])) > points(producer.axes)
    if slides and narrowest_dtype(producer.value) is producer.value.dtype:
        return False
    sources = {load.buffer for load in producer.loads()}
    read = sum(estimate(build.product(each.shape)) * each.dtype.bytes for each in sources)
    is_smaller = read < points(producer.axes) * producer.target.dtype.bytes
    return bool(sources) and is_smaller and cycles(producer.value) <= _LONGEST_DECODING


def _is_cheap_to_repeat(producer: Stage, consumers: _Consumers) -> bool:
    """A conversion, or padding whose condition is the same along a whole row."""
    value = producer.value
    if any(is_contraction(consumer) for consumer, _ in consumers):
        return False
    row = axes_used_by(producer.axes, *producer.target.indices[-1:])
    if isinstance(value, e.Conditional) and not axes_used_by(row, value.condition):
        arms = value.true_value, value.false_value
        loads = (load for arm in arms for load in find(arm, BufferLoad))
        keeps_rows = not any(axes_used_by(row, *load.indices[:-1]) for load in loads)
        return keeps_rows and all(cycles(arm) <= 1 for arm in arms)
    return isinstance(value, e.Cast) and _is_free_to_repeat(producer._replace(value=value.value), consumers)


class _Fuser:
    """Stages in program order, by their original position."""

    def __init__(self, stages: Sequence[Stage], private: set[Buffer], context: Context) -> None:
        self.context, self.private = context, private
        self.storage = context.memory.storage
        self.stages: dict[int, Stage] = {}
        self.reads: dict[int, set[Buffer]] = {}
        self.writes: dict[int, Buffer] = {}
        self.users_of: dict[Buffer, set[int]] = defaultdict(set)  # At any time so far.
        self.constant: set[Buffer] = set()
        """The temporaries that weights determine."""
        for index, stage in enumerate(stages):
            self._put(index, stage)

    def is_packed_later(self, producer: Stage, consumers: _Consumers) -> bool:
        """Weights on their way to one product, or to more work on weights. Either reads each once."""
        [(consumer, loads), *others] = consumers
        if others or len(loads) > 1 or self.storage(producer.target.buffer) not in self.constant:
            return False
        if not consumer.reduction:
            is_constant = self.storage(consumer.target.buffer) in self.constant
            return is_constant and points(consumer.axes) <= points(producer.axes)
        return loads[0] in find(consumer.reduction.term, BufferLoad) and is_product(consumer, self.context)

    def _put(self, index: int, stage: Stage) -> None:
        self.stages[index] = stage = _share_loads(stage, self.context.facts)
        self.reads[index] = {self.storage(load.buffer) for load in stage.loads()}
        self.writes[index] = self.storage(stage.target.buffer)
        for storage in (*self.reads[index], self.writes[index]):
            self.users_of[storage].add(index)

    def _drop(self, index: int, strategy: Strategy, outcome: str) -> None:
        self.context.remark(self.stages.pop(index), strategy, outcome)
        del self.reads[index], self.writes[index]

    def apply(self, step: Callable[[int], None]) -> None:
        for index in list(self.stages):
            step(index)

    def _other_users(self, index: int) -> list[int]:
        storage = self.writes[index]
        return [
            other
            for other in sorted(self.users_of[storage])
            if other != index
            and other in self.stages
            and (storage in self.reads[other] or self.writes[other] is storage)
        ]

    def _next_user(self, index: int) -> int | None:
        return next((other for other in self._other_users(index) if other > index), None)

    def _can_sink(self, index: int, until: int) -> bool:
        """Whether what a stage reads, besides its own target, is still the same once `until` has run."""
        inputs = self.reads[index] - {self.writes[index]}
        return not any(self.writes.get(other) in inputs for other in range(index + 1, until + 1))

    def _loads_of(self, index: int, storage: Buffer) -> list[BufferLoad]:
        return [load for load in self.stages[index].loads() if self.storage(load.buffer) is storage]

    def inline(self, index: int, pays: Callable[[Stage, _Consumers], bool]) -> None:
        """Compute a temporary where it is read."""
        producer, storage, facts = self.stages[index], self.writes[index], self.context.facts
        if producer.reduction or storage not in self.private or storage in self.reads[index]:
            return
        users = self._other_users(index)
        if not users or users[0] < index or any(self.writes[user] is storage for user in users):
            return
        consumers = [(self.stages[user], self._loads_of(user, storage)) for user in users]
        if not pays(producer, consumers) or not self._can_sink(index, users[-1]):
            return
        may_raise = may_fail(producer.value) or unproved_accesses(producer, facts)
        if may_raise and not any(self._reads_all(consumer, loads, producer) for consumer, loads in consumers):
            return
        fused = []
        for consumer, loads in consumers:
            found = {load: coordinates(producer, producer.target, load, self.context) for load in loads}
            values = {
                load: substitute(producer.value, point) for load, point in found.items() if point is not None
            }
            if len(values) < len(loads) or not unproved_accesses(consumer, facts).isdisjoint(loads):
                return
            consumer = simplify_stage(consumer.map_operands(partial(substitute, values=values)), facts)
            if max(map(tree_size, consumer.operands)) > _LARGEST_FUSED:
                return
            fused.append(consumer)
        for user, consumer in zip(users, fused, strict=True):
            self._put(user, consumer)
        self._drop(
            index,
            Strategy.INLINED,
            "computed inside " + ", ".join(f"`{consumer.name}`" for consumer in fused),
        )

    def _reads_all(self, consumer: Stage, loads: list[BufferLoad], producer: Stage) -> bool:
        """Whether `consumer` is sure to ask for every element, and so to meet any error in computing one."""
        whole = consumer._replace(axes=consumer.all_axes)
        certain = always_evaluated(consumer.reduction.term if consumer.reduction else consumer.value)
        return any(
            load in certain and coordinates(whole, load, producer.target, self.context) is not None
            for load in loads
        )

    def fuse_initializer(self, index: int) -> None:
        """Make a stage that fills a buffer the first value of the reduction into it that follows."""
        first, user = self.stages[index], self._next_user(index)
        if first.reduction or user is None or self.writes[user] is not self.writes[index]:
            return
        stage = self.stages[user]
        reduction = stage.reduction
        if not reduction or reduction.init is not stage.target or not self._can_sink(index, user):
            return
        point = coordinates(first, first.target, stage.target, self.context)
        if point is not None and coordinates(stage, stage.target, first.target, self.context) is not None:
            started = stage._replace(
                reduction=reduction._replace(init=substitute(first.value, point), skips_empty=False)
            )
            self._put(user, simplify_stage(started, self.context.facts))
            self._drop(index, Strategy.INITIALIZER, f"gives the first values of `{stage.name}`")

    def fuse_epilogue(self, index: int) -> None:
        """Apply the element-wise stage that follows a reduction to each accumulator, before it is stored."""
        stage, storage, user = self.stages[index], self.writes[index], self._next_user(index)
        if not stage.reduction or user is None or not self._can_sink(index, user):
            return
        if storage in self.constant and self.writes[user] not in self.constant:
            return
        last, loads = self.stages[user], self._loads_of(user, storage)
        in_place = self.writes[user] is storage
        may_be_empty = stage.reduction.skips_empty and any(not axis.size for axis in stage.reduction.axes)
        if last.reduction or len(loads) != 1 or (may_be_empty and (in_place or storage not in self.private)):
            return
        if not in_place and (storage not in self.private or self._other_users(index) != [user]):
            return
        point = coordinates(last, loads[0], stage.target, self.context)
        if point is None or coordinates(stage, stage.target, loads[0], self.context) is None:
            return
        value = substitute(last.value, {**point, loads[0]: stage.value})
        reduction = stage.reduction._replace(skips_empty=False)
        fused = stage._replace(target=substitute(last.target, point), value=value, reduction=reduction)
        fused = simplify_stage(fused, self.context.facts)
        position = assume_ranges(self.context.facts, stage.axes).residue(address(fused.target))
        if tree_size(value) <= _LARGEST_FUSED and is_affine_in(position, {axis.var for axis in stage.axes}):
            outcome = f"applied to the results of `{stage.name}` before they are stored"
            self.context.remark(last, Strategy.EPILOGUE, outcome)
            del self.stages[index], self.reads[index], self.writes[index]
            self._put(user, fused)


def _share_loads(stage: Stage, facts: Facts) -> Stage:
    """One node for the loads of one element, so that they count, and are replaced, as one."""
    seen: dict[object, BufferLoad] = {}

    def share(load: BufferLoad) -> BufferLoad:
        return seen.setdefault(
            (load.buffer, *(facts.polynomial(build.cast(each, INT64)) for each in load.indices)), load
        )

    share(stage.target)
    return stage.map_operands(lambda operand: rewrite(operand, {BufferLoad: share}))
