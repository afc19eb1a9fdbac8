"""What may stand after a colon: `T.int32`, `T.float32[4]`, `T.let[...]`, `T.Optional(...)`."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.values import DTypeName, Value, describe, operand
from tvmscript_tx.ir import promotion
from tvmscript_tx.ir.dtype import FLOAT_FORMATS, DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.types import MissingType, Type, type_of_dtype

SCALARS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (4, 8, 16, 32, 64)),
    *("bool", "void", *FLOAT_FORMATS),
)


class ScalarType(DTypeName):
    """`T.int32`: an annotation. Called, it converts a value, or with none declares a variable."""

    def __init__(self, dtype: DType) -> None:
        self.named_dtype = dtype
        self.__name__ = str(dtype)
        self.__doc__ = f"The type {dtype}. Call it to convert a value, or with none to declare a size."

    def __call__(self, expr: object = None, *, is_size_var: bool = False) -> Value:
        dtype = self.named_dtype
        if expr is None:
            return Value(Var("", type_of_dtype(dtype)))
        value = _number_in(expr) if isinstance(expr, str) else operand(expr)
        if isinstance(value, Expr):
            return Value(promotion.cast(value, dtype))
        if dtype.is_bool:
            value = bool(value)
        elif not dtype.is_float and isinstance(value, float) and abs(value) < 2.0**64:
            value = int(value)
        return Value(promotion.constant(value, dtype))

    def __getitem__(self, shape: object) -> ArrayAnnotation:
        return ArrayAnnotation(self.named_dtype, shape)

    def __repr__(self) -> str:
        return f"T.{self.named_dtype}"


def _number_in(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise Mistake(
            "type-mismatch", f"{text!r} is not a number", 'write a number, "inf" or "nan"'
        ) from None


@cache
def scalar_type(dtype: DType) -> ScalarType:
    made = registry.register_type_var_decl(ScalarType(dtype), dtype=str(dtype))
    return registry.register_mutable_var_decl(made, syntax="annotation")


def type_named(name: str) -> object:
    """The vector type of a name such as `float32x4`; None for any other."""
    parts = re.fullmatch(r"(\w+?)x(?:vscalex)?([1-9][0-9]{0,3})", name, re.ASCII)
    if parts is None or parts[1] not in SCALARS or int(parts[2]) > promotion.MAX_LANES:
        return None
    return scalar_type(DType(name))


class ArrayAnnotation:
    """`T.float32[4]`: a small local array."""

    def __init__(self, dtype: DType, shape: object) -> None:
        self.dtype, self.shape = dtype, shape
        registry.register_mutable_var_decl(self, syntax="annotation")


class LetAnnotation:
    """`x: T.let = e` and `x: T.let[T.int32] = e` make a constant binding."""

    def __init__(self, ty: Type | None = None) -> None:
        self.ty = ty

    def __getitem__(self, annotation: object) -> LetAnnotation:
        return LetAnnotation(as_type(annotation))


class OptionalAnnotation(NamedTuple):
    """`T.Optional(annotation)`: a parameter of a `T.jit` function that `specialize` may be given None for."""

    annotation: object


def as_type(annotation: object) -> Type:
    """The type that an annotation stands for."""
    if isinstance(annotation, ScalarType):
        return type_of_dtype(annotation.named_dtype)
    if isinstance(annotation, Value) and isinstance(annotation.node, Var):
        return annotation.ty
    if isinstance(annotation, Type) and not isinstance(annotation, MissingType):
        return annotation
    if isinstance(bare := getattr(annotation, "bare_type", None), Type):
        return bare
    shown = f"`{annotation.__name__}` by itself" if isinstance(annotation, type) else describe(annotation)
    advice = 'write one such as `T.int32`, `T.handle` or `T.Buffer((4,), "float32")`'
    raise Mistake("bad-annotation", f"{shown} is not a TensorIR type", advice)
