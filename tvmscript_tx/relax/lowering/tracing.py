"""Relax on symbolic values: running a binding writes its TensorIR.

Tuples, shapes, closures and calls of other Relax functions leave nothing behind: only operators and kernels
become statements.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Any

from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import BOOL, INT64, DType
from tvmscript_tx.ir.elements import constant_elements
from tvmscript_tx.ir.expr import Binary, Call, Cast, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.relax import (
    AnyType,
    Binding,
    Constant,
    ExternFunc,
    Function,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    ShapeType,
    TensorType,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait, is_computation
from tvmscript_tx.ir.stmt import Evaluate
from tvmscript_tx.ir.traversal import Rules, Steps, rewrite
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.analysis.effects import find_written_arguments
from tvmscript_tx.relax.inference import callee_name
from tvmscript_tx.relax.interpreter import CallSite, Closure, Environment, Interpreter, Partial
from tvmscript_tx.relax.lowering.casts import bindings_of, cast_result
from tvmscript_tx.relax.op import lowering
from tvmscript_tx.relax.op.language.run_time import format_values
from tvmscript_tx.relax.types import bare_variable, shape_values
from tvmscript_tx.tir.graph.graph import NO_EMPTY_REDUCTIONS
from tvmscript_tx.tir.graph.inlining import find_sizes_tested
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import Term, difference, product, size

_DEEPEST_INLINING = 24
_MOST_INLINED_CALLS = 1000


class NotStraight(Exception):
    """A binding needs a decision, or a value, that only a run can give."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.span: Span | None = None


class Foreign:
    """A kernel or a packed function."""

    def __init__(self, reference: GlobalVar | ExternFunc) -> None:
        self.reference = reference


Value = Tensor | Expr | Closure | Partial | Foreign | str | tuple["Value", ...]
"""An expression is a scalar or a `ShapeExpr`, in the TensorIR function's variables."""


class LazyEnvironment(dict[Var, Any]):
    """Asks `outer` for a variable that was bound before the traced code. That gives None for any other."""

    def __init__(self, outer: Callable[[Var], Value | None] = lambda var: None) -> None:
        self._outer = outer

    def get(self, var: Var, default: None = None, /) -> Any:  # type: ignore[override]
        return self[var] if var in self else self._outer(var)

    def copy(self) -> LazyEnvironment:
        inner = LazyEnvironment(self._outer)
        inner.update(self)
        return inner


def _look_up(var: Var, env: Environment) -> Any:
    if (value := env.get(var)) is None:
        raise NotStraight(f"`{var.name}` has no value before it runs")
    return value


def _substitute_scalar(expr: Expr, env: Environment) -> Expr:
    """Arithmetic on the scalars of `env`, in the function's own variables."""

    def look_up(var: Var) -> Expr:
        if not isinstance(value := _look_up(var, env), Expr):
            raise NotStraight(f"`{var.name}` is not a scalar")
        return value

    rules: Rules = {
        Var: look_up,
        Binary: lambda node: build.binary(type(node), node.a, node.b),
        Cast: lambda node: build.cast(node.value, node.dtype),
    }
    return rewrite(expr, rules)


def substitute_sizes(sizes: Sequence[Expr], env: Environment) -> list[Term]:
    return [size(Term(_substitute_scalar(each, env))).simplify() for each in sizes]


def flatten(value: Value) -> Iterator[Value]:
    if isinstance(value, tuple):
        for field in value:
            yield from flatten(field)
    else:
        yield value


def is_native(value: Value) -> bool:
    """Whether native code can hold it, as it cannot a function or a string."""
    return all(isinstance(each, Tensor | Expr) for each in flatten(value))


class Tracer(Interpreter):
    """Appends to `emit`. `hold` may give a tensor for a constant that is not to be part of the code."""

    tensor_class, shape_class = Tensor, ShapeExpr

    def __init__(
        self,
        module: IRModule,
        emit: Emitter,
        *,
        copies_views: bool,
        hold: Callable[[Constant], Tensor | None] = lambda constant: None,
    ) -> None:
        super().__init__(module)
        self._emit, self._copies_views, self._hold = emit, copies_views, hold
        self._constants: dict[Constant, Tensor] = {}
        self._inlined = 0
        self._find_written = cache(partial(find_written_arguments, module))
        self.kernels: dict[str, bool] = {}
        """The TensorIR functions that are called, and whether their results overlap no other argument."""

    def fail(self, error: Exception) -> NotStraight:
        return NotStraight(error.message if isinstance(error, Mistake) else str(error))

    def run_body(self, code: Function | SeqExpr, env: Environment) -> Steps[Any]:
        body = cast_result(code) if isinstance(code, Function) else code
        for binding in bindings_of(body):
            yield from self.run_binding(binding, env)
        return self.evaluate(body.body, env)

    def run_binding(self, binding: Binding, env: Environment) -> Steps[None]:
        try:
            if isinstance(binding.value, Call) and has_trait(binding.value, Trait.INTERPRETED):
                raise NotStraight(f"{callee_name(binding.value.op)} runs in Python")
            yield from super().run_binding(binding, env)
        except (Mistake, NotStraight) as problem:
            problem.span = problem.span or binding.value.span or binding.span or binding.var.span
            raise

    def decide(self, condition: Value) -> bool:
        raise NotStraight("it has an `if`")

    def require(self, condition: Value, text: Value, values: Sequence[object]) -> None:
        if values or not isinstance(text, str):
            raise NotStraight("Python fills in the message of its assertion")
        if not isinstance(condition, Tensor | Expr) or (isinstance(condition, Tensor) and condition.ndim):
            raise NotStraight("its condition is not a scalar")
        holds = condition[()] if isinstance(condition, Tensor) else Term(condition)
        try:
            message = format_values(text, ())
        except Mistake as mistake:  # It matters only if the assertion fails.
            raise self.fail(mistake) from None
        self._emit.check(holds.astype(BOOL), "AssertionError", message or "Assertion Failed")

    def cast(self, value: Value, binding: MatchCast, env: Environment) -> Value:
        self.match([(binding.ty, value, binding.var.name)], env)
        return value

    def match(self, cases: Sequence[tuple[Type, Value, str]], env: Environment) -> None:
        """Define the new sizes of some types from the values matched with them, and check the rest."""
        sizes = [found for ty, value, name in cases for found in _pair_sizes(ty, value, name)]
        for declared, actual, _ in sizes:
            if (var := bare_variable(declared)) is not None and env.get(var) is None:
                env[var] = actual.astype(var.dtype).expr
        for declared, actual, path in sizes:
            (expected,) = substitute_sizes([declared], env)
            if gap := difference(expected, actual):
                raise NotStraight(f"{path} is never {expected}")
            if gap is None:
                self._emit.require(
                    expected.eq(actual), f"Mismatched {path}: expected ", expected, ", but got ", actual
                )

    def enter(self, closure: Closure, args: Sequence[Value]) -> Environment:
        function = closure.function
        if function in self.callers:
            raise NotStraight(f"`{function.name}` is recursive")
        self._inlined += 1
        if len(self.callers) >= _DEEPEST_INLINING or self._inlined > _MOST_INLINED_CALLS:
            raise NotStraight("it makes too many calls to inline")
        if len(args) != len(function.params):
            raise NotStraight(f"`{function.name}` takes {len(function.params)} arguments")
        env = closure.captured.copy()
        env.update(zip(function.params, args, strict=True))
        self.match([(param.ty, env[param], param.name) for param in function.params], env)
        return env

    def find_foreign(self, reference: GlobalVar | ExternFunc) -> Foreign:
        return Foreign(reference)

    def call_foreign(self, site: CallSite, callee: object, args: Sequence[Value]) -> Value:
        reference = callee.reference if isinstance(callee, Foreign) else None
        if isinstance(reference, ExternFunc):
            return self._call_builtin(reference.global_symbol, args)
        if not has_trait(site.call, Trait.DESTINATION_PASSING):
            raise NotStraight("what it calls is not a Relax function")
        kernel = self._expect_kernel(callee)
        self.kernels[kernel.name] = self.kernels.get(kernel.name, True) and not has_trait(
            site.call, Trait.OVERWRITES
        )
        passed = tuple(
            arg.buffer if isinstance(arg, Tensor) else arg for arg in args if isinstance(arg, Tensor | Expr)
        )
        function = self.module[kernel.name]
        assert isinstance(function, PrimFunc)
        call = Call(kernel, passed, ty=function.ret_type, span=site.call.span)
        if self._emit.assume_nonempty and (sizes := find_sizes_tested(call, function)):
            self._emit.assumed_positive += sizes
            self._emit.annotations[NO_EMPTY_REDUCTIONS] = True
        self._emit.append(Evaluate(call))
        return ()

    def _call_builtin(self, symbol: str, args: Sequence[Value]) -> Value:
        match symbol, args:
            case "vm.builtin.reshape", [Tensor() as x, ShapeExpr() as shape] if not self._copies_views:
                before, after = product(x.shape), product(map(Term, shape.values))
                self._emit.require(before.eq(after), "a tensor of ", before, " elements cannot have ", after)
                return self._emit.view(x, [Term(each) for each in shape.values])
        raise NotStraight(f'it calls the packed function "{symbol}"')

    def _expect_kernel(self, callee: object) -> GlobalVar:
        name = callee.reference if isinstance(callee, Foreign) else None
        if not isinstance(name, GlobalVar) or not isinstance(self.module.functions.get(name.name), PrimFunc):
            raise NotStraight("its kernel is not a TensorIR function of the module")
        return name

    def find_written_arguments(self, callee: object) -> Collection[int]:
        return self._find_written(self._expect_kernel(callee).name)

    def pass_argument(self, value: Value, copy: bool) -> Value:
        if isinstance(value, Tensor):
            return Tensor(self._emit.materialize(self._emit.copy("copy", value) if copy else value))
        if not isinstance(value, Expr) or isinstance(value, ShapeExpr):
            raise NotStraight("a kernel takes only tensors and scalars")
        return value

    def run_tensor_operator(self, site: CallSite, args: Sequence[Any]) -> Value:
        call, operands = site.call, tuple(args)
        if has_trait(call, Trait.DISTRIBUTED) or not is_native(operands):
            raise NotStraight(f"{callee_name(call.op)} has no native code for these operands")
        self._emit.span = call.span or site.binding.span or site.binding.var.span
        result = lowering.lower_call(call, operands, self._emit)
        self._emit.span = None
        if isinstance(result, Tensor) and isinstance(call.ty, PrimType):
            return result.source
        results = list(result) if isinstance(result, tuple) else [result]
        if self._copies_views:
            taken = {self._emit.owner(each) for each in lowering.tensors_in(operands)}
            results = [
                self._emit.copy("copy", x)
                if self._emit.owner(x) in taken
                else Tensor(self._emit.materialize(x))
                for x in results
            ]
        return tuple(results) if isinstance(result, tuple) else results[0]

    def evaluate_scalar(self, expr: Expr, env: Environment) -> object:
        if isinstance(expr, Var):  # It is of any type, and bound before the traced code.
            return _look_up(expr, env)
        if not isinstance(expr.ty, PrimType) or is_computation(expr):
            raise NotStraight(f"native code has no value of type {expr.ty!r}")
        return _substitute_scalar(expr, env)

    def to_integer(self, scalar: Value) -> int:
        if not isinstance(scalar, IntImm):
            raise NotStraight("only a run knows which axis it asks for")
        return scalar.value

    def make_constant(self, constant: Constant) -> Tensor:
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

    def is_constant(self, value: object) -> bool:
        return isinstance(value, Tensor) and value in self._constants.values()

    def make_shape(self, shape: ShapeExpr, env: Environment) -> ShapeExpr:
        return ShapeExpr(tuple(each.expr for each in substitute_sizes(shape.values, env)))

    def shape_of(self, tensor: Tensor) -> ShapeExpr:
        return ShapeExpr(tuple(extent.expr for extent in tensor.shape))

    def shape_to_tensor(self, shape: ShapeExpr) -> Tensor:
        result = self._emit.temporary("shape", [len(shape.values)], INT64)
        for position, value in enumerate(shape.values):
            self._emit.assign(result[position], Term(value))
        return result

    def allocate(self, shape: ShapeExpr, dtype: DType, name: str = "tensor") -> Tensor:
        extents = [Term(each) for each in shape.values]
        for extent in extents:
            self._emit.require(extent >= 0, f"a result of `{name}` would have a size of ", extent)
        return self._emit.temporary(name, extents, dtype)


def _pair_sizes(ty: Type, value: Value, path: str) -> Iterator[tuple[Expr, Term, str]]:
    """Each size that `ty` states, with the one that `value` has. A run words any other mismatch."""
    if isinstance(ty, TupleType) and isinstance(value, tuple) and len(value) == len(ty.fields):
        for index, (field_ty, field) in enumerate(zip(ty.fields, value, strict=True)):
            yield from _pair_sizes(field_ty, field, f"{path}[{index}]")
        return
    if isinstance(ty, TensorType) and isinstance(value, Tensor) and ty.dtype in (None, value.dtype):
        actual, path = value.shape, f"{path}.shape"
        if isinstance(ty.shape, Var) and shape_values(ty) is None:
            raise NotStraight(f"the shape `{ty.shape.name}` is compared when it runs")
    elif isinstance(ty, ShapeType) and isinstance(value, ShapeExpr):
        actual = tuple(map(Term, value.values))
    elif (
        isinstance(ty, AnyType)
        or (isinstance(ty, FuncType) and isinstance(value, Closure | Partial))
        or (isinstance(ty, PrimType) and isinstance(value, Expr) and value.dtype == ty.dtype)
    ):
        return
    else:
        raise NotStraight(f"`{path}` is not {ty!r}")
    if ty.ndim not in (-1, len(actual)):
        raise NotStraight(f"`{path}` does not have {ty.ndim} sizes")
    for axis, declared in enumerate(shape_values(ty) or ()):
        yield declared, actual[axis], f"{path}[{axis}]"
