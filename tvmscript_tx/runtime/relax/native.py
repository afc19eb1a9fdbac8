"""Calls a segment: finds its arguments among a function's values, and allocates its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.dtype import BOOL, FLOAT64, INT64
from tvmscript_tx.ir.expr import Expr, StringImm, Var
from tvmscript_tx.ir.relax import AnyType, ShapeExpr
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.relax.interpreter import Environment, ShapeValue
from tvmscript_tx.relax.lowering.segments import TYPED, Kind, Segment, is_complete
from tvmscript_tx.relax.lowering.tracing import Value
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.runtime.relax.overwriting import separate_arguments
from tvmscript_tx.runtime.relax.scalars import scalar, size
from tvmscript_tx.runtime.relax.values import allocate, constant_array, numpy_dtype, our_dtype
from tvmscript_tx.tir.te.emitter import Tensor

_OTHER = Kind("other")


def kind_of(ty: Type, value: object, exact: bool) -> Kind:
    """What to compile for. With `exact`, that is every size and integer, and not only ranks and dtypes."""
    if not exact and is_complete(ty):
        return TYPED
    if isinstance(value, np.ndarray):
        dtype = our_dtype(value.dtype)
        return (
            _OTHER if dtype is None else Kind("tensor", dtype, value.shape if exact else (None,) * value.ndim)
        )
    if isinstance(value, ShapeValue):
        return Kind("shape", None, value if exact else (None,) * len(value))
    if isinstance(value, tuple):
        types = ty.fields if isinstance(ty, TupleType) else [AnyType()] * len(value)
        return Kind("tuple", fields=tuple(kind_of(*field, exact) for field in zip(types, value, strict=True)))
    if isinstance(value, int | float):
        guessed = FLOAT64 if isinstance(value, float) else BOOL if isinstance(value, bool) else INT64
        dtype = ty.dtype if isinstance(ty, PrimType) else guessed
        return Kind("scalar", dtype, (value,) if exact and isinstance(value, int) else ())
    return _OTHER


def passed_parameters(segment: Segment) -> list[Var]:
    """The parameters of its function that are not bound."""
    params = () if segment.function is None else segment.function.params
    return [each for each in params if each not in segment.constants and each not in segment.weights]


class _Plan(NamedTuple):
    """What follows from the scalar arguments."""

    scalars: list[object]
    shapes: list[tuple[int, ...]]
    has_empty_axis: bool


class Runner:
    """One segment, compiled. `careful` compiles the version that is right where a reduction is empty."""

    def __init__(
        self,
        segment: Segment,
        exact: bool,
        native: NativeFunction | None,
        careful: Callable[[], NativeFunction | None],
        overwritten: Sequence[int],
    ) -> None:
        self.length, self._overwritten = segment.length, overwritten
        self._segment, self._exact, self._native, self._careful = segment, exact, native, careful
        self._open = [each for each in segment.inputs if each.kind is not TYPED]
        self._constants: Environment = {
            buffer: constant_array(each) for buffer, each in segment.constants.items()
        }
        self._params = passed_parameters(segment)
        self._dtypes = [numpy_dtype(buffer.dtype) for buffer in segment.results]
        self._plan: _Plan | None = None

    def suits(self, values: Environment) -> bool:
        return all(
            var in values and kind_of(var.ty, values[var], self._exact) == kind for var, kind, _ in self._open
        )

    def run(self, values: Environment) -> None:
        """Add to `values` the variables that the segment defines for later use."""
        segment = self._segment
        native, arguments, shapes = self._prepare(values)
        arguments.update(zip(segment.results, map(allocate, shapes, self._dtypes), strict=True))
        if native is not None and segment.function is not None:
            passed = [arguments[param] for param in self._params]
            if self._overwritten:  # After an `if`, two variables may be one array.
                separate_arguments(passed, self._overwritten)
                arguments.update(zip(self._params, passed, strict=True))
            native(*passed)
        for var, output in segment.outputs.items():
            values[var] = _pack(output, arguments)

    def _prepare(
        self, values: Environment
    ) -> tuple[NativeFunction | None, Environment, list[tuple[int, ...]]]:
        """The code to run, its arguments other than the results, and the shapes of those."""
        arguments = dict(self._constants)
        for var, kind, declared in self._segment.inputs:
            _unpack(declared, values[var], kind, arguments)
        scalars = [value for param, value in arguments.items() if type(param) is not Buffer]
        plan = self._plan
        if plan is None or plan.scalars != scalars:
            plan = self._plan = self._make_plan(scalars, arguments)
        return self._careful() if plan.has_empty_axis else self._native, arguments, plan.shapes

    def _make_plan(self, scalars: list[object], arguments: Environment) -> _Plan:
        segment = self._segment
        # Native code checks these too, but the results are allocated first, and their shapes rely on them.
        for check in segment.checks:
            if not scalar(check.condition, arguments):
                parts = (
                    each.value if isinstance(each, StringImm) else scalar(each, arguments)
                    for each in check.message
                )
                raise ValueError("".join(map(str, parts)))
        shapes = [tuple(_sizes(buffer.shape, arguments)) for buffer in segment.results]
        return _Plan(scalars, shapes, any(size <= 0 for size in _sizes(segment.assumed_positive, arguments)))


def _sizes(sizes: Sequence[Expr], values: Environment) -> ShapeValue:
    return ShapeValue(size(each, values) for each in sizes)


def _unpack(declared: Value | None, value: object, kind: Kind, arguments: Environment) -> None:
    """Give each parameter that `declared` is made of its part of `value`."""
    if isinstance(declared, Tensor):
        arguments[declared.buffer] = value
        if kind is not TYPED and isinstance(value, np.ndarray):
            arguments[declared.buffer] = np.require(value, requirements=("C", "A"))
            _unpack_sizes(declared.buffer.shape, value.shape, arguments)
    elif isinstance(declared, Var):
        arguments[declared] = value
    elif isinstance(declared, tuple) and isinstance(value, tuple):
        for index, field in enumerate(declared):
            _unpack(field, value[index], kind.fields[index] if kind.fields else TYPED, arguments)
    elif isinstance(declared, ShapeExpr) and isinstance(value, tuple) and kind is not TYPED:
        _unpack_sizes(declared.values, value, arguments)


def _unpack_sizes(declared: Sequence[Expr], sizes: Sequence[int], arguments: Environment) -> None:
    arguments.update(
        (each, size) for each, size in zip(declared, sizes, strict=True) if isinstance(each, Var)
    )


def _pack(output: Value, arguments: Environment) -> object:
    if isinstance(output, Tensor):
        return arguments[output.buffer]
    if isinstance(output, ShapeExpr):
        return _sizes(output.values, arguments)
    if isinstance(output, Expr):
        return scalar(output, arguments)
    assert isinstance(output, tuple)
    return tuple(_pack(field, arguments) for field in output)
