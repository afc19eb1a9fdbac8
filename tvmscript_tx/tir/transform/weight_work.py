"""Divides one function's body into the work that depends on weights alone, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.queries import is_plain_block, is_statement
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.traversal import defined_by
from tvmscript_tx.tir.transform.binder.effects import find_pointees, find_views, find_written_pointers
from tvmscript_tx.tir.transform.intrinsics import FAIL

_DEFINITIONS = (ir.AllocBuffer, ir.AllocConst, ir.DeclBuffer, ir.Bind)


class Effects(NamedTuple):
    """What a statement, or a whole function, does."""

    uses: set[ir.Var]
    """The variables from outside it, with the buffers that the views among them lie in."""
    writes: set[ir.Var]
    """The parameters and allocations among those that it may change."""
    is_movable: bool
    """Whether it does nothing else, but perhaps to raise an error."""


class EffectFinder:
    """Keeps what it learns of each callee, so a module is walked once however many calls it has."""

    def __init__(self, module: ir.IRModule) -> None:
        self.module = module
        self._functions: dict[ir.PrimFunc, Effects] = {}

    def of_function(self, function: ir.PrimFunc) -> Effects:
        if function not in self._functions:
            params = set(function.params)
            self._functions[function] = Effects(params, params, False)  # What a recursive call assumes.
            self._functions[function] = self.of_statement(function.body, {})
        return self._functions[function]

    def of_statement(self, stmt: ir.Stmt, bases: dict[ir.Var, list[ir.Var]]) -> Effects:
        """`bases` has what each view or pointer is derived from, and gains those that `stmt` defines."""
        used: set[ir.Var] = set()
        defined: set[ir.Var] = set()
        written: list[ir.Expr] = []
        is_movable = True
        for node in ir.walk(stmt):
            if isinstance(node, ir.Var):
                used.add(node)
            elif node.BINDERS or isinstance(node, ir.MatchBuffer):
                defined.update(defined_by(node))
                for (_, view), pointer in find_views(self.module, "", node):
                    bases[view] = list(find_pointees(pointer))
                    defined.add(view)
            elif isinstance(node, ir.Call) and isinstance(node.op, ir.GlobalVar):
                callee = self.module.functions.get(node.op.name)
                if isinstance(callee, ir.PrimFunc) and len(callee.params) == len(node.args):
                    effects = self.of_function(callee)
                    pairs = zip(callee.params, node.args, strict=True)
                    written += (argument for param, argument in pairs if param in effects.writes)
                    is_movable &= effects.is_movable
                else:
                    written, is_movable = [*written, *node.args], False
            elif isinstance(node, ir.BufferStore | ir.Call | ir.Return):
                written += find_written_pointers(node)
                is_movable &= _is_self_contained(node)
        targets = _add_bases((var for pointer in written for var in find_pointees(pointer)), bases)
        writes = {var for var in targets - defined if var not in bases}
        return Effects(_add_bases(used, bases) - defined, writes, is_movable)


def _is_self_contained(node: ir.BufferStore | ir.Call | ir.Return) -> bool:
    """An address that is stored, or made a number, would differ in the process that reads the result."""
    if isinstance(node, ir.BufferStore):
        return node.value.dtype.kind != "handle"
    if isinstance(node, ir.Return) or not isinstance(node.op, ir.Op):
        return False
    if node.op is intrinsics.REINTERPRET:
        return "handle" not in (node.dtype.kind, node.args[0].dtype.kind)
    if node.op in (intrinsics.CALL_EXTERN, intrinsics.CALL_PURE_EXTERN):
        return False
    return node.op.definition.effect is not ir.Effect.OPAQUE or node.op in (intrinsics.PREFETCH, FAIL)


def _add_bases(views: Iterable[ir.Var], bases: Mapping[ir.Var, list[ir.Var]]) -> set[ir.Var]:
    found = set(views)
    pending = [var for var in found if var in bases]
    while pending:
        new = set(bases.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def is_static(buffer: ir.Buffer) -> bool:
    sizes = map(build.constant, buffer.shape)
    return is_compact(buffer) and all(size is not None and size >= 0 for size in sizes)


class Division(NamedTuple):
    """`results` are the buffers that `ahead` fills for `rest`. Neither body allocates them."""

    ahead: ir.Stmt
    rest: ir.Stmt
    results: list[ir.Buffer]
    used_ahead: set[ir.Var]
    used_by_rest: set[ir.Var]


def divide_body(
    body: ir.Stmt, weights: Collection[ir.Var], finder: EffectFinder, *, enters_branches: bool = False
) -> Division:
    """The body as two, which compute the same if the first has run at any time before the second.

    With `enters_branches`, so is each side of a top-level `if`, which must then be safe to start in any case.
    """
    branches: dict[ir.Stmt, Division] = {}
    for stmt in ir.statements(body) if enters_branches else ():
        if isinstance(stmt, ir.IfThenElse) and stmt.else_case is not None:
            branches |= {each: _divide(each, weights, finder) for each in (stmt.then_case, stmt.else_case)}
    if not branches:
        return _divide(body, weights, finder)
    # A branch sees as constant only the weights themselves, and what it makes of them in its own buffers.
    outer = _divide(
        ir.rewrite(body, replacing={old: new.rest for old, new in branches.items()}, enter=is_statement),
        weights,
        finder,
    )
    parts = [outer, *branches.values()]
    return outer._replace(
        ahead=ir.sequence(*(each.ahead for each in parts)),
        results=[result for each in parts for result in each.results],
        used_ahead={var for each in parts for var in each.used_ahead},
    )


def _divide(body: ir.Stmt, weights: Collection[ir.Var], finder: EffectFinder) -> Division:
    bases: dict[ir.Var, list[ir.Var]] = {}
    steps = {stmt: finder.of_statement(stmt, bases) for stmt in _top_level(body)}
    allocated = list(_allocations(body))
    moved, shared, derived = _classify(steps, set(weights), [*filter(is_static, allocated)])

    optional = {stmt for stmt in shared if steps[stmt].writes or isinstance(stmt, _DEFINITIONS)}
    # The other shared statements are checks, which may guard what moves.
    ahead, used_ahead = _select_needed(steps, moved and moved | (shared - optional), optional)
    rest, used_by_rest = _select_needed(steps, steps.keys() - moved - optional, optional)
    results = [each for each in allocated if each in derived and each in used_by_rest]
    return Division(
        _project(body, ahead, used_ahead, set(results)),
        _project(body, rest, used_by_rest, set(results)),
        results,
        used_ahead,
        used_by_rest,
    )


def _is_container(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Block) and is_plain_block(stmt)


def _top_level(body: ir.Stmt) -> Iterator[ir.Stmt]:
    for stmt in ir.statements(body):
        yield from _top_level(stmt.body) if isinstance(stmt, ir.Block) and _is_container(stmt) else [stmt]


def _allocations(body: ir.Stmt) -> Iterator[ir.Buffer]:
    for stmt in ir.statements(body):
        if isinstance(stmt, ir.AllocBuffer):
            yield stmt.buffer
        elif isinstance(stmt, ir.Block) and _is_container(stmt):
            yield from (*stmt.alloc_buffers, *_allocations(stmt.body))


def _defined(stmt: ir.Stmt) -> set[ir.Var]:
    return set(defined_by(stmt)) if isinstance(stmt, _DEFINITIONS) else set()


def _classify(
    steps: Mapping[ir.Stmt, Effects], weights: Collection[ir.Var], allocated: Collection[ir.Var]
) -> tuple[set[ir.Stmt], set[ir.Stmt], set[ir.Var]]:
    """The statements that move, those that either part may repeat, and the buffers made from weights."""
    last_write = {var: position for position, each in enumerate(steps.values()) for var in each.writes}
    constant = {*weights, *allocated}
    constant.update(var for stmt in steps if not isinstance(stmt, ir.AllocBuffer) for var in _defined(stmt))

    def is_constant(effects: Effects) -> bool:
        return effects.is_movable and effects.uses <= constant

    size = -1
    while size != len(constant):
        size = len(constant)
        for position, (stmt, effects) in enumerate(steps.items()):
            if not is_constant(effects):
                constant -= effects.writes | _defined(stmt)
            constant -= {var for var in effects.writes if var in weights}
            # What stays behind must see only final contents. A view reads nothing when it is declared.
            stays = isinstance(stmt, ir.Bind) or not is_constant(effects)
            if stays and not (isinstance(stmt, ir.DeclBuffer) and isinstance(stmt.data, ir.BufferData)):
                constant -= {var for var in effects.uses if last_write.get(var, -1) > position}

    candidates = {stmt: effects for stmt, effects in steps.items() if is_constant(effects)}
    derived, size = constant.intersection(weights), -1
    while size != len(derived):
        size = len(derived)
        for stmt, effects in candidates.items():
            if not effects.uses.isdisjoint(derived):
                derived |= effects.writes | _defined(stmt)
    moved = {
        stmt
        for stmt, effects in candidates.items()
        if not isinstance(stmt, _DEFINITIONS) and not effects.uses.isdisjoint(derived)
    }
    return moved, candidates.keys() - moved, derived


def _select_needed(
    steps: Mapping[ir.Stmt, Effects], required: Collection[ir.Stmt], optional: Collection[ir.Stmt]
) -> tuple[set[ir.Stmt], set[ir.Var]]:
    """`required` with the `optional` statements that they depend on, and the variables that all those use."""
    kept: set[ir.Stmt] = set()
    used: set[ir.Var] = set()
    for stmt, effects in reversed(list(steps.items())):
        if stmt in required or (stmt in optional and not used.isdisjoint(effects.writes | _defined(stmt))):
            kept.add(stmt)
            used |= effects.uses
    return kept, used


def _project(body: ir.Stmt, kept: set[ir.Stmt], used: set[ir.Var], results: set[ir.Buffer]) -> ir.Stmt:
    parts: list[ir.Stmt] = []
    for stmt in ir.statements(body):
        if isinstance(stmt, ir.Block) and _is_container(stmt):
            if ir.statements(inner := _project(stmt.body, kept, used, results)):
                buffers = [each for each in stmt.alloc_buffers if each in used and each not in results]
                parts.append(stmt.replace(alloc_buffers=buffers, reads=(), writes=(), body=inner))
        elif stmt in kept and not (isinstance(stmt, ir.AllocBuffer) and stmt.buffer in results):
            parts.append(stmt)
    return ir.sequence(*parts)
