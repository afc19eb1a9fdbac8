"""Operators that say where a tensor is: on which device, or how it is spread over a mesh."""

from __future__ import annotations

from operator import index

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Call
from tvmscript_tx.ir.relax import Constant, DeviceMesh, DTensorType, ShapeExpr, TensorType, VDevice
from tvmscript_tx.ir.relax_operator import Trait
from tvmscript_tx.ir.types import Type
from tvmscript_tx.relax.convert import const, describe_value, to_expr, to_placement, to_type
from tvmscript_tx.relax.inference import check_annotation, strip_distribution
from tvmscript_tx.relax.op.language.table import Parts, composite, operator, require, wrong
from tvmscript_tx.relax.types import shape_values

_BY_NAME = 'a script names one of its module, as "llvm:0" or "mesh[0]"; a pass takes it from `global_infos`'


def _tensor(call: Call) -> TensorType:
    ty = strip_distribution(call.args[0].ty)
    if isinstance(ty, TensorType):
        return ty
    require(call, 0, TensorType, "a tensor")
    return TensorType()


@operator(
    "to_vdevice",
    lambda call: _tensor(call).replace(vdevice=call.attrs["dst_vdevice"]),
    traits=Trait.IDENTITY | Trait.VIEW,
)
def move_to_vdevice(data: object, dst_vdevice: object) -> Parts:
    """The tensor, on another of the module's virtual devices."""
    if not isinstance(dst_vdevice, VDevice):
        raise Mistake("type-mismatch", f"{describe_value(dst_vdevice)} is not a virtual device", _BY_NAME)
    return Parts([to_expr(data)], attrs={"dst_vdevice": dst_vdevice})


@operator("hint_on_device", _tensor, traits=Trait.IDENTITY | Trait.VIEW)
def hint_on_device(data: object, dst_vdevice: object, memory_scope: str = "global") -> Parts:
    """The tensor, marked for a pass to place on a device such as `R.device(1, 0)`."""
    if not isinstance(dst_vdevice, tuple | list) or len(dst_vdevice) != 2:
        raise Mistake(
            "type-mismatch", f"expected `R.device(kind, index)`, but found {describe_value(dst_vdevice)}"
        )
    return Parts([to_expr(data)], attrs={"dst_vdevice": tuple(dst_vdevice), "memory_scope": memory_scope})


def _spread(data: object, mesh: object, placement: object) -> Parts:
    if not isinstance(mesh, DeviceMesh):
        raise Mistake("type-mismatch", f"{describe_value(mesh)} is not a device mesh", _BY_NAME)
    return Parts([to_expr(data)], attrs={"device_mesh": mesh, "placement": to_placement(placement, mesh)})


@operator("dist.annotate_sharding", lambda call: call.args[0].ty, traits=Trait.IDENTITY | Trait.VIEW)
def annotate_sharding(input: object, device_mesh: object, placement: object) -> Parts:
    """The tensor, marked with how a pass is to spread it over a mesh."""
    return _spread(input, device_mesh, placement)


@operator(
    "dist.redistribute",
    lambda call: DTensorType(call.attrs["device_mesh"], call.attrs["placement"], _tensor(call)),
    traits=Trait.DISTRIBUTED,
)
def redistribute(input: object, device_mesh: object, placement: object) -> Parts:
    """The tensor, spread in another way."""
    return _spread(input, device_mesh, placement)


def _shard_type(call: Call) -> Type:
    ty, whole = call.args[0].ty, _tensor(call)
    axis, workers, sizes = call.attrs["axis"], call.attrs["num_workers"], shape_values(whole)
    if sizes is None:
        return ty
    if not 0 <= axis < len(sizes) or workers < 1 or build.constant(build.floormod(sizes[axis], workers)):
        raise wrong(call, f"cannot cut axis {axis} of {whole!r} into {workers} equal parts")
    if isinstance(ty, DTensorType):
        return ty.replace(placement=f"S[{axis}]")
    return whole.replace(
        shape=ShapeExpr((*sizes[:axis], build.floordiv(sizes[axis], workers), *sizes[axis + 1 :]))
    )


@operator("dist.redistribute_replica_to_shard", _shard_type, traits=Trait.DISTRIBUTED)
def redistribute_replica_to_shard(input: object, num_workers: int, axis: int) -> Parts:
    """Each worker's slice, along `axis`, of a tensor that they all hold."""
    return Parts([to_expr(input)], attrs={"num_workers": index(num_workers), "axis": index(axis)})


@composite("dist.const")
def distributed_const(value: object, ty: object) -> Constant:
    """A constant that is spread over a mesh."""
    spread = to_type(ty)
    if not isinstance(spread, DTensorType):
        raise Mistake(
            "type-mismatch", f"`R.dist.const` needs an `R.DTensor`, but is given {describe_value(spread)}"
        )
    whole = const(value, spread.tensor_ty.dtype)
    check_annotation(spread.tensor_ty, whole.ty, "the constant")
    return whole.replace(ty=spread.replace(tensor_ty=whole.ty))
