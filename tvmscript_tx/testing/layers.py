"""`tvm.relax.testing.nn`: small layers that emit into the current `BlockBuilder`, for tests and exercises."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.relax import op
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.convert import to_dtype, to_shape
from tvmscript_tx.runtime.tensor import Tensor, empty

__all__ = [
    *("Linear", "LogSoftmax", "Module", "Parameter", "Placeholder", "ReLU", "Sequential"),
    *("emit", "emit_te", "init_params"),
]

_op: Any = op


def _current_builder() -> BlockBuilder:
    if (builder := BlockBuilder.current()) is None:
        raise RuntimeError("a layer emits into a function; call it under `with builder.function(...):`")
    return builder


def emit(expr: object, name_hint: str = "") -> Var:
    return _current_builder().emit(expr, name_hint)


def emit_te(func: Callable[..., object], *args: Any, **kwargs: Any) -> Var:
    return _current_builder().emit_te(func, *args, **kwargs)


def Placeholder(shape: Sequence[object], dtype: object = "float32", name: str = "data") -> Var:
    """A variable for an input."""
    builder = BlockBuilder.current()
    return Var(
        builder.get_unique_name(name) if builder else name, TensorType(to_shape(shape), to_dtype(dtype))
    )


def Parameter(shape: Sequence[object], dtype: object = "float32", name: str = "param") -> Var:
    """A variable for a weight."""
    return Placeholder(shape, dtype, name)


class Module:
    """A subclass defines `forward`, and keeps its weights and its layers in attributes."""

    forward: Callable[..., Any]

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self.forward(*args, **kwargs)

    def parameters(self) -> list[Var]:
        return list(dict.fromkeys(_variables_in(vars(self))))


def _variables_in(value: object) -> Iterator[Var]:
    if isinstance(value, Var) and isinstance(value.ty, TensorType):
        yield value
    elif isinstance(value, Module):
        yield from value.parameters()
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _variables_in(item)


class Sequential(Module):
    def __init__(self, *modules: Callable[[Var], Var]) -> None:
        self.modules = modules

    def forward(self, x: Var) -> Var:
        for module in self.modules:
            x = module(x)
        return x


class ReLU(Module):
    def forward(self, x: Var) -> Var:
        return emit(_op.nn.relu(x))


class LogSoftmax(Module):
    def forward(self, x: Var) -> Var:
        return emit(_op.nn.log_softmax(x))


class Linear(Module):
    """Its weight has the shape `(in_features, out_features)`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter((in_features, out_features), name="linear_weight")
        self.bias = Parameter((out_features,), name="linear_bias") if bias else None

    def forward(self, x: Var) -> Var:
        product = emit(_op.matmul(x, self.weight))
        return product if self.bias is None else emit(_op.add(product, self.bias))


def init_params(mod: IRModule) -> list[Tensor]:
    """Zeros for each parameter of `main` whose name does not begin with "data"."""
    weights = [param for param in getattr(mod["main"], "params", ()) if not param.name.startswith("data")]
    tensors = [empty(param.ty.shape, param.ty.dtype) for param in weights]
    for each in tensors:
        each.array.fill(0)
    return tensors
