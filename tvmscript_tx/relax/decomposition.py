"""The operators that can be written with simpler ones, each in the form that TVM gives it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.relax import ShapeExpr, ShapeType, TensorType, Tuple
from tvmscript_tx.ir.relax_operator import relax_operator
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.convert import const
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.op.registry import lookup

Rule = Callable[[BlockBuilder, Call], Expr]
"""Gives what replaces a call; the call itself if too little is known of its operands."""


def _call(spelling: str, *args: object, **keywords: object) -> Expr:
    function = lookup(spelling)
    assert function is not None
    result: Expr = function(*args, **keywords)
    return result


def _known_rank(call: Call) -> int | None:
    """That of the first operand, if its dtype is known too."""
    ty = call.args[0].ty
    return ty.ndim if isinstance(ty, TensorType) and ty.ndim >= 0 and ty.dtype else None


def _standardize(call: Call, mean: Expr, variance: Expr, stretch: Callable[[Expr], Expr]) -> Expr:
    data, gamma, beta = call.args[:3]
    result = (data - mean) / _call("sqrt", variance + const(call.attrs["epsilon"], data.ty.dtype))
    if call.attrs["scale"]:
        result *= stretch(gamma)
    return result + stretch(beta) if call.attrs["center"] else result


def _other_axes(axes: Sequence[int], rank: int) -> list[int]:
    return sorted(set(range(rank)) - {axis % rank for axis in axes})


def _batch_norm_by(call: Call, rank: int, mean: Expr, variance: Expr) -> Tuple:
    def stretch(vector: Expr) -> Expr:
        return _call("expand_dims", vector, _other_axes([call.attrs["axis"]], rank))

    return Tuple((_standardize(call, stretch(mean), stretch(variance), stretch), mean, variance))


def _batch_norm_for_inference(builder: BlockBuilder, call: Call) -> Expr:
    rank = _known_rank(call)
    return call if rank is None else _batch_norm_by(call, rank, *call.args[3:])


def _batch_norm_for_training(builder: BlockBuilder, call: Call) -> Expr:
    if (rank := _known_rank(call)) is None:
        return call
    data, momentum = call.args[0], call.attrs["momentum"]
    axes = _other_axes([call.attrs["axis"]], rank)
    moments = [builder.emit(_call(name, data, axes)) for name in ("mean", "variance")]
    normalized = builder.emit(_batch_norm_by(call, rank, *moments))
    keep, take = const(1 - momentum, data.ty.dtype), const(momentum, data.ty.dtype)
    moving = (keep * old + take * new for old, new in zip(call.args[3:], moments, strict=True))
    return Tuple((tuple_item(normalized, 0), *moving))


def _layer_norm(builder: BlockBuilder, call: Call) -> Expr:
    if (rank := _known_rank(call)) is None:
        return call
    axes = [axis % rank for axis in call.attrs["axes"]]

    def stretch(weight: Expr) -> Expr:
        if axes != sorted(axes):
            weight = _call("permute_dims", weight, [axes.index(axis) for axis in sorted(axes)])
        is_trailing = min(axes, default=rank) == rank - len(axes)
        return weight if is_trailing else _call("expand_dims", weight, _other_axes(axes, rank))

    mean, variance = (_call(name, call.args[0], call.attrs["axes"], True) for name in ("mean", "variance"))
    return _standardize(call, mean, variance, stretch)


def _tensor_to_shape(builder: BlockBuilder, call: Call) -> Expr:
    if not isinstance(call.ty, ShapeType) or call.ty.ndim < 0:
        return call
    shape = builder.emit(_call("call_pure_packed", "vm.builtin.tensor_to_shape", *call.args, ty_args=call.ty))
    sizes = tuple(build.variable("x", INT64) for _ in range(call.ty.ndim))
    builder.match_cast(shape, ShapeType(sizes), "y")
    return ShapeExpr(sizes)


def _call_directly(builder: BlockBuilder, call: Call) -> Expr:
    attrs = {key: value for key, value in call.attrs.items() if key != "inplace_indices"}
    return Call(call.args[0], call.args[1:], FrozenMap(attrs), call.ty_args)


FOR_INFERENCE: Mapping[str, Rule] = {
    "nn.batch_norm": _batch_norm_for_inference,
    "tensor_to_shape": _tensor_to_shape,
}
FOR_TRAINING: Mapping[str, Rule] = {
    **FOR_INFERENCE,
    "nn.batch_norm": _batch_norm_for_training,
    "nn.layer_norm": _layer_norm,
}
WITHOUT_PURITY: Mapping[str, Rule] = {
    "call_pure_packed": _call_directly,
    "call_inplace_packed": _call_directly,
    "invoke_pure_closure": lambda builder, call: _call("invoke_closure", *call.args, call.ty_args),
}
"""The operators that only promise that a call is pure, each as the call without the promise."""


class Decomposer(PyExprMutator):
    """Applies one of the tables above."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        super().__init__()
        self._rules = rules

    def visit_call_(self, op: Call) -> Expr:
        call = self.visit_expr_post_order(op)
        assert isinstance(call, Call)
        operator = relax_operator(call.op)
        rule = self._rules.get(operator.spelling) if operator else None
        return rule(self.builder_, call) if rule else call
