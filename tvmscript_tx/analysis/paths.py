"""Paths: the loops, bindings and conditions that lead to a place in a function, and what holds there."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import is_
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS, Facts
from tvmscript_tx.analysis.queries import trip_count
from tvmscript_tx.analysis.sizes import is_size_check
from tvmscript_tx.ir import build
from tvmscript_tx.ir.node import nodes_in
from tvmscript_tx.ir.traversal import children, with_children

LEAVES = (ir.Var, ir.IntImm, ir.FloatImm, ir.StringImm, ir.Op, ir.Type, ir.GlobalVar)
_LEAF_KINDS = sum(each.KIND for each in LEAVES)
_WITH_INNER_PATHS = (ir.And, ir.Or, ir.While, ir.IfThenElse, ir.Conditional, ir.Select)  # And some binders.
_MOST_TERMS_ASSUMED = 8


class Guard(NamedTuple):
    """What follows counts only if `condition` holds; None if the condition cannot be stated."""

    condition: ir.Expr | None
    assumed: ir.Expr | None = None
    """The part of it that facts take up. There is none in an arm of a `Select`, which may be evaluated."""
    init_of: ir.Block | None = None
    """The block whose `init` follows, if that is what it guards."""


Step = ir.For | ir.While | ir.Bind | Guard
"""A thread's launch counts as a `For`, and a block's axis or a `Let` as a `Bind`."""


class Path:
    """One step, and the steps before it. Places with the same steps share one `Path`."""

    __slots__ = ("_facts", "_ranges", "parent", "step")

    def __init__(self, parent: Path | None, step: Step, facts: Facts | None = None) -> None:
        self.parent, self.step, self._facts, self._ranges = parent, step, facts, facts

    @staticmethod
    def start(facts: Facts) -> Path:
        """The path of no steps."""
        return Path(None, Guard(build.TRUE), facts)

    def prefixes(self, outer: Path | None = None) -> list[Path]:
        """The path after each step that follows `outer`, outermost first."""
        paths, path = [], self
        while path is not outer and path.parent is not None:
            paths.append(path)
            path = path.parent
        return paths[::-1]

    def steps(self, outer: Path | None = None) -> list[Step]:
        return [each.step for each in self.prefixes(outer)]

    @property
    def loops(self) -> list[ir.For]:
        return [step for step in self.steps() if isinstance(step, ir.For)]

    @property
    def facts(self) -> Facts:
        """What holds here. It is worked out only when asked for."""
        return self._derive("_facts", _learn_facts)

    @property
    def ranges(self) -> Facts:
        """The ranges and values of the variables, without conditions: the same at an edge as within."""
        return self._derive("_ranges", _learn_ranges)

    def _derive(self, slot: str, learn: Callable[[Facts, Step], Facts]) -> Facts:
        pending, path = [], self
        while getattr(path, slot) is None and path.parent is not None:
            pending.append(path)
            path = path.parent
        facts: Facts = getattr(path, slot)
        for path in reversed(pending):
            setattr(path, slot, facts := learn(facts, path.step))
        return facts


def entry_facts(function: ir.PrimFunc, facts: Facts = NO_FACTS) -> Facts:
    """`facts` and what the shapes of the parameters say."""
    buffers = (each for each in function.params if isinstance(each, ir.Buffer))
    return facts.with_sizes(size for each in buffers for size in each.shape)


def operands_of(step: Step) -> list[ir.Expr]:
    """The expressions that decide whether, and with which values, a step is taken."""
    if isinstance(step, ir.For):
        return [bound for bound in (step.start, step.stop, step.step) if bound is not None]
    operand = step.value if isinstance(step, ir.Bind) else step.condition
    return [] if operand is None else [operand]


def _learn_facts(facts: Facts, step: Step) -> Facts:
    if isinstance(step, ir.For):
        return facts.with_value(step.var, step.start) if trip_count(step) == 1 else facts.with_loop(step)
    if isinstance(step, ir.Bind):
        return facts.with_binding(step.var, step.value)
    return facts.assuming(step.assumed) if isinstance(step, Guard) and step.assumed is not None else facts


def _learn_ranges(facts: Facts, step: Step) -> Facts:
    if isinstance(step, ir.For):
        return facts.with_loop(step)
    return facts.with_value(step.var, step.value) if isinstance(step, ir.Bind) else facts


def parts_of(parent: ir.Node, path: Path) -> list[tuple[ir.Node, Path]]:
    """The nodes in the fields of `parent`, in order, each with its path."""
    if isinstance(parent, ir.Seq):
        parts: list[tuple[ir.Node, Path]] = []
        for stmt in parent.stmts:
            parts.append((stmt, path))
            if isinstance(stmt, ir.Bind):
                path = Path(path, stmt)
            elif isinstance(stmt, ir.Assert) and is_size_check(stmt):
                path = _guard(path, stmt.condition)
        return parts
    if not isinstance(parent, _WITH_INNER_PATHS) and not parent.BINDERS:
        return [(each, path) for each in children(parent)]
    inner = _inner_paths(parent, path)
    return [
        (each, inner.get(name, path))
        for name, _ in parent.TRAVERSED
        for each in nodes_in(getattr(parent, name))
    ]


def _guard(path: Path, condition: ir.Expr) -> Path:
    return Path(path, Guard(condition, condition))


def _inner_paths(parent: ir.Node, path: Path) -> dict[str, Path]:
    match parent:
        case ir.And():
            return {"b": Path(path, Guard(parent.a, _last_terms(parent)))}
        case ir.Or():
            return {"b": Path(path, Guard(ir.Not(parent.a), ir.Not(_last_terms(parent))))}
        case ir.For():
            return {"body": Path(path, parent)}
        case ir.While():
            return dict.fromkeys(("condition", "body"), Path(path, parent))
        case ir.IfThenElse(condition=test):
            return {"then_case": _guard(path, test), "else_case": _guard(path, ir.Not(test))}
        case ir.Conditional(condition=test):
            return {"true_value": _guard(path, test), "false_value": _guard(path, ir.Not(test))}
        case ir.Select(condition=test):
            return {"true_value": Path(path, Guard(test)), "false_value": Path(path, Guard(ir.Not(test)))}
        case ir.Let():
            return {"body": Path(path, ir.Bind(parent.value, parent.var))}
        case ir.LaunchThread(var=var):
            zero, kind = build.const(0, var.dtype), ir.ForKind.THREAD_BINDING
            return {"body": Path(path, ir.For(zero, parent.extent, None, var, parent.body, kind))}
        case ir.Block():
            return block_paths(parent, path)
    return {}


def block_paths(block: ir.Block, path: Path) -> dict[str, Path]:
    """The paths of the fields of `block` that its predicate guards."""
    guarded = path = path if block.predicate is None else _guard(path, block.predicate)
    for axis in block.axes:
        path = Path(path, Guard(None) if axis.value is None else ir.Bind(axis.value, axis.var))
    paths = {"axes": guarded, **dict.fromkeys(("match_buffers", "reads", "writes", "body"), path)}
    if block.init is not None:
        reduced = (axis for axis in block.axes if axis.kind is ir.AxisKind.REDUCE)
        first = build.all_of(build.binary(ir.EQ, axis.var, axis.domain.start) for axis in reduced)
        paths["init"] = Path(path, Guard(first, first, block))
    return paths


def _last_terms(chain: ir.And | ir.Or) -> ir.Expr:
    """The left operand or, of a long chain, its end: each term would otherwise learn all before it anew."""
    terms, rest = [], chain.a
    while isinstance(rest, ir.Binary) and type(rest) is type(chain):
        terms.append(rest.b)
        if len(terms) == _MOST_TERMS_ASSUMED:
            return reduce(type(chain), reversed(terms))
        rest = rest.a
    return chain.a


def rewrite_with_paths(function: ir.PrimFunc, rule: Callable[[ir.Node, Path], ir.Node]) -> ir.PrimFunc:
    """Rebuild the body from the leaves up, passing each node but the leaves through `rule`."""
    results: list[ir.Node] = []
    stack: list[tuple[ir.Node, Path, list[ir.Node] | None]]
    stack = [(function.body, Path.start(entry_facts(function)), None)]
    while stack:
        current, path, old = stack.pop()
        if old is not None:
            first = len(results) - len(old)
            if not all(map(is_, changed := results[first:], old)):
                new = iter(changed)
                current = with_children(current, lambda _: next(new))  # noqa: B023
            results[first:] = [rule(current, path)]
        elif type(current).KINDS & _LEAF_KINDS:
            results.append(current)
        else:
            parts = parts_of(current, path)
            stack.append((current, path, [each for each, _ in parts]))
            stack += [(each, inner, None) for each, inner in reversed(parts)]
    return function.replace(body=results[0])
