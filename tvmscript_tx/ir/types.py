"""The types that TensorIR and Relax share."""

from __future__ import annotations

from functools import cache

from tvmscript_tx.ir.dtype import HANDLE, VOID, DType
from tvmscript_tx.ir.node import SINGLETONS, Node, node
from tvmscript_tx.ir.overloading import build_operator


@node
class Type(Node):
    """What is known about a value before it is computed."""

    @property
    def dtype(self) -> DType | None:
        """The element type, where there is one."""
        return None

    def is_base_of(self, derived: Type) -> bool:
        """Whether every Relax value of type `derived` has this type too."""
        return bool(build_operator("relax", "is_base_of", self, derived))

    def __eq__(self, other: object) -> bool:
        """Structural, as in TVM. Symbolic sizes must be the same variables."""
        if type(other) is not type(self):
            return NotImplemented
        return self is other or bool(build_operator("type", "equal", self, other))

    __hash__ = object.__hash__  # As in TVM, a dict finds a type by identity.


@node
class MissingType(Type):
    """Stands for a type that has not been inferred or resolved yet."""


@node
class OpaqueType(Type):
    """The type of a value that exists only while a script is built."""


@node
class PrimType(Type):
    """A scalar or a short vector."""

    dtype: DType


@node
class PointerType(Type):
    """An address. An untyped handle points to `void`."""

    element_type: Type
    storage_scope: str = "global"


@node
class TupleType(Type):
    fields: tuple[Type, ...] = ()


@node
class FuncType(Type):
    """A function's signature. Where `params` is None, any arguments are accepted."""

    params: tuple[Type, ...] | None
    ret: Type
    purity: bool = True
    derive_func: str | None = None  # Names the rule that gives a call's type when `params` is None.


@node
class StringType(Type):
    """The type of a string literal."""


@node
class TensorMapType(Type):
    """The type of a descriptor for a GPU's bulk copies."""


@node
class BufferRegionType(Type):
    """The type of a slice of a buffer."""


MISSING_TYPE = MissingType()
UNIT_TYPE = TupleType()
"""What a function without a result returns."""
HANDLE_TYPE = PointerType(PrimType(VOID))


def is_unit(ty: Type) -> bool:
    """Whether `ty` is the empty tuple, which stands for no value."""
    return type(ty) is TupleType and not ty.fields


@cache
def type_of_dtype(dtype: DType) -> Type:
    return HANDLE_TYPE if dtype == HANDLE else PrimType(dtype)


def _missing_type() -> Type:
    return MISSING_TYPE


SINGLETONS[MISSING_TYPE] = _missing_type
