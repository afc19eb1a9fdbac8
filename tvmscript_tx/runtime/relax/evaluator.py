"""Relax on arrays and numbers. It runs what lies between the segments of native code."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from tvmscript_tx.diagnostics import Mistake, ScriptError, Span, nearest
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, GlobalVar
from tvmscript_tx.ir.relax import (
    Binding,
    Constant,
    ExternFunc,
    Function,
    MatchCast,
    SeqExpr,
    ShapeExpr,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait
from tvmscript_tx.ir.traversal import Steps, trampoline
from tvmscript_tx.ir.types import TupleType
from tvmscript_tx.relax.inference import callee_name
from tvmscript_tx.relax.interpreter import CallSite, Closure, Environment, Interpreter, ShapeValue
from tvmscript_tx.relax.op.lowering import numpy_function
from tvmscript_tx.relax.packed import REGISTERED
from tvmscript_tx.runtime.relax.bodies import Compiler
from tvmscript_tx.runtime.relax.builtins import BUILTINS, check_assertion, is_true
from tvmscript_tx.runtime.relax.matching import bind_arguments, cast, convert_value
from tvmscript_tx.runtime.relax.overwriting import is_constant
from tvmscript_tx.runtime.relax.scalars import scalar, size
from tvmscript_tx.runtime.relax.values import (
    Array,
    allocate,
    constant_array,
    copy_array,
    detach_result,
    numpy_dtype,
    view_memory,
)

_DEEPEST_RECURSION = 100_000

_ARGUMENT_ERRORS = {"type-mismatch": TypeError, "shape-mismatch": ValueError, "wrong-arguments": ValueError}


class CompiledClosure(Closure):
    """Python calls it as it calls any function."""

    def __init__(self, compiler: Compiler, function: Function, name: str, captured: Environment) -> None:
        super().__init__(function, name, captured)
        self.compiler = compiler

    def __call__(self, *args: object, may_share: bool = False) -> object:
        """With `may_share`, a result that is an argument, as that of an in-place call is, is not copied."""
        values = self.bind_parameters(args)
        given = [] if may_share else [*values.values()]
        result = trampoline(_Evaluator(self.compiler).run_body(self.function, values))
        return detach_result(result, given)

    def bind_parameters(self, args: Sequence[object]) -> Environment:
        """The values that the body starts with."""
        values = dict(self.captured)
        bind_arguments(self.function, self.__name__, args, values)
        return values

    def __repr__(self) -> str:
        return f"<Relax function {self.__name__}>"


class _Evaluator(Interpreter):
    """One call from Python."""

    tensor_class, shape_class = np.ndarray, tuple

    def __init__(self, compiler: Compiler) -> None:
        super().__init__(compiler.module)
        self._compiler = compiler

    def fail(self, error: Exception) -> Exception:
        return error

    def run_body(self, code: Function | SeqExpr, env: Environment) -> Steps[object]:
        body, position = self._compiler.body(code), 0
        while position < len(body.bindings):
            binding = body.bindings[position]
            try:
                runner = self._compiler.runner(body, position, env)
                if runner.length:
                    runner.run(env)
                else:
                    yield from self.run_binding(binding, env)
            except Mistake as mistake:
                raise _as_error(mistake, binding.value.span or binding.span or body.span) from None
            position += runner.length or 1
        try:
            return self.evaluate(body.result, env)
        except Mistake as mistake:
            raise _as_error(mistake, body.span) from None

    def decide(self, condition: object) -> bool:
        return is_true(condition)

    def require(self, condition: object, text: str, values: Sequence[object]) -> None:
        check_assertion(condition, text, *values)

    def cast(self, value: object, binding: MatchCast, env: Environment) -> object:
        return cast(value, binding.ty, binding.var.name, _place("in a cast", binding), env)

    def make_closure(self, function: Function, name: str, captured: Environment) -> Closure:
        return CompiledClosure(self._compiler, function, name, captured)

    def owns(self, closure: Closure) -> bool:
        return isinstance(closure, CompiledClosure) and closure.compiler is self._compiler

    def enter(self, closure: Closure, args: Sequence[object]) -> Environment:
        if len(self.callers) == _DEEPEST_RECURSION:
            raise RecursionError(f"calls of `{closure.__name__}` nest more than {_DEEPEST_RECURSION} deep")
        assert isinstance(closure, CompiledClosure)
        return closure.bind_parameters(args)

    def find_foreign(self, reference: GlobalVar | ExternFunc) -> object:
        if isinstance(reference, ExternFunc):
            return self._find_packed(reference.global_symbol)
        if (function := self.module.functions.get(reference.name)) is None:
            problem = f"`{reference.name}` is not part of what is compiled"
            raise Mistake("cannot-compile", problem, "compile the module that defines it")
        if isinstance(function, ExternFunc):
            return self._find_packed(function.global_symbol)
        return self._compiler.kernel(reference.name)

    def _find_packed(self, name: str) -> object:
        if (own := self._compiler.public.get(name)) is not None:
            return self.evaluate(own, {})
        if (found := REGISTERED.get(name) or BUILTINS.get(name)) is not None:
            return found
        guess = nearest(name, [*REGISTERED, *BUILTINS])
        advice = f'define it with `@tvmscript_tx.relax.register_func("{name}")`'
        problem = f'no packed function "{name}" is registered'
        raise Mistake("unknown-symbol", problem, f'did you mean "{guess}"?' if guess else advice)

    def call_foreign(self, site: CallSite, callee: object, args: Sequence[object]) -> object:
        if not callable(callee):
            raise Mistake("type-mismatch", f"a value of type {type(callee).__name__} is called")
        return callee(*args)

    def check_result(self, site: CallSite, result: object) -> object:
        """Nothing has checked that the callee gives what this call says."""
        ty, binding = site.call.ty, site.binding
        if isinstance(ty, TupleType) and not ty.fields:
            return ()
        where = _place("in the result of a call", binding)
        return cast(_compact(convert_value(result)), ty, binding.var.name, where, site.env)

    def find_written_arguments(self, callee: object) -> Collection[int]:
        return self._compiler.written_arguments(callee)

    def pass_argument(self, value: object, copy: bool) -> object:
        return copy_array(value) if copy and isinstance(value, np.ndarray) else value

    def run_tensor_operator(self, site: CallSite, args: Sequence[object]) -> object:
        if not has_trait(
            site.call, Trait.INTERPRETED
        ):  # It would be in a segment, if its operands suited it.
            found = ", ".join(type(arg).__name__ for arg in args)
            raise Mistake("type-mismatch", f"{callee_name(site.call.op)} cannot take ({found})")
        return numpy_function(site.call)(*args)

    def evaluate_scalar(self, expr: Expr, env: Environment) -> object:
        return scalar(expr, env)

    def to_integer(self, scalar: int) -> int:
        return scalar

    def make_constant(self, constant: Constant) -> Array:
        return constant_array(constant)

    def is_constant(self, value: object) -> bool:
        return is_constant(value)

    def make_shape(self, shape: ShapeExpr, env: Environment) -> ShapeValue:
        return ShapeValue(size(each, env) for each in shape.values)

    def shape_of(self, tensor: Array) -> ShapeValue:
        return ShapeValue(tensor.shape)

    def shape_to_tensor(self, shape: ShapeValue) -> Array:
        return np.array(shape, np.int64)

    def allocate(self, shape: Sequence[int], dtype: DType, name: str = "tensor") -> Array:
        return allocate(tuple(shape), numpy_dtype(dtype))

    def view(self, memory: Array, offset: int, shape: Sequence[int], dtype: DType) -> Array:
        return view_memory(memory, offset, shape, numpy_dtype(dtype))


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
