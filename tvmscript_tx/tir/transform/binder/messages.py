"""Signatures and sizes as the binder's messages spell them."""

from __future__ import annotations

from collections.abc import Mapping

from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.traversal import fold

_INFIX: dict[type[Node], int] = {e.Add: 1, e.Sub: 1, e.Mul: 2, e.FloorDiv: 2, e.FloorMod: 2}
_ATOM = 3


def signature(function: PrimFunc, name: str) -> str:
    """Such as `f(A: Tensor([n, 3], float32), k: int32)`."""

    def type_of(param: e.Var) -> str:
        if not isinstance(param, Buffer):
            return param.dtype
        return f"Tensor([{', '.join(map(describe, param.shape))}], {param.dtype})"

    return f"{name}({', '.join(f'{param.name}: {type_of(param)}' for param in function.params)})"


def describe(size: e.Expr, origins: Mapping[e.Var, str] | None = None) -> str:
    """`size` as a script has it or, given the `origins` of its variables, in terms of the arguments."""

    def combine(node: Node, parts: list[tuple[str, int]]) -> tuple[str, int]:
        if isinstance(node, e.Var):
            return (origins or {}).get(node, node.name), _ATOM
        if isinstance(node, e.IntImm | e.FloatImm):
            plain = origins is not None or node.dtype == INT32
            return str(node.value) if plain else f"T.{node.dtype}({node.value})", _ATOM
        if isinstance(node, e.Cast) and origins is not None:
            return parts[0]
        if isinstance(node, e.Binary) and node.SYMBOL.isalpha() == isinstance(node, e.And | e.Or):
            strength = _INFIX.get(type(node), 0)
            (left, left_strength), (right, right_strength) = parts
            left = f"({left})" if left_strength < max(strength, 1) else left
            right = f"({right})" if right_strength <= strength else right
            return f"{left} {node.SYMBOL} {right}", strength
        return _format_call(node, [text for text, _ in parts]), _ATOM

    return fold(size, combine)[0]


def _format_call(node: Node, operands: list[str]) -> str:
    if isinstance(node, e.Cast):
        return f'T.Cast("{node.dtype}", {operands[0]})'
    if isinstance(node, e.Call):
        return f"{operands[0]}({', '.join(operands[1 : 1 + len(node.args)])})"
    if isinstance(name := getattr(node, "name", None), str):
        return "T." + name.rpartition(".")[2]
    return f"T.{getattr(node, 'SYMBOL', type(node).__name__)}({', '.join(operands)})"
