"""What `nn.Module.jit` gives: a compiled model that holds its weights and the state of its effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from tvmscript_tx.driver.executable import Pipeline, compile
from tvmscript_tx.nn import spec
from tvmscript_tx.nn.exporter import INITIALIZER, export_module
from tvmscript_tx.relax.interpreter import ShapeValue
from tvmscript_tx.runtime.devices import require_cpu
from tvmscript_tx.runtime.tensor import Tensor


class CompiledModel:
    """`model[name](*arguments)` calls a method on arrays and integers. Several results come as a list."""

    def __init__(
        self, model: spec.ModuleSpec, device: str, pipeline: Pipeline, out_format: str, debug: bool
    ) -> None:
        require_cpu(device)
        self._from_dlpack = _import_array_library(out_format).from_dlpack
        self._methods = dict(zip(model.method_names, model.method_specs, strict=True))
        module, weights = export_module(model, debug)
        if missing := [name for name, weight in weights if weight.data is None]:
            raise ValueError(f"these weights have no data: {', '.join(missing)}; use `load_state_dict` first")
        self.params = [weight.data for _, weight in weights]
        self._executable = compile(module, "llvm", relax_pipeline=pipeline)
        self.effects = self._executable[INITIALIZER]() if INITIALIZER in module else ()

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._methods:
            raise KeyError(f"`{name}` is not in the spec, which has {', '.join(self._methods)}")
        method, function = self._methods[name], self._executable[name]

        def call(*args: object) -> Any:
            inputs = _convert_arguments(name, method.arg_specs, args)
            states, weights = _pack(self.effects, method.effect_mode), _pack(self.params, method.param_mode)
            result = function(*inputs, *states, *weights)
            if self.effects and states:
                result, self.effects = result
            return self._convert_result(result)

        return call

    def _convert_result(self, result: object) -> object:
        if isinstance(result, tuple):
            return list(map(self._convert_result, result))
        return self._from_dlpack(result.array) if isinstance(result, Tensor) else result


def _import_array_library(name: str) -> Any:
    if name not in ("torch", "numpy"):
        raise ValueError(f'`out_format` is "torch" or "numpy", not {name!r}')
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise ModuleNotFoundError('PyTorch is not installed; give `jit` out_format="numpy"') from None


def _pack(members: Sequence[object], mode: str) -> Sequence[object]:
    return {"plain": members, "packed": [tuple(members)], "none": []}[mode]


def _convert_arguments(name: str, specs: Sequence[spec.Argument], args: Sequence[Any]) -> tuple[object, ...]:
    if len(args) != len(specs):
        raise TypeError(f"`{name}` takes {len(specs)} value(s), and is given {len(args)}")
    return tuple(map(_convert_argument, specs, args))


def _convert_argument(argument: spec.Argument, value: Any) -> object:
    if isinstance(argument, spec.Tuple):
        return _convert_arguments(argument.name, argument.elements, value)
    return ShapeValue([value]) if isinstance(argument, spec.Int) else value
