"""Checks values against Relax types, with the exception classes and the wording of TensorIR's binder."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, IntImm, Var
from tvmscript_tx.ir.relax import Function, PackedFuncType, ShapeType, TensorType
from tvmscript_tx.ir.types import FuncType, PrimType, StringType, TupleType, Type
from tvmscript_tx.relax.interpreter import Environment, ShapeValue
from tvmscript_tx.relax.types import bare_variable, shape_values
from tvmscript_tx.runtime.relax import scalars
from tvmscript_tx.runtime.relax.values import as_array, our_dtype
from tvmscript_tx.tir.transform.binder.messages import describe


class _Mismatch(Exception):
    def __init__(self, error: type[Exception], head: str, tail: str) -> None:
        self.error, self.head, self.tail = error, head, tail


class _Size(NamedTuple):
    declared: Expr
    actual: int
    path: str
    position: int


def signature(function: Function, name: str) -> str:
    """Such as `f(x: Tensor([n, 3], float32), k: int64)`."""
    return f"{name}({', '.join(f'{param.name}: {_spell(param.ty)}' for param in function.params)})"


def _spell(ty: Type) -> str:
    if isinstance(ty, TupleType):
        return f"Tuple({', '.join(map(_spell, ty.fields))})"
    if not isinstance(ty, TensorType | ShapeType):
        return ty.dtype or repr(ty)
    sizes = shape_values(ty)
    parts = [f"[{', '.join(describe(each, {}) for each in sizes)}]"] if sizes is not None else []
    parts += [f"ndim={ty.ndim}"] * (sizes is None and ty.ndim >= 0) + ([ty.dtype] if ty.dtype else [])
    return f"{'Tensor' if isinstance(ty, TensorType) else 'Shape'}({', '.join(parts)})"


def bind_arguments(function: Function, name: str, args: Sequence[object], values: Environment) -> None:
    """Add the parameters of `function`, and the sizes that they define, to `values`."""
    if len(args) != len(function.params):
        raise TypeError(
            f"Expected {len(function.params)} arguments when calling:\n  `{signature(function, name)}`"
        )
    matcher = _Matcher(values)
    try:
        for matcher.position, (param, arg) in enumerate(zip(function.params, args, strict=True)):
            values[param] = matcher.match_value(param.ty, arg, param.name)
        matcher.check_sizes()
    except _Mismatch as found:
        where = f"on argument #{matcher.position} when calling:\n  `{signature(function, name)}`"
        raise found.error(f"{found.head} {where},\n  expected {found.tail}") from None


def cast(value: object, ty: Type, name: str, where: str, values: Environment) -> object:
    """`value`, once it is seen to have the type `ty`, whose new sizes are added to `values`."""
    matcher = _Matcher(values)
    try:
        value = matcher.match_value(ty, value, name)
        matcher.check_sizes()
    except _Mismatch as found:
        raise found.error(
            f"{found.head} {where}:\n  `{name}: {_spell(ty)}`,\n  expected {found.tail}"
        ) from None
    return value


class _Matcher:
    def __init__(self, values: Environment) -> None:
        self._values = values
        self._sizes: list[_Size] = []
        self.position = 0

    def match_value(self, ty: Type, value: object, path: str) -> object:
        """`value` in the form that a function holds it in. Its sizes are only noted."""
        if isinstance(ty, TensorType):
            return self._tensor(ty, value, path)
        if isinstance(ty, PrimType):
            return _number(ty.dtype, value, path)
        if isinstance(ty, ShapeType):
            if not isinstance(value, tuple | list) or not all(
                isinstance(each, int | np.integer) for each in value
            ):
                raise _wrong_type("a shape: a tuple of integers")
            shape = ShapeValue(map(operator.index, value))
            if not all(0 <= size < 2**63 for size in shape):
                raise _Mismatch(ValueError, f"Invalid {path}", "sizes from 0 to 2**63 - 1")
            self._note(ty, shape, path, path)
            return shape
        if isinstance(ty, TupleType):
            if not isinstance(value, tuple | list) or len(value) != len(ty.fields):
                raise _wrong_type(f"a tuple of {len(ty.fields)} for {path}")
            return tuple(
                self.match_value(field, value[n], f"{path}[{n}]") for n, field in enumerate(ty.fields)
            )
        if isinstance(ty, FuncType | PackedFuncType) and not callable(value):
            raise _wrong_type("a function")
        if isinstance(ty, StringType) and not isinstance(value, str):
            raise _wrong_type("a string")
        return convert_value(value)

    def _tensor(self, ty: TensorType, value: object, path: str) -> object:
        if (array := as_array(value)) is None:
            raise _wrong_type("Tensor")
        self._note(ty, array.shape, path, f"{path}.shape")
        dtype = our_dtype(array.dtype)
        if dtype is None or ty.dtype not in (None, dtype):
            raise _Mismatch(
                TypeError, f"Mismatched {path}.dtype", ty.dtype or "numbers in this machine's byte order"
            )
        flags = array.flags
        if not flags.c_contiguous:
            raise _Mismatch(ValueError, f"Mismatched {path}.strides", "to be compact array")
        if not flags.aligned:
            raise _Mismatch(ValueError, "Misaligned Tensor data", f"data alignment={dtype.bytes} bytes")
        if isinstance(ty.shape, Var) and (wanted := self._values.get(ty.shape, array.shape)) != array.shape:
            raise _Mismatch(ValueError, f"Mismatched {path}.shape", f"to match {ty.shape.name} = {wanted}")
        return array

    def _note(self, ty: TensorType | ShapeType, shape: tuple[int, ...], name: str, path: str) -> None:
        if ty.ndim not in (-1, len(shape)):
            raise _Mismatch(ValueError, f"Mismatched {name}.ndim", str(ty.ndim))
        for axis, declared in enumerate(shape_values(ty) or ()):
            if type(declared) is not IntImm or declared.value != shape[axis]:
                self._sizes.append(_Size(declared, shape[axis], f"{path}[{axis}]", self.position))

    def check_sizes(self) -> None:
        origins: dict[Var, str] = {}
        for declared, actual, path, position in self._sizes:
            self.position = position
            if (var := bare_variable(declared)) is not None and var not in self._values:
                self._values[var], origins[var] = _number(var.dtype, actual, path), path
        for declared, actual, path, position in self._sizes:
            self.position = position
            var = bare_variable(declared)
            if actual != (scalars.size(declared, self._values) if var is None else self._values[var]):
                expected = describe(declared, origins)
                if var is None:
                    raise _Mismatch(ValueError, f"Invalid {path}", expected)
                raise _Mismatch(ValueError, f"Mismatched {path}", f"to match {expected}")


def convert_value(value: object) -> object:
    """A value of which no type says anything, in the form that a function holds it in."""
    if isinstance(value, tuple | list):
        return value if isinstance(value, ShapeValue) else tuple(map(convert_value, value))
    if (array := as_array(value)) is not None:
        return array
    return value.item() if isinstance(value, np.generic) else value


def _wrong_type(expected: str) -> _Mismatch:
    return _Mismatch(TypeError, "Mismatched type", expected)


def _number(dtype: DType, value: object, path: str) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    if dtype.is_float:
        if not isinstance(value, int | float):
            raise _wrong_type("float")
        return dtype.round(float(value))
    if not isinstance(value, int):
        raise _wrong_type("boolean" if dtype.is_bool else "int")
    if dtype.is_bool:
        return bool(value)
    low, high = dtype.limits
    if not low <= value <= high:
        raise _Mismatch(ValueError, f"Invalid {path}", f"to fit in {dtype}, from {low} to {high}")
    return int(value)
