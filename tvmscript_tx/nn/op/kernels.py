"""Calls of a model's own kernels and of packed functions. `out` has a placeholder for each result."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import FLOAT32, HANDLE
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.operands import as_sequence
from tvmscript_tx.ir.relax import ANY_TYPE, ShapeExpr
from tvmscript_tx.ir.types import PrimType
from tvmscript_tx.nn.effects import DEBUG_EFFECT
from tvmscript_tx.nn.tensor import Tensor, call_operator, require_builder, unwrap, wrap_nested
from tvmscript_tx.relax.convert import to_expr

Results = Tensor | Sequence[Tensor]


def tensor_expr_op(
    tensor_expr_func: Callable[..., object],
    name_hint: str,
    args: Sequence[object],
    *,
    attrs: Mapping[str, object] | None = None,
) -> Any:
    """Call the kernel that a function of `te` tensors describes."""
    call = require_builder().call_te(
        tensor_expr_func, *unwrap(args), primfunc_name_hint=name_hint, primfunc_attrs=attrs
    )
    return wrap_nested(call, name_hint)


def tensor_ir_op(func: PrimFunc, name_hint: str, args: object, out: Results) -> Any:
    """Call a TensorIR function, which writes its results to the buffers after its inputs."""
    return _call_kernel("call_tir", func, name_hint, args, out)


def tensor_ir_inplace_op(
    func: PrimFunc, name_hint: str, args: object, inplace_indices: int | Sequence[int], out: Results
) -> Any:
    """As `tensor_ir_op`, but result `i` overwrites argument `inplace_indices[i]` unless that is -1."""
    return _call_kernel("call_tir_inplace", func, name_hint, args, out, inplace_indices=inplace_indices)


def _call_kernel(
    spelling: str, kernel: PrimFunc, name: str, args: object, out: Results, **attributes: object
) -> Any:
    inputs: list[Expr] = []
    for each in map(to_expr, unwrap(as_sequence(args))):
        inputs += each.values if isinstance(each, ShapeExpr) else [each]
    # A kernel takes its scalars where they are given or, as TVM 0.21 has it, after its results.
    if list(map(_is_scalar, inputs)) != list(map(_is_scalar, kernel.params[: len(inputs)])):
        attributes["tir_vars"] = list(filter(_is_scalar, inputs)) or None
        inputs = [each for each in inputs if not _is_scalar(each)]
    out_ty = [result._expr.ty for result in as_sequence(out)]
    callee = require_builder().add_func(kernel, name)
    return wrap_nested(call_operator(spelling, callee, inputs, out_ty=out_ty, **attributes), name)


def _is_scalar(value: Expr) -> bool:
    return isinstance(value.ty, PrimType) and value.dtype != HANDLE


def extern(name: str, args: Sequence[object], out: Results) -> Any:
    """Call the registered function `name` with `args` and then the results, which it fills."""
    return wrap_nested(call_operator("call_dps_packed", name, args, to_expr(unwrap(out)).ty), name)


def debug_func(name: str, *args: object, _line_info: str | None = None) -> None:
    """Call the registered function `name` with this call's "file:line" and `args`, when the model runs."""
    if (io := DEBUG_EFFECT.get()) is None:
        raise RuntimeError("a debugging call needs `debug=True`, in `export_tvm` or `jit`")
    values = [build.const(each, FLOAT32) if isinstance(each, float) else each for each in args]
    arguments = "vm.builtin.invoke_debug_func", io.state, name, _line_info or _locate_caller(), *values
    call = call_operator("call_pure_packed", *arguments, ty_args=ANY_TYPE)
    io.state = require_builder().emit(call, io.state.name)


def print_(tensor: Tensor) -> None:
    """Print the elements when the model runs."""
    debug_func("vm.builtin.debug_print", tensor, _line_info=_locate_caller())


def _locate_caller() -> str:
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
