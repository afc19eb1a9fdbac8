"""A segment is the longest straight run of bindings from some point of a body, as one TensorIR function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import Expr, GlobalVar, Var
from tvmscript_tx.ir.function import GRAPH, WEIGHTS, IRModule, PrimFunc
from tvmscript_tx.ir.packed import APART, BOUND
from tvmscript_tx.ir.relax import Binding, Constant, MatchCast, ShapeExpr, ShapeType, TensorType
from tvmscript_tx.ir.stmt import Assert, Stmt
from tvmscript_tx.ir.traversal import find, trampoline
from tvmscript_tx.ir.types import UNIT_TYPE, PrimType, TupleType, Type
from tvmscript_tx.relax.lowering.tracing import (
    LazyEnvironment,
    NotStraight,
    Tracer,
    Value,
    is_native,
    substitute_sizes,
)
from tvmscript_tx.relax.types import definable_sizes, shape_values
from tvmscript_tx.tir.te.emitter import Emitter, Tensor

LARGEST_EMBEDDED = 1 << 16  # Bytes. LLVM reads a constant as text, so a larger one becomes a weight.


class Kind(NamedTuple):
    """What code is compiled for, of a value whose type says too little. A size of None stays symbolic."""

    form: Literal["typed", "tensor", "shape", "scalar", "tuple", "other"]
    dtype: DType | None = None
    sizes: tuple[int | None, ...] = ()
    fields: tuple[Kind, ...] = ()


TYPED = Kind("typed")
"""Of a value whose type says enough."""


def is_complete(ty: Type) -> bool:
    """Whether code can be compiled from `ty` alone."""
    if isinstance(ty, TupleType):
        return all(map(is_complete, ty.fields))
    if isinstance(ty, TensorType | ShapeType):
        return shape_values(ty) is not None and (isinstance(ty, ShapeType) or ty.dtype is not None)
    return isinstance(ty, PrimType)


class Input(NamedTuple):
    var: Var
    kind: Kind
    value: Value | None
    """The same value in terms of the function's parameters."""


class Segment(NamedTuple):
    length: int
    """How many bindings it covers. With none, `inputs` are those that showed that."""
    inputs: Sequence[Input]
    constants: Mapping[Buffer, Constant]
    weights: Mapping[Buffer, Var]
    """The inputs that are weights. These and the constants are bound, and a call does not pass them."""
    results: Sequence[Buffer]
    """The parameters that the caller allocates."""
    outputs: Mapping[Var, Value]
    checks: Sequence[Assert]
    assumed_positive: Sequence[Expr]
    function: PrimFunc | None
    """None if there is nothing to compute. Its parameters are those of the inputs, constants and results."""
    kernels: Mapping[str, bool]


class Source(NamedTuple):
    """Bindings to lower, with what is known around them."""

    module: IRModule
    bindings: Sequence[Binding]
    needed_after: Callable[[int], Collection[Var]]
    """The variables that are used after so many of the bindings."""
    kind_of: Callable[[Var], Kind | None]
    """Of a variable that is bound before the bindings; None for any other."""
    copies_views: bool
    weights: Collection[Var] = ()
    """The tensors among those whose contents are the same on every run."""


def lower_segment(source: Source, *, assume_nonempty: bool = True) -> Segment:
    """The segment that `source` starts with."""
    length = len(source.bindings)
    seen: dict[Var, Input] = {}
    while True:
        attempt = _Attempt(source, assume_nonempty)
        reached = attempt.trace(length)
        if reached == length:
            return attempt.segment(length) if length else attempt.segment(0)._replace(inputs=[*seen.values()])
        # What the binding that failed has emitted cannot be taken back, so those before it are traced again.
        length, seen = reached, attempt.inputs


class _Attempt:
    def __init__(self, source: Source, assume_nonempty: bool) -> None:
        self._source, self._emit = source, Emitter(assume_nonempty=assume_nonempty)
        self._tracer = Tracer(source.module, self._emit, copies_views=source.copies_views, hold=self._hold)
        self._env = LazyEnvironment(self._input)
        self._params: list[Var] = []
        self._constants: dict[Buffer, Constant] = {}
        self._outputs: dict[Var, Value] = {}
        self.inputs: dict[Var, Input] = {}

    def trace(self, length: int) -> int:
        """How many of the first `length` bindings can be native code."""
        bindings = self._source.bindings[:length]
        for position, binding in enumerate(bindings):
            try:
                trampoline(self._tracer.run_binding(binding, self._env))
            except NotStraight:
                return position
        needed = self._source.needed_after(length)
        for position, binding in enumerate(bindings):
            sizes = definable_sizes(binding.ty) if isinstance(binding, MatchCast) else []
            for var in (var for var in (binding.var, *sizes) if var in needed and var in self._env):
                self._outputs[var] = self._env[var]
                if not is_native(self._outputs[var]):
                    return position
        return length

    def segment(self, length: int) -> Segment:
        emit, given = self._emit, set(self._params)
        results: dict[Tensor, Tensor] = {}

        def deliver(value: Value) -> Value:
            if isinstance(value, tuple):
                return tuple(map(deliver, value))
            if not isinstance(value, Tensor) or (value.source in given and isinstance(value.source, Buffer)):
                return value
            if value not in results:
                results[value] = Tensor(result_buffer("result", value, emit))
            return results[value]

        outputs = {var: deliver(value) for var, value in self._outputs.items()}
        buffers = [each.buffer for each in results.values()]
        params = (*self._params, *self._constants, *buffers)
        function = None if emit.is_empty else native_function(params, emit.finish()).with_attr(APART, True)
        weights = {
            value.buffer: var
            for var, _, value in self.inputs.values()
            if var in self._source.weights and isinstance(value, Tensor)
        }
        if function is not None and (weights or self._constants):
            function = mark_weights(function, {*weights, *self._constants})
        inputs, kernels = [*self.inputs.values()], self._tracer.kernels
        return Segment(
            length,
            inputs,
            self._constants,
            weights,
            buffers,
            outputs,
            emit.checks,
            emit.assumed_positive,
            function,
            kernels,
        )

    def _hold(self, constant: Constant) -> Tensor | None:
        if (buffer := declare_constant(constant)) is None:
            return None
        self._constants[buffer] = constant
        return Tensor(buffer)

    def _input(self, var: Var) -> Value | None:
        if var not in self.inputs:
            if (kind := self._source.kind_of(var)) is None:
                return None
            self.inputs[var] = Input(var, kind, None)
            self.inputs[var] = Input(var, kind, self._declare(var.name, var.ty, kind))
        return self.inputs[var].value

    def _declare(self, name: str, ty: Type | None, kind: Kind) -> Value:
        """A value that is made of new parameters."""
        if kind.form == "other":
            raise NotStraight(f"native code has no value like `{name}`")
        if kind.form == "tuple" or (kind is TYPED and isinstance(ty, TupleType)):
            types: Sequence[Type | None] = (
                ty.fields if isinstance(ty, TupleType) else [None] * len(kind.fields)
            )
            kinds = kind.fields or [TYPED] * len(types)
            fields = enumerate(zip(types, kinds, strict=True))
            return tuple([self._declare(f"{name}_{n}", *field) for n, field in fields])
        dtype = kind.dtype or (ty.dtype if ty else None) or INT64
        if kind.form == "scalar" or isinstance(ty, PrimType):
            return self._scalar(name, dtype, *kind.sizes)
        if kind is TYPED and ty is not None:
            sizes = [each.expr for each in substitute_sizes(shape_values(ty) or (), self._env)]
        else:
            sizes = [self._scalar(f"{name}_size{axis}", INT64, each) for axis, each in enumerate(kind.sizes)]
        if kind.form == "shape" or isinstance(ty, ShapeType):
            return ShapeExpr(tuple(sizes))
        self._params.append(buffer := build.new_buffer(name, sizes, dtype))
        return Tensor(buffer)

    def _scalar(self, name: str, dtype: DType, value: int | None = None) -> Expr:
        if value is not None:
            return build.const(value, dtype)
        self._params.append(build.variable(name, dtype))
        return self._params[-1]


def declare_constant(constant: Constant) -> Buffer | None:
    """A parameter to take the place of a constant, unless it is small enough to be part of the code."""
    ty = constant.tensor_ty
    if len(constant.content) <= LARGEST_EMBEDDED or ty.dtype is None:
        return None
    return build.new_buffer("constant", shape_values(ty) or (), ty.dtype)


def result_buffer(name: str, tensor: Tensor, emit: Emitter) -> Buffer:
    """A new parameter, which `emit` makes hold `tensor`."""
    buffer = build.new_buffer(name, [extent.expr for extent in tensor.shape], tensor.dtype)
    emit.deliver(tensor, buffer)
    return buffer


def native_function(params: Sequence[Var], body: Stmt) -> PrimFunc:
    return PrimFunc(
        tuple(params), UNIT_TYPE, body, FrozenMap({"tirx.noalias": True, "s_tir": True, GRAPH: True})
    )


def mark_weights(function: PrimFunc, weights: Collection[Var], state: Collection[Var] = ()) -> PrimFunc:
    """Bind the parameters `weights`, which never change, and `state`, which the function may write."""
    params = list(enumerate(function.params))
    bound = [at for at, param in params if param in weights or param in state]
    return function.with_attr({BOUND: bound, WEIGHTS: [at for at, param in params if param in weights]})


def with_native_function(
    module: IRModule, key: str, function: PrimFunc, kernels: Mapping[str, bool]
) -> IRModule:
    """`module` with `function` in the place of the Relax function `key`, and `noalias` where it now holds."""
    original = module[key]
    called = {
        each.name
        for other in module.functions.values()
        if isinstance(other, PrimFunc)
        for each in find(other, GlobalVar)
    }
    apart = {
        name: module[name].with_attr("tirx.noalias", True)
        for name, holds in kernels.items()
        if holds and name not in called
    }
    attrs = {**function.attrs, "global_symbol": original.attrs.get("global_symbol", key)}
    return module.with_functions({**apart, key: function.replace(attrs=attrs, name=key, span=original.span)})
