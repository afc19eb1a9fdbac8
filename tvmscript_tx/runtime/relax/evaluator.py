"""Runs what native code cannot: branches, recursion, closures, packed calls and shapes that come from data.

Its methods are steps for `trampoline`, so a Relax function may recurse deeper than Python can.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tvmscript_tx.diagnostics import Mistake, ScriptError, Span, nearest
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.relax import (
    Binding,
    Constant,
    DataTypeImm,
    ExternFunc,
    Function,
    If,
    MatchCast,
    SeqExpr,
    ShapeExpr,
    TensorType,
    Tuple,
    TupleGetItem,
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import relax_operator, reused_arguments
from tvmscript_tx.ir.traversal import Steps, trampoline
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.relax.lowering.casts import operator_name
from tvmscript_tx.relax.lowering.tracing import KERNEL_CALLS, UNCHANGED
from tvmscript_tx.relax.op.lowering import definition_of, how_it_runs, numpy_function
from tvmscript_tx.relax.packed import REGISTERED, python_members
from tvmscript_tx.relax.types import leaves
from tvmscript_tx.runtime.relax.bodies import Body, Compiler
from tvmscript_tx.runtime.relax.matching import bind_arguments, cast, held
from tvmscript_tx.runtime.relax.native import Replay
from tvmscript_tx.runtime.relax.overwriting import copy_if_constant
from tvmscript_tx.runtime.relax.primitives import BUILTINS, PRIMITIVES, truth
from tvmscript_tx.runtime.relax.scalars import scalar, size
from tvmscript_tx.runtime.relax.values import (
    ShapeValue,
    Values,
    allocate,
    constant_array,
    copied,
    for_the_caller,
    numpy_dtype,
)

_DEEPEST_RECURSION = 100_000

_ARGUMENT_ERRORS = {"type-mismatch": TypeError, "shape-mismatch": ValueError, "wrong-arguments": ValueError}
_MOST_REPLAYS = 256  # Of one function. Beyond that, they are worked out anew.


class Closure:
    """A Relax function as a value. Python calls it as it calls any function."""

    def __init__(
        self,
        compiler: Compiler,
        function: Function,
        name: str,
        captured: Values,
        last_arguments: tuple[object, ...] = (),
    ) -> None:
        self.compiler, self.function, self.__name__ = compiler, function, name
        self.captured, self.last_arguments = captured, last_arguments
        self._replays: dict[object, Replay | None] = {}

    def __call__(self, *args: object) -> object:
        layout = tuple([(x.shape, x.strides, x.dtype) if type(x) is np.ndarray else None for x in args])
        if (replay := self._replays.get(layout)) is not None:
            try:
                return replay.run(args)
            except ValueError:
                self.entered(args)  # If an argument is at fault, this says so in the function's own terms.
                raise
        values = self.entered(args)
        given = [*values.values()]
        result = trampoline(_Evaluator(self.compiler).run(self.compiler.body(self.function), values))
        if layout not in self._replays and None not in layout and not (self.captured or self.last_arguments):
            if len(self._replays) >= _MOST_REPLAYS:
                self._replays.clear()
            self._replays[layout] = self.compiler.replay(self.function, values)
        return for_the_caller(result, given)

    def entered(self, args: Sequence[object]) -> Values:
        """The values that the body starts with."""
        values = dict(self.captured)
        bind_arguments(self.function, self.__name__, (*args, *self.last_arguments), values)
        return values

    def __repr__(self) -> str:
        return f"<Relax function {self.__name__}>"


class _Evaluator:
    """One call from Python."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._depth = 0

    def run(self, body: Body, values: Values) -> Steps[object]:
        position = 0
        while position < len(body.bindings):
            binding = body.bindings[position]
            try:
                runner = self._compiler.runner(body, position, values)
                if runner.length:
                    runner.run(values)
                else:
                    values[binding.var] = yield self._bound(binding, values)
            except Mistake as mistake:
                raise _as_error(mistake, binding.value.span or binding.span or body.span) from None
            position += runner.length or 1
        try:
            return self._atom(body.result, values)
        except Mistake as mistake:
            raise _as_error(mistake, body.span) from None

    def _bound(self, binding: Binding, values: Values) -> Steps[object]:
        value = yield from self._value(binding, values)
        if isinstance(binding, MatchCast):
            return cast(value, binding.ty, binding.var.name, _place("in a cast", binding), values)
        return value

    def _value(self, binding: Binding, values: Values) -> Steps[object]:
        value = binding.value
        if isinstance(value, If):
            value = as_sequence(
                value.true_branch if truth(self._atom(value.cond, values)) else value.false_branch
            )
        if isinstance(value, SeqExpr):
            return (yield self.run(self._compiler.body(value), dict(values)))
        if isinstance(value, Function):
            captured = dict(values)
            captured[binding.var] = closure = Closure(self._compiler, value, binding.var.name, captured)
            return closure
        if isinstance(value, Call) and (relax_operator(value.op) or not operator_name(value)):
            return (yield self._call(value, binding, values))
        return self._atom(value, values)

    def _atom(self, expr: Expr, values: Values) -> object:
        """The value of an expression that calls nothing."""
        match expr:
            case Var() if expr in values:
                return values[expr]
            case Tuple():
                return tuple(self._atom(field, values) for field in expr.fields)
            case TupleGetItem():
                fields = _fields(self._atom(expr.tuple_value, values))
                if expr.index >= len(fields):
                    raise Mistake(
                        "type-mismatch", f"there is no item {expr.index} in a tuple of {len(fields)}"
                    )
                return fields[expr.index]
            case Constant():
                return constant_array(expr)
            case ShapeExpr():
                return ShapeValue(size(each, values) for each in expr.values)
            case StringImm() | DataTypeImm():
                return str(expr.value)
            case ExternFunc():
                return self._packed(expr.global_symbol)
            case GlobalVar():
                return self._global(expr.name)
            case Function():
                return Closure(self._compiler, expr, expr.name, dict(values))
        return scalar(expr, values)

    def _global(self, name: str) -> object:
        function = self._compiler.module.functions.get(name)
        if function is None:
            raise Mistake(
                "cannot-compile",
                f"`{name}` is not part of what is compiled",
                "compile the module that defines it",
            )
        if isinstance(function, Function):
            return Closure(self._compiler, function, name, {})
        return (
            self._packed(function.global_symbol)
            if isinstance(function, ExternFunc)
            else self._compiler.kernel(name)
        )

    def _packed(self, name: str) -> object:
        module = self._compiler.module
        for key, function in module.functions.items():
            if not isinstance(function, ExternFunc) and function.attrs.get("global_symbol") == name:
                return self._global(key)
        if (found := REGISTERED.get(name) or BUILTINS.get(name)) is not None:
            return found
        guess = nearest(name, [*REGISTERED, *BUILTINS])
        advice = (
            f'did you mean "{guess}"?'
            if guess
            else f'define it with `@tvmscript_tx.relax.register_func("{name}")`'
        )
        raise Mistake("unknown-symbol", f'no packed function "{name}" is registered', advice)

    def _call(self, call: Call, binding: Binding, values: Values) -> Steps[object]:
        name, args = operator_name(call), [self._atom(arg, values) for arg in call.args]
        if (definition := definition_of(call)) is not None:
            if how_it_runs(definition) == "native":
                found = ", ".join(type(arg).__name__ for arg in args)
                raise Mistake("type-mismatch", f"`R.{name}` cannot take ({found})")
            return numpy_function(call)(*args)
        if name in UNCHANGED:
            return args[0]
        if name in PRIMITIVES:
            return PRIMITIVES[name](*args)
        if name == "make_closure":
            return _closure(args[0], _fields(args[1]))
        if name in (*KERNEL_CALLS, "call_dps_packed"):
            return (yield self._fill(call, args, values))
        callee, args = self._callee(call, args, values)
        result = yield self._apply(callee, args)
        if isinstance(call.ty, TupleType) and not call.ty.fields:
            return ()
        # Nothing has checked that the callee gives what this call says.
        where = _place("in the result of a call", binding)
        return cast(_compact(held(result)), call.ty, binding.var.name, where, values)

    def _callee(self, call: Call, args: list[object], values: Values) -> tuple[object, list[object]]:
        """What a call that returns its results calls, and with what."""
        match operator_name(call):
            case None:
                return self._atom(call.op, values), args
            case "call_pure_packed" | "call_inplace_packed":
                return args[0], args[1:]
            case "invoke_closure" | "invoke_pure_closure":
                return args[0], [*_fields(args[1])]
            case "call_builtin_with_ctx":
                return args[0], [None, *_fields(args[1])]
            case "call_py_func":
                name = str(args[0])
                own = python_members(self._compiler.module.pyfuncs).get(name)
                return own or self._packed(name), [*_fields(args[1])]
            case "vm.call_tir_dyn":
                given = [*_fields(args[1])]
                if given and isinstance(sizes := given[-1], ShapeValue):
                    given[-1:] = sizes
                return args[0], given
        raise Mistake("cannot-compile", f"`R.{operator_name(call)}` cannot run")

    def _fill(self, call: Call, args: list[object], values: Values) -> Steps[object]:
        """A call whose results are allocated here, and passed after its inputs."""
        inputs, types = list(_fields(args[1])), list(leaves(call.ty_args[0]))
        reused, written = reused_arguments(call, len(types)), self._compiler.written_arguments(args[0])
        for index, value in enumerate(inputs):
            if index in reused:
                inputs[index] = copy_if_constant(value)
            elif index in written and isinstance(value, np.ndarray):
                inputs[index] = copied(value)
        results = [
            inputs[index] if index >= 0 else self._new(ty, values)
            for ty, index in zip(types, reused, strict=True)
        ]
        outputs = [result for result, index in zip(results, reused, strict=True) if index < 0]
        yield self._apply(
            args[0], [*inputs, *outputs, *(size for shape in args[2:] for size in _fields(shape))]
        )
        return _as_typed(call.ty_args[0], iter(results).__next__)

    def _new(self, ty: Type, values: Values) -> object:
        if not isinstance(ty, TensorType) or ty.shape is None or ty.dtype is None:
            raise Mistake(
                "cannot-compile",
                f"a result of type {ty!r} cannot be allocated",
                "give it a shape and a dtype",
            )
        shape = self._atom(ty.shape, values)
        assert isinstance(shape, ShapeValue)
        return allocate(tuple(shape), numpy_dtype(ty.dtype))

    def _apply(self, callee: object, args: Sequence[object]) -> Steps[object]:
        if not isinstance(callee, Closure) or callee.compiler is not self._compiler:
            if not callable(callee):
                raise Mistake("type-mismatch", f"a value of type {type(callee).__name__} is called")
            return callee(*args)
        if self._depth == _DEEPEST_RECURSION:
            raise RecursionError(f"calls of `{callee.__name__}` nest more than {_DEEPEST_RECURSION} deep")
        self._depth += 1
        result = yield self.run(self._compiler.body(callee.function), callee.entered(args))
        self._depth -= 1
        return result


def _fields(value: object) -> tuple[object, ...]:
    if not isinstance(value, tuple):
        raise Mistake("type-mismatch", f"expected a tuple, but found a value of type {type(value).__name__}")
    return value


def _closure(function: object, captured: tuple[object, ...]) -> object:
    if isinstance(function, Closure):
        last = (*captured, *function.last_arguments)
        return Closure(function.compiler, function.function, function.__name__, function.captured, last)
    if not callable(function):
        raise Mistake("type-mismatch", f"a closure is made of a function, not of a {type(function).__name__}")
    return lambda *args: function(*args, *captured)


def _as_typed(ty: Type, take: Callable[[], object]) -> object:
    return tuple(_as_typed(field, take) for field in ty.fields) if isinstance(ty, TupleType) else take()


def _compact(value: object) -> object:
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=("C", "A"))
    return tuple(map(_compact, value)) if type(value) is tuple else value


def _place(what: str, binding: Binding) -> str:
    span = binding.span or binding.value.span
    return f"{what} at {span}" if span else what


def _as_error(mistake: Mistake, span: Span | None) -> Exception:
    """A mismatch that only these arguments bring about is their fault, and any other mistake the script's."""
    diagnostic, error = mistake.at(span), _ARGUMENT_ERRORS.get(mistake.code)
    return error(f"{diagnostic.span}: {mistake.message}") if error else ScriptError([diagnostic])
