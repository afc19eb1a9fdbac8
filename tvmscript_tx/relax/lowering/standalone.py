"""A whole Relax function as one TensorIR function, which needs no Python around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import WEIGHTS, IRModule, PrimFunc
from tvmscript_tx.ir.packed import APART, BOUND, FRESH
from tvmscript_tx.ir.relax import Constant, Function, ShapeExpr, ShapeType, TensorType
from tvmscript_tx.ir.stmt import Stmt
from tvmscript_tx.ir.traversal import find, substitute, trampoline
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.relax.analysis.effects import find_written_arguments, overwrites_tensors
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.lowering.call_plan import Nesting, write_call_plan
from tvmscript_tx.relax.lowering.segments import (
    declare_constant,
    mark_weights,
    native_function,
    result_buffer,
    with_native_function,
)
from tvmscript_tx.relax.lowering.tracing import NotStraight, Tracer, Value, flatten
from tvmscript_tx.relax.types import bare_variable, shape_values
from tvmscript_tx.tir.te.emitter import Emitter, Tensor


def lower_standalone(module: IRModule, key: str, constants: dict[int, Constant] | None = None) -> IRModule:
    """`module` with the Relax function `key` in TensorIR. Raises `Mistake` unless it is one straight run.

    The parameters are the tensors and scalars of the arguments, in order, and then a tensor for each result.
    With `constants`, each large one is a bound parameter after the arguments, and is put there by position.
    """
    try:
        lowering = _Lowering(module, key, holds_constants=constants is not None)
        emit = Emitter(assume_nonempty=True)
        body, results = lowering.write_body(emit)
        if emit.assumed_positive:
            careful, others = lowering.write_body(Emitter())
            filled = build.all_of(build.gt(each, 0) for each in dict.fromkeys(emit.assumed_positive))
            body = build.when(filled, body, substitute(careful, dict(zip(others, results, strict=True))))
    except NotStraight as problem:
        message = f"`{key}` is not one native function, because {problem.reason}"
        advice = "it can be compiled and called from Python, but not exported or shown past its IR"
        raise Mistake("cannot-compile", message, advice, problem.span or module[key].span) from None
    if constants is not None:
        constants.update(lowering.list_constants())
    # A public kernel has other callers, whose arguments may overlap.
    own = {
        name: holds for name, holds in lowering.kernels.items() if "global_symbol" not in module[name].attrs
    }
    return with_native_function(module, key, lowering.make_function(body, results), own)


def lower_with_tracer(module: IRModule, key: str, make_tracer: Callable[..., Tracer]) -> IRModule:
    """As `lower_standalone`, for those who watch the tracing. It is traced once, for sizes above zero."""
    lowering = _Lowering(module, key, holds_constants=True, make_tracer=make_tracer)
    function = lowering.make_function(*lowering.write_body(Emitter(assume_nonempty=True)))
    return with_native_function(module, key, function, lowering.kernels)


class Direct(NamedTuple):
    """A function in TensorIR, and what its caller in Python must know: see `runtime.relax.direct`."""

    module: IRModule
    constants: dict[int, Constant]
    source: str
    dtypes: list[DType]
    overwritten: tuple[int, ...]
    returned: tuple[int, ...]


def lower_direct(module: IRModule, key: str, *, assume_nonempty: bool) -> Direct:
    """As `lower_standalone`, in one version. Raises `NotStraight` unless it takes and gives only tensors."""
    function = module[key]
    assert isinstance(function, Function)
    bound = function.attrs.get(BOUND, ())
    if not all(isinstance(each.ty, TensorType) for each in function.params) or bound != function.attrs.get(
        WEIGHTS, ()
    ):
        raise NotStraight("it takes more than tensors, or keeps a state")
    lowering, emit = _Lowering(module, key, holds_constants=True), Emitter(assume_nonempty=assume_nonempty)
    inputs = [each for at, each in enumerate(lowering.params) if at not in bound and isinstance(each, Buffer)]
    positions: dict[Expr, int] = {each: at for at, each in enumerate(inputs)}
    results: list[Buffer] = []
    returned: list[int] = []

    def deliver(value: Value) -> Nesting:
        if isinstance(value, tuple):
            return tuple(map(deliver, value))
        if not isinstance(value, Tensor):
            raise NotStraight("it gives more than tensors")
        if value.source in positions:
            returned.append(positions.pop(value.source))
            return returned[-1]
        results.append(result_buffer(f"result_{len(results)}", value, emit))
        return len(inputs) + len(results) - 1

    nesting = deliver(lowering.trace(emit)[1])
    source = write_call_plan(inputs, results, emit.checks, emit.assumed_positive, nesting)
    native = lowering.make_function(emit.finish(), results)
    count = len(native.params)
    native = native.with_attr({APART: True, FRESH: [*range(count - len(results), count)]})
    lowered = with_native_function(module, key, native, lowering.kernels)
    written = (
        {native.params[at] for at in find_written_arguments(lowered, key)} if lowering.overwrites else set()
    )
    overwritten = tuple(at for at, each in enumerate(inputs) if each in written)
    dtypes = [each.dtype for each in results]
    return Direct(lowered, lowering.list_constants(), source, dtypes, overwritten, tuple(returned))


class _Lowering:
    def __init__(
        self,
        module: IRModule,
        key: str,
        *,
        holds_constants: bool,
        make_tracer: Callable[..., Tracer] = Tracer,
    ) -> None:
        self._make_tracer = make_tracer
        function = module[key]
        assert isinstance(function, Function)
        self._module, self._function, self._holds_constants = module, function, holds_constants
        self._held: dict[Constant, Buffer | None] = {}
        self.overwrites = overwrites_tensors(module)
        self.params: list[Var] = []
        self.kernels: dict[str, bool] = {}
        self._arguments = {param: self._declare(param.name, param.ty, param) for param in function.params}

    def _declare(self, name: str, ty: Type, own: Var | None = None) -> Value:
        if isinstance(ty, TupleType):
            return tuple([self._declare(f"{name}_{index}", field) for index, field in enumerate(ty.fields)])
        if isinstance(ty, PrimType):
            self.params.append(own or build.variable(name, ty.dtype))
            return self.params[-1]
        if not isinstance(ty, TensorType | ShapeType) or ty.ndim < 0:
            raise NotStraight(f"the rank of `{name}` is not known")
        sizes = shape_values(ty) or [build.variable(f"{name}_size{axis}") for axis in range(ty.ndim)]
        if isinstance(ty, ShapeType):
            return ShapeExpr(tuple(self._size(f"{name}_{axis}", each) for axis, each in enumerate(sizes)))
        if ty.dtype is None:
            raise NotStraight(f"the dtype of `{name}` is not known")
        self.params.append(buffer := build.new_buffer(name, sizes, ty.dtype))
        return Tensor(buffer)

    def _size(self, name: str, declared: Expr) -> Expr:
        """A parameter for one size of a shape: the symbolic size itself, where this is what defines it."""
        var = bare_variable(declared)
        is_new = var is not None and var not in self.params and var not in self._function.params
        self.params.append(var if var and is_new else build.variable(name))
        return build.cast(self.params[-1], declared.dtype)

    def _hold(self, constant: Constant) -> Tensor | None:
        if self._holds_constants and constant not in self._held:
            self._held[constant] = declare_constant(constant)
        return None if (buffer := self._held.get(constant)) is None else Tensor(buffer)

    def list_constants(self) -> dict[int, Constant]:
        """Those that have become parameters, by position."""
        held = (constant for constant, buffer in self._held.items() if buffer is not None)
        return dict(enumerate(held, len(self.params)))

    def trace(self, emit: Emitter) -> tuple[Tracer, Value]:
        """Run the function, and give its result."""
        tracer = self._make_tracer(self._module, emit, copies_views=self.overwrites, hold=self._hold)
        env: Environment = {var: var for param in self.params for var in (param, *find(param.ty, Var))}
        env.update(self._arguments)
        tracer.match([(param.ty, value, param.name) for param, value in self._arguments.items()], env)
        tracer.callers.append(self._function)
        self.kernels = tracer.kernels
        return tracer, trampoline(tracer.run_body(self._function, env))

    def write_body(self, emit: Emitter) -> tuple[Stmt, list[Buffer]]:
        """The statements, and the parameters that they write the results to."""
        tracer, value = self.trace(emit)
        leaves = list(flatten(value))
        names = ["result"] if len(leaves) == 1 else [f"result_{index}" for index in range(len(leaves))]
        results = [
            result_buffer(name, _as_tensor(tracer, leaf), emit)
            for name, leaf in zip(names, leaves, strict=True)
        ]
        return emit.finish(), results

    def make_function(self, body: Stmt, results: Sequence[Buffer]) -> PrimFunc:
        def find_buffers(attribute: str) -> set[Var]:
            params = (self._function.params[at] for at in self._function.attrs.get(attribute, ()))
            return {each.buffer for each in map(self._arguments.get, params) if isinstance(each, Tensor)}

        constants = [each for each in self._held.values() if each is not None]
        function, bound = native_function((*self.params, *constants, *results), body), find_buffers(BOUND)
        return (
            mark_weights(function, {*find_buffers(WEIGHTS), *constants}, bound)
            if bound or constants
            else function
        )


def _as_tensor(tracer: Tracer, value: Value) -> Tensor:
    if not isinstance(value, Tensor | Expr):
        raise NotStraight("it returns a function or a string")
    if isinstance(value, ShapeExpr):
        return tracer.shape_to_tensor(value)
    return value if isinstance(value, Tensor) else Tensor(value)
