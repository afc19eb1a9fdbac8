"""Fixes some of a function's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Binary, Expr, FloatImm, IntImm, Var
from tvmscript_tx.ir.traversal import rewrite

if TYPE_CHECKING:
    from tvmscript_tx.ir.function import PrimFunc


def specialize_function(function: PrimFunc, given: Mapping[Var, object]) -> PrimFunc:
    """See `PrimFunc.specialize`."""
    values: dict[Var, Expr] = {}
    compared: list[tuple[Buffer, Expr, Expr]] = []
    for key, item in given.items():
        param, value = getattr(key, "node", key), getattr(item, "node", item)  # Scripts' values wrap nodes.
        if not isinstance(param, Var) or param not in function.params:
            message = f"`{getattr(param, 'name', param)}` is not a parameter of `{function.name}`"
            raise Mistake("wrong-arguments", message, "take the keys from the function's `params`")
        if isinstance(param, Buffer):
            compared += [(param, *pair) for pair in _pair_sizes(param, value)]
        else:
            values[param] = _scalar_for(param, value)
    for _, declared, size in compared:
        if type(declared) is Var:
            values.setdefault(declared, build.cast(size, declared.dtype))
    for param, declared, size in compared:
        if not structural_equal(
            found := _substitute_and_fold(declared, values), build.cast(size, declared.dtype)
        ):
            message = f"`{param.name}` is given the size {size!r} where it has {found!r}"
            raise Mistake("shape-mismatch", message)
    kept = function.replace(params=tuple(param for param in function.params if param not in values))
    return cast("PrimFunc", _substitute_and_fold(kept, values))


def _scalar_for(param: Var, value: object) -> Expr:
    number = value.value if isinstance(value, IntImm | FloatImm) else value
    dtype = param.dtype
    if isinstance(number, int | float) and dtype.is_float:
        return build.const(number, dtype)
    if isinstance(number, int) and (dtype.is_integer or dtype.is_bool):
        if dtype.wrap(number) != number:
            raise Mistake("literal-range", f"{number} does not fit `{param.name}`, whose dtype is {dtype}")
        return build.const(number, dtype)
    if isinstance(value, Expr) and not isinstance(value, Buffer) and value.dtype is dtype:
        return value
    raise Mistake("type-mismatch", f"`{param.name}` takes a value of dtype {dtype}, not {value!r}")


def _pair_sizes(param: Buffer, value: object) -> list[tuple[Expr, Expr]]:
    """Each extent, stride and offset that `param` declares, with that of the buffer `value`."""
    if (
        not isinstance(value, Buffer)
        or value.dtype is not param.dtype
        or len(value.shape) != len(param.shape)
    ):
        message = f"`{param.name}` takes a buffer of dtype {param.dtype} with {len(param.shape)} axes"
        raise Mistake("type-mismatch", message, "make one with `T.Buffer(shape, dtype)`")
    if (value.ty.strides and not param.ty.strides) or (
        value.ty.elem_offset is not None and param.ty.elem_offset is None
    ):
        raise Mistake(
            "shape-mismatch", f"`{param.name}` is given strides or an offset that it does not declare"
        )
    pairs = list(zip(param.shape, value.shape, strict=True))
    if param.ty.strides:
        pairs += zip(param.ty.strides, value.ty.strides or build.strides_of(value), strict=True)
    if param.ty.elem_offset is not None:
        pairs.append(
            (param.ty.elem_offset, build.as_expr(0) if value.ty.elem_offset is None else value.ty.elem_offset)
        )
    return pairs


def _substitute_and_fold(root: Expr, values: Mapping[Var, Expr]) -> Expr:
    """`root` with `values` put in, and with arithmetic on integer constants done."""

    def fold(node: Binary) -> Expr:
        are_constant = type(node.a) is IntImm and type(node.b) is IntImm
        return build.binary(type(node), node.a, node.b) if are_constant else node

    return rewrite(root, {Binary: fold}, replacing=values)
