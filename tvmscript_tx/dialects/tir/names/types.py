"""Types, and the calls that declare a variable."""

from __future__ import annotations

from tvmscript_tx import registry
from tvmscript_tx.dialects import module
from tvmscript_tx.dialects.tir.annotations import (
    SCALARS,
    LetAnnotation,
    OptionalAnnotation,
    as_type,
    scalar_type,
)
from tvmscript_tx.dialects.tir.arguments import as_text
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.values import Value, as_dtype
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.types import HANDLE_TYPE, PointerType, TensorMapType, TupleType, Type, type_of_dtype

_ABBREVIATIONS = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "boolean": "bool",
    "e4m3_float8": "float8_e4m3fn",
    "e5m2_float8": "float8_e5m2",
}

for _name, _dtype in {**{name: name for name in SCALARS}, **_ABBREVIATIONS}.items():
    register_name(_name)(scalar_type(DType(_dtype)))


class _Let(LetAnnotation):
    __doc__ = LetAnnotation.__doc__

    def __call__(self, var: object, value: object, body: object = None) -> Value:
        """The oldest spelling of `T.LetStmt(value, var=var)`, and with `body` of `T.Let`."""
        from tvmscript_tx.dialects.tir.names.expressions import let_expression
        from tvmscript_tx.dialects.tir.names.statements import bind

        return bind(value, var=var) if body is None else let_expression(body, {var: value})


register_name("let")(_Let())
register_name("Optional")(OptionalAnnotation)
register_name("NoneType")(HANDLE_TYPE)
register_name("constexpr")(registry.constexpr)
register_name("meta_var")(module.meta_var)


class _Declarator:
    """A type that is an annotation both bare and called; a call also declares a variable of that type."""

    bare_type: Type

    def __init__(self, name: str, bare_type: Type) -> None:
        self.__name__, self.bare_type = name, bare_type
        registry.register_scope_var_query_or_decl(self)

    def __call__(self) -> Value:
        return Value(Var("", self.bare_type))


class _Pointer(_Declarator):
    """A pointer: to anything, or to `dtype` in `storage_scope`."""

    def __call__(
        self,
        dtype: object = None,
        storage_scope: object = "global",
        *,
        scope: object = None,
        is_size_var: bool = False,
    ) -> Value:
        if isinstance(dtype, str) and dtype.lower() in ("tensormap", "cutensormap"):
            return _TENSOR_MAP()
        is_dtype = dtype is None or isinstance(dtype, str)
        element = type_of_dtype(as_dtype(dtype or "void")) if is_dtype else as_type(dtype)
        return Value(Var("", PointerType(element, as_text(scope or storage_scope, "a scope") or "global")))

    def __getitem__(self, key: object) -> Value:
        return self(*key) if isinstance(key, tuple) else self(key)


_TENSOR_MAP = register_name("TensorMap")(_Declarator("TensorMap", PointerType(TensorMapType())))
handle = register_name("handle", "ptr", "Ptr", "buffer_var")(_Pointer("handle", HANDLE_TYPE))


@register_name("Tuple")
def tuple_type(*fields: object) -> Type:
    """The type of several values."""
    return TupleType(tuple(map(as_type, fields)))


@register_name("Var", "SizeVar", "dynamic")
@registry.register_scope_var_query_or_decl
def variable(name: object, dtype: object = "int32") -> Value:
    """A new variable, such as a symbolic size that several annotations share."""
    ty = type_of_dtype(as_dtype(dtype)) if isinstance(dtype, str) else as_type(dtype)
    return Value(Var(as_text(name, "a variable's name"), ty))


@register_name("var")
@registry.register_scope_var_query_or_decl
def variable_of(dtype: object, name: object = "") -> Value:
    """The oldest spelling of `T.int32()` and its like."""
    return variable(name, dtype)
