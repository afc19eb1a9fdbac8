"""A whole Relax function as one TensorIR function, which needs no Python around it."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.relax import Function, ShapeExpr, ShapeType, TensorType
from tvmscript_tx.ir.stmt import Stmt
from tvmscript_tx.ir.traversal import find, substitute, trampoline
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.relax.analysis.effects import overwrites_tensors
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.lowering.segments import (
    mark_weights,
    native_function,
    result_buffer,
    with_native_function,
)
from tvmscript_tx.relax.lowering.tracing import NotStraight, Tracer, Value, flatten
from tvmscript_tx.relax.types import bare_variable, shape_values
from tvmscript_tx.tir.te.emitter import Emitter, Tensor


def lower_standalone(module: IRModule, key: str) -> IRModule:
    """`module` with the Relax function `key` in TensorIR. Raises `Mistake` unless it is one straight run.

    The parameters are the tensors and scalars of the arguments, in order, and then a tensor for each result.
    """
    function = module[key]
    assert isinstance(function, Function)
    try:
        lowering = _Lowering(module, function)
        emit = Emitter(assume_nonempty=True)
        body, results = lowering.body(emit)
        if emit.assumed_positive:
            careful, others = lowering.body(Emitter())
            filled = build.all_of(build.gt(each, 0) for each in dict.fromkeys(emit.assumed_positive))
            body = build.when(filled, body, substitute(careful, dict(zip(others, results, strict=True))))
    except NotStraight as problem:
        message = f"`{key}` is not one native function, because {problem.reason}"
        advice = "it can be compiled and called from Python, but not exported or shown past its IR"
        raise Mistake("cannot-compile", message, advice, problem.span or function.span) from None
    # A public kernel has other callers, whose arguments may overlap.
    own = {
        name: holds for name, holds in lowering.kernels.items() if "global_symbol" not in module[name].attrs
    }
    native = native_function((*lowering.params, *results), body)
    if BOUND in function.attrs:
        native = mark_weights(native, lowering.buffers_at(WEIGHTS), lowering.buffers_at(BOUND))
    return with_native_function(module, key, native, own)


class _Lowering:
    def __init__(self, module: IRModule, function: Function) -> None:
        self._module, self._function = module, function
        self.params: list[Var] = []
        self.kernels: dict[str, bool] = {}
        self._arguments = {param: self._declare(param.name, param.ty, param) for param in function.params}

    def buffers_at(self, attribute: str) -> set[Var]:
        """The parameters that stand for those of the Relax function which an attribute lists."""
        values = (self._arguments[self._function.params[at]] for at in self._function.attrs[attribute])
        return {value.buffer for value in values if isinstance(value, Tensor)}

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

    def body(self, emit: Emitter) -> tuple[Stmt, list[Buffer]]:
        """The statements, and the parameters that they write the results to."""
        tracer = Tracer(self._module, emit, copies_views=overwrites_tensors(self._module))
        env: Environment = {var: var for param in self.params for var in (param, *find(param.ty, Var))}
        env.update(self._arguments)
        tracer.match([(param.ty, value, param.name) for param, value in self._arguments.items()], env)
        tracer.callers.append(self._function)
        leaves = list(flatten(trampoline(tracer.run_body(self._function, env))))
        names = ["result"] if len(leaves) == 1 else [f"result_{index}" for index in range(len(leaves))]
        results = [
            result_buffer(name, _as_tensor(tracer, leaf), emit)
            for name, leaf in zip(names, leaves, strict=True)
        ]
        self.kernels = tracer.kernels
        return emit.finish(), results


def _as_tensor(tracer: Tracer, value: Value) -> Tensor:
    if not isinstance(value, Tensor | Expr):
        raise NotStraight("it returns a function or a string")
    if isinstance(value, ShapeExpr):
        return tracer.shape_to_tensor(value)
    return value if isinstance(value, Tensor) else Tensor(value)
