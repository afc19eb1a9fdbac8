"""What each piece of Python's syntax means in a Relax function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tvmscript_tx.builder.base import MISSING, AlreadyEmitted, Frame, IRBuilder, current_span
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import GlobalFunction
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.relax.frames import (
    Assignment,
    BranchFrame,
    DataflowFrame,
    IfFrame,
    RelaxFunctionFrame,
    current_body,
    match_scalars,
    relax_function,
)
from tvmscript_tx.dialects.relax.types import to_type, to_valued_type
from tvmscript_tx.dialects.relax.values import PendingCast, RelaxValue, unwrap_values, wrap_node
from tvmscript_tx.dialects.tir.values import Value, as_dtype, operand, require_one_dtype
from tvmscript_tx.ir import build, operations
from tvmscript_tx.ir.buffer import BufferType
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import And, Call, Conditional, Expr, Not, Or, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import Function, If, ValuedPrimType, VarBinding
from tvmscript_tx.ir.relax_operator import is_computation
from tvmscript_tx.ir.types import PrimType, TupleType, Type, is_unit
from tvmscript_tx.registry import Scoping
from tvmscript_tx.relax.analysis.well_formedness import check_well_formed
from tvmscript_tx.relax.convert import const, to_expr
from tvmscript_tx.relax.inference import check_annotation, check_condition, tuple_item
from tvmscript_tx.relax.op.overloading import call_value
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.relations import Fit, fit, join
from tvmscript_tx.relax.types import with_sizes

if TYPE_CHECKING:
    from tvmscript_tx.transpiler.advice import Habits


class RelaxDialect(Dialect):
    """One builder serves every generation: their spellings of Relax differ, but no two collide."""

    namespace: object = None
    """`R`, which sets this when it is made."""

    supports_mutable_declarations = False
    scoping = Scoping(
        mutable_annotations=False,
        lost_assignment_help="end both branches by assigning `{name}`, or a tuple that holds it",
        if_has_value=True,
        out_of_scope_help="pass it to `R.output` of its dataflow block, or end both branches by assigning it",
        undefined_help=(
            (
                "metadata",
                "this file was printed without its constants; print it with `script(show_meta=True)`",
            ),
        ),
        implicit_imports=tuple(  # As in the Relax of 2022.
            (name, f"tvmscript_tx.script.relax.{name}") for name in ("Object", "Shape", "Tensor", "Tuple")
        ),
        captured_strings=True,
    )

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Code that builds by hand finds the names of `R` on the builder too."""
            if name.startswith("_") or name.endswith("_"):  # Python's own probes, and hooks.
                raise AttributeError(f"the builder of Relax has no `{name}`")
            return getattr(self.namespace, name)

    def wrap(self, node: object) -> object:
        return wrap_node(node) if isinstance(node, Expr) else node

    def unwrap(self, value: object) -> object:
        return unwrap_values(value)

    def describe_habits(self, operands: Sequence[object]) -> Habits:
        from tvmscript_tx.dialects.relax.habits import OF_TENSORS
        from tvmscript_tx.dialects.tir.habits import OF_SCALARS

        values = [each for each in operands if isinstance(each, Value)]
        return OF_SCALARS if values and _are_scalars(*values) else OF_TENSORS

    # Functions

    def function(
        self, *, decl: bool = False, local: bool = False, is_pure: bool = True, is_private: bool = False
    ) -> RelaxFunctionFrame:
        return RelaxFunctionFrame(
            self, is_pure=bool(is_pure), is_private=bool(is_private), decl=decl, local=local
        )

    def type_var_(self, name: str, dtype: object = None) -> Value:
        return Value(build.variable(name, INT64 if dtype is None else as_dtype(dtype)))

    def arg_(self, name: str, annotation: object) -> Value:
        frame = relax_function()
        stated, ty = to_valued_type(annotation), to_type(annotation)
        if isinstance(ty, BufferType):
            raise Mistake(
                "bad-annotation", f"`{name}` is a buffer, which belongs to TensorIR", "write `R.Tensor`"
            )
        size = stated.value if isinstance(stated, ValuedPrimType) else unwrap_values(frame.symbols.get(name))
        if (
            isinstance(ty, PrimType)
            and isinstance(size, Var)
            and size.dtype is ty.dtype
            and frame.may_define(size)
        ):
            param = size
        else:
            param = Var(name, ty, span=current_span())
            frame.scalar_checks += _stated_values(param, stated)
        frame.params.append(param)
        if isinstance(ty, PrimType):
            frame.symbols.setdefault(name, Value(param))
        return wrap_node(param)

    def func_ret_type_(self, annotation: object) -> None:
        relax_function().ret_ty = to_type(annotation)

    def return_(self, value: object = MISSING) -> None:
        function = relax_function()
        if current_body(is_return=True) is not function.body:
            raise Mistake(
                "misplaced",
                "a branch cannot return",
                "end both branches by assigning one name, and return that",
            )
        result = to_expr(() if value is MISSING or value is None else unwrap_values(value))
        if function.ret_ty is not None and is_unit(function.ret_ty) and isinstance(result.ty, TupleType):
            function.ret_ty = result.ty  # A bare `R.Tuple` is also written for a tuple of any fields.
        elif function.ret_ty is not None:
            # Sizes that only may differ are compared as the function returns.
            check_annotation(function.ret_ty, result.ty, f"the result of `{function.name}`", Fit.SOMETIMES)
        if isinstance(block := IRBuilder.current().frames[-1], DataflowFrame):
            block.output(result)
        function.returned = result, current_span()

    def call_global_(self, callee: GlobalFunction, args: Sequence[object]) -> Value:
        try:
            return wrap_node(call_value(callee.var, *map(unwrap_values, args)))
        except Mistake as mistake:
            if callee.frame is not None and callee.frame.dialect is not self:
                call = f"R.call_tir(Module.{callee.var.name}, (inputs...), R.Tensor(shape, dtype))"
                mistake.help = mistake.help or f"to have its output allocated, write `{call}`"
            raise

    def check_well_formed_(self, function: object, module: object = None) -> None:
        if isinstance(function, Function):
            check_well_formed(function, module if isinstance(module, IRModule) else None)

    # Statements

    def bind_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        if value is MISSING:
            raise Mistake("unsupported-syntax", f"`{name}` is annotated but given no value", "assign one")
        if isinstance(value, AlreadyEmitted):
            value = value.value
        body, annotation = current_body(), None if ty is None else to_type(ty)
        if isinstance(value, PendingCast):
            var = _cast(value, name, annotation)
            body.last = Assignment(name, var, is_copy=False)
            return wrap_node(var)
        if isinstance(value, int | float):
            value = wrap_node(_number(value, annotation))
        if annotation is None and not _holds_relax_value(value):
            return _alias(value, name)
        normal = body.normaliser.normalize(to_expr(unwrap_values(value)))
        var = _bind(normal, name, annotation)
        body.last = Assignment(name, var, is_copy=annotation is None and not is_computation(normal))
        return wrap_node(var)

    def scope_var_query_or_decl_(self, value: object, *, name: str) -> object:
        """`n = T.Var("n", "int64")` declares a size as `n = T.int64()` does."""
        if not (type(value) is Value and type(value.node) is Var and isinstance(value.node.ty, PrimType)):
            return value
        size = self.resolve_type_var_(name, value.dtype)
        if isinstance(size, Value) and size.dtype is not value.dtype:
            raise Mistake(
                "type-mismatch", f"the size `{name}` is {size.dtype}, but is declared as {value.dtype}"
            )
        return size

    def emit_(self, value: object) -> None:
        if isinstance(value, PendingCast):
            _cast(value, "_", None)
        elif isinstance(value, Value):
            ty = value.node.ty
            if not isinstance(ty, TupleType) or ty.fields:
                raise Mistake(
                    "unused-value",
                    f"this statement gives {ty!r}, which is lost",
                    "assign it to a name, or to `_`",
                )
            body = current_body()
            body.last = Assignment(
                "_", _bind(body.normaliser.normalize(value.node), "_", None), is_copy=False
            )
        elif not isinstance(value, str):
            super().emit_(value)

    def assert_(self, condition: object, message: object = None) -> None:
        text = "" if message is None else unwrap_values(message)
        if isinstance(text, str):
            text = text.replace("{", "{{").replace("}", "}}")
        self.emit_(wrap_node(apply_operator("assert_op", unwrap_values(condition), None, text)))

    # Conditions

    def if_(self, condition: object) -> Frame:
        return IfFrame(to_expr(unwrap_values(condition)))

    def then_(self) -> Frame:
        return BranchFrame()

    def else_(self) -> Frame:
        return BranchFrame()

    def check_comparison(self, symbol: str, lhs: object, rhs: object) -> None:
        require_one_dtype(symbol, lhs, rhs)

    def and_(self, left: object, right: object) -> Value:
        if _are_scalars(left, right):
            return Value(operations.logical(And, operand(left), operand(right)))
        return wrap_node(apply_operator("logical_and", unwrap_values(left), unwrap_values(right)))

    def or_(self, left: object, right: object) -> Value:
        if _are_scalars(left, right):
            return Value(operations.logical(Or, operand(left), operand(right)))
        return wrap_node(apply_operator("logical_or", unwrap_values(left), unwrap_values(right)))

    def not_(self, value: object) -> Value:
        if _are_scalars(value):
            return Value(Not(operations.condition(operand(value), "`not`")))
        return wrap_node(apply_operator("logical_not", unwrap_values(value)))

    def if_then_else_(self, condition: object, then: object, otherwise: object) -> Value:
        if _are_scalars(condition) and not any(map(_holds_relax_value, (then, otherwise))):
            return Value(
                operations.choice(Conditional, operand(condition), operand(then), operand(otherwise))
            )
        test, first, second = (to_expr(unwrap_values(each)) for each in (condition, then, otherwise))
        check_condition(test)
        return wrap_node(If(test, first, second, join(first.ty, second.ty), span=current_span()))

    def refusal(self, what: str) -> Mistake:
        advice = (
            "write the steps out, or repeat with a function that calls itself"
            if what in ("`for`", "`while`")
            else None
        )
        return Mistake("unsupported-syntax", f"{what} has no meaning in a Relax function", advice)


def _alias(value: object, name: str) -> object:
    """Scalars and functions of the module stay the expressions that they are, so that shapes can use them."""
    body, node = current_body(), unwrap_values(value)
    if not isinstance(value, Value | GlobalFunction | tuple) or not _is_expression(node):
        body.last = None
        return value
    written = to_expr(node)
    leaf = body.normaliser.normalize_argument(written)  # Binds the calls within it here, and so only once.
    body.last = Assignment(name, leaf, is_copy=False)
    return value if leaf is written else wrap_node(leaf)


def _holds_relax_value(value: object) -> bool:
    if type(value) is tuple:
        return any(map(_holds_relax_value, value))
    return isinstance(value, RelaxValue) or (isinstance(value, Expr) and not isinstance(value.ty, PrimType))


def _is_expression(value: object) -> bool:
    return all(map(_is_expression, value)) if type(value) is tuple else isinstance(value, Expr | int | float)


def _are_scalars(*values: object) -> bool:
    return all(isinstance(each.node.ty, PrimType) for each in values if isinstance(each, Value))


def _number(value: float, annotation: Type | None) -> Expr:
    """A number that is assigned is a tensor, unless its annotation makes it a scalar."""
    if isinstance(annotation, PrimType):
        return build.const(value, annotation.dtype)
    return const(value, annotation and annotation.dtype)


def _check_annotation(annotation: Type, inferred: Type, name: str) -> None:
    """Sizes that are written differently agree if an earlier cast has shown them to be equal."""
    if (agreement := fit(annotation, inferred)) is Fit.SOMETIMES:
        sizes = current_body().normaliser.known_sizes()
        agreement = fit(with_sizes(annotation, sizes), with_sizes(inferred, sizes))
    if agreement < Fit.UNKNOWN:
        check_annotation(annotation, inferred, f"`{name}`")


def _bind(value: Expr, name: str, annotation: Type | None) -> Var:
    normaliser, span = current_body().normaliser, current_span()
    if annotation is None:
        return normaliser.bind(value, name, span)
    annotation = normaliser.normalize_type(annotation)
    _check_annotation(annotation, value.ty, name)
    if isinstance(value, Call) and type(value.op) is not Op:
        # What is known of a callee depends on whether it is defined earlier; the annotation does not.
        value = value.replace(ty=annotation)
    var = normaliser.new_var(annotation, name, span)
    normaliser.emit_normalized(VarBinding(var, value, span=span))
    return var


def _cast(cast: PendingCast, name: str, annotation: Type | None) -> Var:
    normaliser = current_body().normaliser
    ty = normaliser.normalize_type(to_type(cast.ty))
    if annotation is not None:
        _check_annotation(annotation, ty, name)
    var = normaliser.cast(normaliser.normalize_argument(cast.value), ty, name, current_span())
    match_scalars(normaliser, list(_stated_values(var, cast.ty)), current_span())
    return var


def _stated_values(value: Expr, ty: Type) -> Iterator[tuple[Expr, Expr]]:
    """Each scalar within `value` that `ty` gives a value, with that value."""
    if isinstance(ty, ValuedPrimType):
        if not (ty.dtype.is_integer and ty.value.dtype.is_integer):
            raise Mistake(
                "bad-annotation", f"only an integer can be given a value, not {ty!r}", "leave it out"
            )
        yield value, ty.value
    elif isinstance(ty, TupleType):
        for position, field in enumerate(ty.fields):
            yield from _stated_values(tuple_item(value, position), field)


BUILDER = RelaxDialect()
