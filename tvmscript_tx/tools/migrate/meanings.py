"""Expressions and control flow whose text means something else, or nothing, in another generation."""

from __future__ import annotations

import ast
from collections import Counter
from itertools import pairwise

from tvmscript_tx.ir.dtype import FLOAT32
from tvmscript_tx.tools.migrate.scopes import Scopes
from tvmscript_tx.tools.migrate.script import CLASSIC, TIRX, Refusal, Script
from tvmscript_tx.tools.migrate.source import items_of, keyword_of, number_of, string_of
from tvmscript_tx.tools.migrate.values import ELEMENTWISE, Kind, has_slice

_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_LOOPS = ("T.serial", "T.parallel", "T.vectorized", "T.unroll")
_TAKE_VALUES = {*ELEMENTWISE, "T.Cast", "T.cast", "T.Select", "T.if_then_else", "T.reinterpret", "T.Shuffle"}


def keep_meanings(script: Script) -> None:
    """Rewrite what the target would read differently, and refuse the control flow that it lacks."""
    scopes = Scopes(script, script.source)
    for node in script.nodes:
        if script.name(node) == "T.alloc_buffer" and isinstance(node, ast.expr):
            with script.attempt():
                _allocation(script, node)
    for node in script.tir_nodes:
        with script.attempt():
            _respell(scopes, node)
            if script.source != script.target:
                _translate(scopes, node)


def _allocation(script: Script, node: ast.expr) -> None:
    """In classic, `T.alloc_buffer` belongs to the nearest block; later it allocates where it stands."""
    if script.source == CLASSIC and script.target != CLASSIC:
        script.respell(node, "alloc_buffer" if script.target == TIRX else "sblock_alloc_buffer")
    elif script.source != CLASSIC and script.target == CLASSIC:
        script.respell(node, "decl_buffer")


def _respell(scopes: Scopes, node: ast.AST) -> None:
    script, classic = scopes.script, scopes.script.target == CLASSIC
    match node:
        case ast.Break() | ast.Continue() if classic:
            raise Refusal(node, f"`{type(node).__name__.lower()}`", "test a flag in a `while` loop")
        case ast.For(_, ast.Call() as loop) if step := _step_of(script, loop):
            if classic:
                raise Refusal(step, "a loop with a step", "count the iterations, and multiply")
            if script.source != script.target == TIRX and (number_of(scopes.constant(step)) or 0) < 0:
                raise Refusal(step, "a negative step", "count upwards, and subtract from the start")
        case ast.FunctionDef(decorator_list=[]) if script.target != TIRX:
            raise Refusal(node, "a `def` with no decorator inside a function", "move it out of the function")
        case ast.Assert():
            _assertion(script, node)
        case ast.Call(_, [value]) if script.callee(node) == "T.constexpr" and script.target != TIRX:
            is_test = getattr(script.parents[node], "test", None) is node
            if script.source == TIRX or classic:
                script.replace(node, script.standalone(value) if is_test else script.operand(value))
        case ast.IfExp(test, body, orelse) if classic and scopes.values[test].kind is Kind.SCALAR:
            arguments = ", ".join(map(script.text, (test, body, orelse)))
            script.replace(node, f"{script.namespace(node)}.if_then_else({arguments})")
        case ast.Subscript(buffer) if not classic and scopes.values[buffer].kind is Kind.BUFFER:
            if has_slice(node) and isinstance(node.ctx, ast.Load) and _is_operand(script, node):
                _vector_load(scopes, node)


def _translate(scopes: Scopes, node: ast.AST) -> None:
    script = scopes.script
    match node:
        case ast.If(test) | ast.IfExp(test) if script.target == TIRX and scopes.is_static(test):
            if script.callee(test) != "T.constexpr":
                script.replace(test, f"{script.namespace(node)}.constexpr({script.text(test)})")
        case ast.Compare(_, [_, _, *_]) if scopes.values[node].kind is not Kind.NUMBER:
            _chain(script, node)
        case ast.Call(_, [value]) if script.callee(node) == "T.round":
            _keep_rounding(scopes, node, value)
        case ast.Call(_, [test, first, second]) if script.callee(node) == "T.if_then_else":
            dtypes = scopes.values[first].dtype, scopes.values[second].dtype
            may_differ = dtypes[0] != dtypes[1] and (None not in dtypes or number_of(first) is not None)
            if script.target == TIRX and may_differ:  # It would convert to the first arm's type.
                parts = map(script.operand, (first, test, second))
                script.replace(node, "({} if {} else {})".format(*parts))
        case ast.expr() if TIRX in (script.source, script.target):
            _float_literal(scopes, node)


def _step_of(script: Script, loop: ast.Call) -> ast.expr | None:
    if isinstance(loop.func, ast.Name) and loop.func.id == "range" and len(loop.args) == 3:
        return loop.args[2]
    keyword = keyword_of(loop, "step") if script.callee(loop) in _LOOPS else None
    return keyword.value if keyword else None


def _assertion(script: Script, node: ast.Assert) -> None:
    if node.msg is None:
        if script.target != TIRX:
            script.edit(script.end(node), script.end(node), ', "assertion failed"')
    elif script.target == CLASSIC and (pair := items_of(node.msg)):
        parts = [string_of(each) for each in items_of(pair[-1]) or pair[-1:]]
        if string_of(pair[0]) != "RuntimeError" or None in parts:
            raise Refusal(node.msg, "an assertion with its own exception", "give a plain message")
        script.replace(node.msg, " ".join(map(script.text, items_of(pair[-1]) or pair[-1:])))


def _chain(script: Script, node: ast.Compare) -> None:
    operands = [node.left, *node.comparators]
    simple = all(isinstance(each, ast.Name) or number_of(each) is not None for each in operands)
    needed = script.target == CLASSIC or (script.target == TIRX and not simple)
    if not needed or not all(type(each) in _COMPARISONS for each in node.ops):
        return
    for middle in operands[1:-1]:
        _require_repeatable(script, middle, "a chained comparison")
    links = zip(node.ops, pairwise(map(script.operand, operands)), strict=True)
    joined = " and ".join(f"{a} {_COMPARISONS[type(operator)]} {b}" for operator, (a, b) in links)
    script.replace(node, f"({joined})" if isinstance(script.parents[node], ast.UnaryOp) else joined)


def _require_repeatable(script: Script, node: ast.expr, construct: str) -> None:
    for each in ast.walk(node):
        name = script.callee(each)
        if isinstance(each, ast.Call) and (
            name is None or name.startswith(("T.call_extern", "T.call_packed"))
        ):
            raise Refusal(each, f"{construct} of this call", "give the call's result a name first")


def _keep_rounding(scopes: Scopes, node: ast.Call, value: ast.expr) -> None:
    """Classic rounds ties away from zero, unless the value is a constant; the others round them to even."""
    script = scopes.script
    if script.target == CLASSIC:
        script.respell(node.func, "nearbyint")
    elif script.source == CLASSIC:
        dtype = scopes.values[value].dtype_name
        if not any(isinstance(each, ast.Name) and not script.name(each) for each in ast.walk(value)):
            return
        if dtype is None or "float" in dtype:
            _require_repeatable(script, value, "`T.round` with ties away from zero")
            tir, x = script.namespace(node), script.operand(value)
            fraction = f"{x} - {tir}.trunc({script.text(value)})"
            tie = f"{tir}.fabs({fraction}) == 0.5"
            script.replace(
                node, f"{tir}.Select({tie}, {x} + ({fraction}), {tir}.round({script.text(value)}))"
            )


def _float_literal(scopes: Scopes, node: ast.expr) -> None:
    """tirx makes a bare float a float32; the others fit it to a float64, or to what it is compared with."""
    script, value = scopes.script, scopes.values[node]
    parent = script.parents[node]
    if (
        value.kind is not Kind.NUMBER
        or value.dtype_name != "float32"
        or scopes.values[parent].kind is Kind.NUMBER
    ):
        return
    number = number_of(scopes.constant(node))
    others = _beside(script, node)
    dtypes = {scopes.values[each].dtype_name for each in others}
    narrow = dtypes & {"float16", "bfloat16"} if isinstance(parent, ast.Compare) else set()
    if narrow and script.source == TIRX:
        [other, *_] = others
        script.replace(other, f'{script.namespace(node)}.Cast("float32", {script.text(other)})')
    elif narrow:
        script.replace(node, f"{script.namespace(node)}.{narrow.pop()}({script.text(node)})")
    elif number is None or FLOAT32.round(number) != number:
        if "float64" in dtypes:
            dtype = "float32" if script.source == TIRX else "float64"
            script.replace(node, f"{script.namespace(node)}.{dtype}({script.text(node)})")
        elif None in dtypes and "float64" in script.original:
            advice = "write `T.float32(...)` or `T.float64(...)` around it"
            raise Refusal(node, "a bare float beside a value that may be a float64", advice)


def _beside(script: Script, node: ast.expr) -> list[ast.expr]:
    """The expressions whose dtype a bare number meets."""
    match parent := script.parents[node]:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) | ast.IfExp(_, left, right):
            return [each for each in (left, right) if each is not node]
        case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
            return [target]
        case ast.Call(_, arguments) if script.callee(parent) in ELEMENTWISE:
            return [each for each in arguments if each is not node]
        case ast.Call(_, [_, *arms]) if script.callee(parent) in ("T.Select", "T.if_then_else"):
            return [each for each in arms if each is not node]
    return []


def _is_operand(script: Script, node: ast.expr) -> bool:
    """Whether a slice of a buffer is read as a vector here, and not named as a region."""
    match parent := script.parents[node]:
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.AugAssign() | ast.AnnAssign() | ast.Return():
            return True
        case ast.Assign(targets):
            return script.source == CLASSIC or isinstance(targets[0], ast.Subscript)
        case ast.List():
            return script.callee(script.parents[parent]) == "T.Shuffle"
        case ast.Attribute(_, "astype"):
            return True
    return script.callee(parent) in _TAKE_VALUES


def _vector_load(scopes: Scopes, node: ast.Subscript) -> None:
    script = scopes.script
    for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if isinstance(index, ast.Slice):
            start = script.text(index.lower) if index.lower else "0"
            step = script.text(index.step) if index.step else "1"
            script.replace(index, f"{script.namespace(node)}.ramp({start}, {step}, {_lanes(scopes, index)})")


def _lanes(scopes: Scopes, index: ast.Slice) -> str:
    script = scopes.script
    stride = number_of(index.step) if index.step else 1
    if index.upper and isinstance(stride, int) and stride > 0:
        terms, nodes = _terms(script, index.upper)
        if index.lower:
            terms.subtract(_terms(script, index.lower)[0])
        left = {term: count for term, count in terms.items() if count}
        if left.keys() == {""}:
            return str(-(-left[""] // stride))
        if stride == 1 and len(left) == 1 and (term := next(iter(left))) in nodes and left[term] > 0:
            text = script.operand(nodes[term])
            if scopes.is_static(nodes[term]) or script.callee(nodes[term]) == "T.vscale":
                return text if left[term] == 1 else f"{left[term]} * {text}"
    raise Refusal(index, "this slice as a vector", "write `T.ramp(start, step, lanes)`")


def _terms(script: Script, root: ast.expr) -> tuple[Counter[str], dict[str, ast.expr]]:
    """A sum as the coefficient and the node of each term; the constant's key is empty."""
    terms: Counter[str] = Counter()
    nodes = {}
    pending = [(root, 1)]
    while pending:
        node, factor = pending.pop()
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                pending += [(left, factor), (right, factor if isinstance(operator, ast.Add) else -factor)]
            case ast.BinOp(left, ast.Mult(), right) if (number := _integer(script, right)) is not None:
                pending.append((left, factor * number))
            case ast.BinOp(left, ast.Mult(), right) if (number := _integer(script, left)) is not None:
                pending.append((right, factor * number))
            case _ if (number := _integer(script, node)) is not None:
                terms[""] += factor * number
            case _:
                key = "".join(script.text(node).split())
                terms[key] += factor
                nodes[key] = node
    return terms, nodes


def _integer(script: Script, node: ast.expr) -> int | None:
    if isinstance(node, ast.Call) and script.callee(node) in ("T.int32", "T.int64") and node.args:
        node = node.args[0]
    number = number_of(node)
    return number if isinstance(number, int) else None
