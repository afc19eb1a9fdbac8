"""What is the same on every call, and the work on it that is done ahead.

That work becomes top-level statements of the function, which fill top-level buffers of static size. So the
function is right as it stands, and `LiftWeightWork` can move them out of it.
"""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.analysis.accesses import is_in_bounds, loads_and_stores
from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.paths import entry_facts
from tvmscript_tx.analysis.queries import inner_statements, may_fail
from tvmscript_tx.ir import build
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.function import WEIGHTS, PrimFunc
from tvmscript_tx.ir.traversal import find, free_vars, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.memory import Memory
from tvmscript_tx.tir.autoschedule.stage import Axis, assume_ranges


def has_static_shape(buffer: Buffer) -> bool:
    return all(build.constant(size) is not None for size in buffer.shape)


class Weights:
    """The weights of one function."""

    def __init__(self, function: PrimFunc, memory: Memory) -> None:
        self._memory, self._facts = memory, entry_facts(function)
        self._constants: dict[Buffer, s.AllocConst] = {}
        self._steps: list[tuple[tuple[Buffer, ...], s.Stmt]] = []
        self.storages: set[Buffer] = set()
        """The parameters that `tx.weights` names, the function's constants, and what is made of them."""
        positions = function.attrs.get(WEIGHTS)
        if not isinstance(positions, tuple):
            return
        named = {build.constant(each) for each in positions}
        params = [each for at, each in enumerate(function.params) if at in named and isinstance(each, Buffer)]
        stmts = inner_statements(function.body)
        self._constants = {each.buffer: each for each in stmts if isinstance(each, s.AllocConst)}
        self.storages = {*filter(has_static_shape, params), *self._constants}
        self.storages -= memory.written_storage(function.body)

    def determine(self, value: Expr, axes: Iterable[Axis], also: Iterable[Buffer] = ()) -> bool:
        """Whether `value` reads weights, and can be computed from them alone at every point of `axes`.

        Axes that it does not use may have any length. The storages in `also` count as weights.
        """
        memory, loads = self._memory, list(find(value, BufferLoad)) if self.storages else []
        if not loads or not ({memory.storage(each.buffer) for each in loads} - self.storages) <= set(also):
            return False
        static = [axis for axis in axes if axis.size is not None]
        known = {*(axis.var for axis in static), *(each.buffer for each in loads)}
        if not known.issuperset(free_vars(value)) or may_fail(value) or has_effect(value):
            return False
        if not all(memory.is_plain(each.buffer) and memory.fits(each.buffer, self._facts) for each in loads):
            return False
        accesses = loads_and_stores(value, assume_ranges(self._facts, static))
        return all(is_in_bounds(each.element, each.path.facts) for each in accesses)

    def compute_ahead(self, buffers: Iterable[Buffer], nest: s.Stmt) -> None:
        """Has `nest` fill the new, static `buffers` from weights, before the function does anything else."""
        buffers, storage = tuple(buffers), self._memory.storage
        self.storages.update(buffers)
        free = [each for each in free_vars(nest) if isinstance(each, Buffer)]
        owners = dict.fromkeys(map(storage, free))
        tables = [self._constants[each] for each in owners if each in self._constants]
        views = [s.DeclBuffer(BufferData(storage(each)), each) for each in free if storage(each) is not each]
        whole = with_fresh_definitions(s.sequence(*tables, *views, nest))
        self._steps.append((buffers, s.AttrStmt(0, s.GENERATED, build.as_expr(1), whole)))

    def prepend_to(self, body: s.Stmt) -> s.Stmt:
        """`body`, after the work on weights whose results it uses."""
        needed, kept = set(find(body, Buffer)) if self._steps else set(), [body]
        for buffers, nest in reversed(self._steps):
            if not needed.isdisjoint(buffers):
                needed.update(find(nest, Buffer))
                kept += [nest, *map(s.AllocBuffer, buffers)]
        return s.sequence(*reversed(kept))
