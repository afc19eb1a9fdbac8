"""TVM's `relax.testing.nn`: layers on Relax's own variables, for use within `BlockBuilder.function`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.nn.subroutine import SubroutineMixin
from tvmscript_tx.nn.tensor import IntExpr, require_builder
from tvmscript_tx.relax import topi
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.convert import to_dtype, to_shape
from tvmscript_tx.runtime.tensor import Tensor, empty


class _WeightName(str):
    """Tells a weight from other variables. It is on the name, so that the node stays a plain `Var`."""


def emit(expr: object, name_hint: str = "") -> Var:
    return require_builder().emit(expr, name_hint)


def emit_te(func: Callable[..., object], *args: object, **kwargs: Any) -> Var:
    return require_builder().emit_te(func, *args, **kwargs)


def declare_input(shape: Sequence[IntExpr], dtype: str = "float32", name: str = "data") -> Var:
    builder = BlockBuilder.current()
    return Var(
        builder.get_unique_name(name) if builder else name, TensorType(to_shape(shape), to_dtype(dtype))
    )


def declare_weight(shape: Sequence[IntExpr], dtype: str = "float32", name: str = "param") -> Var:
    """A variable that `Module.parameters` finds."""
    var = declare_input(shape, dtype, name)
    return Var(_WeightName(var.name), var.ty)


class Module(SubroutineMixin):
    forward: Callable[..., Any]

    def parameters(self) -> list[Var]:
        """The weights in its attributes, and in their lists, dicts and modules."""
        return list(_find_weights(vars(self)))

    def __call__(self, *args: object, **keywords: object) -> Any:
        return self.forward(*args, **keywords)


def _find_weights(value: object) -> Iterator[Var]:
    if isinstance(value, Var) and isinstance(value.name, _WeightName):
        yield value
    elif isinstance(value, Module):
        yield from value.parameters()
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _find_weights(member)


class Sequential(Module):
    def __init__(self, *modules: Module) -> None:
        self.modules = modules

    def forward(self, input: Any) -> Any:
        for module in self.modules:
            input = module(input)
        return input


class ReLU(Module):
    def forward(self, input: Var) -> Var:
        return emit_te(topi.nn.relu, input)


class LogSoftmax(Module):
    def forward(self, input: Var) -> Var:
        return emit_te(topi.nn.log_softmax, input)


class Linear(Module):
    """`input @ weight + bias`."""

    def __init__(self, in_features: IntExpr, out_features: IntExpr, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = declare_weight((in_features, out_features), name="linear_weight")
        self.bias = declare_weight((out_features,), name="linear_bias") if bias else None

    def forward(self, input: Var) -> Var:
        product = emit_te(topi.matmul, input, self.weight)
        return product if self.bias is None else emit_te(topi.add, product, self.bias)


def init_params(mod: IRModule) -> list[Tensor]:
    """Zeros for each parameter of `main` whose name does not begin with "data"."""
    weights = [param for param in getattr(mod["main"], "params", ()) if not param.name.startswith("data")]
    tensors = [empty(param.ty.shape, param.ty.dtype) for param in weights]
    for each in tensors:
        each.array.fill(0)
    return tensors
