"""The accesses of one function, indexed in the ways that the warnings ask about them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ALLOCATE, READ, WRITE, Access, Box, collect_accesses
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, is_index
from tvmscript_tx.analysis.paths import Guard, Path, entry_facts, operands_of
from tvmscript_tx.analysis.pointers import storage_owners
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import child_statements, distinct_nodes, is_call, own_jumps, trip_count
from tvmscript_tx.analysis.scalars import promote_to_bindings
from tvmscript_tx.diagnostics import NOWHERE, Span
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.tir_extras import ScopeIds
from tvmscript_tx.ir.traversal import children

Sources = frozenset[ir.Var]
"""What a value is computed from, through any bindings: loops' variables, axes, storages and arguments."""
Control = ir.For | ir.While | Guard

_MOST_SITES = 200  # Of one storage, for the warnings that compare them in pairs.

OPAQUE = ir.Var("opaque")
"""The source of what a call gives, if that may differ from one call to the next."""


class Scope(NamedTuple):
    """A path without its bindings."""

    nest: tuple[Control, ...] = ()
    loops: tuple[ir.For, ...] = ()
    axes: tuple[ir.BlockAxis, ...] = ()
    init_of: ir.Block | None = None


class Site:
    """A load or a store, with its place among the others."""

    def __init__(self, survey: Survey, access: Access, position: int) -> None:
        self.survey, self.access, self.position = survey, access, position
        self.node, self.path, self.storage = access.element, access.path, access.storage
        self.nest, self.loops, self.axes, self.init_of = survey.scope_of(access.path)
        self.is_store = access.kind is WRITE
        self.span = access.span or survey.function.span or NOWHERE

    @property
    def value(self) -> ir.Expr:
        assert isinstance(self.node, ir.BufferStore)
        return self.node.value

    @cached_property
    def region(self) -> ir.BufferRegion:
        return self.access.region

    @cached_property
    def indices(self) -> tuple[ir.Expr, ...] | None:
        """Those of its one element in `region.buffer`; None for a vector or an unsigned index."""
        indices = self.node.indices
        if not all(map(is_index, indices)):
            return None
        is_matched = self.node.buffer in self.access.matches
        return tuple(axis.start for axis in self.region.region) if is_matched else indices

    @cached_property
    def box(self) -> Box | None:
        """What it touches of `region.buffer`, unless an index is of an unsigned or narrow dtype."""
        return self.region.region if all(is_index(each.start) for each in self.region.region) else None

    @cached_property
    def element(self) -> tuple[Polynomial, ...] | None:
        """`indices` in normal form, unless one is read from memory."""
        if self.indices is None:
            return None
        element = tuple(map(self.path.facts.polynomial, self.indices))
        return element if all(each.is_transparent for each in element) else None

    @cached_property
    def index_sources(self) -> Sources:
        return self.survey.sources(*self.node.indices) | self.survey.placement(self.node.buffer)

    @cached_property
    def value_sources(self) -> Sources:
        return self.survey.sources(self.value)

    @cached_property
    def outliving_loops(self) -> tuple[ir.For, ...]:
        """The loops around it from one iteration of which its storage lasts to the next."""
        allocation = self.survey.allocations.get(self.storage)
        return self.loops[len(self.survey.scope_of(allocation.path).loops) :] if allocation else self.loops

    @cached_property
    def own_loads(self) -> list[Site]:
        """The loads of its own storage that a store makes."""
        return [each for each in self.survey.operands(self) if each.storage is self.storage]

    @cached_property
    def accumulator(self) -> Site | None:
        """The load with which a store always reads the element that it replaces."""
        loads = (each for each in self.own_loads if len(each.nest) == len(self.nest))
        return next((each for each in loads if self.is_same_element(each)), None)

    def is_same_element(self, other: Site) -> bool:
        """True only if the two are sure to be one element while the loops around both stand still."""
        mine, theirs = self.node, other.node
        if mine.buffer is theirs.buffer and all(map(is_same, mine.indices, theirs.indices)):
            return True
        return self.element is not None and self.element == other.element and self.is_comparable(other)

    def is_other_element(self, other: Site) -> bool:
        """True only if the two indices are different functions of the loops."""
        if self.element is None or other.element is None:
            return False
        return self.element != other.element and self.is_comparable(other)

    def is_comparable(self, other: Site) -> bool:
        return self.region.buffer is other.region.buffer

    def inside(self, loop: ir.For) -> tuple[Control, ...]:
        """The loops and conditions between `loop` and it."""
        return self.nest[self.nest.index(loop) + 1 :]

    def shared_nest(self, other: Site) -> list[Control]:
        return [mine for mine, theirs in zip(self.nest, other.nest, strict=False) if mine is theirs]

    def may_repeat(self, loop: ir.For) -> bool:
        """Whether `loop`, which is around it, may run more than once."""
        if (count := trip_count(loop)) is not None:
            return count > 1
        facts = self.path.facts
        distance = facts.polynomial(loop.stop) - facts.polynomial(loop.start)
        return loop.step is not None or not facts.known.is_non_negative(-distance + 1)

    def is_limited_by(self, loop: ir.For) -> bool:
        """Whether a condition around it, or an inner loop's range, depends on `loop`."""
        nest = (each for each in self.inside(loop) if not is_init_guard(each))
        return loop.var in self.survey.control_sources(nest)

    @cached_property
    def filling_loops(self) -> list[ir.For] | None:
        """The loops in which it takes each element of its buffer in turn, if it plainly does."""
        survey, loops = self.survey, []
        for index, size in zip(self.node.indices, self.node.buffer.shape, strict=True):
            if build.constant(size) != 1:
                loop = survey.loop_of(index)
                if (
                    loop is None
                    or loop in loops
                    or loop not in self.outliving_loops
                    or not survey.runs_over(loop, size)
                ):
                    return None
                loops.append(loop)
        return loops if self.node.buffer is self.storage and self.node.predicate is None else None

    def __str__(self) -> str:
        buffer, indices = self.node.buffer, self.node.indices
        is_scalar = not indices and buffer.ty.scope == "local"
        return buffer.name if is_scalar else spell(ir.BufferLoad(buffer, indices))


class Survey:
    def __init__(self, function: ir.PrimFunc) -> None:
        self.function, self.body = function, promote_to_bindings(function.body)
        self.facts = entry_facts(function, SIZE_FACTS)
        self.accesses = collect_accesses(self.body, self.facts, once=True)
        self.block_of: dict[ir.Stmt | None, ir.Block | None] = dict(_statements(self.body))
        """Every statement in order, with the innermost block around it."""
        self.blocks = [each for each in self.block_of if isinstance(each, ir.Block)]
        self.axes = {axis.var: axis for block in self.blocks for axis in block.axes}
        self.loops: dict[ir.Var, ir.For] = {}
        self.values: dict[ir.Var, ir.Expr] = {}
        """Of the bindings and the axes."""
        self._owners = storage_owners(self.body)
        self._sources: dict[ir.Var, Sources] = {}
        self._scopes: dict[Path, Scope] = {}
        self._written: dict[ir.For, Sources] = {}
        self._may_end_early: dict[ir.For, bool] = {}
        self.allocations: dict[ir.Var, Access] = {}
        self.exposed: set[ir.Var] = set()
        """The storages that a call or a pointer may reach."""
        self.sites: list[Site] = []
        self.by_storage: dict[ir.Var, list[Site]] = defaultdict(list)
        self.by_loop: dict[ir.For, list[Site]] = defaultdict(list)
        self.by_axis: dict[ir.BlockAxis, list[Site]] = defaultdict(list)
        for access in self.accesses:
            self._record(access)
        self.stores = [each for each in self.sites if each.is_store]
        self.store_of = {each.node: each for each in self.stores}

    def _record(self, access: Access) -> None:
        if access.kind in (READ, WRITE) and isinstance(access.node, ir.BufferLoad | ir.BufferStore):
            self.sites.append(site := Site(self, access, len(self.sites)))
            self.by_storage[site.storage].append(site)
            for loop in site.loops:
                self.by_loop[loop].append(site)
            for axis in site.axes:
                self.by_axis[axis].append(site)
        elif access.kind is ALLOCATE:
            self.allocations[access.storage] = access
        elif access.may_write:
            self.exposed.add(access.storage)

    def scope_of(self, path: Path) -> Scope:
        pending = []
        while path not in self._scopes and path.parent is not None:
            pending.append(path)
            path = path.parent
        scope = self._scopes.get(path, Scope())
        for path in reversed(pending):
            scope = self._scopes[path] = self._enter(scope, path)
        return scope

    def _enter(self, scope: Scope, path: Path) -> Scope:
        step, (nest, loops, axes, init_of) = path.step, scope
        if isinstance(step, ir.For):
            self.loops[step.var] = step
            self._sources[step.var] = self.sources(*operands_of(step)) | {step.var}
            return Scope((*nest, step), (*loops, step), axes, init_of)
        if not isinstance(step, ir.Bind):
            return Scope((*nest, step), loops, axes, getattr(step, "init_of", None) or init_of)
        self.values[step.var], self._sources[step.var] = step.value, self.sources(step.value)
        if (axis := self.axes.get(step.var)) is None:
            return scope
        self._sources[step.var] |= {step.var}
        return Scope(nest, loops, (*axes, axis), init_of)

    def sources(self, *values: ir.Node | None) -> Sources:
        found: set[ir.Var] = set()
        is_plain = all(type(each) is ir.Var or type(each) is ir.IntImm for each in values)
        for node in values if is_plain else distinct_nodes(*values):
            if isinstance(node, ir.Buffer):
                found |= {self._owners.get(node, node), *self.placement(node)}
            elif isinstance(node, ir.Var):
                found.update(self._sources.get(node, (node,)))
            elif isinstance(node, ir.Call) and not _is_pure_call(node):
                found.add(OPAQUE)
        return frozenset(found)

    def placement(self, buffer: ir.Buffer) -> Sources:
        """What decides which part of its storage a view is."""
        if buffer not in self._owners:
            return frozenset()
        if buffer not in self._sources:
            self._sources[buffer] = self.sources(*self._view_operands[buffer]) - {self._owners[buffer]}
        return self._sources[buffer]

    @cached_property
    def _view_operands(self) -> dict[ir.Buffer, Sequence[ir.Node]]:
        declared = (each for each in self.block_of if isinstance(each, ir.DeclBuffer))
        matched = (each for block in self.blocks for each in block.match_buffers)
        return {
            **{each.buffer: [each.data, *children(each.buffer.ty)] for each in declared},
            **{each.buffer: [each.source] for each in matched},
        }

    def operands(self, store: Site) -> list[Site]:
        """The loads of the statement that `store` is."""
        first = store.position
        while first and self.sites[first - 1].access.statement is store.node:
            first -= 1
        return self.sites[first : store.position]

    @cached_property
    def plain(self) -> dict[ir.Var, list[Site]]:
        """The storages whose every use is a load or a store through one buffer, which stays in its place."""
        return {
            storage: sites
            for storage, sites in self.by_storage.items()
            if storage not in self.exposed
            and len(sites) <= _MOST_SITES
            and self._is_one_buffer(storage, sites)
        }

    def _is_one_buffer(self, storage: ir.Var, sites: Sequence[Site]) -> bool:
        if all(each.node.buffer is storage for each in sites):
            return True
        buffer, *others = {each.region.buffer for each in sites}
        return not others and not self.placement(buffer)

    @cached_property
    def inputs(self) -> set[ir.Var]:
        """The parameters that nothing changes."""
        return set(self.function.params) - self.exposed - {each.storage for each in self.stores}

    @cached_property
    def has_thread_numbers(self) -> bool:
        """Whether it runs on threads that no loop stands for."""
        return any(isinstance(each, ScopeIds) for each in self.block_of)

    def varying(self, loop: ir.For) -> Sources:
        """The sources that may differ between the iterations of `loop`."""
        if loop not in self._written:
            stored = {each.storage for each in self.by_loop[loop] if each.is_store}
            self._written[loop] = frozenset({loop.var, OPAQUE, *stored, *self.exposed})
        return self._written[loop]

    def control_sources(self, nest: Iterable[Control]) -> Sources:
        """What decides whether, and how often, the code inside `nest` runs."""
        found: set[ir.Var] = set()
        for step in nest:
            is_unknown = isinstance(step, ir.While) or not (operands := operands_of(step))
            found |= {OPAQUE} if is_unknown else self.sources(*operands)
        return frozenset(found)

    def tests_data(self, nest: Iterable[Control]) -> bool:
        """Whether a condition in `nest` reads memory."""
        guards = (each for each in nest if isinstance(each, Guard))
        return any(each in self.by_storage for each in self.control_sources(guards))

    def may_end_early(self, loop: ir.For) -> bool:
        """Whether something in `loop` may skip the rest of an iteration."""
        if loop not in self._may_end_early:
            self._may_end_early[loop] = self.has_jumps and (
                bool(own_jumps(loop.body)) or any(_is_exit(stmt) for stmt, _ in _statements(loop.body))
            )
        return self._may_end_early[loop]

    @cached_property
    def has_jumps(self) -> bool:
        return any(_is_exit(each) or isinstance(each, ir.Break | ir.Continue) for each in self.block_of)

    def loop_of(self, index: ir.Expr) -> ir.For | None:
        """The loop whose variable `index` is, by that name or by an axis's."""
        while isinstance(index, ir.Var) and index in self.values:
            index = self.values[index]
        return self.loops.get(index) if isinstance(index, ir.Var) else None

    def runs_over(self, loop: ir.For | None, size: ir.Expr) -> bool:
        """Whether `loop` is `range(size)`."""
        if loop is None or loop.step is not None or build.constant(loop.start) != 0:
            return False
        if isinstance(size, ir.IntImm) and isinstance(loop.stop, ir.IntImm):
            return size.value == loop.stop.value
        return self.facts.equal(loop.stop, size)

    def is_triangular(self, loop: ir.For) -> bool:
        """Whether its range depends on another loop, or on data."""
        return any(
            each in self.loops or each in self.by_storage for each in self.sources(loop.start, loop.stop)
        )

    def name_at(self, loop: ir.For, site: Site) -> str:
        """What the code at `site` calls the variable of `loop`."""
        axes = (axis.var for axis in reversed(site.axes) if self.loop_of(axis.var) is loop)
        return next(axes, loop.var).name


def _statements(root: ir.Stmt) -> Iterator[tuple[ir.Stmt, ir.Block | None]]:
    stack: list[tuple[ir.Stmt, ir.Block | None]] = [(root, None)]
    while stack:
        stmt, block = stack.pop()
        yield stmt, block
        if isinstance(stmt, ir.Block):
            stack += [(each, stmt) for each in (stmt.body, stmt.init) if each is not None]
        elif isinstance(stmt, ir.For):
            stack.append((stmt.body, block))
        elif not isinstance(stmt, ir.BufferStore):
            stack += [(each, block) for each in reversed(child_statements(stmt))]


def _is_exit(stmt: ir.Stmt | None) -> bool:
    if isinstance(stmt, ir.Evaluate):
        return is_call(stmt.value, intrinsics.THREAD_RETURN)
    return isinstance(stmt, ir.Return | ir.Assert)


def _is_pure_call(call: ir.Call) -> bool:
    return isinstance(call.op, ir.Op) and call.op.definition.effect is ir.Effect.PURE


def is_same(a: ir.Expr, b: ir.Expr) -> bool:
    """Whether they are written alike."""
    return a is b or (type(a) is type(b) is not ir.Var and structural_equal(a, b))


def is_init_guard(step: Control) -> bool:
    return isinstance(step, Guard) and step.init_of is not None


def is_thread(loop: ir.For) -> bool:
    return loop.kind is ir.ForKind.THREAD_BINDING


def is_discarded(var: ir.Var) -> bool:
    """Whether its name says, as Python's custom has it, that it is not meant to be used."""
    return var.name[:1] in ("_", "")


def spell(value: ir.Expr) -> str:
    """An expression for a message, with its integers bare."""
    return re.sub(r"T\.int64\((-?\d+)\)", r"\1", repr(value))


def span_of(node: ir.Node, site: Site) -> Span:
    """Where `node` is, or else the access that shows what is wrong with it."""
    return node.span or site.span
