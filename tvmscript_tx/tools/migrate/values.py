"""What can be known of an expression in a script without running anything."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

from tvmscript_tx.tools.migrate.script import Script, members_of_t
from tvmscript_tx.tools.migrate.source import keyword_of, number_of, string_of


class Kind(Enum):
    SCALAR = auto()
    """Computed when the compiled function runs. Short vectors and pointers count."""
    NUMBER = auto()
    """A Python number or bool."""
    PYTHON = auto()
    """Some value from outside the script, and so known while it is built."""
    BUFFER = auto()
    DECLARED = auto()
    """A new variable, such as a size or an axis, which an assignment only names."""
    STRUCTURE = auto()
    """A list, a lambda, a region or a `T.meta_var`, which an assignment only names."""
    UNKNOWN = auto()


class Value(NamedTuple):
    kind: Kind
    dtype: str | None = None
    """As code: a name in double quotes, or an expression that gives one."""

    @property
    def dtype_name(self) -> str | None:
        return self.dtype[1:-1] if self.dtype and re.fullmatch(r'"\w+"', self.dtype) else None


UNKNOWN = Value(Kind.UNKNOWN)
STATIC = (Kind.NUMBER, Kind.PYTHON)

_INT32, _FLOAT32, _BOOL = '"int32"', '"float32"', '"bool"'
_DTYPE = re.compile(r"T\.((?:u?int|b?float)\d\w*|bool)")
_BUFFERS = re.compile(
    r"T\.(Buffer|Tensor|buffer|buffer_decl|(match|decl|alloc|sblock_alloc)_buffer|alloc_(local|shared)|(alloc|decl)_tensor)"
)
_DECLARATIONS = re.compile(
    r"T\.(axis\.\w+|var|Var|SizeVar|dynamic|handle|ptr|Ptr|buffer_var|env_thread|launch_thread|allocate|allocate_const"
    r"|LetStmt|let|bind|Bind|iter_var|\w+_scalar|\w+_id(_in_\w+)?)"
)
_STRUCTURES = re.compile(r"[TI]\.(meta_var|target|comm_reducer|index_map|Range|\w*Layout|\w+Pool)")
_DTYPE_FIRST = members_of_t("Cast min_value max_value infinity reinterpret call_extern call_pure_extern")
ELEMENTWISE = members_of_t(
    "abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil "
    "ceildiv copysign cos cosh erf exp exp10 exp2 fabs floor floordiv floormod fma fmod hypot likely log "
    "log10 log1p log2 max min nearbyint nextafter popcount pow round rsqrt shift_left shift_right sigmoid "
    "sin sinh sqrt tan tanh trunc truncdiv truncmod"
)
"""The functions whose result has the dtype of their arguments."""


def dtype_named(name: str | None) -> str | None:
    """`"float32"`, with its quotes, for `T.float32`."""
    found = _DTYPE.fullmatch(name or "")
    return f'"{found[1]}"' if found else None


def dtype_code(script: Script, node: ast.expr) -> str:
    """The dtype that an argument gives."""
    name = string_of(node)
    return f'"{name}"' if name else dtype_named(script.name(node)) or script.text(node)


def has_slice(node: ast.Subscript) -> bool:
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return any(isinstance(each, ast.Slice) for each in indices)


def value_of(script: Script, node: ast.expr, known: Mapping[ast.AST, Value]) -> Value:
    """The value of anything but a name, from those of the expressions within it."""
    match node:
        case ast.Constant(bool()):
            return Value(Kind.NUMBER, _BOOL)
        case ast.Constant(int(number)):
            return Value(Kind.NUMBER, _INT32 if number < 2**31 else '"int64"')
        case ast.Constant(float()):
            return Value(Kind.NUMBER, _FLOAT32)
        case ast.Constant() | ast.JoinedStr():
            return Value(Kind.PYTHON)
        case ast.List() | ast.Tuple() | ast.ListComp() | ast.Lambda() | ast.Dict():
            return Value(Kind.STRUCTURE)
        case ast.UnaryOp(ast.Not(), operand):
            return _condition([known[operand]])
        case ast.UnaryOp(_, operand):
            return combine(known[operand], known[operand])
        case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return Value(Kind.NUMBER, _BOOL)
        case ast.Compare(left, _, others):
            return _condition([known[each] for each in (left, *others)])
        case ast.BoolOp(_, operands):
            return _condition([known[each] for each in operands])
        case ast.BinOp(left, operator, right):
            value = combine(known[left], known[right])
            if value.kind in STATIC and not isinstance(operator, ast.Add | ast.Mult | ast.Mod):
                return Value(Kind.NUMBER, _FLOAT32 if isinstance(operator, ast.Div) else value.dtype)
            return value
        case ast.IfExp(test, body, orelse):
            value = combine(known[body], known[orelse])
            if known[test].kind is Kind.SCALAR:
                return Value(Kind.SCALAR, value.dtype)
            return value if known[body].dtype == known[orelse].dtype else Value(value.kind)
        case ast.Subscript(container):
            return _element(node, known[container], known)
        case ast.Attribute(owner, name) if known[owner].kind is Kind.BUFFER:
            kinds = {"data": Kind.SCALAR, "elem_offset": Kind.SCALAR, "dtype": Kind.PYTHON}
            return Value(kinds.get(name, Kind.UNKNOWN))
        case ast.Attribute(owner) if known[owner].kind is Kind.PYTHON:
            return known[owner]
        case ast.Call():
            return _result(script, node, known)
    return UNKNOWN


def _condition(operands: list[Value]) -> Value:
    kind = reduce(combine, operands).kind
    return (
        Value(Kind.NUMBER if kind in STATIC else kind, _BOOL) if kind in (*STATIC, Kind.SCALAR) else UNKNOWN
    )


def combine(a: Value, b: Value) -> Value:
    """The value of arithmetic on the two."""
    if Kind.SCALAR in (a.kind, b.kind):
        return Value(Kind.SCALAR, _promote(a, b))
    if a.kind is b.kind is Kind.NUMBER:
        return Value(Kind.NUMBER, _promote(a, b))
    if a.kind in STATIC and b.kind in STATIC:
        return Value(Kind.PYTHON)
    return Value(Kind.STRUCTURE) if Kind.STRUCTURE in (a.kind, b.kind) and UNKNOWN not in (a, b) else UNKNOWN


def _promote(a: Value, b: Value) -> str | None:
    if a.dtype == b.dtype:
        return a.dtype
    ranked = []
    for each in (a, b):
        parts = re.fullmatch(r"(u?int|b?float)(\d+)", each.dtype_name or "")
        if parts is None:
            return None
        ranked.append((parts[1].endswith("float"), int(parts[2]), parts[1] in ("uint", "float"), each.dtype))
    return max(ranked)[-1]


def _element(node: ast.Subscript, container: Value, known: Mapping[ast.AST, Value]) -> Value:
    if container.kind is Kind.BUFFER:
        if has_slice(node):
            return UNKNOWN  # A region or a vector, by where it stands.
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        vector = any(isinstance(each, ast.Call) and known[each].dtype is None for each in indices)
        return Value(Kind.SCALAR, None if vector else container.dtype)
    match node.value:
        case ast.Attribute(owner, "shape" | "strides") if known[owner].kind is Kind.BUFFER:
            return Value(Kind.STRUCTURE if has_slice(node) else Kind.SCALAR)
    if container.kind is Kind.PYTHON and known[node.slice].kind in STATIC:
        return container
    return UNKNOWN


def _result(script: Script, call: ast.Call, known: Mapping[ast.AST, Value]) -> Value:
    name = script.callee(call) or ""
    arguments = [known[each] for each in call.args]
    if dtype := dtype_named(name):
        return Value(Kind.SCALAR if arguments else Kind.DECLARED, dtype)
    if _BUFFERS.fullmatch(name):
        return Value(Kind.BUFFER, _element_dtype(script, call, known))
    if _DECLARATIONS.fullmatch(name):
        states_dtype = name.endswith("_scalar") or name == "T.var"
        return Value(Kind.DECLARED, _dtype_argument(script, call, 0, _FLOAT32) if states_dtype else None)
    if _STRUCTURES.fullmatch(name):
        return Value(Kind.STRUCTURE)
    if name == "T.constexpr":
        return Value(Kind.PYTHON)
    if name.startswith("T."):
        return Value(Kind.SCALAR, _result_dtype(script, call, name, arguments))
    match call.func:
        case ast.Attribute(_, "astype"):
            return Value(Kind.SCALAR, _dtype_argument(script, call, 0))
        case ast.Attribute(owner, "view" | "permute") if known[owner].kind is Kind.BUFFER:
            return Value(Kind.BUFFER)
        case ast.Attribute(owner, "vload" | "access_ptr" | "ptr_to") if known[owner].kind is Kind.BUFFER:
            return Value(Kind.SCALAR)
        case ast.Name("len" | "isinstance"):
            return Value(Kind.NUMBER)
    given = (known[each] for each in (call.func, *call.args, *(each.value for each in call.keywords)))
    return Value(Kind.PYTHON) if all(each.kind in STATIC for each in given) else UNKNOWN


def _result_dtype(script: Script, call: ast.Call, name: str, arguments: list[Value]) -> str | None:
    if stated := keyword_of(call, "ty"):
        return dtype_code(script, stated.value)
    if name in _DTYPE_FIRST:
        return _dtype_argument(script, call, 0)
    if name == "T.cast":
        return _dtype_argument(script, call, 1)
    if name in ("T.if_then_else", "T.Select"):
        arguments = arguments[1:]
    elif name not in ELEMENTWISE:
        return None
    return reduce(combine, arguments).dtype if arguments else None


def _dtype_argument(script: Script, call: ast.Call, position: int, default: str | None = None) -> str | None:
    if keyword := keyword_of(call, "dtype"):
        return dtype_code(script, keyword.value)
    return dtype_code(script, call.args[position]) if position < len(call.args) else default


def _element_dtype(script: Script, call: ast.Call, known: Mapping[ast.AST, Value]) -> str | None:
    match keyword_of(call, "ty_args"):
        case ast.keyword(_, ast.List([tensor])):
            return known[tensor].dtype
    if script.callee(call) != "T.match_buffer":
        return _dtype_argument(script, call, 1, _FLOAT32)
    of_region = call.args and isinstance(call.args[0], ast.Subscript)
    return _dtype_argument(script, call, 2, None if of_region else _FLOAT32)


def annotated_value(script: Script, annotation: ast.expr | None, known: Mapping[ast.AST, Value]) -> Value:
    """What a parameter or a variable with this annotation holds."""
    name = script.name(annotation)
    if dtype := dtype_named(name):
        return Value(Kind.SCALAR, dtype)
    if name == "T.constexpr":
        return Value(Kind.PYTHON)
    match annotation:
        case None:
            return UNKNOWN
        case ast.Call(_, [inner]) if script.callee(annotation) == "T.Optional":
            return annotated_value(script, inner, known)
        case ast.Subscript(owner, inner) if script.name(owner) == "T.let":
            return annotated_value(script, inner, known)
        case ast.Subscript(owner) if dtype := dtype_named(script.name(owner)):
            return Value(Kind.BUFFER, dtype)
        case ast.Subscript(owner, inner) if script.name(owner) == "T.Buffer":
            last = inner.elts[-1] if isinstance(inner, ast.Tuple) and inner.elts else inner
            return Value(Kind.BUFFER, _FLOAT32 if number_of(last) is not None else dtype_code(script, last))
    if known[annotation].kind is Kind.BUFFER:
        return known[annotation]
    is_ours = name or script.callee(annotation) or known[annotation].kind is Kind.SCALAR
    return Value(Kind.SCALAR) if is_ours else UNKNOWN
