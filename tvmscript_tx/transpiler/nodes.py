"""Small questions about libcst nodes."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator

import libcst as cst

from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.text import normalize_name

CONSTANTS: dict[str, object] = {"True": True, "False": False, "None": None}


def dotted_name(node: cst.CSTNode) -> list[str] | None:
    """The parts of `a.b.c`; None for any other expression."""
    parts = []
    while isinstance(node, cst.Attribute):
        parts.append(normalize_name(node.attr.value))
        node = node.value
    return [normalize_name(node.value), *reversed(parts)] if isinstance(node, cst.Name) else None


def target_names(target: cst.CSTNode) -> Iterator[str]:
    """The names that assigning to `target` binds, in order."""
    pending = [target]
    while pending:
        node = pending.pop()
        if isinstance(node, cst.Name):
            yield normalize_name(node.value)
        elif isinstance(node, (cst.Tuple, cst.List)):
            pending += [element.value for element in reversed(node.elements)]


def plain_items(node: cst.CSTNode) -> list[cst.BaseExpression] | None:
    """The items of a tuple or a list of which none is starred; None for anything else."""
    if isinstance(node, (cst.Tuple, cst.List)) and all(type(each) is cst.Element for each in node.elements):
        return [each.value for each in node.elements]
    return None


def parameters_of(parameters: cst.Parameters) -> Iterator[tuple[str, cst.Param]]:
    """Each parameter in order, with the stars before its name."""
    for parameter in (*parameters.posonly_params, *parameters.params):
        yield "", parameter
    if isinstance(parameters.star_arg, cst.Param):
        yield "*", parameters.star_arg
    for parameter in parameters.kwonly_params:
        yield "", parameter
    if parameters.star_kwarg is not None:
        yield "**", parameters.star_kwarg


def code_of(node: cst.CSTNode) -> str:
    return cst.Module(body=()).code_for_node(node)


def literal(node: cst.BaseExpression) -> object:
    """The value of a literal; `UNKNOWN` for any other expression."""
    if isinstance(node, cst.SimpleString) and node.value[0] in "'\"" and "\\" not in node.value:
        return node.raw_value
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.literal_eval(f"({code_of(node)})")
    except (ValueError, SyntaxError, TypeError):
        return UNKNOWN


def string_value(node: cst.BaseExpression) -> str | None:
    """The text of a string literal; None for any other expression."""
    value = literal(node) if isinstance(node, (cst.SimpleString, cst.ConcatenatedString)) else None
    return value if isinstance(value, str) else None
