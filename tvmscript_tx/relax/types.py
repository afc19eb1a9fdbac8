"""What Relax's types say, and how they change as symbolic sizes come into and go out of scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import BufferType
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Cast, Expr, IntImm, Var
from tvmscript_tx.ir.relax import (
    ANY_TYPE,
    DTensorType,
    ShapeExpr,
    ShapeType,
    TensorType,
    ValuedPrimType,
    VDevice,
)
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.ir.types import FuncType, MissingType, PointerType, PrimType, TupleType, Type


def shape_values(ty: Type) -> tuple[Expr, ...] | None:
    """The sizes of a tensor or a shape, if they are known."""
    if isinstance(ty, DTensorType):
        ty = ty.tensor_ty
    if isinstance(ty, TensorType) and ty.shape is not None:
        if type(ty.shape) is ShapeExpr:
            return ty.shape.values
        ty = ty.shape.ty
    return ty.values if isinstance(ty, ShapeType) else None


def leaves(ty: Type) -> Iterator[Type]:
    """`ty` itself, or the types within it if it is a tuple's."""
    if isinstance(ty, TupleType):
        for field in ty.fields:
            yield from leaves(field)
    else:
        yield ty


def map_leaves(ty: Type, change: Callable[[Type], Type]) -> Type:
    """`ty` with `change` applied to each of its `leaves`; the same object if none changes."""
    if not isinstance(ty, TupleType):
        return change(ty)
    fields = tuple(map_leaves(field, change) for field in ty.fields)
    return ty if fields == ty.fields else TupleType(fields)


def is_missing(ty: Type) -> bool:
    return type(ty) is MissingType or (type(ty) is TupleType and any(map(is_missing, ty.fields)))


def one_or_tuple(types: tuple[Type, ...]) -> Type:
    """The type of a call that states those of its results."""
    return types[0] if len(types) == 1 else TupleType(types)


def common_vdevice(types: Iterable[Type]) -> VDevice | None:
    """The device of those tensors that have one. Their memory scopes may differ."""
    found: VDevice | None = None
    for ty in types:
        for leaf in leaves(ty):
            if not isinstance(leaf, TensorType) or leaf.vdevice is None:
                continue
            if found is not None and not same_device(found, leaf.vdevice):
                raise Mistake(
                    "type-mismatch",
                    f"the operands are on different devices: {found!r} and {leaf.vdevice!r}",
                    "move one with `R.to_vdevice`",
                )
            found = found or leaf.vdevice
    return found


def same_device(a: VDevice, b: VDevice) -> bool:
    return a is b or (a.target == b.target and a.vdevice_id == b.vdevice_id)


def as_relax_type(ty: Type) -> Type:
    """What Relax passes for a TensorIR function's parameter of this type."""
    if isinstance(ty, BufferType):
        return TensorType(ShapeExpr(tuple(build.cast(size, INT64) for size in ty.shape)), ty.dtype)
    return ANY_TYPE if isinstance(ty, PointerType) else ty


def bare_variable(size: Expr) -> Var | None:
    """The variable that `size` is, perhaps widened. Matching a value against it defines that variable."""
    inner = size.value if type(size) is Cast else size
    return inner if isinstance(inner, Var) else None


def own_sizes(ty: Type) -> tuple[Expr, ...]:
    """The sizes that are written in a type that is not a tuple's or a function's."""
    if isinstance(ty, ValuedPrimType):
        return (ty.value,)
    if isinstance(ty, DTensorType):
        ty = ty.tensor_ty
    if isinstance(ty, TensorType):
        return ty.shape.values if type(ty.shape) is ShapeExpr else ()
    return (ty.values or ()) if isinstance(ty, ShapeType) else ()


def definable_sizes(ty: Type) -> list[Var]:
    """The variables that get their values when a value is matched against `ty`."""
    return [var for leaf in leaves(ty) for size in own_sizes(leaf) if (var := bare_variable(size))]


def find_variables(ty: Type) -> Iterator[Var]:
    """The variables that must be in scope for `ty` to mean something."""
    for leaf in leaves(ty):
        if isinstance(leaf, TensorType) and isinstance(leaf.shape, Var):
            yield leaf.shape
        elif isinstance(leaf, FuncType):
            params = TupleType(tuple(map(as_relax_type, leaf.params or ())))
            own = set(definable_sizes(params))
            yield from (var for var in find_variables(TupleType((params, leaf.ret))) if var not in own)
        for size in own_sizes(leaf):
            if type(size) is not IntImm:
                yield from find(size, Var)


def erase_variables(ty: Type, is_gone: Callable[[Var], bool]) -> Type:
    """What can still be said of a value where some variables are out of scope."""

    def erase(leaf: Type) -> Type:
        if not any(map(is_gone, find_variables(leaf))):
            return leaf
        if isinstance(leaf, DTensorType):
            return leaf.replace(tensor_ty=erase(leaf.tensor_ty))
        if isinstance(leaf, TensorType):
            known = shape_values(leaf) if isinstance(leaf.shape, Var) else None
            return leaf.replace(shape=None) if known is None else erase(leaf.replace(shape=ShapeExpr(known)))
        if isinstance(leaf, ShapeType):
            return ShapeType(None, leaf.ndim)
        if isinstance(leaf, FuncType):
            params = leaf.params and tuple(erase_variables(param, is_gone) for param in leaf.params)
            return leaf.replace(params=params, ret=erase_variables(leaf.ret, is_gone))
        return PrimType(leaf.dtype) if isinstance(leaf, ValuedPrimType) else leaf

    return map_leaves(ty, erase)


def with_sizes(ty: Type, values: Mapping[Var, Expr]) -> Type:
    """`ty` with values for some of its variables, and with the sizes that change simplified."""

    def size(old: Expr) -> Expr:
        if isinstance(old, Var):
            return values.get(old, old)
        new = old if type(old) is IntImm else substitute(old, values)
        return old if new is old else SIZE_FACTS.simplify(new)

    def change(leaf: Type) -> Type:
        old = own_sizes(leaf)
        if old and isinstance(leaf, TensorType | ShapeType):
            if (new := tuple(map(size, old))) == old:
                return leaf
            return ShapeType(new) if isinstance(leaf, ShapeType) else leaf.replace(shape=ShapeExpr(new))
        return substitute(leaf, values)

    return map_leaves(ty, change) if values else ty


def expressions_in(ty: Type) -> list[Expr]:
    """The shapes of the tensors in `ty`, and the sizes of its shapes."""
    found: list[Expr] = []
    for leaf in leaves(ty):
        tensor = leaf.tensor_ty if isinstance(leaf, DTensorType) else leaf
        if isinstance(tensor, TensorType):
            found += [] if tensor.shape is None else [tensor.shape]
        else:
            found += own_sizes(leaf)
    return found
