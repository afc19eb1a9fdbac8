"""The values that a model's Python code handles while it is traced. Each wraps a Relax expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm, Var
from tvmscript_tx.ir.relax import DataflowVar, TensorType
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.convert import const, describe_value, to_dtype, to_shape
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.types import shape_values

if TYPE_CHECKING:
    from tvmscript_tx.runtime.tensor import Tensor as Array

IntExpr = int | Expr
Size = IntExpr | str
"""A string names a size that is known only when the model runs."""

_default_dtype = "float32"


def get_default_dtype() -> str:
    """The dtype of parameters and caches that are given none."""
    return _default_dtype


def set_default_dtype(dtype: str) -> None:
    global _default_dtype
    _default_dtype = DType(dtype)


def require_builder() -> BlockBuilder:
    if (builder := BlockBuilder.current()) is None:
        raise Mistake(
            "misplaced",
            "an `nn.Tensor` has no elements, so it can be computed with only while its model is exported",
            "call `export_tvm` or `jit` on the model, and give arrays to the result",
        )
    return builder


def _overload(spelling: str, *, reflected: bool = False) -> Callable[[Tensor, object], Tensor]:
    def apply(self: Tensor, other: object) -> Tensor:
        if isinstance(other, float) and not other.is_integer() and not DType(self.dtype).is_float:
            raise Mistake("type-mismatch", f"{other} is no {self.dtype}", "convert the tensor with `astype`")
        other = as_tensor(other, self.dtype)
        return emit_operator(spelling, *((other, self) if reflected else (self, other)))

    return apply


class Tensor:
    """A tensor whose rank and dtype are known, and whose sizes are integers or symbolic."""

    __array_ufunc__ = None  # So that NumPy's scalars leave `scalar * tensor` to us.

    def __init__(self, *, _expr: Expr) -> None:
        ty = _expr.ty
        if not isinstance(ty, TensorType) or ty.dtype is None or shape_values(ty) is None:
            message = f"an `nn.Tensor` has a known shape and dtype, and this is {describe_value(_expr)}"
            raise Mistake("type-mismatch", message, "name its sizes with `BlockBuilder.match_cast`")
        self._expr = _expr

    @staticmethod
    def from_const(data: object) -> Tensor:
        return Tensor(_expr=const(data))

    @staticmethod
    def from_scalar(data: object, dtype: str) -> Tensor:
        return Tensor(_expr=const(data, dtype))

    @staticmethod
    def from_ty(ty: Type, name: str = "tensor") -> Tensor:
        return Tensor(_expr=Var(name, ty))

    from_struct_info = from_ty

    @staticmethod
    def placeholder(shape: Iterable[Size], dtype: str, name: str = "tensor") -> Tensor:
        """A tensor that nothing computes: an input, or the description of a kernel's result."""
        sizes = [build.variable(size) if isinstance(size, str) else size for size in shape]
        tensor = Tensor.from_ty(TensorType(to_shape(sizes), to_dtype(dtype)), name)
        if any(isinstance(size, int) and size < 0 for size in tensor.shape):
            message = f"the shape {tensor.shape} has a negative size"
            raise Mistake("shape-mismatch", message, 'name a size that varies, as in ["batch", 8]')
        return tensor

    @property
    def shape(self) -> list[Any]:
        """Python's integers, and expressions for the symbolic sizes."""
        sizes = shape_values(self._expr.ty) or ()
        return [size.value if isinstance(size, IntImm) else size for size in sizes]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        assert isinstance(self._expr.ty, TensorType)
        return str(self._expr.ty.dtype)

    __add__ = __radd__ = _overload("add")
    __mul__ = __rmul__ = _overload("multiply")
    __sub__, __rsub__ = _overload("subtract"), _overload("subtract", reflected=True)
    __truediv__, __rtruediv__ = _overload("divide"), _overload("divide", reflected=True)
    __lt__, __le__ = _overload("less"), _overload("less_equal")
    __gt__, __ge__ = _overload("greater"), _overload("greater_equal")
    maximum, minimum = _overload("maximum"), _overload("minimum")

    def __neg__(self) -> Tensor:
        return emit_operator("negative", self)

    def astype(self, dtype: str, name: str = "astype") -> Tensor:
        return self if self.dtype == dtype else emit_operator("astype", self, dtype, name=name)

    def reshape(self, *shape: IntExpr) -> Tensor:
        return emit_operator("reshape", self, shape)

    def permute_dims(self, *axes: int) -> Tensor:
        return emit_operator("permute_dims", self, axes or None)

    def repeat(self, repeats: int, axis: int | None = None) -> Tensor:
        return emit_operator("repeat", self, repeats, axis)

    def __repr__(self) -> str:
        return f'Tensor({self.shape}, "{self.dtype}")'


class Parameter(Tensor):
    """A weight. It becomes a parameter of each exported function, named by its path in the model."""

    def __init__(self, shape: Iterable[Size], dtype: str | None = None) -> None:
        super().__init__(_expr=Tensor.placeholder(shape, dtype or get_default_dtype(), "param")._expr)
        self._data: Array | None = None
        self.attrs: dict[str, Any] = {}

    @property
    def data(self) -> Array | None:
        """Its elements, which `jit` needs. A runtime tensor is shared, and any other array is copied."""
        return self._data

    @data.setter
    def data(self, data: object) -> None:
        from tvmscript_tx.runtime import tensor as arrays

        if data is None:
            self._data = None
            return
        if not hasattr(data, "__dlpack__"):
            raise TypeError(f"a parameter's data is an array, not {describe_value(data)}")
        if not isinstance(data, arrays.Tensor):
            data = arrays.tensor(data if hasattr(data, "__array__") else arrays.from_dlpack(data))
        fits = len(data.shape) == self.ndim and all(
            own == size for own, size in zip(self.shape, data.shape, strict=True) if isinstance(own, int)
        )
        if not fits or data.dtype != self.dtype:
            raise ValueError(f"{data.dtype} data of shape {list(data.shape)} does not fit {self!r}")
        self._data = data

    def to(self, dtype: str | None = None) -> None:
        if dtype is None or dtype == self.dtype:
            return
        if self._data is not None:
            raise ValueError(f"{self!r} has data already; change its dtype first, then give it {dtype} data")
        self._expr = Tensor.placeholder(self.shape, dtype, "param")._expr


class Object:
    """A value that only packed functions look into. A subclass adds the methods that call them."""

    def __init__(self, *, _expr: Expr, _name: str) -> None:
        self._expr = _expr if isinstance(_expr, Var) else require_builder().emit(_expr, _name)


def as_tensor(value: object, dtype: str) -> object:
    """A number as a constant of `dtype`; anything else as it is."""
    return Tensor.from_scalar(value, dtype) if isinstance(value, Real | IntImm | FloatImm) else value


def unwrap(value: object) -> Any:
    """`value` with the expression of each tensor and object, in tuples and lists too."""
    if isinstance(value, tuple | list):
        return [unwrap(each) for each in value]
    return value._expr if isinstance(value, Tensor | Object) else value


def wrap_nested(expr: Expr, name: str) -> Any:
    """Bind `expr`, and give it as a `Tensor` or as tuples of them."""
    if not isinstance(expr, DataflowVar):
        expr = require_builder().emit(expr, name)
    if not isinstance(ty := expr.ty, TupleType):
        return Tensor(_expr=expr)
    return tuple(wrap_nested(tuple_item(expr, index), f"{name}.{index}") for index in range(len(ty.fields)))


def call_operator(spelling: str, /, *args: object, **attributes: object) -> Expr:
    """The call of `R.<spelling>` on tensors, not yet bound."""
    return apply_operator(spelling, *unwrap(args), **attributes)


def emit_operator(spelling: str, /, *args: object, name: str = "", **attributes: object) -> Tensor:
    """The result of an operator that gives one tensor."""
    call = call_operator(spelling, *args, **attributes)
    return Tensor(_expr=require_builder().emit(call, name or spelling.rpartition(".")[2]))
