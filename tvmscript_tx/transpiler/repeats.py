"""Parses each repeated call of a file once.

Most of a printed model is a few hundred calls such as `R.Tensor((1, 576), dtype="float32")`, and the time of
libcst goes by the token. So a name stands in for each during parsing, and one shared node then replaces it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import libcst as cst

from tvmscript_tx.transpiler.text import Place, Text

_STEM = "_tx_repeat_"
_LEAST_SAVING = 500  # Calls. Fewer are parsed sooner than they are looked for in the tree.

# Where any expression may stand, so that the name has changed nothing. All others are left unvisited.
_FIELDS: dict[type, tuple[str, ...]] = {
    cst.Module: ("body",),
    cst.IndentedBlock: ("body",),
    cst.SimpleStatementLine: ("body",),
    cst.SimpleStatementSuite: ("body",),
    cst.ClassDef: ("decorators", "body"),
    cst.FunctionDef: ("decorators", "params", "returns", "body"),
    cst.Decorator: ("decorator",),
    cst.Parameters: ("params",),
    cst.Param: ("annotation",),
    cst.Annotation: ("annotation",),
    cst.For: ("iter", "body"),
    cst.While: ("test", "body"),
    cst.If: ("test", "body", "orelse"),
    cst.Else: ("body",),
    cst.With: ("items", "body"),
    cst.WithItem: ("item",),
    cst.Assign: ("targets", "value"),
    cst.AssignTarget: ("target",),
    cst.AnnAssign: ("annotation", "value"),
    cst.AugAssign: ("target", "value"),
    cst.Expr: ("value",),
    cst.Return: ("value",),
    cst.Assert: ("test",),
    cst.Call: ("args",),
    cst.Arg: ("value",),
    cst.Attribute: ("value",),
    cst.Subscript: ("value", "slice"),
    cst.SubscriptElement: ("slice",),
    cst.Index: ("value",),
    cst.Slice: ("lower", "upper", "step"),
    cst.Tuple: ("elements",),
    cst.List: ("elements",),
    cst.Dict: ("elements",),
    cst.Element: ("value",),
    cst.DictElement: ("value",),
    cst.UnaryOperation: ("expression",),
    cst.BinaryOperation: ("left", "right"),
    cst.BooleanOperation: ("left", "right"),
    cst.Comparison: ("left", "comparisons"),
    cst.ComparisonTarget: ("comparator",),
    cst.IfExp: ("body", "test", "orelse"),
    cst.Lambda: ("body",),
}


def parse_with_shared_calls(text: Text) -> cst.Module | None:
    """The tree that libcst gives for `text`. None if this is no quicker, or the text is unusual or wrong."""
    content = text.content
    places = sorted(_find_calls(text)) if content.count("(") > _LEAST_SAVING and _STEM not in content else []
    counts = Counter(map(text.__getitem__, places))
    names: dict[str, str] = {}
    pieces: list[str] = []
    done = 0
    for place in places:
        if place.start >= done and counts[call := text[place]] > 1 and "\n" not in call:
            pieces += content[done : place.start], names.setdefault(call, f"{_STEM}{len(names)}_")
            done = place.end
    if (count := len(pieces) // 2) - len(names) < _LEAST_SAVING:
        return None
    try:
        tree = cst.parse_module("".join([*pieces, content[done:]]))
        listed: Any = cst.parse_expression(f"[{','.join(names)}]")
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError):
        return None
    calls = dict(zip(names.values(), (element.value for element in listed.elements), strict=True))
    are_calls = all(type(each) is cst.Call for each in calls.values())
    return tree if are_calls and _graft(tree, calls) == count else None


def _find_calls(text: Text) -> Iterator[Place]:
    """Each `A.b(...)` or `A.b.c(...)` that has nothing joined to its end."""
    words, offsets = text.tokens_with_offsets()
    opened: list[int] = []
    for index in [index for index, word in enumerate(words) if word == "(" or word == ")"]:
        if words[index] == "(":
            opened.append(index)
        elif opened:
            first = bracket = opened.pop() - 1
            while first >= 2 and words[first - 1] == "." and words[first].isidentifier():
                first -= 2
            end = offsets[index] + 1
            is_name = first < bracket and words[first].isidentifier() and words[first - 1] != "."
            if is_name and text.content[end : end + 1] in " ,:)]}\n":
                yield Place(offsets[first], end)


def _graft(tree: cst.Module, calls: Mapping[str, cst.BaseExpression]) -> int:
    """Put the calls in the places of their names; returns how many places there were."""
    count = 0
    pending: list[tuple[Any, bool]] = [(tree, False)]
    while pending:
        node, is_target = pending.pop()
        kind = type(node)
        for field in _FIELDS.get(kind, ()):
            child = getattr(node, field)
            # A name can be assigned to, and a call cannot. Inside a subscript, both are only read.
            is_written = field == "target" or (is_target and kind not in (cst.Subscript, cst.Attribute))
            if type(child) is tuple or type(child) is list:
                pending += [(each, is_written) for each in child]
            elif type(child) is not cst.Name:
                pending.append((child, is_written))
            elif child.value in calls and not is_written:
                call = calls[child.value]
                grafted = call.with_changes(lpar=child.lpar, rpar=child.rpar) if child.lpar else call
                object.__setattr__(node, field, grafted)
                count += 1
    return count
