"""The functions of `tvm.te` that declare tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tvmscript_tx.analysis.regions import infer_regions
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Expr, Range
from tvmscript_tx.ir.operands import as_dtype, as_expr
from tvmscript_tx.ir.stmt import Block, Evaluate, Stmt
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.tir.te.tensor import (
    Axis,
    ComputeOp,
    ExternOp,
    PlaceholderOp,
    Reduce,
    Tensor,
    name_results,
    new_axis,
    to_sizes,
)

_TAG: ContextVar[str] = ContextVar("te_tag", default="")


def placeholder(shape: object, dtype: object = None, name: str = "placeholder") -> Tensor:
    """An input, of float32 unless `dtype` says otherwise."""
    tensor = Tensor(name, to_sizes(shape), as_dtype(dtype or "float32"))
    return PlaceholderOp(name, [tensor]).output(0)


def reduce_axis(dom: Range | Sequence[object], name: str = "rv") -> Axis:
    """An index to reduce over, from `dom[0]` up to but not including `dom[1]`."""
    bounds = (dom.start, dom.stop) if isinstance(dom, Range) else dom
    if not isinstance(bounds, Sequence) or len(bounds) != 2:
        raise Mistake("wrong-arguments", f"`reduce_axis` takes a range, not {dom!r}", "write `(0, extent)`")
    return new_axis(name, as_expr(bounds[0]), as_expr(bounds[1]), is_reduced=True)


def compute(
    shape: object,
    fcompute: Callable[..., object],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, object] | None = None,
    varargs_names: Sequence[str] | None = None,
) -> Any:
    """The tensor whose element at some indices is `fcompute` of them; several, if that gives a tuple."""
    sizes = to_sizes(shape)
    names = _name_axes(fcompute, len(sizes), varargs_names)
    zero = build.as_expr(0)
    axes = [new_axis(own, zero, extent) for own, extent in zip(names, sizes, strict=True)]
    given = fcompute(*axes)
    body = [as_expr(each) for each in (given if isinstance(given, tuple | list) else [given])]
    _check_reductions(name, body)
    outputs = ComputeOp(name, axes, body, _choose_tag(tag), attrs or {}).outputs
    return outputs[0] if len(outputs) == 1 else outputs


def _name_axes(fcompute: Callable[..., object], ndim: int, extra: Sequence[str] | None) -> list[str]:
    spec = inspect.getfullargspec(fcompute)
    named = spec.args[inspect.ismethod(fcompute) :]
    required = len(named) - len(spec.defaults or ())
    if required > ndim or (len(named) < ndim and spec.varargs is None):
        message = f"the shape has {ndim} axes, and `fcompute` takes {len(named)} indices"
        raise Mistake("wrong-indices", message, "give it one parameter for each axis, or `*indices`")
    others = extra or [f"i{axis}" for axis in range(ndim - len(named))]
    if len(named) + len(others) < ndim:
        raise Mistake("wrong-arguments", f"`varargs_names` must name {ndim - len(named)} axes")
    return [*named, *others][:ndim]


def _check_reductions(name: str, body: Sequence[Expr]) -> None:
    """These are `RuntimeError`s because programs for TVM catch them so."""
    if any(inner is not value for value in body for inner in find(value, Reduce)):
        raise RuntimeError(
            f"in `{name}`, a reduction is part of a larger expression; give it a `compute` of its own"
        )
    first, reductions = body[0], [value for value in body if isinstance(value, Reduce)]
    if reductions and not (
        isinstance(first, Reduce)
        and len(reductions) == len(body) == len(first.source)
        and all(structural_equal(each, first.replace(value_index=n)) for n, each in enumerate(reductions))
    ):
        raise RuntimeError(
            f"`{name}` must give all the results of one reduction, in order; compute the others apart"
        )


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[..., object],
    name: str = "extern",
    dtype: object = None,
    *,
    tag: str = "",
    attrs: Mapping[str, object] | None = None,
) -> Any:
    """Tensors that a statement or a call writes. `fcompute` makes it from the input and output buffers."""
    has_several = isinstance(shape, tuple | list) and shape and isinstance(shape[0], tuple | list)
    shapes = [to_sizes(each) for each in (shape if has_several else [shape])]
    if dtype is None:
        if len(known := {each.dtype for each in inputs}) != 1:
            raise Mistake("wrong-arguments", f"the inputs of `{name}` do not give it a dtype", "pass `dtype`")
        (dtype,) = known
    dtypes = dtype if isinstance(dtype, tuple | list) else [dtype] * len(shapes)
    described = zip(name_results(name, len(shapes)), shapes, map(as_dtype, dtypes), strict=True)
    outputs = [Tensor(*each) for each in described]
    given = fcompute([each.buffer for each in inputs], [each.buffer for each in outputs])
    body = given if isinstance(given, Stmt) else Evaluate(as_expr(given))
    block = infer_regions(Block(name, None, (), (), (), (), (), None, body))
    ExternOp(name, inputs, outputs, block, tag=_choose_tag(tag), attrs=attrs)
    return outputs[0] if len(outputs) == 1 else outputs


@contextmanager
def tag_scope(tag: str) -> Iterator[None]:
    """Tags the operations that are declared inside it. It is also a decorator."""
    token = _TAG.set(_choose_tag(tag))
    try:
        yield
    finally:
        _TAG.reset(token)


def _choose_tag(tag: str) -> str:
    if tag and _TAG.get():
        raise Mistake("misplaced", f"the tag {tag!r} is inside the scope of {_TAG.get()!r}", "remove one")
    return tag or _TAG.get()
