"""The hooks that generated code calls for a TensorIR function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard, TypeVar

from tvmscript_tx.builder.base import MISSING, AlreadyEmitted, Frame, IRBuilder, current_span, report
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import GlobalFunction
from tvmscript_tx.diagnostics import Mistake, ScriptError
from tvmscript_tx.dialects.tir import declarations
from tvmscript_tx.dialects.tir.annotations import ArrayAnnotation, LetAnnotation, OptionalAnnotation, as_type
from tvmscript_tx.dialects.tir.arguments import LaneMask, as_test
from tvmscript_tx.dialects.tir.buffer_values import BufferValue
from tvmscript_tx.dialects.tir.calls import call_function
from tvmscript_tx.dialects.tir.frames import BranchFrame, ForFrame, IfFrame, WhileFrame, add, loop_exit
from tvmscript_tx.dialects.tir.function_frame import PrimFuncFrame, enclosing_function
from tvmscript_tx.dialects.tir.generations import Generation
from tvmscript_tx.dialects.tir.names import lookup, loops, statements
from tvmscript_tx.dialects.tir.values import (
    Cell,
    NamedRegion,
    RegionValue,
    Value,
    as_dtype,
    as_expr,
    describe,
    is_number,
    name_variables,
    operand,
    require_one_dtype,
    unwrap,
    wrap,
)
from tvmscript_tx.dialects.tir.warnings import check_discarded
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import operations
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferType
from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.traversal import find, free_vars
from tvmscript_tx.ir.types import HANDLE_TYPE, PrimType

if TYPE_CHECKING:
    from tvmscript_tx.transpiler.advice import Habits

_V = TypeVar("_V")


class TensorIR(Dialect):
    """The builder of one generation. For building by hand, the names of `T` are its attributes too."""

    def __init__(self, rules: Generation) -> None:
        self.rules = rules
        self.scoping = rules.scoping
        self.generation = rules.name

    if not TYPE_CHECKING:  # So that a misspelt hook is still a type error.

        def __getattr__(self, name):
            return lookup(name)

    def wrap(self, node: object) -> object:
        return wrap(node)

    def unwrap(self, value: object) -> object:
        return as_expr(value) if is_number(value) else unwrap(value)

    def describe_habits(self, operands: Sequence[object]) -> Habits:
        from tvmscript_tx.dialects.tir.habits import OF_BUFFERS, OF_SCALARS

        return (
            OF_BUFFERS
            if any(isinstance(each, BufferValue | RegionValue) for each in operands)
            else OF_SCALARS
        )

    # Functions

    def function(
        self, *, decl: bool = False, private: bool = False, s_tir: bool = False, persistent: bool = False
    ) -> PrimFuncFrame:
        flags = {"s_tir": s_tir, "tirx.persistent_kernel": persistent}
        return PrimFuncFrame(self, decl=decl, private=private, flags=flags)

    def arg_(self, name: str, annotation: object) -> object:
        function = enclosing_function("a parameter")
        if name in IRBuilder.current().absent_parameters:
            if not isinstance(annotation, OptionalAnnotation):
                raise Mistake(
                    "bad-annotation", f"`{name}` cannot be None", "annotate it with `T.Optional(...)`"
                )
            if self.rules.keeps_absent_parameters:
                function.params.append(Var(name, HANDLE_TYPE, span=current_span()))
            return None
        if isinstance(annotation, OptionalAnnotation):
            annotation = annotation.annotation
        param = _parameter(function, name, annotation)
        if param in function.params:
            raise Mistake("duplicate", f"`{param.name}` is already a parameter")
        function.params.append(param)
        value = wrap(param)
        if isinstance(param.ty, PrimType):
            function.symbols[name] = value
        return value

    def func_ret_type_(self, annotation: object) -> None:
        function = enclosing_function("a return type")
        if function.ret_type is not None:
            raise Mistake("duplicate", "the function already has a return type")
        if annotation is not None and (ty := as_type(annotation)).dtype != "void":
            function.ret_type = ty

    def check_well_formed_(self, function: object, module: object = None) -> None:
        from tvmscript_tx.analysis.verify import find_mistakes
        from tvmscript_tx.analysis.warnings import find_warnings

        if isinstance(function, PrimFunc):
            mistakes = find_mistakes(function, isolated_blocks=self.rules.isolated_blocks)
            if len(mistakes) == 1:
                raise mistakes[0]
            if mistakes:
                raise ScriptError(each.at(function.span) for each in mistakes)
            for warning in find_warnings(function):
                report(warning)

    def call_global_(self, callee: GlobalFunction, args: Sequence[object]) -> Value:
        return Value(call_function(callee.var, args))

    def return_(self, value: object = MISSING) -> None:
        if value is MISSING or value is None:
            raise Mistake(
                "unsupported-syntax",
                "`return` needs a value",
                "to leave early without one, call `T.Return()`",
            )
        statements.emit_return(value)

    def type_var_(self, name: str, dtype: object = None) -> Value:
        return Value(Var(name, PrimType(as_dtype(dtype or "int32")), span=current_span()))

    # Names and statements

    def bind_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        if isinstance(value, AlreadyEmitted):
            value = value.value
        if ty is not None:
            return self._bind_annotated(value, name, ty)
        if isinstance(value, Frame):
            return self.scope_var_query_or_decl_(value.__enter__(), name=name)
        if not self._is_computed(value):
            if isinstance(value, RegionValue):
                return NamedRegion(value.node.buffer, value.subscript)
            name_variables(value, name)
            return value
        expr = as_expr(value)
        if expr.dtype.kind == "void":
            raise Mistake("type-mismatch", f"`{name}` is assigned a call that gives no value")
        if self.scoping.mutable_bindings and isinstance(expr.ty, PrimType):
            cell = declarations.mutable_scalar(expr.dtype, name)
            self.set_mutable_var_(cell, expr)
            return cell
        return Value(declarations.bind(Var(name, expr.ty), expr))

    def _is_computed(self, value: object) -> bool:
        """Whether assigning `value` evaluates it. Anything else is only given a name."""
        if not isinstance(value, Value):
            return is_number(value) or isinstance(value, Expr)
        if isinstance(value, RegionValue):
            return self.rules.slices_are_vectors and value.is_vector()
        node = value.node
        if isinstance(node, Buffer | s.CommReducer):
            return False
        # A variable, a mutable scalar or an allocation that has no name yet was made to be given this one.
        var = node.buffer if isinstance(node, BufferData | BufferLoad) and type(value) is not Value else node
        return not isinstance(var, Var) or bool(var.name)

    def _bind_annotated(self, value: object, name: str, annotation: object) -> object:
        if isinstance(annotation, ArrayAnnotation):
            return self.decl_mutable_var_(value, name=name, ty=annotation)
        if value is MISSING:
            raise Mistake(
                "bad-annotation",
                f"`{name}` is a constant binding, and needs a value",
                f"write `{name}: ... = value`",
            )
        ty = annotation.ty if isinstance(annotation, LetAnnotation) else as_type(annotation)
        if isinstance(value, BufferValue) and isinstance(ty, BufferType):
            _check_annotation(value.node, ty)
        if isinstance(value, Frame | BufferValue):
            return self.bind_(value, name=name)
        expr = declarations.bound_value(e.StringImm(value) if isinstance(value, str) else value, ty)
        return Value(declarations.bind(Var(name, ty or expr.ty), expr))

    def scope_var_query_or_decl_(self, value: object, *, name: str) -> object:
        name_variables(value, name)
        return value

    def decl_mutable_var_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        if ty is None:
            return self.scope_var_query_or_decl_(value, name=name)
        if isinstance(ty, ArrayAnnotation):
            if value is not MISSING:
                raise Mistake(
                    "bad-annotation", f"the array `{name}` takes no initial value", "fill it in a loop"
                )
            array = declarations.buffer_type(ty.shape, ty.dtype, None, None, {"scope": "local"})
            return BufferValue(declarations.allocate(array, name=name))
        cell = declarations.mutable_scalar(as_dtype(as_type(ty)), name)
        if value is not MISSING:
            self.set_mutable_var_(cell, value)
        return cell

    def set_mutable_var_(self, target: object, value: object) -> None:
        statements.assign(target[0] if _is_one_element(target) else target, value)

    def is_mutable_(self, value: object) -> bool:
        return isinstance(value, Cell) or (self.scoping.mutable_annotations and _is_one_element(value))

    def hold_(self, value: object) -> object:
        if type(value) in (Value, Cell) and self._is_computed(value):
            expr = as_expr(value)
            if next(find(expr, BufferLoad), None) or next(find(expr, e.Call), None):
                return Value(declarations.bind(Var("held", expr.ty), expr))
        return value

    def as_(self, frame: _V, *names: str) -> _V:
        if isinstance(frame, ForFrame) and len(names) == 1:
            frame.name_targets(names[0])
            return frame
        name_variables(frame, names[0])
        return super().as_(frame, *names)

    def emit_(self, value: object) -> None:
        if isinstance(value, Frame):
            if isinstance(value, ForFrame | IfFrame):
                raise Mistake("misplaced", "this needs a body", "put it after `for ... in` or `with`")
            value.__enter__()
        elif isinstance(value, tuple | list):
            for item in value:
                self.emit_(item)
        elif isinstance(value, s.Stmt) or is_number(value):
            statements.evaluate(value)
        elif isinstance(value, Value):
            if not isinstance(value.node, Var | BufferData) and not isinstance(value, Cell):
                check_discarded(value.node)
                statements.evaluate(value)
        elif callable(value):
            raise Mistake("misplaced", "a function is named here, but not called", "add `(...)`")

    def assert_(self, condition: object, message: object = None) -> None:
        kind: object = "RuntimeError"
        if isinstance(message, tuple):
            if len(message) != 2:
                advice = 'write `("ValueError", ["part", ...])`'
                raise Mistake(
                    "wrong-count", "an assertion's message is a string, or a class and its parts", advice
                )
            kind, message = message
        add(statements.assertion(condition, "an assertion failed" if message is None else message, kind))

    # Loops

    def range_(self, *bounds: object, **options: object) -> ForFrame:
        if not 1 <= len(bounds) <= 3:
            raise Mistake("wrong-arguments", f"`range` takes one to three arguments, not {len(bounds)}")
        step = {"step": bounds[2]} if len(bounds) == 3 else {}
        return loops.serial(*bounds[:2], **step, **options)

    def for_(self, iterable: object, names: str | Sequence[str]) -> Frame:
        if isinstance(iterable, range):
            iterable = self.range_(iterable.start, iterable.stop, iterable.step)
        if not isinstance(iterable, ForFrame):
            advice = "use `range`, `T.serial`, `T.grid`, `T.parallel`, `T.vectorized` or `T.unroll`"
            if isinstance(iterable, BufferValue):
                name = iterable.node.name
                advice = (
                    f"loop over its indices, as in `for i in range({name}.shape[0]):`, and read `{name}[i]`"
                )
            elif isinstance(iterable, Value | int):
                advice = "to count up to it, put it in `range(...)`"
            elif isinstance(iterable, type(reversed(range(0)))):
                advice = "to count down, write `range(n - 1, -1, -1)`"
            raise Mistake("unsupported-syntax", f"a loop cannot run over {describe(iterable)}", advice)
        iterable.name_targets(names)
        return iterable

    def while_(self, condition: object) -> Frame:
        test = as_test(condition, "`while`")
        declarations.check_repeatable(test)
        return WhileFrame(test)

    def break_(self) -> None:
        statements.evaluate(loop_exit(s.Break))

    def continue_(self) -> None:
        statements.evaluate(loop_exit(s.Continue))

    # Conditions

    def is_runtime_(self, value: object) -> bool:
        return isinstance(value, Value | Expr)

    def if_(self, condition: object) -> Frame:
        return IfFrame(condition.node if isinstance(condition, LaneMask) else as_test(condition, "`if`"))

    def then_(self) -> Frame:
        return BranchFrame(is_else=False)

    def else_(self) -> Frame:
        return BranchFrame(is_else=True)

    def check_comparison(self, symbol: str, lhs: object, rhs: object) -> None:
        if not self.rules.promotes_comparisons:
            require_one_dtype(symbol, lhs, rhs)

    def and_(self, left: object, right: object) -> Value:
        return Value(operations.logical(e.And, operand(left), operand(right)))

    def or_(self, left: object, right: object) -> Value:
        return Value(operations.logical(e.Or, operand(left), operand(right)))

    def not_(self, value: object) -> Value:
        return Value(e.Not(operations.condition(operand(value), "`not`")))

    def if_then_else_(self, condition: object, then: object, otherwise: object) -> Value:
        return Value(operations.choice(e.Conditional, operand(condition), operand(then), operand(otherwise)))


def _check_annotation(buffer: Buffer, ty: BufferType) -> None:
    if buffer.dtype is not ty.dtype or len(buffer.shape) != len(ty.shape):
        message = f"the annotation has another dtype or number of axes than `{buffer.name or 'the buffer'}`"
        raise Mistake("type-mismatch", message, "to see its memory in another way, use `T.decl_buffer`")


def _is_one_element(value: object) -> TypeGuard[BufferValue]:
    """Whether `value` is a buffer of shape (1,), which is how TVM itself keeps a mutable scalar."""
    return isinstance(value, BufferValue) and list(map(constant, value.node.shape)) == [1]


def _parameter(function: PrimFuncFrame, name: str, annotation: object) -> Var:
    """The variable of a parameter: a new one, or the size that other annotations use."""
    if isinstance(annotation, Value) and type(annotation.node) is Var and annotation.node.name:
        return annotation.node
    ty = as_type(annotation)
    if isinstance(ty, BufferType):
        return Buffer(name, _with_own_offset(ty, function.params), span=current_span())
    symbol = function.symbols.get(name)
    if isinstance(symbol, Value) and isinstance(symbol.node, Var):
        if symbol.dtype != ty.dtype:
            raise Mistake(
                "type-mismatch",
                f"`{name}` is already a size of dtype {symbol.dtype}",
                "use one dtype for both",
            )
        return symbol.node
    if isinstance(ty, PrimType):
        for size in (size for param in function.params for size in free_vars(param.ty)):
            if size.name == name and size.dtype is ty.dtype:
                return size
    return Var(name, ty, span=current_span())


def _with_own_offset(ty: BufferType, earlier: Sequence[Var]) -> BufferType:
    """One annotation may serve several parameters, whose implied offsets are not the same variable."""
    offset = ty.elem_offset
    if not isinstance(offset, Var) or offset.name != declarations.IMPLIED_OFFSET:
        return ty
    is_shared = any(isinstance(each, Buffer) and each.ty.elem_offset is offset for each in earlier)
    return ty.replace(elem_offset=offset.replace()) if is_shared else ty
