"""TensorIR as programs and passes build it by hand, with the classes and the signatures of `tvm.tir`.

Each function of `T` that makes an expression is here too. Outside a script it takes and gives plain nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.dialects.tir import helpers, indexing, values
from tvmscript_tx.dialects.tir.values import as_dtype, unwrap
from tvmscript_tx.ir import build, promotion, stmt, tir_extras
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.function import canonical_attrs
from tvmscript_tx.ir.types import UNIT_TYPE, type_of_dtype


class NodeClass(type):
    """Stands for a class of nodes, for `isinstance` and as a key, but is called with TVM's arguments."""

    kind: type
    construct: Callable[..., object]

    def __call__(cls, *args: object, **keywords: object) -> Any:
        return cls.construct(*args, **keywords)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(unwrap(value), cls.kind)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass.kind if isinstance(subclass, NodeClass) else subclass, cls.kind)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.kind

    def __hash__(cls) -> int:
        return hash(cls.kind)


def constructs(kind: type, name: str = "", **members: object) -> Callable[[Callable[..., object]], Any]:
    def declare(construct: Callable[..., object]) -> NodeClass:
        own = {"kind": kind, "construct": staticmethod(construct), "__doc__": kind.__doc__}
        return NodeClass(name or construct.__name__, (), own | members)

    return declare


def _plain(value: object) -> object:
    """What stands for an expression, such as an axis or a tensor's element, as that expression."""
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value
    if isinstance(value, ir.BlockAxis | tir_extras.IterVar):
        return value.var
    is_stand_in = not isinstance(value, values.Value) and hasattr(type(value), "as_operand")
    return value.as_operand() if is_stand_in else value  # type: ignore[attr-defined]


def _expr(value: object) -> ir.Expr:
    return ir.StringImm(value) if isinstance(value, str) else values.as_expr(_plain(value))


def _node(value: object) -> Any:
    return unwrap(_plain(value))


def _for_programs(function: Callable[..., object]) -> Callable[..., object]:
    @wraps(function, updated=())
    def call(*args: object, span: Span | None = None, **keywords: object) -> object:
        if args and type(args[-1]) is Span:
            args = args[:-1]
        given = {name: values.wrap(_plain(value)) for name, value in keywords.items()}
        result = function(*(values.wrap(_plain(each)) for each in args), **given)
        is_in_script = IRBuilder.active() is not None or any(isinstance(each, values.Value) for each in args)
        return result if is_in_script else unwrap(result)

    return call


def _new_variable(name: str, dtype: object = "int32", *, ty: object = None) -> object:
    given = dtype if ty is None else ty
    return values.wrap(ir.Var(name, given if isinstance(given, ir.Type) else type_of_dtype(as_dtype(given))))


def _abstract(*args: object) -> None:
    raise TypeError("this is the base class of expressions; make one with `Var`, `const` or an operator")


Expr = PrimExpr = constructs(ir.Expr, "Expr")(_abstract)
Var = SizeVar = constructs(ir.Var, "Var")(_for_programs(_new_variable))
decl_buffer = _for_programs(helpers.decl_buffer)
Buffer = constructs(ir.Buffer, "Buffer")(decl_buffer)
BufferLoad = constructs(ir.BufferLoad, "BufferLoad")(_for_programs(helpers.__getattr__("BufferLoad")))  # type: ignore[arg-type]
Let = constructs(ir.Let, "Let")(_for_programs(helpers.Let))


def declare_size(name: str = "tindex", dtype: object = "int32") -> object:
    """`te.var`. In a script it is as `T.int32()`, and takes the name that it is assigned to."""
    return Var(name if IRBuilder.active() is None else "", dtype)


def is_buffer_var(value: object) -> bool:
    return isinstance(unwrap(value), ir.Buffer)


def is_prim_expr(value: object) -> bool:
    return isinstance(node := unwrap(value), ir.Expr) and isinstance(node.ty, ir.PrimType)


def is_prim_var(value: object) -> bool:
    return isinstance(unwrap(value), ir.Var) and is_prim_expr(value)


def _range_from_min_extent(min_value: object, extent: object, span: Span | None = None) -> ir.Range:
    start, count = build.match_dtypes(values.operand(_plain(min_value)), values.operand(_plain(extent)))
    return ir.Range(start, build.add(start, count), span=span)


@constructs(ir.Range, from_min_extent=staticmethod(_range_from_min_extent))
def Range(begin: object, end: object = None, span: Span | None = None) -> ir.Range:
    bounds = (0, begin) if end is None else (begin, end)
    return ir.Range(*build.match_dtypes(*(values.operand(_plain(each)) for each in bounds)), span=span)


@constructs(ir.BufferRegion)
def BufferRegion(buffer: object, region: Iterable[ir.Range]) -> ir.BufferRegion:
    return ir.BufferRegion(_node(buffer), tuple(region))


@constructs(ir.MatchBuffer)
def MatchBufferRegion(buffer: object, source: object) -> ir.MatchBuffer:
    return ir.MatchBuffer(_node(source), _node(buffer))


@constructs(ir.BlockAxis, "IterVar", **{name: code for code, name in enumerate(stmt.ITERATION_TYPES)})
def IterVar(
    dom: ir.Range | tuple[object, object],
    var: object,
    iter_type: int,
    thread_tag: str = "",
    span: Span | None = None,
) -> object:
    domain = Range(*dom) if isinstance(dom, tuple | list) else dom
    variable = build.variable(var, domain.start.dtype) if isinstance(var, str) else _node(var)
    kind = next((each for each, code in stmt.AXIS_TYPES.items() if code == iter_type), None)
    if kind is None or thread_tag:
        return tir_extras.IterVar(variable, domain, stmt.ITERATION_TYPES[iter_type], thread_tag, span=span)
    return ir.BlockAxis(kind, domain, None, variable, span=span)


@constructs(ir.Evaluate)
def Evaluate(value: object, span: Span | None = None) -> ir.Stmt:
    return ir.Evaluate(_expr(value), span=span)


@constructs(ir.Seq)
def SeqStmt(seq: Iterable[ir.Stmt], span: Span | None = None) -> ir.Stmt:
    return ir.sequence(*seq)


def stmt_seq(*parts: object) -> ir.Stmt:
    return ir.sequence(*(each if isinstance(each, ir.Stmt) else Evaluate(each) for each in parts))


def stmt_list(body: ir.Stmt) -> list[ir.Stmt]:
    return list(ir.statements(body))


@constructs(ir.Bind)
def Bind(var: object, value: object, span: Span | None = None) -> ir.Stmt:
    return ir.Bind(_expr(value), _node(var), span=span)


@constructs(ir.Bind)
def LetStmt(var: object, value: object, body: ir.Stmt | None = None, span: Span | None = None) -> ir.Stmt:
    return ir.sequence(Bind(var, value, span), body)


@constructs(ir.BufferStore)
def BufferStore(
    buffer: object,
    value: object,
    indices: Iterable[object],
    predicate: object = None,
    span: Span | None = None,
) -> ir.Stmt:
    target = ir.BufferLoad(_node(buffer), tuple(map(_expr, indices)), _node(predicate))
    return indexing.store(target, values.operand(_plain(value))).replace(span=span)


@constructs(ir.For)
def For(
    loop_var: object,
    min: object,
    extent: object,
    kind: ir.ForKind | int,
    body: ir.Stmt,
    thread_binding: tir_extras.IterVar | None = None,
    annotations: Mapping[str, object] | None = None,
    step: object = None,
    span: Span | None = None,
) -> ir.Stmt:
    var = _node(loop_var)
    start, count = (promotion.cast(_expr(each), var.dtype) for each in (min, extent))
    return ir.For(
        start,
        build.add(start, count),
        None if step is None else promotion.cast(_expr(step), var.dtype),
        var,
        body,
        list(ir.ForKind)[kind] if isinstance(kind, int) else kind,
        thread_binding.thread if thread_binding else None,
        FrozenMap(annotations),
        span=span,
    )


@constructs(ir.While)
def While(condition: object, body: ir.Stmt, span: Span | None = None) -> ir.Stmt:
    return ir.While(_expr(condition), body, span=span)


@constructs(ir.IfThenElse)
def IfThenElse(
    condition: object, then_case: ir.Stmt, else_case: ir.Stmt | None = None, span: Span | None = None
) -> ir.Stmt:
    return ir.IfThenElse(_expr(condition), then_case, else_case, span=span)


@constructs(ir.AttrStmt)
def AttrStmt(node: object, attr_key: str, value: object, body: ir.Stmt, span: Span | None = None) -> ir.Stmt:
    return ir.AttrStmt(unwrap(node), attr_key, _expr(value), body, span=span)


@constructs(ir.Assert)
def AssertStmt(
    condition: object, message: object, body: ir.Stmt | None = None, span: Span | None = None
) -> ir.Stmt:
    return ir.sequence(ir.Assert(_expr(condition), "RuntimeError", (_expr(message),), span=span), body)


@constructs(ir.Block)
def Block(
    iter_vars: Sequence[ir.BlockAxis],
    reads: Sequence[ir.BufferRegion],
    writes: Sequence[ir.BufferRegion],
    name_hint: str,
    body: ir.Stmt,
    init: ir.Stmt | None = None,
    alloc_buffers: Sequence[ir.Buffer] | None = None,
    match_buffers: Sequence[ir.MatchBuffer] | None = None,
    annotations: Mapping[str, object] | None = None,
    span: Span | None = None,
) -> ir.Block:
    """Axes that are taken from another block keep their values."""
    return ir.Block(
        name_hint,
        None,
        tuple(iter_vars),
        tuple(map(_node, alloc_buffers or ())),
        tuple(match_buffers or ()),
        tuple(map(_node, reads)),
        tuple(map(_node, writes)),
        init,
        body,
        FrozenMap(annotations),
        all(axis.value is not None for axis in iter_vars),
        span=span,
    )


@constructs(ir.Block)
def BlockRealize(
    iter_values: Sequence[object], predicate: object, block: ir.Block, span: Span | None = None
) -> ir.Block:
    if len(iter_values) != len(block.axes):
        raise ValueError(f"the block `{block.name}` has {len(block.axes)} axes, not {len(iter_values)}")
    axes = [axis.replace(value=_expr(value)) for axis, value in zip(block.axes, iter_values, strict=True)]
    is_always = predicate is None or build.constant(_expr(predicate)) == 1
    return block.replace(axes=axes, predicate=None if is_always else _expr(predicate), realized=True)


@constructs(ir.PrimFunc)
def PrimFunc(
    params: Sequence[object],
    body: ir.Stmt,
    ret_type: ir.Type | None = None,
    buffer_map: Mapping[object, object] | None = None,
    attrs: Mapping[str, object] | None = None,
    span: Span | None = None,
) -> ir.PrimFunc:
    buffers = {_node(handle): _node(buffer) for handle, buffer in (buffer_map or {}).items()}
    own = tuple(buffers.get(param, param) for param in map(_node, params))
    return ir.PrimFunc(own, ret_type or UNIT_TYPE, body, FrozenMap(canonical_attrs(attrs or {})), span=span)


_BITWISE = {
    "BitwiseAnd": ir.BitAnd,
    "BitwiseOr": ir.BitOr,
    "BitwiseXor": ir.BitXor,
    "LShift": ir.ShiftLeft,
    "RShift": ir.ShiftRight,
}
_EXPRESSION_TOPICS = ("_operator", "expressions", "llvm", "maths", "packed", "pointers", "vectors")
_OWN = (
    *(
        "IndexMap",
        "call_extern",
        "call_packed",
        "call_pure_extern",
        "decl_buffer",
        "is_buffer_var",
        "stmt_list",
        "stmt_seq",
    ),
    *("AssertStmt", "AttrStmt", "Bind", "Block", "BlockRealize", "Buffer", "BufferLoad", "BufferRegion"),
    *("BufferStore", "Evaluate", "Expr", "For", "IfThenElse", "IterVar", "Let", "LetStmt"),
    *("MatchBufferRegion", "PrimExpr", "PrimFunc", "Range", "SeqStmt", "SizeVar", "Var", "While"),
)


def __dir__() -> list[str]:
    """Without the statements and the types of `T`, such as `bool`, which `import *` must not bind."""
    homes = {name: str(getattr(getattr(helpers, name), "__module__", "")) for name in dir(helpers)}
    functions = [name for name, home in homes.items() if home.rpartition(".")[2] in _EXPRESSION_TOPICS]
    return sorted({*_OWN, *functions})


@cache  # Not in the globals, where `any` and `max` would hide Python's own.
def __getattr__(name: str) -> object:
    found = getattr(helpers, name)
    kind = _BITWISE.get(name) or getattr(ir, name, None)
    if isinstance(kind, type) and issubclass(kind, ir.Expr):
        found = constructs(kind, name)(_for_programs(found))
    elif callable(found) and not isinstance(found, type):
        found = _for_programs(found)
    return found
