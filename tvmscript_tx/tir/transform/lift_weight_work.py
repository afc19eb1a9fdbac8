"""Moves the work that depends on weights alone out of each call, into functions that run once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.pointers import address_of
from tvmscript_tx.analysis.queries import inner_statements, is_statement
from tvmscript_tx.ir import build
from tvmscript_tx.ir.function import GRAPH, KERNEL, WEIGHTS
from tvmscript_tx.ir.packed import BOUND, PREPARE, PREPARED_PLACES, SOURCE_PLACES, lay_out_block
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.passes import Pass, module_pass
from tvmscript_tx.tir.transform.binder import annotate_prepare, renumber_entry
from tvmscript_tx.tir.transform.calls import recursive_functions
from tvmscript_tx.tir.transform.weight_work import Division, EffectFinder, divide_body, is_static

_BYTE = ir.DType("uint8")


def LiftWeightWork() -> Pass:
    """Moves each top-level statement of `f` that reads only `tx.weights` to `f_prepare`, callees first.

    A caller calls both. An entry's `tx.bound` parameters give way to one block of bytes, `prepared`.
    """
    return module_pass(lambda module, _: lift_weight_work(module), name="LiftWeightWork")


class _Split(NamedTuple):
    """How a call of a function becomes two. Both take some of the old arguments, and then the results."""

    prepare: ir.GlobalVar
    prepare_positions: list[int]
    rest: ir.GlobalVar
    rest_positions: list[int]
    results: list[ir.Buffer]


def lift_weight_work(module: ir.IRModule) -> ir.IRModule:
    lifter = WeightLifter(module)
    lifter.lift(module.functions)
    return lifter.module


class WeightLifter:
    """Does the work of `LiftWeightWork` on some functions of `module` at a time, callees first."""

    def __init__(self, module: ir.IRModule) -> None:
        self.module, self._finder, self._splits = module, EffectFinder(module), dict[str, _Split]()
        functions = {key: each for key, each in module.functions.items() if isinstance(each, ir.PrimFunc)}
        has_weights = any(WEIGHTS in each.attrs or BOUND in each.attrs for each in functions.values())
        self._callees, self._splittable = _survey_calls(module, functions) if has_weights else ({}, set())

    def lift(self, functions: Mapping[str, ir.BaseFunc]) -> dict[str, ir.BaseFunc]:
        """What `functions` become. They replace those of the same names, whose calls they must make."""
        self.module = self._finder.module = self.module.with_functions(functions)
        lifted = dict(functions)
        for key in TopologicalSorter(self._callees).static_order():
            if isinstance(function := functions.get(key), ir.PrimFunc):
                lifted |= self._lift_function(key, function)
        return lifted

    def _lift_function(self, key: str, original: ir.PrimFunc) -> dict[str, ir.PrimFunc]:
        module, splits = self.module, self._splits
        function = original if splits.keys().isdisjoint(self._callees[key]) else _call_both(original, splits)
        changed = {key: function}
        if BOUND in function.attrs or (key in self._splittable and WEIGHTS in function.attrs):
            weights = [each for each in _params_at(function, WEIGHTS).values() if is_static(each)]
            is_graph = GRAPH in function.attrs
            division = divide_body(function.body, weights, self._finder, enters_branches=is_graph)
            name = f"{key}_prepare"
            while name in module:
                name += "_"
            if BOUND in function.attrs:
                changed[name], changed[key] = _split_entry(function, division, name)
            elif ir.statements(division.ahead):
                changed[name], changed[key], splits[key] = _split_callee(key, function, division, name)
        if changed[key] is not original:
            variables = (splits[key].prepare, splits[key].rest) if key in splits else ()
            self.module = self._finder.module = module.replace(
                functions={**module.functions, **changed},
                global_vars={**module.global_vars, **{var.name: var for var in variables}},
            )
        return changed


def _survey_calls(
    module: ir.IRModule, functions: Mapping[str, ir.PrimFunc]
) -> tuple[dict[str, list[str]], set[str]]:
    """Each function's callees, but for recursive ones; and the functions that only plain calls reach."""
    recursive = recursive_functions(module)
    callees: dict[str, list[str]] = {}
    mentions, calls = Counter[str](), Counter[str]()
    for key, function in module.functions.items():
        names = [each.name for each in ir.find(function, ir.GlobalVar)]
        callees[key] = [name for name in dict.fromkeys(names) if name not in recursive]
        mentions.update(names)
        for call in filter(None, map(_find_call, inner_statements(function))):
            callee = functions.get(call[0])
            if callee is not None and _is_plain_call(callee, call[1].args):
                calls[call[0]] += 1
    private = (key for key, each in functions.items() if "global_symbol" not in each.attrs)
    return callees, {key for key in private if key not in recursive and 0 < calls[key] == mentions[key]}


def _find_call(stmt: ir.Stmt) -> tuple[str, ir.Call] | None:
    call = stmt.value if isinstance(stmt, ir.Evaluate) else None
    return (call.op.name, call) if isinstance(call, ir.Call) and isinstance(call.op, ir.GlobalVar) else None


def _is_plain_call(callee: ir.PrimFunc, args: Sequence[ir.Expr]) -> bool:
    positions = _params_at(callee, WEIGHTS)
    return len(args) == len(callee.params) and all(isinstance(args[each], ir.Buffer) for each in positions)


def _params_at(function: ir.PrimFunc, key: str) -> dict[int, ir.Buffer]:
    """The buffers at the positions that an attribute lists."""
    listed = function.attrs.get(key)
    positions = set(map(build.constant, listed)) if isinstance(listed, tuple) else set()
    params = enumerate(function.params)
    return {at: param for at, param in params if at in positions and isinstance(param, ir.Buffer)}


def _call_both(function: ir.PrimFunc, splits: Mapping[str, _Split]) -> ir.PrimFunc:
    """Each call of a function that was split becomes two. Layers that share weights share the first."""
    constant = set(_params_at(function, WEIGHTS).values())
    owners = _find_whole_views(function)
    prepared: dict[tuple[object, ...], list[ir.Buffer]] = {}
    first: list[ir.Stmt] = []

    def split_call(stmt: ir.Evaluate) -> ir.Stmt:
        if (found := _find_call(stmt)) is None or found[0] not in splits:
            return stmt
        split, call = splits[found[0]], found[1]
        sources = [call.args[each] for each in split.prepare_positions]
        storages = [owners.get(each, each) for each in sources]
        before: list[ir.Stmt] = []
        if (results := prepared.get(key := (split.prepare, *storages))) is None:
            results = [each.replace() for each in split.results]
            prepare = ir.Call(split.prepare, (*sources, *results), ty=UNIT_TYPE, span=call.span)
            before = [*map(ir.AllocBuffer, results), ir.Evaluate(prepare)]
            if constant.issuperset(storages):  # Wherever the call is: in a branch, or in a loop.
                views = {
                    each: owners[each] for each in sources if isinstance(each, ir.Buffer) and each in owners
                }
                declared = (ir.DeclBuffer(ir.BufferData(owner), view) for view, owner in views.items())
                first.extend(ir.statements(with_fresh_definitions(ir.sequence(*declared, before.pop()))))
                first[:0], before, prepared[key] = before, [], results
        args = (*(call.args[each] for each in split.rest_positions), *results)
        return ir.sequence(*before, stmt.replace(value=call.replace(op=split.rest, args=args)))

    body = ir.rewrite(function.body, {ir.Evaluate: split_call}, enter=is_statement)
    return function.replace(body=ir.sequence(*first, body))


def _find_whole_views(function: ir.PrimFunc) -> dict[Any, ir.Buffer]:
    """The storage of each view of static shape that starts where that does."""
    owners: dict[Any, ir.Buffer] = {}
    for stmt in inner_statements(function):
        if (
            isinstance(stmt, ir.DeclBuffer)
            and isinstance(stmt.data, ir.BufferData)
            and is_static(stmt.buffer)
        ):
            owners[stmt.buffer] = owners.get(stmt.data.buffer, stmt.data.buffer)
    return owners


def _make_prepare(
    function: ir.PrimFunc, name: str, params: Sequence[ir.Buffer], body: ir.Stmt
) -> ir.PrimFunc:
    own = {param: param.replace() for param in params}
    attrs = ir.FrozenMap(
        {"tirx.noalias": True, **{k: v for k, v in function.attrs.items() if k in ("s_tir", GRAPH, KERNEL)}}
    )
    body = with_fresh_definitions(body, own)
    return function.replace(params=tuple(own.values()), ret_type=UNIT_TYPE, body=body, attrs=attrs, name=name)


def _split_callee(
    key: str, function: ir.PrimFunc, division: Division, name: str
) -> tuple[ir.PrimFunc, ir.PrimFunc, _Split]:
    weights = _params_at(function, WEIGHTS)
    sources = [at for at, param in weights.items() if param in division.used_ahead]
    kept = [
        at
        for at, param in enumerate(function.params)
        if at not in weights or not is_static(weights[at]) or param in division.used_by_rest
    ]
    results = {each: build.new_buffer(each.name, each.shape, each.dtype) for each in division.results}
    ahead, rest = (ir.substitute(body, results) for body in (division.ahead, division.rest))
    prepare = _make_prepare(function, name, [*(weights[at] for at in sources), *results.values()], ahead)
    params = (*(function.params[at] for at in kept), *results.values())
    positions = [*(new for new, old in enumerate(kept) if old in weights), *range(len(kept), len(params))]
    remainder = function.replace(params=params, body=rest).with_attr(WEIGHTS, positions)
    variables = ir.GlobalVar(name, prepare.ty), ir.GlobalVar(key, remainder.ty)
    return prepare, remainder, _Split(variables[0], sources, variables[1], kept, [*results.values()])


class _Block:
    """Buffers laid out in one array of bytes."""

    def __init__(self, name: str, members: Collection[ir.Buffer]) -> None:
        offsets, size = lay_out_block(
            math.prod(build.constant(extent) or 0 for extent in each.shape) * each.dtype.bytes
            for each in members
        )
        self.offsets = dict(zip(members, offsets, strict=True))
        self.buffer = build.new_buffer(name, [size], _BYTE)

    def declare(self, used: Collection[ir.Var]) -> Iterable[ir.Stmt]:
        offsets = ((member, offset) for member, offset in self.offsets.items() if member in used)
        return (ir.DeclBuffer(address_of(self.buffer, build.as_expr(at)), member) for member, at in offsets)

    def list_places(self, params: Mapping[int, ir.Buffer]) -> list[tuple[int, int]]:
        return [(at, self.offsets[param]) for at, param in params.items() if param in self.offsets]


def _split_entry(function: ir.PrimFunc, division: Division, name: str) -> tuple[ir.PrimFunc, ir.PrimFunc]:
    """`name(source, prepared)`, and the entry with `prepared` as its last parameter.

    A weight that the entry reads as it is goes straight into `prepared`, and any other into `source`.
    """
    bound = _params_at(function, BOUND)
    raw = [each for each in bound.values() if each in division.used_by_rest]
    prepared = _Block("prepared", [*raw, *division.results])
    only_ahead = division.used_ahead - division.used_by_rest
    source = _Block("source", bound.values())  # With room for all, so that reading need not wait for this.

    views = [*source.declare(only_ahead), *prepared.declare({*division.used_ahead, *division.results})]
    body = ir.sequence(*views, division.ahead)
    prepare = _make_prepare(function, name, [source.buffer, prepared.buffer], body)

    kept = [at for at in range(len(function.params)) if at not in bound]
    entry = renumber_entry(function, kept).without_attr(WEIGHTS).without_attr(BOUND)
    entry = entry.replace(
        params=(*(function.params[at] for at in kept), prepared.buffer),
        body=ir.sequence(*prepared.declare(division.used_by_rest), division.rest),
    )
    sources = {at: each for at, each in bound.items() if each in only_ahead}
    places = {SOURCE_PLACES: source.list_places(sources), PREPARED_PLACES: prepared.list_places(bound)}
    return annotate_prepare(prepare, function), entry.with_attr({PREPARE: name, **places})
