"""What Relax means: scopes, tuples, branches, closures, calls and casts.

A subclass is a domain of values. `lowering.tracing` has symbolic ones, and so writes TensorIR; the runtime's
evaluator has arrays and numbers. In both a tuple is Python's. An operator of the language states its own
meaning, in the methods of `Interpreter`.

The methods that give `Steps` run under `trampoline`, so a function may recurse deeper than Python can.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, StringImm, Var
from tvmscript_tx.ir.function import IRModule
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
    Tuple,
    TupleGetItem,
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import LanguageOperator, is_computation, relax_operator
from tvmscript_tx.ir.traversal import Steps

Environment = dict[Var, Any]
"""The values of the variables and of the symbolic sizes that are in scope."""


class ShapeValue(tuple[int, ...]):
    """A shape whose sizes are known, as against a tuple of scalars."""

    __slots__ = ()


class Closure:
    """A Relax function as a value."""

    def __init__(self, function: Function, name: str, captured: Environment) -> None:
        self.function, self.__name__, self.captured = function, name, captured


class Partial:
    """A function of any kind, with its last arguments."""

    def __init__(self, function: Any, last_arguments: Sequence[object]) -> None:
        self.function, self.last_arguments = function, last_arguments

    def __call__(self, *args: object) -> object:
        return self.function(*args, *self.last_arguments)


class CallSite(NamedTuple):
    """A call that is being run."""

    interpreter: Interpreter
    call: Call
    binding: Binding
    env: Environment


class Invocation(NamedTuple):
    """What an operator's meaning gives, to have a function called."""

    callee: object
    args: Sequence[object]
    results: object = None
    """The value of the operator, if the callee fills that in. Otherwise it is what the callee returns."""


class Interpreter(ABC):
    tensor_class: type
    shape_class: type

    def __init__(self, module: IRModule) -> None:
        self.module = module
        self.callers: list[Function] = []

    def run_binding(self, binding: Binding, env: Environment) -> Steps[None]:
        expr = binding.value
        value: object
        if isinstance(expr, If):
            holds = self.decide(self.evaluate(expr.cond, env))
            expr = as_sequence(expr.true_branch if holds else expr.false_branch)
        if isinstance(expr, SeqExpr):
            value = yield self.run_body(expr, env.copy())
        elif isinstance(expr, Function):
            captured = env.copy()
            captured[binding.var] = value = self.make_closure(expr, binding.var.name, captured)
        elif isinstance(expr, Call) and is_computation(expr):
            value = yield from self.run_call(CallSite(self, expr, binding, env))
        else:
            value = self.evaluate(expr, env)
        env[binding.var] = self.cast(value, binding, env) if isinstance(binding, MatchCast) else value

    def evaluate(self, expr: Expr, env: Environment) -> Any:
        """The value of an expression that calls nothing."""
        match expr:
            case Var() if expr in env:
                return env[expr]
            case Tuple():
                return tuple([self.evaluate(field, env) for field in expr.fields])
            case TupleGetItem():
                fields = self.expect_tuple(self.evaluate(expr.tuple_value, env))
                if expr.index >= len(fields):
                    problem = f"there is no item {expr.index} in a tuple of {len(fields)}"
                    raise self.fail(Mistake("type-mismatch", problem))
                return fields[expr.index]
            case Constant():
                return self.make_constant(expr)
            case ShapeExpr():
                return self.make_shape(expr, env)
            case StringImm() | DataTypeImm():
                return str(expr.value)
            case Function():
                return self.make_closure(expr, expr.name, env.copy())
            case GlobalVar() if isinstance(function := self.module.functions.get(expr.name), Function):
                return self.make_closure(function, expr.name, {})
            case GlobalVar() | ExternFunc():
                return self.find_foreign(expr)
        return self.evaluate_scalar(expr, env)

    def run_call(self, site: CallSite) -> Steps[object]:
        call, env, operator = site.call, site.env, relax_operator(site.call.op)
        args = [self.evaluate(arg, env) for arg in call.args]
        if operator is None:
            callee, results = self.evaluate(call.op, env), None
        elif not isinstance(operator, LanguageOperator):
            return self.run_tensor_operator(site, args)
        elif operator.run is None:
            raise Mistake("cannot-compile", f"`R.{operator.spelling}` cannot run")
        elif isinstance(outcome := operator.run(site, *args), Invocation):
            callee, args, results = outcome.callee, [*outcome.args], outcome.results
        else:
            return outcome
        while isinstance(callee, Partial):
            callee, args = callee.function, [*args, *callee.last_arguments]
        if isinstance(callee, Closure) and self.owns(callee):
            inner = self.enter(callee, args)
            self.callers.append(callee.function)
            returned = yield self.run_body(callee.function, inner)
            self.callers.pop()
        else:
            returned = self.call_foreign(site, callee, args)
        return self.check_result(site, returned) if results is None else results

    def expect_tuple(self, value: object) -> tuple[Any, ...]:
        fields: tuple[Any, ...] = self._expect(value, tuple, "a tuple")
        return fields

    def expect_tensor(self, value: object) -> Any:
        return self._expect(value, self.tensor_class, "a tensor")

    def expect_shape(self, value: object) -> Any:
        return self._expect(value, self.shape_class, "a shape")

    def _expect(self, value: object, kind: type, wanted: str) -> Any:
        """A value of type `R.Any` may be of any kind."""
        if not isinstance(value, kind):
            problem = f"expected {wanted}, but found a value of type {type(value).__name__}"
            raise self.fail(Mistake("type-mismatch", problem))
        return value

    # What differs between the domains: control and functions.

    @abstractmethod
    def fail(self, error: Exception) -> Exception:
        """What to raise where a run that gets here raises `error`."""

    @abstractmethod
    def run_body(self, code: Function | SeqExpr, env: Environment) -> Steps[Any]:
        """Run the bindings of `code`, and give its result."""

    @abstractmethod
    def decide(self, condition: Any) -> bool: ...

    @abstractmethod
    def require(self, condition: Any, text: Any, values: Sequence[object]) -> None:
        """`R.assert_op`."""

    @abstractmethod
    def cast(self, value: Any, binding: MatchCast, env: Environment) -> object:
        """Check `value` against the cast's type, and add its new sizes to `env`."""

    def make_closure(self, function: Function, name: str, captured: Environment) -> Closure:
        return Closure(function, name, captured)

    def owns(self, closure: Closure) -> bool:
        """Whether its body runs here. A run may be handed a function of another module."""
        return True

    @abstractmethod
    def enter(self, closure: Closure, args: Sequence[Any]) -> Environment:
        """What the body starts with, once the arguments are checked."""

    @abstractmethod
    def find_foreign(self, reference: GlobalVar | ExternFunc) -> object:
        """A kernel or a packed function, as a value."""

    @abstractmethod
    def call_foreign(self, site: CallSite, callee: object, args: Sequence[Any]) -> object: ...

    def check_result(self, site: CallSite, result: object) -> object:
        return result

    @abstractmethod
    def find_written_arguments(self, callee: object) -> Collection[int]:
        """The positions of the arguments that `callee` may write, if it is a kernel of the module."""

    @abstractmethod
    def pass_argument(self, value: Any, copy: bool) -> object:
        """`value` in the form that a kernel is given it."""

    # Tensors, shapes and scalars.

    @abstractmethod
    def run_tensor_operator(self, site: CallSite, args: Sequence[Any]) -> object: ...

    @abstractmethod
    def evaluate_scalar(self, expr: Expr, env: Environment) -> object: ...

    @abstractmethod
    def to_integer(self, scalar: Any) -> int: ...

    @abstractmethod
    def make_constant(self, constant: Constant) -> object: ...

    @abstractmethod
    def is_constant(self, value: object) -> bool: ...

    @abstractmethod
    def make_shape(self, shape: ShapeExpr, env: Environment) -> object: ...

    @abstractmethod
    def shape_of(self, tensor: Any) -> Any: ...

    @abstractmethod
    def shape_to_tensor(self, shape: Any) -> object: ...

    @abstractmethod
    def allocate(self, shape: Any, dtype: DType, name: str = "tensor") -> object:
        """A tensor whose elements are not yet set."""

    def view(self, memory: Any, offset: int, shape: Sequence[int], dtype: DType) -> object:
        """A tensor that lies `offset` bytes into another. Only an `INTERPRETED` operator may ask for it."""
        raise NotImplementedError
