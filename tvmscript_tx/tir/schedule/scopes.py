"""The stages of a block scope, and the dependences between them that a step which moves one must keep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.arithmetic import Facts, conjuncts
from tvmscript_tx.analysis.dependence import Dependence, find_dependence_across
from tvmscript_tx.analysis.iterators import IteratorMap
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.queries import defined_in, inner_statements, is_statement, trip_count, variables_in
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import free_vars
from tvmscript_tx.tir.schedule.bindings import bindings_of
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint, is_complete_block, is_reduction_block
from tvmscript_tx.tir.schedule.boxes import contains, domain_box
from tvmscript_tx.tir.schedule.cursor import BlockCursor, LoopCursor, locate
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.sweeps import instances, one_instance

AnyCursor = BlockCursor | LoopCursor


class BlockScope:
    """The body, or the `init`, of the block around a stage. Its stages are its outermost blocks."""

    def __init__(self, within: AnyCursor) -> None:
        self.root = within.scope_root
        self._depth = len(self.root.ancestors) + 1
        self.body = self.route(within)[0]
        self.stages = [each for each in self.root.child_blocks if self.route(each)[0] is self.body]
        self._footprints = {each.stmt: footprint(each.stmt) for each in self.stages}

    def route(self, place: AnyCursor) -> tuple[ir.Stmt, ...]:
        """The statements from the body down to `place`."""
        return (*place.ancestors[self._depth :], place.stmt)

    def readers(self, buffer: ir.Buffer) -> list[BlockCursor]:
        return [each for each in self.stages if buffer in self._footprints[each.stmt].reads]

    def writers(self, buffer: ir.Buffer) -> list[BlockCursor]:
        return [each for each in self.stages if buffer in self._footprints[each.stmt].writes]

    def precedes(self, first: AnyCursor, second: AnyCursor) -> bool:
        """Whether `first` begins earlier in the text."""
        return self._order[first.stmt] < self._order[second.stmt]

    @cached_property
    def _order(self) -> dict[ir.Stmt, int]:
        return {stmt: position for position, stmt in enumerate(inner_statements(self.body))}

    def is_local(self, buffer: ir.Buffer) -> bool:
        """Whether it holds nothing when the body begins, and nothing reads it afterwards."""
        root = self.root.stmt
        other = root.init if self.body is root.body else root.body
        return buffer in root.alloc_buffers and (other is None or buffer not in variables_in(other))

    @cached_property
    def opening(self) -> ir.Stmt:
        """The first statement of the body that holds a stage. What is defined before it is visible to all."""
        route = self.route(self.stages[0])
        return route[1] if isinstance(self.body, ir.Seq) else route[0]

    @cached_property
    def hidden(self) -> set[ir.Var]:
        """The variables that some stage cannot see."""
        parts = ir.statements(self.body)
        return {var for stmt in parts[parts.index(self.opening) :] for var in defined_in(stmt)}

    def rebuild(
        self, body: ir.Stmt, allocate: Sequence[ir.Buffer] = (), free: ir.Buffer | None = None
    ) -> ir.PrimFunc:
        root = self.root.stmt
        buffers = [*(each for each in root.alloc_buffers if each is not free), *allocate]
        field = "body" if self.body is root.body else "init"
        return self.root.replace(root.replace(alloc_buffers=buffers, **{field: body}))

    def removal(self, block: BlockCursor) -> dict[ir.Stmt, ir.Stmt]:
        """The change that takes out a stage, with the loops that hold nothing else."""
        loops = takewhile(lambda each: isinstance(each, ir.For), reversed(self.route(block)[:-1]))
        return {[block.stmt, *loops][-1]: ir.sequence()}

    def check_not_output(self, block: BlockCursor, buffer: ir.Buffer) -> None:
        if not self.is_local(buffer):
            raise ScheduleError(
                f"{block} is an output block: `{buffer.name}` is needed outside its scope", block.stmt
            )

    def check_plain_flow(self, reads: Iterable[ir.Buffer], writes: Iterable[ir.Buffer]) -> None:
        """Only stages write `reads` or touch `writes`, each by its one name, and none can be jumped over."""
        for stmt in inner_statements(self.body):
            if isinstance(stmt, ir.Return | ir.Break | ir.Continue):
                raise ScheduleError(
                    f"a `{type(stmt).__name__.lower()}` may skip the blocks of this scope", stmt
                )
        outside = edit(self.body, dict.fromkeys(self._footprints, ir.sequence()))
        loose = [each for each in collect_accesses(outside) if not isinstance(each.node, ir.AllocConst)]
        writes, aliased = list(writes), self._aliased()
        for buffer in (*reads, *writes):
            if buffer in aliased:
                view = aliased[buffer]
                raise ScheduleError(
                    f"the memory of `{buffer.name}` has two names, through `{view.name}`", view
                )
            for access in (each for each in loose if each.buffer is buffer):
                if access.may_write or (access.may_read and buffer in writes):
                    raise ScheduleError(f"`{buffer.name}` is {access.kind.value} outside any block", access)

    def _aliased(self) -> dict[ir.Var, ir.Var]:
        """Each of several names in use here for memory that is written here, and a view that is another."""
        owners, used = storage_owners(self.root.function.body), variables_in(self.body)
        matched = {each.buffer for stage in self.stages for each in ir.find(stage.stmt, ir.MatchBuffer)}
        writes = (each for each in collect_accesses(self.body, owners=owners) if each.may_write)
        written = {each.storage for each in writes if not isinstance(each.node, ir.AllocConst)}
        names: dict[ir.Var, list[ir.Var]] = {}
        for view, owner in owners.items():
            if view in used and view not in matched and owner in written:
                names.setdefault(owner, [owner] * (owner in used)).append(view)
        return {name: group[-1] for group in names.values() if len(group) > 1 for name in group}

    def check_movable(self, block: BlockCursor) -> None:
        """Each instance has results of its own, which depend on its axes and not on where it stands."""
        self.check_plain_flow(*self._footprints[block.stmt])
        if (var := self._hidden_operand(block)) is not None:
            raise ScheduleError(f"{block} uses `{var.name}`, which is not one of its axes", block.stmt)
        check_independent(block)

    def _hidden_operand(self, block: BlockCursor) -> ir.Var | None:
        unbound = block.stmt.replace(
            predicate=None, axes=[each.replace(value=None) for each in block.stmt.axes]
        )
        return next((var for var in free_vars(unbound) if var in self.hidden), None)

    def check_inputs_kept(
        self, block: BlockCursor, function: ir.PrimFunc, places: Sequence[ir.Block]
    ) -> None:
        """What `block` reads is still the same at `places`, the later blocks of `function` that take over."""
        for buffer in self._footprints[block.stmt].reads:
            for writer in (each for each in self.writers(buffer) if each.stmt is not block.stmt):
                if self.is_final(buffer, writer, block):
                    continue
                is_later = self.precedes(block, writer) and not find_carried(buffer, block, writer)
                moved = ((relocate(function, each), relocate(function, writer.stmt)) for each in places)
                if not (is_later and all(_reads_before_write(buffer, *pair) for pair in moved)):
                    raise ScheduleError(
                        f"{writer} may overwrite `{buffer.name}` between {block}, which reads it, "
                        "and the place where it would be read",
                        writer.stmt,
                    )

    def is_final(self, buffer: ir.Buffer, writer: BlockCursor, reader: BlockCursor) -> bool:
        """Whether `writer` never gives another value to an element that `reader` has read."""
        if not self.precedes(writer, reader):
            return False
        shared = shared_loops(writer, reader)
        return (
            not shared
            or self._has_one_value(buffer, writer, shared)
            or not find_carried(buffer, writer, reader)
        )

    def _has_one_value(self, buffer: ir.Buffer, writer: BlockCursor, loops: Sequence[LoopCursor]) -> bool:
        """Whether an element that several iterations of `loops` compute comes out the same each time."""
        if not self.is_local(buffer) or self._hidden_operand(writer) or _find_collision(writer):
            return False
        if writer.stmt.init is None:
            is_repeatable = is_complete_block(writer)
        else:
            is_inside = len(reducing_loops(writer)) + len(loops) <= len(writer.loops)
            is_repeatable = is_inside and is_reduction_block(writer) and reduces_whole_domain(writer)
        inputs = [each for each in self._footprints[writer.stmt].reads if each is not buffer]
        self.check_plain_flow(inputs, ())
        return is_repeatable and all(
            self.is_final(each, source, writer)
            for each in inputs
            for source in self.writers(each)
            if source.stmt is not writer.stmt
        )


def edit(body: ir.Stmt, changes: Mapping[ir.Stmt, ir.Stmt]) -> ir.Stmt:
    return ir.rewrite(body, replacing=changes, enter=is_statement)


def relocate(function: ir.PrimFunc, block: ir.Block) -> BlockCursor:
    cursor = locate(function, block.identity)
    assert isinstance(cursor, BlockCursor)
    return cursor


def shared_loops(a: AnyCursor, b: AnyCursor) -> list[LoopCursor]:
    return [mine for mine, theirs in zip(a.loops, b.loops, strict=False) if mine.stmt is theirs.stmt]


def variables_of(loops: Iterable[LoopCursor]) -> list[ir.Var]:
    return [each.stmt.var for each in loops]


def find_carried(buffer: ir.Buffer, a: BlockCursor, b: BlockCursor, skip: int = 0) -> Dependence | None:
    """A dependence through `buffer` across the loops around both blocks, but for the first `skip`."""
    loops = shared_loops(a, b)[skip:]
    varying = [each.stmt.var for each in loops if trip_count(each.stmt) != 1]
    return find_across(varying, loops[-1].stmt.body, a.facts, [buffer]) if varying else None


def find_across(
    variables: Sequence[ir.Var], body: ir.Stmt, facts: Facts, buffers: Collection[ir.Buffer]
) -> Dependence | None:
    return find_dependence_across(variables, body, facts, ignore=variables_in(body).difference(buffers))


def _reads_before_write(buffer: ir.Buffer, reader: BlockCursor, writer: BlockCursor) -> bool:
    if reader.stmt is writer.stmt:
        is_first = reader.stmt.init is None and isinstance(reader.stmt.body, ir.BufferStore)
    else:
        is_first = BlockScope(reader).precedes(reader, writer)
    return is_first and not find_carried(buffer, reader, writer)


def check_independent(block: BlockCursor) -> None:
    if found := _find_collision(block):
        raise ScheduleError(f"the order of the instances of {block} matters: {found}", found.sink.node)


def _find_collision(block: BlockCursor) -> Dependence | None:
    """A dependence between instances that differ in a spatial axis."""
    instance, facts = one_instance(block)
    spatial = axes_of(block.stmt, ir.AxisKind.SPATIAL)
    varying = [
        each.var
        for each in spatial
        if facts.difference(0 if each.domain.stop is None else each.domain.stop, each.domain.start) != 1
    ]
    return find_across(varying, instance, facts, footprint(block.stmt).writes)


def bound_variables(block: ir.Block, kind: ir.AxisKind) -> set[ir.Var]:
    """The variables that its axes of one kind are bound to."""
    values = (axis.value for axis in axes_of(block, kind))
    return {var for value in values if value is not None for var in variables_in(value)}


def reducing_loops(block: BlockCursor) -> list[LoopCursor]:
    """The outermost loop that a reduce axis uses, and all the loops within it."""
    used, loops = bound_variables(block.stmt, ir.AxisKind.REDUCE), block.loops
    return loops[next((at for at, each in enumerate(loops) if each.stmt.var in used), len(loops)) :]


def facts_with_terms(block: BlockCursor) -> Facts:
    """Its facts, if no axis whose extent is a symbolic size is empty."""
    facts, counters = block.facts, set(variables_of(block.loops))
    for axis in block.stmt.axes:
        if axis.domain.stop is not None and counters.isdisjoint(variables_in(axis.domain)):
            facts = facts.assuming(build.lt(axis.domain.start, axis.domain.stop))
    return facts


def runs_once(block: BlockCursor, loops: Sequence[LoopCursor]) -> bool:
    """Whether `loops`, the innermost around `block`, repeat no instance and count each axis upward."""
    own = set(variables_of(loops))
    parts = list(conjuncts(build.or_true(block.stmt.predicate)))
    outer = set(variables_of(block.loops)) - own
    # With fewer conditions there are more instances, so any choice of them is a proof.
    choices = [parts, [each for each in parts if outer.isdisjoint(variables_in(each))], []]
    maps = (IteratorMap([each.stmt for each in loops], block.facts, build.all_of(each)) for each in choices)
    is_in_while = any(isinstance(each, ir.While) for each in block.ancestors)
    return not is_in_while and any(each.box(bindings_of(block.stmt)) is not None for each in maps)


def reduces_once(block: BlockCursor, skip: int = 0) -> bool:
    """Whether no term of a reduction is repeated within one iteration of its first `skip` loops."""
    loops = block.loops
    outermost = max(skip, len(loops) - len(reducing_loops(block)))
    return any(runs_once(block, loops[start:]) for start in range(outermost, skip - 1, -1))


def reduces_whole_domain(block: BlockCursor) -> bool:
    """Whether each result of a reduction, each time that it is computed, has each of its terms once."""
    sweep, stmt = instances(block), block.stmt
    reduced, spatial = (bound_variables(stmt, kind) for kind in (ir.AxisKind.REDUCE, ir.AxisKind.SPATIAL))
    if not reduces_once(block):
        return False
    if reduced & spatial:  # A loop is fused from both kinds.
        return contains(sweep.inner_box(()), domain_box(stmt, block.facts), block.facts)
    chosen = [at for at, axis in enumerate(stmt.axes) if axis.kind is ir.AxisKind.REDUCE]
    terms = sweep._replace(
        indices=[sweep.indices[at] for at in chosen],
        limits=[sweep.limits[at] for at in chosen],
        guards=[each for each in sweep.guards if each is None or reduced & variables_in(each)],
    )
    others = [loop.var for loop in sweep.loops if loop.var not in reduced]
    return contains(terms.inner_box(others), terms.limits, block.facts) and contains(
        terms.limits, terms._replace(limits=terms.reach(others)).outer_box(others), block.facts
    )
