"""Which methods of a model to export, and what their arguments are."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tvmscript_tx.diagnostics import Mistake

if TYPE_CHECKING:
    from tvmscript_tx.nn import tensor
    from tvmscript_tx.nn.module import Module

__all__ = ["Int", "MethodSpec", "ModuleSpec", "Object", "Tensor", "Tuple"]


@dataclass
class Int:
    """A symbolic size. The function takes it as a shape of one element."""


@dataclass
class Tensor:
    """Sizes that are the same string are equal."""

    shape: Sequence[tensor.Size]
    dtype: str


@dataclass
class Object:
    object_type: type[tensor.Object]


@dataclass
class Tuple:
    """The method is given a list or a tuple, as `elements` is."""

    name: str
    elements: Sequence[Argument]


Argument = Int | Tensor | Object | Tuple


@dataclass
class MethodSpec:
    """A mode is "plain" (a parameter for each weight or state), "packed" (one tuple of them) or "none"."""

    method: Callable[..., object]
    arg_names: list[str]
    arg_specs: list[Argument]
    param_mode: str = "plain"
    effect_mode: str = "plain"

    def __post_init__(self) -> None:
        for mode in self.param_mode, self.effect_mode:
            if mode not in ("plain", "packed", "none"):
                raise Mistake("wrong-arguments", f'a mode is "plain", "packed" or "none", not {mode!r}')

    @staticmethod
    def from_raw(spec: MethodSpec | Mapping[str, Any], method: Callable[..., object]) -> MethodSpec:
        """From the arguments by name, with the modes under "$". A key that `method` lacks is ignored."""
        if isinstance(spec, MethodSpec):
            return spec
        signature = inspect.signature(method)
        names = [name for name in signature.parameters if name in spec]
        for name, parameter in signature.parameters.items():
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name not in spec and parameter.default is parameter.empty and not is_variadic:
                message = f"the spec of `{method.__name__}` does not describe its argument `{name}`"
                raise Mistake("wrong-arguments", message, f'add "{name}": nn.spec.Tensor(shape, dtype)')
        modes = {key: mode for key, mode in spec.get("$", {}).items() if key in ("param_mode", "effect_mode")}
        return MethodSpec(method, names, [_read_argument(name, spec[name]) for name in names], **modes)


def _read_argument(name: str, given: object) -> Argument:
    if isinstance(given, Argument):
        return given
    if isinstance(given, tuple | list):
        elements = [_read_argument(f"{name}_{index}", each) for index, each in enumerate(given)]
        return Tuple(name, elements if isinstance(given, list) else tuple(elements))
    if given is int or given is Int or (isinstance(given, str) and given == "int"):
        return Int()
    raise TypeError(
        f"the spec of `{name}` is an `nn.spec.Tensor`, an `nn.spec.Object`, `int` or a list of those, "
        f"not {given!r}"
    )


@dataclass
class ModuleSpec:
    module: Module
    method_names: list[str]
    method_specs: list[MethodSpec]

    @staticmethod
    def from_raw(spec: ModuleSpec | Mapping[str, Any], module: Module) -> ModuleSpec:
        """From the spec of each method, by its name."""
        if isinstance(spec, ModuleSpec):
            return spec
        methods = [
            each if isinstance(each, MethodSpec) else MethodSpec.from_raw(each, getattr(module, name))
            for name, each in spec.items()
        ]
        return ModuleSpec(module, list(spec), methods)
