"""Visiting and rewriting statements with callbacks, as passes written for TVM do.

A callback sees what TVM shows it: statements and values, but no buffer, type, range or definition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

from tvmscript_tx import ir
from tvmscript_tx.ir import build, traversal
from tvmscript_tx.ir.node import Node, Role, map_field, nodes_in
from tvmscript_tx.ir.traversal import Steps, trampoline

N = TypeVar("N", bound=Node)

_OUR_CLASSES = {
    "AssertStmt": "Assert",
    "Allocate": "AllocBuffer",
    "BlockRealize": "Block",
    "LetStmt": "Bind",
    "SBlock": "Block",
    "SBlockRealize": "Block",
    "SeqStmt": "Seq",
    "SizeVar": "Var",
    "TensorLoad": "BufferLoad",
}
"""Where TVM's name for a class differs."""


def _is_shown(node: Node) -> bool:
    return isinstance(node, ir.Stmt | ir.Expr) and not isinstance(node, ir.Buffer | ir.BufferRegion | ir.Op)


def _used_fields(node: Node) -> list[str]:
    if isinstance(node, ir.Var | ir.Type):
        return []
    return [name for name, role in node.TRAVERSED if role is Role.USE or name == "match_buffers"]


def _operands(node: Node) -> list[Node]:
    return [each for name in _used_fields(node) for each in nodes_in(getattr(node, name))]


def post_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """Call `fvisit` once on each distinct node, after those below it."""
    traversal.fold(_as_node(stmt), lambda node, _: _is_shown(node) and fvisit(node), _operands)


def pre_order_visit(stmt: Node, fvisit: Callable[[Any], object]) -> None:
    """Call `fvisit` once on each distinct node, and go below it only if that returns true."""
    stack, seen = [_as_node(stmt)], set()
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            if not _is_shown(node) or fvisit(node):
                stack += reversed(_operands(node))


def ir_transform(
    stmt: N,
    preorder: Callable[[Any], object] | None,
    postorder: Callable[[Any], object] | None,
    only_enable: Iterable[str] | None = None,
) -> N:
    """`stmt` with each node replaced by what a callback returns for it; None keeps the node.

    What `preorder` replaces is not entered. `only_enable` names the classes to call back for, as "tir.For".
    """
    kinds = (Node,) if only_enable is None else tuple(map(_class_named, only_enable))

    def ask(callback: Callable[[Any], object] | None, node: Node) -> Node | None:
        if callback is None or not (_is_shown(node) and isinstance(node, kinds)):
            return None
        result = callback(node)
        return None if result is None else _as_node(result, node)

    def transform(node: Node) -> Steps[Node]:
        if (replacement := ask(preorder, node)) is not None:
            return replacement
        results = []
        for operand in _operands(node):
            results.append((yield transform(operand)))
        node = _with_operands(node, results)
        replacement = ask(postorder, node)
        return node if replacement is None else replacement

    return cast(N, trampoline(transform(_as_node(stmt))))


def _with_operands(node: Node, operands: list[Node]) -> Node:
    remaining = iter(operands)
    fields = {name: map_field(getattr(node, name), lambda _: next(remaining)) for name in _used_fields(node)}
    if all(value is getattr(node, name) for name, value in fields.items()):
        return node
    rebuilt = node.replace(**fields)
    return ir.sequence(*rebuilt.stmts) if isinstance(rebuilt, ir.Seq) else rebuilt


def substitute(node: N, vmap: Mapping[Any, object]) -> N:
    """`node` with a value in the place of each variable of `vmap`."""
    variables = {_as_node(var): value for var, value in vmap.items()}
    values = {var: _as_node(value, var) for var, value in variables.items()}
    return cast(N, traversal.substitute(_as_node(node), values))


def renew_defs(func: N) -> N:
    """A copy that defines variables and buffers of its own."""
    return traversal.with_fresh_definitions(func)


def _as_node(value: object, replaced: Node | None = None) -> Any:
    if isinstance(value, int | float) and isinstance(replaced, ir.Expr):
        return build.const(value, replaced.dtype)
    node = value if isinstance(value, Node) else getattr(value, "node", None)  # A script's value wraps one.
    if not isinstance(node, Node):
        raise TypeError(f"expected a statement or an expression, not {value!r}")
    return node


def _class_named(key: str) -> type:
    name = key.rpartition(".")[2]
    if not isinstance(kind := getattr(ir, _OUR_CLASSES.get(name, name), None), type):
        raise ValueError(f'there is no class of nodes called {key!r}; name one as in "tir.For"')
    return kind
