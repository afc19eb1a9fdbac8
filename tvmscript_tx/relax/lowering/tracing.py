"""Runs Relax bindings on symbolic values, and so writes their TensorIR.

Tuples, shapes, closures and calls of other Relax functions leave nothing behind: only operators and kernels
become statements.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import BOOL, INT64
from tvmscript_tx.ir.elements import constant_elements
from tvmscript_tx.ir.expr import Binary, Call, Cast, Expr, GlobalVar, IntImm, StringImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.relax import (
    AnyType,
    Binding,
    Constant,
    ExternFunc,
    Function,
    If,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    TensorType,
    Tuple,
    TupleGetItem,
)
from tvmscript_tx.ir.relax_operator import relax_operator, reused_arguments
from tvmscript_tx.ir.stmt import Evaluate
from tvmscript_tx.ir.traversal import Rules, rewrite
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.effects import find_written_arguments
from tvmscript_tx.relax.lowering.casts import bindings_of, checked_body, operator_name
from tvmscript_tx.relax.op import lowering
from tvmscript_tx.relax.op.language.run_time import formatted
from tvmscript_tx.relax.types import bare_variable, leaves, shape_values
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import Term, difference, product, size

_DEEPEST_INLINING = 24
_MOST_INLINED_CALLS = 1000
KERNEL_CALLS = ("call_tir", "call_tir_with_grad", "call_tir_inplace")
"""The operators that pass a TensorIR function its results."""

UNCHANGED = (
    "to_vdevice",
    "hint_on_device",
    "builtin.stop_lift_params",
    "dist.annotate_sharding",
    "memory.ensure_zero_offset",
)
"""The operators that give their operand, on one CPU."""


class NotStraight(Exception):
    """A binding needs a decision, or a value, that only a run can give."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.span: Span | None = None


class Closure(NamedTuple):
    function: Function
    scope: Scope
    last_arguments: tuple[Value, ...] = ()


Value = Tensor | Expr | Closure | list["Value"]
"""An expression is a scalar or a `ShapeExpr`, in the TensorIR function's variables. A list is a tuple."""


class Scope:
    """The values of variables and of symbolic sizes. `outer` gives those bound earlier, or None."""

    def __init__(self, outer: Callable[[Var], Value | None] = lambda var: None) -> None:
        self.values: dict[Var, Value] = {}
        self._outer = outer

    def get(self, var: Var) -> Value | None:
        return self.values[var] if var in self.values else self._outer(var)

    def __getitem__(self, var: Var) -> Value:
        if (value := self.get(var)) is None:
            raise NotStraight(f"`{var.name}` has no value before it runs")
        return value

    def scalar(self, expr: Expr) -> Expr:
        """Arithmetic on this scope's scalars, in the function's own variables."""

        def looked_up(var: Var) -> Expr:
            if not isinstance(value := self[var], Expr):
                raise NotStraight(f"`{var.name}` is not a scalar")
            return value

        rules: Rules = {
            Var: looked_up,
            Binary: lambda node: build.binary(type(node), node.a, node.b),
            Cast: lambda node: build.cast(node.value, node.dtype),
        }
        return rewrite(expr, rules)

    def sizes(self, sizes: Sequence[Expr]) -> list[Term]:
        return [size(Term(self.scalar(each))).simplified() for each in sizes]


def flattened(value: Value) -> Iterator[Tensor | Expr | Closure]:
    if isinstance(value, list):
        for field in value:
            yield from flattened(field)
    else:
        yield value


class Tracer:
    """Appends to `emit`. `hold` may give a tensor for a constant that is not to be part of the code."""

    def __init__(
        self,
        module: IRModule,
        emit: Emitter,
        *,
        copies_views: bool,
        hold: Callable[[Constant], Tensor | None] = lambda constant: None,
    ) -> None:
        self._module, self._emit, self._copies_views, self._hold = module, emit, copies_views, hold
        self._constants: dict[Constant, Tensor] = {}
        self._callers: list[Function] = []
        self._inlined = 0
        self._span: Span | None = None
        self._find_written = cache(partial(find_written_arguments, module))
        self.kernels: dict[str, bool] = {}
        """The TensorIR functions that are called, and whether their results overlap no other argument."""

    def bind(self, binding: Binding, scope: Scope) -> None:
        self._span = binding.span or binding.var.span
        try:
            value = self.value(binding.value, scope)
            if isinstance(binding, MatchCast):
                self.match([(binding.ty, value, binding.var.name)], scope)
        except (Mistake, NotStraight) as problem:
            problem.span = problem.span or binding.value.span or binding.span or binding.var.span
            raise
        scope.values[binding.var] = value

    def value(self, expr: Expr, scope: Scope) -> Value:
        match expr:
            case Var():
                return scope[expr]
            case Constant():
                return self._constant(expr)
            case Tuple():
                return [self.value(field, scope) for field in expr.fields]
            case TupleGetItem() if isinstance(whole := self.value(expr.tuple_value, scope), list):
                if expr.index >= len(whole):
                    raise NotStraight(f"a tuple has no item {expr.index}")
                return whole[expr.index]
            case ShapeExpr():
                return ShapeExpr(tuple(each.expr for each in scope.sizes(expr.values)))
            case Function():
                return Closure(expr, scope)
            case GlobalVar() if isinstance(function := self._module.functions.get(expr.name), Function):
                return Closure(function, Scope())
            case SeqExpr():
                return self._sequence(expr, Scope(scope.get))
            case If():
                raise NotStraight("it has an `if`")
            case Call() if (
                relax_operator(expr.op) or not isinstance(expr.ty, PrimType) or not operator_name(expr)
            ):
                return self._call(expr, scope)
        if not isinstance(expr.ty, PrimType):
            raise NotStraight(f"native code has no value of type {expr.ty!r}")
        return scope.scalar(expr)

    def _sequence(self, body: SeqExpr, scope: Scope) -> Value:
        for binding in bindings_of(body):
            self.bind(binding, scope)
        return self.value(body.body, scope)

    def _constant(self, constant: Constant) -> Tensor:
        if constant not in self._constants:
            ty = constant.tensor_ty
            shape = shape_values(ty)
            assert shape is not None and ty.dtype is not None
            if len(constant.content) == ty.dtype.bytes and (ty.dtype.bits > 8 or not ty.dtype.is_float):
                (element,) = constant_elements(constant)
                made = Tensor(build.const(element, ty.dtype), [Term(each) for each in shape])
            else:
                made = self._hold(constant) or self._emit.constant(shape, ty.dtype, constant.content)
            self._constants[constant] = made
        return self._constants[constant]

    def match(self, cases: Sequence[tuple[Type, Value, str]], scope: Scope) -> None:
        """Define the new sizes of some types from the values matched with them, and check the rest."""
        sizes = [found for ty, value, name in cases for found in _paired_sizes(ty, value, name)]
        for declared, actual, _ in sizes:
            if (var := bare_variable(declared)) is not None and scope.get(var) is None:
                scope.values[var] = actual.astype(var.dtype).expr
        for declared, actual, path in sizes:
            (expected,) = scope.sizes([declared])
            if gap := difference(expected, actual):
                raise NotStraight(f"{path} is never {expected}")
            if gap is None:
                self._emit.require(
                    expected.eq(actual), f"Mismatched {path}: expected ", expected, ", but got ", actual
                )

    def _call(self, call: Call, scope: Scope) -> Value:
        name = operator_name(call)
        if (definition := lowering.definition_of(call)) is not None:
            if lowering.how_it_runs(definition) != "native":
                raise NotStraight(f"NumPy computes `R.{name}`")
            return self._operator(call, [_operand(self.value(arg, scope)) for arg in call.args])
        if name in KERNEL_CALLS:
            return self._kernel(call, scope)
        if name == "assert_op" and len(call.args) == 2 and isinstance(text := call.args[1], StringImm):
            return self._assert(self.value(call.args[0], scope), text.value)
        if isinstance(packed := call.args[0] if name == "call_pure_packed" else call.op, ExternFunc):
            return self._builtin(packed.global_symbol, call.args[name is not None :], scope)
        if name is None:
            return self._inline(self.value(call.op, scope), [self.value(arg, scope) for arg in call.args])
        return self._language(name, [self.value(arg, scope) for arg in call.args])

    def _language(self, name: str, args: list[Value]) -> Value:
        match name, args:
            case _, [only] if name in UNCHANGED:
                return only
            case "shape_of", [Tensor() as x]:
                return ShapeExpr(tuple(extent.expr for extent in x.shape))
            case "shape_to_tensor", [ShapeExpr() as shape]:
                return vector_of(self._emit, shape)
            case "inspect.tensor_shape_i", [Tensor() as x, IntImm(value=axis)] if 0 <= axis < x.ndim:
                return x.shape[axis].expr
            case "make_closure", [Closure() as closure, list() as captured]:
                return closure._replace(last_arguments=(*captured, *closure.last_arguments))
            case "invoke_closure" | "invoke_pure_closure", [closure, list() as arguments]:
                return self._inline(closure, arguments)
        raise NotStraight(f"`R.{name}` runs in Python")

    def _builtin(self, symbol: str, args: Sequence[Expr], scope: Scope) -> Value:
        """The packed functions of TVM's virtual machine that its own passes leave in scripts."""
        if symbol == "vm.builtin.reshape":
            match [self.value(arg, scope) for arg in args]:
                case [Tensor() as x, ShapeExpr() as shape] if not self._copies_views:
                    before, after = product(x.shape), product(map(Term, shape.values))
                    self._emit.require(
                        before.eq(after), "a tensor of ", before, " elements cannot have ", after
                    )
                    return self._emit.view(x, [Term(each) for each in shape.values])
        raise NotStraight(f'it calls the packed function "{symbol}"')

    def _operator(self, call: Call, operands: list[lowering.Value]) -> Value:
        span = call.span or self._span
        self._emit.position = f"{span.file}:{span.line}" if span else None
        result = lowering.lower_call(call, operands, self._emit)
        self._emit.position = None
        if isinstance(result, Tensor) and isinstance(call.ty, PrimType):
            return result.source
        results = list(result) if isinstance(result, tuple) else [result]
        if self._copies_views:
            taken = {self._emit.owner(each) for each in lowering.tensors_in(operands)}
            results = [
                self._emit.copy("copy", x) if self._emit.owner(x) in taken else Tensor(self._emit.stored(x))
                for x in results
            ]
        return [*results] if isinstance(result, tuple) else results[0]

    def _assert(self, condition: Value, message: str) -> Value:
        if isinstance(condition, Closure | list) or (isinstance(condition, Tensor) and condition.ndim):
            raise NotStraight("its condition is not a scalar")
        holds = condition[()] if isinstance(condition, Tensor) else Term(condition)
        try:
            message = formatted(message, ())
        except Mistake as mistake:  # It matters only if the assertion fails.
            raise NotStraight(mistake.message) from None
        self._emit.check(holds.astype(BOOL), "AssertionError", message or "Assertion Failed")
        return []

    def _inline(self, callee: Value, args: list[Value]) -> Value:
        if not isinstance(callee, Closure):
            raise NotStraight("what it calls is not a Relax function")
        function, args = callee.function, [*args, *callee.last_arguments]
        if function in self._callers:
            raise NotStraight(f"`{function.name}` is recursive")
        self._inlined += 1
        if len(self._callers) >= _DEEPEST_INLINING or self._inlined > _MOST_INLINED_CALLS:
            raise NotStraight("it makes too many calls to inline")
        if len(args) != len(function.params):
            raise NotStraight(f"`{function.name}` takes {len(function.params)} arguments")
        scope = Scope(callee.scope.get)
        scope.values.update(zip(function.params, args, strict=True))
        self.match([(param.ty, scope[param], param.name) for param in function.params], scope)
        return self.result(function, scope)

    def result(self, function: Function, scope: Scope) -> Value:
        """What `function` gives, in a scope that holds its parameters."""
        self._callers.append(function)
        result = self._sequence(checked_body(function), scope)
        self._callers.pop()
        return result

    def _kernel(self, call: Call, scope: Scope) -> Value:
        callee, given, *sizes = call.args
        kernel = self._module.functions.get(callee.name) if isinstance(callee, GlobalVar) else None
        if not isinstance(callee, GlobalVar) or not isinstance(kernel, PrimFunc):
            raise NotStraight("its kernel is not a TensorIR function of the module")
        types = list(leaves(call.ty_args[0]))
        reused = reused_arguments(call, len(types))
        written = self._find_written(callee.name)
        inputs = [
            self._kernel_argument(each, index in written, index in reused)
            for index, each in enumerate(flattened(self.value(given, scope)))
        ]
        results = [
            Tensor(inputs[index]) if index >= 0 else self._new(callee.name, ty, scope)
            for ty, index in zip(types, reused, strict=True)
        ]
        outputs = [result.buffer for result, index in zip(results, reused, strict=True) if index < 0]
        extra = [
            value
            for each in sizes
            if isinstance(shape := self.value(each, scope), ShapeExpr)
            for value in shape.values
        ]
        self.kernels[callee.name] = self.kernels.get(callee.name, True) and len(outputs) == len(results)
        self._emit.append(
            Evaluate(Call(callee, (*inputs, *outputs, *extra), ty=kernel.ret_type, span=call.span))
        )
        return _as_typed(call.ty_args[0], iter(results))

    def _kernel_argument(self, value: Tensor | Expr | Closure, is_written: bool, is_result: bool) -> Expr:
        """A kernel that writes an input gets a copy, unless the call is in place and that is no constant."""
        if isinstance(value, Closure | ShapeExpr):
            raise NotStraight("a kernel takes only tensors and scalars")
        if isinstance(value, Tensor) and (value in self._constants.values() if is_result else is_written):
            value = self._emit.copy("copy", value)
        return self._emit.stored(value) if isinstance(value, Tensor) else value

    def _new(self, name: str, ty: Type, scope: Scope) -> Tensor:
        shape = self.value(ty.shape, scope) if isinstance(ty, TensorType) and ty.shape else None
        if not isinstance(shape, ShapeExpr) or ty.dtype is None:
            raise Mistake("cannot-compile", f"a result of `{name}` is {ty!r}", "give it a shape and a dtype")
        extents = [Term(each) for each in shape.values]
        for extent in extents:
            self._emit.require(extent >= 0, f"a result of `{name}` would have a size of ", extent)
        return self._emit.temporary(name, extents, ty.dtype)


def vector_of(emit: Emitter, shape: ShapeExpr) -> Tensor:
    """The sizes of a shape as a tensor."""
    result = emit.temporary("shape", [len(shape.values)], INT64)
    for position, value in enumerate(shape.values):
        emit.assign(result[position], Term(value))
    return result


def _as_typed(ty: Type, tensors: Iterator[Tensor]) -> Value:
    return [_as_typed(field, tensors) for field in ty.fields] if isinstance(ty, TupleType) else next(tensors)


def _operand(value: Value) -> lowering.Value:
    if isinstance(value, Closure):
        raise NotStraight("an operator cannot take a function")
    return [_operand(field) for field in value] if isinstance(value, list) else value


def _paired_sizes(ty: Type, value: Value, path: str) -> Iterator[tuple[Expr, Term, str]]:
    """Each size that `ty` states, with the one that `value` has. A run words any other mismatch."""
    if isinstance(ty, TupleType) and isinstance(value, list) and len(value) == len(ty.fields):
        for index, (field_ty, field) in enumerate(zip(ty.fields, value, strict=True)):
            yield from _paired_sizes(field_ty, field, f"{path}[{index}]")
        return
    if isinstance(ty, TensorType) and isinstance(value, Tensor) and ty.dtype in (None, value.dtype):
        actual, path = value.shape, f"{path}.shape"
        if isinstance(ty.shape, Var) and shape_values(ty) is None:
            raise NotStraight(f"the shape `{ty.shape.name}` is compared when it runs")
    elif isinstance(ty, ShapeType) and isinstance(value, ShapeExpr):
        actual = tuple(map(Term, value.values))
    elif (
        isinstance(ty, AnyType)
        or (isinstance(ty, FuncType) and isinstance(value, Closure))
        or (isinstance(ty, PrimType) and isinstance(value, Expr) and value.dtype == ty.dtype)
    ):
        return
    else:
        raise NotStraight(f"`{path}` is not {ty!r}")
    if ty.ndim not in (-1, len(actual)):
        raise NotStraight(f"`{path}` does not have {ty.ndim} sizes")
    for axis, declared in enumerate(shape_values(ty) or ()):
        yield declared, actual[axis], f"{path}[{axis}]"
