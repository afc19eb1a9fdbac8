"""Turns a function of `te` tensors, with Relax values for its arguments, into a kernel to call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.relax import ShapeExpr, TensorType, Tuple
from tvmscript_tx.ir.traversal import find, free_vars, substitute
from tvmscript_tx.ir.types import PrimType, TupleType, Type
from tvmscript_tx.relax.convert import describe_value, to_shape
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.types import common_vdevice, shape_values
from tvmscript_tx.tir.te.operations import compute, placeholder
from tvmscript_tx.tir.te.prim_func import create_prim_func
from tvmscript_tx.tir.te.tensor import PlaceholderOp, Tensor


class KernelCall(NamedTuple):
    """What `call_tir` needs."""

    name: str
    kernel: PrimFunc
    args: list[Expr]
    out_ty: list[Type]


def trace_kernel(
    function: Callable[..., object], args: Sequence[object], keywords: Mapping[str, Any]
) -> KernelCall:
    """The parameters are the tensors, the sizes that no shape gives, and then the results.

    The keywords `primfunc_name_hint` and `primfunc_attrs` are for the kernel, and not for `function`.
    """
    options = dict(keywords)
    name = options.pop("primfunc_name_hint", None) or getattr(function, "__name__", "kernel")
    attrs = options.pop("primfunc_attrs", None) or {}
    inputs = _Inputs()
    outputs = _list_outputs(function(*inputs.convert(args), **inputs.convert(options)))
    params = list(inputs.values)
    kernel = create_prim_func([*params, *outputs], INT64)
    tensors = [each for each in (*params, *outputs) if isinstance(each, Tensor)]
    defined = {*params, *(extent for tensor in tensors for extent in tensor.shape)}
    used = [*(var for x in tensors for extent in x.shape for var in find(extent, Var)), *inputs.sizes]
    # A size that `function` has only captured is in the body alone.
    used += [var for var in free_vars(kernel.body) if isinstance(var.ty, PrimType)]
    scalars = [var for var in dict.fromkeys(used) if var not in defined]
    if scalars:
        kernel = create_prim_func([*params, *scalars, *outputs], INT64)
    own = {var: build.variable(var.name, var.dtype) for var in (*used, *params) if isinstance(var, Var)}
    kernel = substitute(kernel, own).without_attr("global_symbol").with_attrs(attrs)
    vdevice = common_vdevice(each.ty for each in inputs.values.values())
    out_ty: list[Type] = [TensorType(to_shape(x.shape), x.dtype, vdevice=vdevice) for x in outputs]
    return KernelCall(
        name if name.isidentifier() else "kernel", kernel, [*inputs.values.values(), *scalars], out_ty
    )


class _Inputs:
    """Gives a placeholder for each tensor among some arguments."""

    def __init__(self) -> None:
        self.values: dict[Tensor | Var, Expr] = {}
        self.sizes: list[Var] = []

    def convert(self, value: object) -> Any:
        if isinstance(value, tuple | list):
            return (list if isinstance(value, list) else tuple)(map(self.convert, value))
        if isinstance(value, Mapping):
            return {key: self.convert(item) for key, item in value.items()}
        if not isinstance(value, Expr):
            return value
        if isinstance(value, Tuple):
            return self.convert(value.fields)
        ty = value.ty
        if isinstance(ty, TupleType):
            return tuple(self.convert(tuple_item(value, index)) for index in range(len(ty.fields)))
        if isinstance(ty, PrimType):
            return self._convert_scalar(value)
        sizes = value.values if isinstance(value, ShapeExpr) else shape_values(ty)
        if sizes is None or (isinstance(ty, TensorType) and ty.dtype is None):
            message = (
                f"a tensor expression needs known shapes and dtypes, and is given {describe_value(value)}"
            )
            raise Mistake("type-mismatch", message, "name its sizes with `match_cast`")
        if not isinstance(ty, TensorType):
            return self.convert(list(sizes))
        name = value.name if isinstance(value, Var) else ascii_uppercase[len(self.values) % 26]
        tensor = placeholder(sizes, ty.dtype, name)
        self.values[tensor] = value
        return tensor

    def _convert_scalar(self, value: Expr) -> Expr:
        variables = list(find(value, Var))
        if all(isinstance(var.ty, PrimType) and var.dtype == INT64 for var in variables):
            self.sizes += variables
            return value
        param = build.variable(value.name if isinstance(value, Var) else "scalar", value.dtype)
        self.values[param] = value
        return param


def _list_outputs(given: object) -> list[Tensor]:
    outputs: list[Tensor] = []
    for each in given if isinstance(given, tuple | list) else [given]:
        if not isinstance(each, Tensor):
            raise Mistake("type-mismatch", f"a kernel's results are `te` tensors, not {describe_value(each)}")
        needs_copy = isinstance(each.op, PlaceholderOp) or each in outputs
        outputs.append(compute(each.shape, each.__call__) if needs_copy else each)
    return outputs
