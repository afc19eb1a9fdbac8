"""Groups the bindings that match a user's dataflow patterns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import BindingBlock, Function, SeqExpr, Tuple, VarBinding
from tvmscript_tx.ir.traversal import find, free_vars, substitute, with_fresh_definitions
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.relax.dpl.pattern import CallPattern, DFPattern, TupleGetItemPattern
from tvmscript_tx.relax.fusion.graph import BindingGraph
from tvmscript_tx.relax.fusion.outlining import Group, Values, is_outlined, outline_groups


class PatternCheckContext(NamedTuple):
    """What a `FusionPattern`'s check is told about one match."""

    matched_expr: Expr
    annotated_expr: Mapping[str, Expr]
    """What each of the `annotation_patterns` matched."""
    matched_bindings: Mapping[Var, Expr]
    var_usages: Mapping[Var, Sequence[Var]]
    """For each variable, the bindings of the block that use it."""
    value_to_bound_var: Mapping[Expr, Var]


class FusionPattern(NamedTuple):
    """A pattern, with the `Composite` name of its groups. `attrs_getter` gives further attributes."""

    name: str
    pattern: DFPattern
    annotation_patterns: Mapping[str, DFPattern] | None = None
    check: Callable[[PatternCheckContext], bool] | None = None
    attrs_getter: Callable[[Mapping[str, Expr]], Mapping[str, object]] | None = None


def FuseOpsByPattern(
    patterns: Iterable[FusionPattern | tuple[Any, ...]],
    bind_constants: bool = True,
    annotate_codegen: bool = False,
    entry_functions: Iterable[str] | None = None,
) -> Pass:
    """Moves each match into a `Composite` function. Earlier patterns choose first.

    Constants stay in the function if `bind_constants` is set, and are passed to it otherwise.
    `annotate_codegen` wraps it in a public function whose `Codegen` is the first part of the pattern's name.
    """
    given, entries = list(map(_to_fusion_pattern, patterns)), list(entry_functions or ())

    def transform(module: IRModule, context: PassContext) -> IRModule:
        for name in entries:
            if not isinstance(module.functions.get(name), Function):
                raise ValueError(
                    f"`entry_functions` names `{name}`, which is no Relax function of the module"
                )
        for each in given:
            module = outline_groups(
                module, partial(_find_groups, each), entries or list(module), bind_constants
            )
        return _wrap_composites(module) if annotate_codegen else module

    return module_pass(transform, name="FuseOpsByPattern")


def _to_fusion_pattern(given: object) -> FusionPattern:
    if isinstance(given, tuple | list) and 2 <= len(given) <= 5 and isinstance(given[1], DFPattern):
        return FusionPattern(*given)
    raise TypeError(
        f"a pattern to fuse is a `FusionPattern`, or a tuple of a name and a pattern, not {given!r}"
    )


def _find_groups(fusion: FusionPattern, graph: BindingGraph, values: Values) -> list[Group]:
    variables = {value: var for var, value in values.items()}
    positions = {var: position for position, var in enumerate(graph.bindings)}
    usages: dict[Var, list[Var]] = {var: [] for var in graph.bindings}
    for user, operands in graph.operands.items():
        for var in operands:
            usages.setdefault(var, []).append(user)
    groups: dict[Var, Group] = {}
    for root in graph.bindings:
        call = values.get(root)
        if (
            not isinstance(call, Call)
            or (matches := fusion.pattern.extract_matched_expr(call, values)) is None
        ):
            continue
        parts = (
            part for each, part in matches.items() if isinstance(each, CallPattern | TupleGetItemPattern)
        )
        matched = {variables[part]: part for part in parts if part in variables and part is not call}
        matched[root] = call
        if not matched.keys() <= positions.keys():
            continue
        members = _add_links(set(matched), graph)
        # A match may swallow an earlier one, but not cut it.
        if not all(members.issuperset(groups[var].members) for var in members if var in groups):
            continue
        if _closes_cycle(members, graph, groups, positions):
            continue
        named = (fusion.annotation_patterns or {}).items()
        annotated = {name: matches[each] for name, each in named if each in matches}
        if fusion.check is None or fusion.check(
            PatternCheckContext(call, annotated, matched, usages, variables)
        ):
            attrs = {
                "Composite": fusion.name,
                **(fusion.attrs_getter(annotated) if fusion.attrs_getter else {}),
            }
            groups |= dict.fromkeys(members, Group(sorted(members, key=positions.__getitem__), attrs))
    return [group for var, group in groups.items() if var is group.members[0]]


def _add_links(matched: set[Var], graph: BindingGraph) -> set[Var]:
    """Adds the aliases and the tuples through which one matched binding uses another."""

    def find_links(var: Var) -> set[Var]:
        if var in matched:
            return {var}
        if var not in graph.bindings or not isinstance(graph.bindings[var].value, Var | Tuple):
            return set()
        inner = {each for operand in graph.operands[var] for each in find_links(operand)}
        return inner | {var} if inner and isinstance(graph.bindings[var], VarBinding) else set()

    return matched.union(*(find_links(operand) for var in matched for operand in graph.operands[var]))


def _closes_cycle(
    members: set[Var], graph: BindingGraph, groups: Mapping[Var, Group], positions: Mapping[Var, int]
) -> bool:
    """Whether a path leaves `members` and comes back, if each of the other groups counts as one binding."""
    pending = [each for var in members for each in graph.successors[var] if each not in members]
    seen: set[Var] = set()
    last = max(positions[var] for var in members)  # No group reaches back from beyond it yet.
    while pending:
        if (var := pending.pop()) in members:
            return True
        if var not in seen and positions[var] < last:
            seen.add(var)
            pending += [*graph.successors[var], *(groups[var].members if var in groups else ())]
    return False


def _wrap_composites(module: IRModule) -> IRModule:
    """Puts each `Composite` function that is called within one that a code generator can take whole."""
    functions = dict(module.functions)
    callers = {name: each for name, each in functions.items() if not is_outlined(each)}
    wrappers: dict[str, GlobalVar] = {}
    for var in (var for caller in callers.values() for var in find(caller, GlobalVar)):
        composite = functions.get(var.name)
        if isinstance(composite, Function) and "Composite" in composite.attrs:
            codegen = str(composite.attrs["Composite"]).partition(".")[0]
            name = f"{var.name}_{codegen}"
            while name in functions:
                name += "_"
            del functions[var.name]
            functions[name] = _wrap(composite, name).with_attr({"Codegen": codegen, "global_symbol": name})
            wrappers[var.name] = GlobalVar(name, functions[name].ty)
    for name, function in functions.items():
        renamed = {var: wrappers[var.name] for var in find(function, GlobalVar) if var.name in wrappers}
        functions[name] = substitute(function, renamed)
    return module.replace(
        functions=functions, global_vars={**module.global_vars, **{v.name: v for v in wrappers.values()}}
    )


def _wrap(composite: Function, name: str) -> Function:
    sizes = {var: var.replace() for var in free_vars(composite)}
    inner = with_fresh_definitions(composite, sizes).without_attr("Primitive").without_attr("global_symbol")
    local, output = Var("local_func", inner.ty), Var("output", composite.ret_ty)
    bindings = VarBinding(local, inner), VarBinding(output, Call(local, composite.params, ty=output.ty))
    return composite.replace(body=SeqExpr((BindingBlock(bindings),), output, output.ty), attrs={}, name=name)
