"""Relax's types and expressions. Variables, calls and scalar arithmetic are those of `expr`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.dtype import INT64, VOID, DType
from tvmscript_tx.ir.expr import Expr, IntImm, RelaxOperand, Var
from tvmscript_tx.ir.function import BaseFunc
from tvmscript_tx.ir.node import SINGLETONS, Node, attribute, binder, derived, node, note, pattern
from tvmscript_tx.ir.overloading import build_operator
from tvmscript_tx.ir.traversal import walk
from tvmscript_tx.ir.types import MISSING_TYPE, FuncType, PrimType, TupleType, Type

if TYPE_CHECKING:
    from numpy import generic
    from numpy.typing import NDArray


@node
class AnyType(Type):
    """Nothing is known of the value."""


@node
class PackedFuncType(Type):
    """A function that is known only at run time."""


@node
class ValuedPrimType(PrimType):
    """A scalar parameter, in a function's type, that the other types there use as the size `value`."""

    value: Expr


ANY_TYPE = AnyType()
EXTERN_FUNC_TYPE = FuncType(None, ANY_TYPE, False, "tvm.relax.type.infer_by_ty_args")
"""A call of such a function has the type that its `ty_args` state."""


@node
class VDevice(Node):
    """A place where tensors live: a target, which of its devices, and a memory scope."""

    target: object = attribute(default=None)
    vdevice_id: int = 0
    memory_scope: str = "global"

    @property
    def kind(self) -> str:
        """What a script selects it by: "llvm", "cuda"."""
        kind = self.target.get("kind", "") if isinstance(self.target, Mapping) else self.target
        return str(kind).partition(" ")[0]


@node
class ShapeType(Type):
    """A tuple of sizes. `ndim` is -1 where even their number is unknown."""

    values: tuple[Expr, ...] | None = None
    ndim: int = -1

    def __post_init__(self) -> None:
        if self.values is not None:
            object.__setattr__(self, "values", _sizes(self.values))
            object.__setattr__(self, "ndim", len(self.values))


def _sizes(values: tuple[Expr | int, ...]) -> tuple[Expr, ...]:
    """A pass may write a size as a Python integer."""
    return tuple([size if isinstance(size, Expr) else IntImm(INT64, index(size)) for size in values])


@node
class TensorType(Type):
    """An array. `shape` is a `ShapeExpr` or a variable of `ShapeType`; None and -1 stand for unknown."""

    shape: Expr | None = None
    dtype: DType | None = None
    vdevice: VDevice | None = attribute(default=None)
    ndim: int = -1

    def __post_init__(self) -> None:
        if isinstance(self.shape, tuple | list):
            object.__setattr__(self, "shape", ShapeExpr(tuple(self.shape)))
        if self.dtype is VOID:
            object.__setattr__(self, "dtype", None)
        if type(self.shape) is ShapeExpr:
            object.__setattr__(self, "ndim", len(self.shape.values))
        elif self.shape is not None and isinstance(self.shape.ty, ShapeType) and self.shape.ty.ndim >= 0:
            object.__setattr__(self, "ndim", self.shape.ty.ndim)


@node
class DeviceMesh(Node):
    """Devices arranged in a grid."""

    shape: tuple[int, ...]
    device_ids: tuple[int, ...]


@node
class DTensorType(Type):
    """A tensor spread over a mesh. `placement` says how, for each axis of the mesh: "S[0], R".

    It is empty where that is not known.
    """

    device_mesh: DeviceMesh
    placement: str
    tensor_ty: TensorType


@node
class DataflowVar(Var):
    """A variable that only its own dataflow block can use."""


class ConstantData(NamedTuple):
    content: bytes
    shape: tuple[int, ...]
    dtype: DType

    @staticmethod
    def from_array(value: object) -> ConstantData:
        """A copy of the elements of anything that NumPy takes for an array."""
        import numpy

        array = numpy.asarray(value)
        content = array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()
        return ConstantData(content, array.shape, DType(array.dtype.name))

    def numpy(self) -> NDArray[generic]:
        """The elements as a new array."""
        import numpy

        return numpy.frombuffer(self.content, str(self.dtype)).reshape(self.shape).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[generic]:
        return self.numpy() if dtype is None else self.numpy().astype(dtype)


@node
class Constant(Expr):
    """A tensor whose elements are known: row-major and little-endian."""

    HAS_DIGEST = True

    content: bytes
    ty: Type
    _digest: str | None = derived()

    def __post_init__(self) -> None:
        object.__setattr__(self, "_digest", None)

    @property
    def digest(self) -> str:
        """The SHA-256 of `content`, which is computed once."""
        if (digest := self._digest) is None:
            from hashlib import sha256

            object.__setattr__(self, "_digest", digest := sha256(self.content).hexdigest())
        return digest

    def numpy(self) -> NDArray[generic]:
        """The elements as a new array. TVM has bare tensors where an attribute here has constants."""
        return self.data.numpy()

    @property
    def tensor_ty(self) -> TensorType:
        ty = self.ty.tensor_ty if isinstance(self.ty, DTensorType) else self.ty
        assert isinstance(ty, TensorType)
        return ty

    @property
    def data(self) -> ConstantData:
        """Its `shape`, its `dtype` and its `numpy()`, where a pass looks for them."""
        ty = self.tensor_ty
        assert isinstance(ty.shape, ShapeExpr) and ty.dtype is not None
        return ConstantData(
            self.content, tuple(size.value for size in ty.shape if isinstance(size, IntImm)), ty.dtype
        )

    value = data  # Its name since TVM 0.27.


@node
class DataTypeImm(Expr):
    value: DType

    @property
    def ty(self) -> Type:
        return ANY_TYPE


@node
class ShapeExpr(Expr):
    """A shape as a value. Its sizes are int64."""

    values: tuple[Expr, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", _sizes(self.values))

    @property
    def ty(self) -> Type:
        return ShapeType(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.values)

    def __getitem__(self, index: int) -> Expr:
        return self.values[index]

    def __bool__(self) -> bool:
        return True  # Even with no sizes it is a shape, where None is the lack of one.


@node
class Tuple(Expr):
    fields: tuple[Expr, ...]

    @property
    def ty(self) -> Type:
        return TupleType(tuple(field.ty for field in self.fields))

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.fields)

    def __getitem__(self, index: int) -> Expr:
        return self.fields[index]

    def __bool__(self) -> bool:
        return True


@node
class TupleGetItem(RelaxOperand):
    tuple_value: Expr
    index: int

    @property
    def ty(self) -> Type:
        ty = self.tuple_value.ty
        if isinstance(ty, TupleType) and 0 <= self.index < len(ty.fields):
            return ty.fields[self.index]
        return ANY_TYPE if isinstance(ty, AnyType) else MISSING_TYPE


@node
class Binding(Node):
    """Gives `var` a value."""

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

    var: Var = pattern()
    value: Expr
    ty: Type = pattern()

    @property
    def struct_info(self) -> Type:
        return self.ty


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


def as_sequence(body: Expr) -> SeqExpr:
    """The body of a function or of a branch, which is always a `SeqExpr`."""
    return body if isinstance(body, SeqExpr) else SeqExpr((), body)


@node
class If(Expr):
    cond: Expr
    true_branch: Expr
    false_branch: Expr
    ty: Type = MISSING_TYPE

    def __post_init__(self) -> None:
        object.__setattr__(self, "true_branch", as_sequence(self.true_branch))
        object.__setattr__(self, "false_branch", as_sequence(self.false_branch))


@node
class Function(BaseFunc):
    params: tuple[Var, ...] = pattern()
    body: Expr
    ret_ty: Type = MISSING_TYPE
    is_pure: bool = True
    attrs: Attrs = attribute(default=NO_ATTRS)
    name: str = note(default="main", kw_only=True)
    generation: str = note(default="0.27", kw_only=True)
    is_checked: bool = note(
        default=True, kw_only=True
    )  # False where the script said `check_well_formed=False`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "body", as_sequence(self.body))
        object.__setattr__(self, "ret_ty", self.ret_ty or MISSING_TYPE)

    @property
    def ty(self) -> Type:
        return signature(self.params, self.ret_ty, self.is_pure)

    @property
    def ret_struct_info(self) -> Type:
        return self.ret_ty

    def bind_params(self, binding_map: Mapping[Any, object]) -> Function:
        """A copy with constants for these parameters, which are given by name or as variables."""
        return cast(Function, build_operator("relax", "bind_params", self, binding_map))

    def bind_symbolic_vars(self, binding_map: Mapping[Any, object]) -> Function:
        """A copy with values for these symbolic sizes, which are given by name or as variables."""
        return cast(Function, build_operator("relax", "bind_symbolic_vars", self, binding_map))


def signature(params: Sequence[Var], ret_ty: Type, is_pure: bool) -> FuncType:
    """The type of a function with these parameters."""
    types = [param.ty for param in params]
    if any(type(ty) is PrimType for ty in types):
        sizes = set(walk(TupleType((*types, ret_ty))))
        types = [
            ValuedPrimType(p.dtype, p) if p in sizes and type(p.ty) is PrimType else p.ty for p in params
        ]
    return FuncType(tuple(types), ret_ty, is_pure)


@node
class ExternFunc(BaseFunc, RelaxOperand):
    """A function that is looked up by name when it is called."""

    global_symbol: str
    ty: Type = EXTERN_FUNC_TYPE
    attrs: Attrs = attribute(default=NO_ATTRS)


def _extern_func_type() -> Type:
    return EXTERN_FUNC_TYPE


SINGLETONS[EXTERN_FUNC_TYPE] = _extern_func_type
