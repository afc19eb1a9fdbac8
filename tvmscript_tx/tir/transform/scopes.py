"""Walking and rewriting with knowledge of what surrounds each node."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.sizes import is_size_check
from tvmscript_tx.ir import build
from tvmscript_tx.ir.traversal import nodes_in, with_children

Entry = ir.For | ir.While | ir.Bind | ir.Expr
"""A loop that was entered, a binding that was passed, or a condition that holds."""

_LEAVES = (ir.Var, ir.IntImm, ir.FloatImm, ir.StringImm, ir.Op, ir.Type, ir.GlobalVar)
_MOST_TERMS_ASSUMED = 8


class Scope:
    """A place in a function, as the entries that lead to it."""

    __slots__ = ("_facts", "entry", "parent")

    def __init__(self, parent: Scope | None, entry: Entry, facts: Facts | None = None) -> None:
        self.parent, self.entry, self._facts = parent, entry, facts

    @staticmethod
    def of(function: ir.PrimFunc) -> Scope:
        sizes = (size for each in function.params if isinstance(each, ir.Buffer) for size in each.shape)
        return Scope(None, build.TRUE, NO_FACTS.with_sizes(sizes))

    def path(self, outer: Scope | None = None) -> list[Scope]:
        """The scopes within `outer` that lead here, outermost first."""
        scopes, scope = [], self
        while scope is not outer and scope.parent is not None:
            scopes.append(scope)
            scope = scope.parent
        return scopes[::-1]

    @property
    def facts(self) -> Facts:
        """What holds here. It is worked out only when asked for."""
        pending, scope = [], self
        while scope._facts is None:
            assert scope.parent is not None
            pending.append(scope)
            scope = scope.parent
        facts = scope._facts
        for scope in reversed(pending):
            facts = scope._facts = _learned(facts, scope.entry)
        return facts


def _learned(facts: Facts, entry: Entry) -> Facts:
    if isinstance(entry, ir.For):
        return facts.with_value(entry.var, entry.start) if trip_count(entry) == 1 else facts.with_loop(entry)
    if isinstance(entry, ir.Bind):
        return facts.with_binding(entry.var, entry.value)
    return facts if isinstance(entry, ir.While) else facts.assuming(entry)


def _parts(parent: ir.Node, scope: Scope) -> list[tuple[ir.Node, Scope]]:
    """The nodes in the fields of `parent`, in order, each with its scope."""
    if isinstance(parent, ir.Seq):
        parts: list[tuple[ir.Node, Scope]] = []
        for stmt in parent.stmts:
            parts.append((stmt, scope))
            if isinstance(stmt, ir.Bind):
                scope = Scope(scope, stmt)
            elif isinstance(stmt, ir.Assert) and is_size_check(stmt):
                scope = Scope(scope, stmt.condition)
        return parts
    inner = _inner_entries(parent)
    return [
        (each, Scope(scope, inner[name]) if name in inner else scope)
        for name, _ in parent.TRAVERSED
        for each in nodes_in(getattr(parent, name))
    ]


def _inner_entries(parent: ir.Node) -> dict[str, Entry]:
    match parent:
        case ir.And():
            return {"b": _last_terms(parent)}
        case ir.Or():
            return {"b": ir.Not(_last_terms(parent))}
        case ir.For() | ir.While():
            return {"body": parent}
        case ir.IfThenElse():
            return {"then_case": parent.condition, "else_case": ir.Not(parent.condition)}
        case ir.Conditional():
            return {"true_value": parent.condition, "false_value": ir.Not(parent.condition)}
        case ir.Let():
            return {"body": ir.Bind(parent.value, parent.var)}
    return {}


def _last_terms(chain: ir.And | ir.Or) -> ir.Expr:
    """The left operand or, of a long chain, its end: each term would otherwise learn all before it anew."""
    terms, rest = [], chain.a
    while isinstance(rest, ir.Binary) and type(rest) is type(chain):
        terms.append(rest.b)
        if len(terms) == _MOST_TERMS_ASSUMED:
            return reduce(type(chain), reversed(terms))
        rest = rest.a
    return chain.a


def walk_in_scope(function: ir.PrimFunc) -> Iterator[tuple[ir.Node, Scope]]:
    """Every node of the body with its scope, children first: the order in which they take effect."""
    stack: list[tuple[ir.Node, Scope, bool]] = [(function.body, Scope.of(function), False)]
    while stack:
        current, scope, entered = stack.pop()
        if entered or isinstance(current, _LEAVES):
            yield current, scope
        else:
            stack.append((current, scope, True))
            stack += [(each, inner, False) for each, inner in reversed(_parts(current, scope))]


def rewrite_in_scope(function: ir.PrimFunc, rule: Callable[[ir.Node, Scope], ir.Node]) -> ir.PrimFunc:
    """Rebuild the body from the leaves up, passing each node but the leaves through `rule`."""
    results: list[ir.Node] = []
    stack: list[tuple[ir.Node, Scope, int]] = [(function.body, Scope.of(function), -1)]
    while stack:
        current, scope, first = stack.pop()
        if first >= 0:
            new = iter(results[first:])
            results[first:] = [rule(with_children(current, lambda _: next(new)), scope)]  # noqa: B023
        elif isinstance(current, _LEAVES):
            results.append(current)
        else:
            stack.append((current, scope, len(results)))
            stack += [(each, inner, -1) for each, inner in reversed(_parts(current, scope))]
    return function.replace(body=results[0])
