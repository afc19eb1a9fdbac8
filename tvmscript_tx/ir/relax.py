"""Relax's types and expressions. Variables, calls and scalar arithmetic are those of `expr`."""

from __future__ import annotations

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import BaseFunc
from tvmscript_tx.ir.node import Node, attribute, binder, node, note, pattern
from tvmscript_tx.ir.types import MISSING_TYPE, FuncType, TupleType, Type


@node
class AnyType(Type):
    """Nothing is known of the value."""


@node
class PackedFuncType(Type):
    """A function that is known only at run time."""


@node
class VDevice(Node):
    """A place where tensors live: a target, which of its devices, and a memory scope."""

    target: object = attribute()
    vdevice_id: int = 0
    memory_scope: str = "global"


@node
class ShapeType(Type):
    """A tuple of sizes. `ndim` is -1 where even their number is unknown."""

    values: tuple[Expr, ...] | None = None
    ndim: int = -1

    def __post_init__(self) -> None:
        if self.values is not None:
            object.__setattr__(self, "ndim", len(self.values))


@node
class TensorType(Type):
    """An array. `shape` is a `ShapeExpr` or a variable of `ShapeType`; None and -1 stand for unknown."""

    shape: Expr | None = None
    dtype: DType | None = None
    vdevice: VDevice | None = attribute(default=None)
    ndim: int = -1

    def __post_init__(self) -> None:
        if self.shape is not None and isinstance(self.shape.ty, ShapeType) and self.shape.ty.ndim >= 0:
            object.__setattr__(self, "ndim", self.shape.ty.ndim)


@node
class DeviceMesh(Node):
    """Devices arranged in a grid."""

    shape: tuple[int, ...]
    device_ids: tuple[int, ...]


@node
class DTensorType(Type):
    """A tensor spread over a mesh. `placement` says how, for each axis of the mesh: "S[0], R"."""

    device_mesh: DeviceMesh
    placement: str
    tensor_ty: TensorType


@node
class DataflowVar(Var):
    """A variable that only its own dataflow block can use."""


@node
class Constant(Expr):
    """A tensor whose elements are known: row-major and little-endian."""

    content: bytes
    ty: Type


@node
class DataTypeImm(Expr):
    value: DType

    @property
    def ty(self) -> Type:
        return AnyType()


@node
class ShapeExpr(Expr):
    """A shape as a value. Its sizes are int64."""

    values: tuple[Expr, ...]

    @property
    def ty(self) -> Type:
        return ShapeType(self.values)


@node
class Tuple(Expr):
    fields: tuple[Expr, ...]

    @property
    def ty(self) -> Type:
        return TupleType(tuple(field.ty for field in self.fields))


@node
class TupleGetItem(Expr):
    tuple_value: Expr
    index: int

    @property
    def ty(self) -> Type:
        ty = self.tuple_value.ty
        return ty.fields[self.index] if isinstance(ty, TupleType) else MISSING_TYPE


@node
class Binding(Node):
    """Gives `var` a value. Each subclass lists the two in the order that they are traversed."""

    @property
    def var(self) -> Var:
        raise NotImplementedError

    @property
    def value(self) -> Expr:
        raise NotImplementedError


@node
class VarBinding(Binding):
    """`var` comes first, so that a local function can call itself."""

    var: Var = binder()
    value: Expr


@node
class MatchCast(Binding):
    """Checks at run time that `value` has type `ty`, and so defines the sizes that are new in it."""

    value: Expr
    ty: Type = pattern()
    var: Var = binder()


@node
class BindingBlock(Node):
    bindings: tuple[Binding, ...]


@node
class DataflowBlock(BindingBlock):
    """Bindings without side effects or control flow."""


@node
class SeqExpr(Expr):
    blocks: tuple[BindingBlock, ...]
    body: Expr
    ty: Type = MISSING_TYPE


@node
class If(Expr):
    cond: Expr
    true_branch: Expr
    false_branch: Expr
    ty: Type = MISSING_TYPE


@node
class Function(BaseFunc):
    params: tuple[Var, ...] = pattern()
    body: Expr
    ret_ty: Type = MISSING_TYPE
    is_pure: bool = True
    attrs: Attrs = attribute(default=NO_ATTRS)
    name: str = note(default="main")
    generation: str = note(default="0.27")

    @property
    def ty(self) -> Type:
        return FuncType(tuple(param.ty for param in self.params), self.ret_ty, self.is_pure)


@node
class ExternFunc(BaseFunc):
    """A function that is looked up by name when it is called."""

    global_symbol: str
    ty: Type = MISSING_TYPE
    attrs: Attrs = attribute(default=NO_ATTRS)
