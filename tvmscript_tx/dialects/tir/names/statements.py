"""Statements as calls: those that have no Python syntax, and all the others for building by hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript_tx import registry
from tvmscript_tx.builder.base import Frame, current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import declarations, indexing
from tvmscript_tx.dialects.tir.annotations import as_type
from tvmscript_tx.dialects.tir.arguments import (
    LaneMask,
    as_argument,
    as_attribute,
    as_attributes,
    as_buffer,
    as_integers,
    as_items,
    as_key,
    as_test,
    as_text,
)
from tvmscript_tx.dialects.tir.block_frames import BlockFrame
from tvmscript_tx.dialects.tir.frames import (
    BodyFrame,
    BranchFrame,
    Definition,
    IfFrame,
    WhileFrame,
    add,
    check_directly_in,
    loop_exit,
)
from tvmscript_tx.dialects.tir.function_frame import enclosing_function
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.values import Value, as_dtype, as_expr, describe, operand, subscript_of, unwrap
from tvmscript_tx.ir import build, operations, promotion
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.expr import Call, Expr, StringImm, Var
from tvmscript_tx.ir.tir_extras import IterVar
from tvmscript_tx.ir.traversal import substitute
from tvmscript_tx.ir.types import PrimType

# The function


@register_name("func_attr")
def func_attr(attrs: object) -> None:
    """Add attributes to the function."""
    function = enclosing_function("T.func_attr")
    check_directly_in(function, "T.func_attr", "its function")
    for key, value in as_attributes(attrs, "`T.func_attr`").items():
        if key in function.attrs:
            raise Mistake("duplicate", f"the function already has the attribute `{key}`")
        if key == "global_symbol":
            if function.private:
                raise Mistake(
                    "duplicate", "a private function has no `global_symbol`", "remove one of the two"
                )
            value = as_text(value, "`global_symbol`")
        function.attrs[key] = value


@register_name("func_name")
def func_name(name: object) -> None:
    """Name the function."""
    enclosing_function("T.func_name").dialect.func_name_(as_text(name, "a function's name"))


@register_name("func_ret", "func_ret_type")
def func_ret(annotation: object) -> None:
    """Give the function its return type."""
    enclosing_function("T.func_ret").dialect.func_ret_type_(annotation)


@register_name("arg")
@registry.register_scope_var_query_or_decl
def arg(name: object, annotation: object) -> object:
    """Add a parameter to the function."""
    return enclosing_function("T.arg").dialect.arg_(as_text(name, "a parameter's name"), annotation)


@register_name("ret")
def ret(value: object = None, *, dtype: object = None) -> s.Stmt:
    """The statement that returns `value`. The first one sets the type of a function that declares none."""
    function = enclosing_function("return")
    if value is None:
        if function.ret_type is not None:
            raise Mistake("type-mismatch", "this function must return a value")
        return s.Return()
    function.ret_type = ty = function.ret_type or as_argument(value).ty
    if isinstance(ty, PrimType):
        return s.Return(promotion.convert(operand(value), ty.dtype))
    return s.Return(as_argument(value))


# Simple statements


@register_name("evaluate", "add_to_parent")
def evaluate(value: object) -> None:
    """Compute `value` for its effect; or add a statement, such as `T.ret(x)`."""
    stmt = value if isinstance(value, s.Stmt) else s.Evaluate(as_argument(value))
    add(stmt if stmt.span else stmt.replace(span=current_span()))


@register_name("Return")
def emit_return(value: object = None) -> None:
    """Leave the function, with `value` if it has a result."""
    evaluate(ret(value))


@register_name("break_loop")
def break_loop() -> s.Stmt:
    """The statement `break`."""
    return loop_exit(s.Break)


@register_name("continue_loop")
def continue_loop() -> s.Stmt:
    """The statement `continue`."""
    return loop_exit(s.Continue)


@register_name("Break")
def emit_break() -> None:
    """Leave the innermost loop."""
    evaluate(break_loop())


@register_name("Continue")
def emit_continue() -> None:
    """Go on to the next iteration of the innermost loop."""
    evaluate(continue_loop())


@register_name("buffer_store")
def buffer_store(buffer: object, value: object, indices: object, predicate: object = None) -> None:
    """`buffer[indices] = value`, in the lanes where `predicate` holds."""
    mask = None if predicate is None else as_expr(predicate)
    add(
        indexing.store(
            indexing.load(as_buffer(buffer, "a store"), subscript_of(indices), mask), operand(value)
        )
    )


@register_name("tensor_store")
def tensor_store(dest: object, indices: object, value: object) -> None:
    """`dest[indices] = value`."""
    buffer_store(dest, value, indices)


@register_name("assign")
def assign(dst: object, value: object) -> None:
    """Store to a mutable scalar or to an element."""
    target = unwrap(dst)
    if not isinstance(target, BufferLoad):
        raise Mistake(
            "type-mismatch", f"{describe(dst)} cannot be assigned", "give a mutable scalar or `A[i]`"
        )
    add(indexing.store(target, operand(value)))


def as_variable(value: object, what: str) -> Var:
    var = unwrap(value)
    if type(var) is not Var:
        raise Mistake(
            "type-mismatch",
            f"{what} must be a variable, not {describe(value)}",
            "declare it as `x = T.int32()`",
        )
    return var


@register_name("bind", "Bind", "LetStmt")
@registry.register_scope_var_query_or_decl
def bind(value: object, type_annotation: object = None, *, var: object = None) -> Definition:
    """Evaluate `value` once, here, as a new variable or as `var`."""
    target = None if var is None else as_variable(var, "`var`")
    ty = as_type(type_annotation) if type_annotation is not None else (target.ty if target else None)
    expr = declarations.bound_value(StringImm(value) if isinstance(value, str) else value, ty)
    return Definition(declarations.bind(target or Var("", ty or expr.ty), expr))


@register_name("static_assert")
def static_assert(condition: object, message: str = "") -> None:
    """Refuse the script unless `condition`, a Python value, holds."""
    if not condition:
        raise Mistake("static-assert", message or "a static assertion failed")


# Frames


def assertion(condition: object, message: object, error_kind: object) -> s.Assert:
    parts = tuple(map(_message_part, as_items(message)))
    kind = as_text(error_kind, "the class of an assertion's error")
    test = operations.condition(operand(condition), "`assert`")
    if not isinstance(condition, LaneMask):
        test = as_test(test, "`assert`")
    return s.Assert(test, kind, parts, span=current_span())


class CString:
    """A pointer that a message shows as the text that it points at."""

    def __init__(self, pointer: Expr) -> None:
        self.pointer = pointer


def _message_part(part: object) -> Expr:
    if isinstance(part, CString):
        return part.pointer
    if not isinstance(part, Value | Expr):
        return StringImm(str(part))
    expr = as_expr(part)
    return expr if isinstance(expr, StringImm) else indexing.scalar_integer(expr, "a value in a message")


@register_name("Assert")
def assert_frame(condition: object, message: object, error_kind: object = "RuntimeError") -> Frame:
    """`assert`, before the statements of the frame."""
    check = assertion(condition, message, error_kind)
    return BodyFrame(lambda body: s.sequence(check, body))


@register_name("While")
def while_frame(condition: object) -> Frame:
    """`while condition`."""
    return WhileFrame(as_test(condition, "`T.While`"))


@register_name("If")
def if_frame(condition: object) -> Frame:
    """The frame around `T.Then` and `T.Else`."""
    return IfFrame(as_test(condition, "`T.If`"))


@register_name("Then")
def then_frame() -> Frame:
    """The first branch of a `T.If`."""
    return BranchFrame(is_else=False)


@register_name("Else")
def else_frame() -> Frame:
    """The second branch of a `T.If`."""
    return BranchFrame(is_else=True)


@register_name("attr")
def attr(node: object, attr_key: object = None, value: object = None) -> Frame:
    """Say something about `node` for the frame's statements; or, given a dict, several things about none."""
    if attr_key is None and isinstance(node, Mapping):
        subject, entries = as_attribute(0), dict(node)
    elif attr_key is None or value is None:
        raise Mistake("wrong-arguments", "`T.attr` takes a subject, a key and a value, or one dict")
    else:
        subject, entries = as_attribute(node), {attr_key: value}
    if isinstance(subject, IterVar) and attr_key in ("thread_extent", "virtual_thread"):
        return _launch(subject.var, subject.thread, value)
    if attr_key == "buffer_bind_scope":
        return _bind_to_region(as_items(node), as_expr(value))
    subject = FrozenMap(subject) if isinstance(subject, dict) else subject
    pairs = [(as_key(key), as_argument(each)) for key, each in entries.items()]

    def build_attributes(body: s.Stmt) -> s.Stmt:
        for key, each in reversed(pairs):
            body = s.AttrStmt(subject, key, each, body)
        return body

    return BodyFrame(build_attributes)


def _bind_to_region(buffers: Sequence[object], box: Expr) -> Frame:
    """The oldest `T.match_buffer`: a view and its source, and a `T.tvm_tuple` of starts and extents."""
    if len(buffers) != 2 or not isinstance(box, Call):
        raise Mistake("wrong-arguments", "`buffer_bind_scope` takes `[view, source]` and a `T.tvm_tuple`")
    view, source = (as_buffer(each, "`buffer_bind_scope`") for each in buffers)
    if len(box.args) != 2 * len(source.shape):
        raise Mistake("wrong-count", f"give a start and an extent for each axis of `{source.name}`")
    pairs = zip(box.args[::2], as_integers(box.args[1::2], "an extent"), strict=True)
    region = indexing.region(source, [indexing.Slice(at, build.add(at, count), None) for at, count in pairs])
    enclosing_function("T.attr").claim(view, source.ty.scope)
    frame = BlockFrame("bind")
    frame.match(view, region)
    return frame


@register_name("hint")
def hint(message: object = "", **attrs: object) -> Frame:
    """A note to whoever schedules the frame's statements. It changes no result."""
    text = as_text(message, "a hint's message")
    return attr({"message": text, **attrs} if text else attrs, "tirx_hint", 1)


@register_name("env_thread")
@registry.register_scope_var_query_or_decl
def env_thread(thread_tag: object, dtype: object = "int32") -> Value:
    """The variable of a GPU-style thread, for `T.launch_thread`."""
    var = build.variable("", as_dtype(dtype))
    indexing.scalar_integer(var, "a thread's number")
    enclosing_function("T.env_thread").threads[var] = as_text(thread_tag, "a thread's tag")
    return Value(var)


@register_name("launch_thread")
def launch_thread(thread: object, extent: object) -> Frame:
    """Run the frame's statements on `extent` threads. `thread` is a tag, or comes from `T.env_thread`."""
    if isinstance(thread, str):
        count = indexing.scalar_integer(operand(extent), "the number of threads")
        return _launch(build.variable("", count.dtype), thread, count)
    var = unwrap(thread)
    threads = enclosing_function("T.launch_thread").threads
    if not isinstance(var, Var) or var not in threads:
        raise Mistake(
            "type-mismatch", f"{describe(thread)} is not a thread", 'write a tag such as "threadIdx.x"'
        )
    return _launch(var, threads[var], extent)


def _launch(var: Var, tag: str, extent: object) -> Frame:
    count = promotion.convert(indexing.scalar_integer(operand(extent), "the number of threads"), var.dtype)
    launched = enclosing_function("T.launch_thread").launched
    is_relaunched = var in launched
    launched.add(var)

    def build_launch(body: s.Stmt) -> s.Stmt:
        # A script may launch one variable several times, but the IR defines each variable once.
        own = var.replace() if is_relaunched else var
        return s.LaunchThread(tag, count, own, substitute(body, {var: own}) if is_relaunched else body)

    return BodyFrame(build_launch, Value(var))
