"""Operators that allocate, view and release memory, as TVM's own lowering leaves them in a script."""

from __future__ import annotations

import math
from collections.abc import Callable

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import VOID, DType
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.operators import Effect, Op
from tvmscript_tx.ir.relax import ANY_TYPE, AnyType, DataTypeImm, ShapeExpr, ShapeType, TensorType, Tuple
from tvmscript_tx.ir.relax_operator import Arguments, Trait
from tvmscript_tx.ir.types import UNIT_TYPE, PrimType, TupleType, Type
from tvmscript_tx.relax.convert import describe_value, to_dtype, to_expr, to_shape
from tvmscript_tx.relax.inference import check_annotation, strip_distribution
from tvmscript_tx.relax.interpreter import CallSite, ShapeValue
from tvmscript_tx.relax.op.language.table import Parts, operator, require, to_types, wrong
from tvmscript_tx.relax.types import shape_values


def _dtype(given: object) -> Expr:
    return given if isinstance(given, Expr) else DataTypeImm(to_dtype(given) or VOID)


def _known_dtype(operand: Expr) -> DType | None:
    return to_dtype(operand) if isinstance(operand, DataTypeImm) else None


def _tensor_type(shape: Expr, dtype: DType | None) -> TensorType:
    sizes = shape_values(shape.ty)
    if sizes is not None:
        return TensorType(ShapeExpr(sizes), dtype)
    return TensorType(shape if isinstance(shape.ty, ShapeType) else None, dtype)


def _allocation_type(call: Call, position: int) -> Type:
    require(call, position, ShapeType, "a shape")
    return _tensor_type(call.args[position], _known_dtype(call.args[position + 1]))


@operator(
    "builtin.alloc_tensor",
    lambda call: _allocation_type(call, 0),
    traits=Trait.ALLOCATES | Trait.INTERPRETED,
    run=lambda site, shape, dtype, *place: site.interpreter.allocate(shape, DType(dtype)),
)
def alloc_tensor(
    shape: object,
    dtype: object,
    runtime_device_index: object,
    storage_scope: object = "global",
    *,
    ty_args: object = None,
) -> Parts:
    """A new tensor whose elements are not yet set. `ty_args` is checked against its type."""
    sizes, element = to_shape(shape), _dtype(dtype)
    for stated in to_types(ty_args):
        check_annotation(
            strip_distribution(stated), _tensor_type(sizes, _known_dtype(element)), "the new tensor"
        )
    return Parts([sizes, element, to_expr(runtime_device_index), to_expr(storage_scope)])


def _run_storage(site: CallSite, shape: ShapeValue, dtype: str = "uint8") -> object:
    return site.interpreter.allocate((math.prod(shape) * DType(dtype).bytes,), DType("uint8"))


@operator(
    "memory.alloc_storage",
    lambda call: ANY_TYPE,
    traits=Trait.ALLOCATES | Trait.INTERPRETED,
    run=lambda site, size, *others: _run_storage(site, size),
)
def alloc_storage(size: object, virtual_device_index: object, storage_scope: object, dtype: object) -> Parts:
    """New memory of `size` bytes, for `alloc_tensor` to place tensors in."""
    return Parts([to_shape(size), to_expr(virtual_device_index), to_expr(storage_scope), _dtype(dtype)])


@operator(
    "vm.alloc_storage",
    lambda call: ANY_TYPE,
    traits=Trait.ALLOCATES | Trait.INTERPRETED,
    run=lambda site, shape, device, dtype, scope: _run_storage(site, shape, dtype),
)
def vm_alloc_storage(
    shape: object, runtime_device_index: object, dtype: object, storage_scope: object = "global"
) -> Parts:
    """New memory for `shape` elements of `dtype`, for `alloc_tensor` to place tensors in."""
    return Parts([to_shape(shape), to_expr(runtime_device_index), _dtype(dtype), to_expr(storage_scope)])


def _place_tensor(
    storage: object, offset: object, shape: object, dtype: object, runtime_device_ind: object = 0
) -> Parts:
    """A tensor that lies `offset` bytes into `storage`."""
    return Parts(
        [to_expr(storage), to_expr(offset), to_shape(shape), _dtype(dtype), to_expr(runtime_device_ind)]
    )


def _run_placement(
    site: CallSite, storage: object, offset: int, shape: ShapeValue, dtype: str, device: int
) -> object:
    return site.interpreter.view(storage, offset, shape, DType(dtype))


def _kill_storage(storage: object) -> Parts:
    """Says that a storage is not used again."""
    return Parts([to_expr(storage)])


def _kill_tensor(tensor: object) -> Parts:
    """Says that a tensor is not used again."""
    return Parts([to_expr(tensor)])


def _kill_object(obj: object) -> Parts:
    """Says that a value is not used again."""
    return Parts([to_expr(obj)])


for _spelling in ("memory.alloc_tensor", "vm.alloc_tensor"):
    operator(
        _spelling,
        lambda call: _allocation_type(call, 2),
        run=_run_placement,
        traits=Trait.ALLOCATES | Trait.VIEW | Trait.INTERPRETED,
    )(_place_tensor)
for _spelling, _release in (
    ("memory.kill_storage", _kill_storage),
    ("memory.kill_tensor", _kill_tensor),
    ("vm.kill_object", _kill_object),
):
    operator(
        _spelling,
        lambda call: UNIT_TYPE,
        run=lambda site, value: (),
        effect=Effect.OPAQUE,
        traits=Trait.INTERPRETED,
    )(_release)


def _is_given(operand: Expr) -> bool:
    """What a view leaves as it is, is an empty tuple."""
    return not (isinstance(operand.ty, TupleType) and not operand.ty.fields)


def _view_type(call: Call) -> Type:
    data, shape, dtype, offset = call.args
    require(call, 0, TensorType, "a tensor")
    source = result = data.ty if isinstance(data.ty, TensorType) else TensorType()
    if _is_given(shape):
        require(call, 1, ShapeType, "a shape")
        result = _tensor_type(shape, source.dtype).replace(vdevice=source.vdevice)
    if _is_given(dtype):
        if not isinstance(dtype.ty, AnyType):
            raise wrong(call, f"expects a dtype, but is given {describe_value(dtype)}")
        result = result.replace(dtype=_known_dtype(dtype))
    if _is_given(offset) and not (isinstance(offset.ty, PrimType) and offset.dtype.is_integer):
        raise wrong(call, f"expects an integer as its offset, but is given {describe_value(offset)}")
    _check_view(call, source, result, offset if _is_given(offset) else build.as_expr(0))
    return result


def _check_view(call: Call, source: TensorType, view: TensorType, offset: Expr) -> None:
    if not _is_given(call.args[1]) and source.dtype and view.dtype and source.dtype.bytes != view.dtype.bytes:
        raise wrong(
            call, f"cannot keep the shape when {source.dtype} becomes {view.dtype}", "give the new shape"
        )
    # A dtype that is unknown and stays the same can be taken for any one.
    stand_in = None if _is_given(call.args[2]) else DType("uint8")
    available, needed = _bytes(source, stand_in), _bytes(view, stand_in)
    start = offset if source.dtype else 0
    overruns = (
        available is not None
        and needed is not None
        and SIZE_FACTS.proves(build.gt(build.add(needed, start), available))
    )
    if overruns or SIZE_FACTS.proves(build.lt(offset, 0)):
        raise wrong(call, f"cannot find {view!r} at byte {offset!r} of {source!r}")


def _bytes(ty: TensorType, unknown: DType | None) -> Expr | None:
    sizes, dtype = shape_values(ty), ty.dtype or unknown
    return None if sizes is None or dtype is None else build.product([*sizes, dtype.bytes])


def _view_arguments(call: Call) -> Arguments:
    optional = zip(("shape", "dtype", "relative_byte_offset"), call.args[1:], strict=True)
    return Arguments(call.args[:1], {key: each for key, each in optional if not _is_omitted(each)})


def _is_omitted(operand: Expr) -> bool:
    return isinstance(operand, Tuple) and not operand.fields


def _run_view(site: CallSite, data: object, shape: object, dtype: object, offset: object) -> object:
    array = site.interpreter.expect_tensor(data)
    return site.interpreter.view(
        array,
        offset if isinstance(offset, int) else 0,
        shape if isinstance(shape, ShapeValue) else array.shape,
        DType(dtype if isinstance(dtype, str) and dtype != VOID else array.dtype.name),
    )


@operator("memory.view", _view_type, _view_arguments, traits=Trait.VIEW | Trait.INTERPRETED, run=_run_view)
def view(
    data: object, shape: object = None, dtype: object = None, relative_byte_offset: object = None
) -> Parts:
    """The memory of a tensor, with another shape or dtype, or from a later byte."""
    if isinstance(dtype, Call) and dtype.op is Op.get("relax.null_value"):
        dtype = None  # TVM prints a dtype that stays in this way.

    def operand(given: object, convert: Callable[[object], Expr]) -> Expr:
        return Tuple(()) if given is None or isinstance(given, Tuple) else convert(given)

    optional = operand(shape, to_shape), operand(dtype, _dtype), operand(relative_byte_offset, to_expr)
    return Parts([to_expr(data), *optional])


def _same_tensor_type(call: Call) -> Type:
    require(call, 0, TensorType, "a tensor")
    return call.args[0].ty


@operator("memory.ensure_zero_offset", _same_tensor_type, traits=Trait.IDENTITY | Trait.VIEW)
def ensure_zero_offset(data: object) -> Parts:
    """The same elements, in a tensor that starts at its data pointer."""
    return Parts([to_expr(data)])
