"""Walking and rewriting IR on an explicit stack, so that depth is no limit.

These are the compiler's own tools. They enter a variable's type only where the variable is defined.
A node remembers its children and the classes under it, so a search skips each tree that lacks its class.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, cast, get_args

from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Binary, Cast, Expr, Var
from tvmscript_tx.ir.node import Node, Role, map_field, nodes_in
from tvmscript_tx.ir.stmt import Seq, sequence
from tvmscript_tx.ir.types import PrimType, Type

N = TypeVar("N", bound=Node)
R = TypeVar("R")

_USE = Role.USE
_remember = object.__setattr__


def children(parent: Node) -> list[Node]:
    """The nodes directly under `parent`, in order. A variable that it defines follows its own type."""
    if not parent._kinds_below:
        _survey(parent)
    return [*parent._below[::-1]]


def contains(root: Node, kind: Any) -> bool:
    """Whether any node under `root` is of a class of nodes, or of a union of such."""
    return bool((root._kinds_below or _survey(root)) & _bits_of(kind))


@cache
def _bits_of(kind: Any) -> int:
    """One of these is in the `KINDS` of every node that is an instance of `kind`."""
    bits = 0
    for each in get_args(kind) or (kind,):
        bits |= getattr(each, "KIND", -1)
    return bits


def _survey(root: Node) -> int:
    """Make every node under `root` remember what is below it. Gives the root's `_kinds_below`."""
    stack: list[Any] = [root]
    while stack:
        if type(current := stack.pop()) is tuple:
            current, below = current
        elif current._kinds_below:
            continue
        else:
            below = _READERS[type(current)](current)
        kinds = current.KINDS
        for each in below:
            if not each._kinds_below:
                stack.append((current, below))
                stack += below
                break
            kinds |= each._kinds_below
        else:
            _remember(current, "_below", tuple(below[::-1]))
            _remember(current, "_kinds_below", kinds)
    return cast(int, root._kinds_below)


def _any_children(parent: Node) -> list[Node]:
    found: list[Node] = []
    for name, role in parent.TRAVERSED:
        value = getattr(parent, name)
        if role is not _USE:
            for each in nodes_in(value):
                if isinstance(each, Var) and type(each.ty) is not PrimType:
                    found.append(each.ty)
                found.append(each)
        elif isinstance(value, Node):
            found.append(value)
        elif value:
            found += nodes_in(value)
    return found


class _Readers(dict[type[Node], Callable[[Any], list[Node]]]):
    """How to list the children of each class. Arithmetic, most of any IR, takes a short way."""

    def __missing__(self, kind: type[Node]) -> Callable[[Any], list[Node]]:
        if issubclass(kind, Binary):
            self[kind] = lambda both: [both.a, both.b]
        elif kind is BufferLoad:
            self[kind] = lambda load: (
                _any_children(load) if load.predicate is not None else [load.buffer, *load.indices]
            )
        elif kind is Cast:
            self[kind] = lambda cast: [cast.value]
        else:
            self[kind] = _any_children
        return self[kind]


_READERS = _Readers()


def walk(root: Node, enter: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node under `root`, parents first. Where `enter` says no, the children are left out."""
    if not root._kinds_below:
        _survey(root)
    stack = [root]
    while stack:
        yield (current := stack.pop())
        if enter is None or enter(current):
            stack += current._below


def find(root: Node, kind: type[N]) -> Iterator[N]:
    """Every node of one class under `root`, parents first."""
    if not root._kinds_below:
        _survey(root)
    stack, wanted = [root], _bits_of(cast(Any, kind))
    while stack:
        if (current := stack.pop())._kinds_below & wanted:
            if isinstance(current, kind):
                yield current
            stack += current._below


def defined_by(parent: Node) -> list[Var]:
    """The variables in the binder fields of `parent`."""
    fields = (getattr(parent, name) for name in parent.BINDERS)
    return [each for value in fields for each in nodes_in(value) if isinstance(each, Var)]


def free_vars(root: Node) -> list[Var]:
    """The variables and buffers that `root` uses and no binder field in it holds, in order of use."""
    used: dict[Var, None] = {}
    defined: set[Var] = set()
    for each in walk(root):
        if isinstance(each, Var):
            used[each] = None
        elif each.BINDERS:
            defined.update(defined_by(each))
    return [var for var in used if var not in defined]


def fold(
    root: Node, combine: Callable[[Any, list[R]], R], parts: Callable[[Any], Sequence[Node]] = children
) -> R:
    """Compute `combine(node, results of its parts)` from the leaves up, once for each distinct node."""
    done: dict[Node, R] = {}
    stack: list[tuple[Node, Sequence[Node] | None]] = [(root, None)]
    while stack:
        current, below = stack.pop()
        if below is not None:
            done[current] = combine(current, [done[each] for each in below])
        elif current not in done:
            if below := parts(current):
                stack.append((current, below))
                stack += [(each, None) for each in reversed(below)]
            else:
                done[current] = combine(current, [])
    return done[root]


Rules = Mapping[Any, Callable[[Any], Node]]


def rewrite(
    root: N,
    rules: Rules | None = None,
    *,
    replacing: Mapping[Any, Node] | None = None,
    enter: Callable[[Node], bool] | None = None,
) -> N:
    """Rebuild `root` from the leaves up. An untouched node comes back as the same object.

    A rule gets each distinct node of its class, or of a subclass, after the node's children are
    rewritten. Nodes in `replacing` are replaced as they stand, and those that `enter` refuses are
    kept. A variable whose type changes where it is defined is replaced in all its uses.
    """
    done: dict[Node, Node] = dict(replacing or ())
    rule_for: dict[type, Callable[[Any], Node] | None] = {}
    wanted = 0
    for kind in {*map(type, done), *(rules or ())}:
        wanted |= _bits_of(kind) | Var.KIND * issubclass(kind, Type)
    if not (root._kinds_below or _survey(root)) & wanted:
        return root
    stack: list[Any] = [root]  # None stands above a node whose children are being rewritten.
    while stack:
        if (current := stack.pop()) is None:
            result = current = stack.pop()
            for each in current._below:
                if done[each] is not each:
                    result = with_children(current, done.__getitem__)
                    break
        elif current in done:
            continue
        elif not current._kinds_below & wanted or (enter is not None and not enter(current)):
            done[current] = current
            continue
        elif current._below:
            stack += current, None, *current._below
            continue
        elif isinstance(current, Var) and done.get(current.ty, current.ty) is not current.ty:
            result = current.replace(ty=done[current.ty])
        else:
            result = current
        # A sequence that shrinks to one statement has become a node that its rule has already seen.
        if rules and (kind := type(result)) is type(current):
            if kind not in rule_for:
                rule_for[kind] = next((rules[base] for base in kind.__mro__ if base in rules), None)
            if (rule := rule_for[kind]) is not None:
                result = rule(result)
        done[current] = result
        if result is not current and isinstance(current, Type):
            wanted |= Var.KIND
    return cast(N, done[root])


def with_children(parent: Node, change: Callable[[Node], object]) -> Node:
    """`parent` with `change` applied to each node in its traversed fields."""
    if isinstance(parent, Binary):
        a, b = cast("tuple[Expr, Expr]", (change(parent.a), change(parent.b)))
        return parent if a is parent.a and b is parent.b else type(parent)(a, b, span=parent.span)
    changes = {}
    for name, _ in parent.TRAVERSED:
        old = getattr(parent, name)
        if (new := map_field(old, change)) is not old:
            changes[name] = new
    if not changes:
        return parent
    rebuilt = parent.replace(**changes)
    return sequence(*rebuilt.stmts) if type(rebuilt) is Seq else rebuilt


def substitute(root: N, values: Mapping[Any, Expr]) -> N:
    """`root` with each variable in `values` replaced."""
    return rewrite(root, replacing=values) if values else root


def with_fresh_definitions(root: N, values: Mapping[Any, Expr] | None = None) -> N:
    """A copy of `root` that defines new variables, for use beside it; `values` are substituted too."""
    defined = {var for each in walk(root) if each.BINDERS for var in defined_by(each)}
    return rewrite(root, {Var: lambda var: var.replace() if var in defined else var}, replacing=values)


Steps = Generator[Any, Any, R]
"""A recursive function written as a generator: `result = yield other_steps(...)` is a call."""


def trampoline(steps: Steps[R]) -> R:
    """Run a generator that yields generators in place of calling itself, to any depth."""
    stack = [steps]
    value: Any = None
    error: BaseException | None = None
    while stack:
        try:
            called = stack[-1].send(value) if error is None else stack[-1].throw(error)
        except StopIteration as stop:
            stack.pop()
            value, error = stop.value, None
        except BaseException as raised:
            stack.pop()
            if not stack:
                raise
            error = raised
        else:
            stack.append(called)
            value = error = None
    return cast(R, value)
