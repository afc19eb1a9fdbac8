"""A call of a kernel, as what each of the kernel's variables stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.relax import TensorType, Tuple
from tvmscript_tx.ir.relax_operator import Trait, has_trait, reused_arguments
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.relax.analysis.effects import find_written_arguments
from tvmscript_tx.relax.types import bare_variable, leaves, shape_values


class KernelCall(NamedTuple):
    kernel: ir.PrimFunc
    inputs: Sequence[ir.Expr]
    results: Sequence[ir.Type]
    reused: Sequence[int]
    """For each result, the input that it overwrites, or -1."""
    scalars: dict[ir.Var, ir.Expr]
    """The caller's value for each of the kernel's sizes and scalar parameters."""
    equations: list[tuple[ir.Expr, ir.Expr]]
    """Each size that the kernel declares, in the caller's terms, with the one that it is given."""


def find_kernel(value: ir.Expr, module: ir.IRModule) -> ir.PrimFunc | None:
    """The TensorIR function that `value` calls with destinations, if it is such a call and nothing more."""
    if not isinstance(value, ir.Call) or not has_trait(value, Trait.DESTINATION_PASSING):
        return None
    if has_trait(value, Trait.DISTRIBUTED | Trait.INTERPRETED) or value.attrs.keys() - {"inplace_indices"}:
        return None
    callee = value.args[0]
    kernel = module.functions.get(callee.name) if isinstance(callee, ir.GlobalVar) else None
    return kernel if isinstance(kernel, ir.PrimFunc) and isinstance(value.args[1], Tuple) else None


def analyse_call(call: ir.Expr, module: ir.IRModule) -> KernelCall:
    """Raises `Mistake` unless the kernel's body could stand in the place of the call."""
    kernel = find_kernel(call, module)
    if kernel is None:
        advice = "run `LegalizeOps` first, so that the group holds only calls of TensorIR functions"
        raise Mistake("cannot-compile", f"`{call!r}` cannot be merged into a kernel", advice, call.span)
    assert isinstance(call, ir.Call) and isinstance(call.args[0], ir.GlobalVar)
    assert isinstance(call.args[1], Tuple)
    name, inputs, results = call.args[0].name, call.args[1].fields, list(leaves(call.ty_args[0]))

    def refuse(reason: str) -> Mistake:
        message = f"`{name}` cannot be merged with other kernels: {reason}"
        return Mistake("cannot-compile", message, "leave this call out of the group", call.span)

    reused = reused_arguments(call, len(results))
    if any(find(kernel.body, ir.Return)):
        raise refuse("it has a `return`")
    if any(index < len(inputs) and index not in reused for index in find_written_arguments(module, name)):
        raise refuse("it writes to an input")
    outputs = [ir.Var("output", ty) for ty, index in zip(results, reused, strict=True) if index < 0]
    args = [*inputs, *outputs, *(size for shape in call.args[2:] for size in shape_values(shape.ty) or ())]
    if len(args) != len(kernel.params):
        raise refuse(f"it takes {len(kernel.params)} arguments, and is given {len(args)}")
    pairs: list[tuple[ir.Expr, ir.Expr]] = []
    for param, arg in zip(kernel.params, args, strict=True):
        if isinstance(param.ty, ir.PrimType) and isinstance(arg.ty, ir.PrimType):
            pairs.append((param, arg))
        elif isinstance(param, ir.Buffer) and (layout := _pair_layout(param, arg.ty)) is not None:
            pairs += layout
        else:
            raise refuse(f"`{param.name}` is given neither a scalar nor a tensor of a known shape and dtype")
    scalars = _solve(pairs)
    if unknown := [var for declared, _ in pairs for var in find(declared, ir.Var) if var not in scalars]:
        raise refuse(f"its arguments do not give the size `{unknown[0].name}`")
    equations = [(substitute(declared, scalars), given) for declared, given in pairs]
    return KernelCall(kernel, inputs, results, reused, scalars, equations)


def _pair_layout(param: ir.Buffer, ty: ir.Type) -> list[tuple[ir.Expr, ir.Expr]] | None:
    """Each size, stride and offset that `param` declares, with that of a compact tensor."""
    shape = shape_values(ty) if isinstance(ty, TensorType) and ty.dtype is param.dtype else None
    if shape is None or len(shape) != len(param.shape):
        return None
    pairs = list(zip(param.shape, shape, strict=True))
    pairs += [(stride, build.product(shape[axis + 1 :])) for axis, stride in enumerate(param.strides)]
    offset = param.ty.elem_offset
    return pairs if offset is None else [*pairs, (offset, build.const(0, offset.dtype))]


def _solve(pairs: Sequence[tuple[ir.Expr, ir.Expr]]) -> dict[ir.Var, ir.Expr]:
    """Values for the variables that are a whole declared size, or in which one is linear."""
    solved: dict[ir.Var, ir.Expr] = {}
    for declared, given in pairs:
        if var := bare_variable(declared):
            solved.setdefault(var, build.cast(given, var.dtype))
    for declared, given in pairs:
        if len(unknown := set(find(declared, ir.Var)) - solved.keys()) == 1:
            var = unknown.pop()
            start, after = (substitute(declared, solved | {var: build.const(n, var.dtype)}) for n in (0, 1))
            if slope := SIZE_FACTS.difference(after, start):
                value = build.floordiv(build.sub(given, start), slope)
                solved[var] = build.cast(SIZE_FACTS.simplify(value), var.dtype)
    return solved
