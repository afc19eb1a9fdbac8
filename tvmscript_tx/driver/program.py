"""What is to be compiled: a module's public names, the options, and the part that one function needs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.diagnostics import Mistake, ScriptError, nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.relax import Constant, Function
from tvmscript_tx.runtime.errors import UnknownFunction

if TYPE_CHECKING:
    from tvmscript_tx.ir.expr import Var
    from tvmscript_tx.runtime.weights.sources import Source
    from tvmscript_tx.runtime.weights.weight import Weight

Weights: TypeAlias = "Mapping[str, object] | str | os.PathLike[str] | None"
"""Arrays by the names of their parameters, or a file of them."""


class Options(NamedTuple):
    """The choices that change generated code."""

    checked: bool = True
    schedule: bool = True
    cpu: str | None = None


def thread_limit(threads: int | None) -> int:
    """The `threads` option as native code takes it: zero for one thread on each core."""
    if threads is None:
        return 0
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads < 1:
        raise InputError(f"`threads` must be a positive integer or None, not {threads!r}")
    return min(int(threads), 2**31)


@contextmanager
def report_mistakes(module: IRModule, keys: Iterable[str]) -> Iterator[None]:
    """Raise a mistake as a `ScriptError`. One that has no position gets that of the first of `keys`."""
    try:
        yield
    except Mistake as mistake:
        raise ScriptError([mistake.at(next((module[key].span for key in keys), None))]) from None


class Program:
    """A module, or a lone function in a module of its own."""

    def __init__(self, ir: IRModule | BaseFunc, weights: Weights = None) -> None:
        self.public: dict[str, str] = {}
        """For each name that callers use, the function's name in `module`."""
        if isinstance(ir, IRModule):
            self.module = ir.clone()  # Functions are compiled later, and the caller may edit it.
            for key, function in ir.functions.items():
                if (symbol := _global_symbol(function)) and self.public.setdefault(symbol, key) != key:
                    raise InputError(f"`{self.public[symbol]}` and `{key}` have the same `global_symbol`")
        elif isinstance(ir, BaseFunc):
            own = str(getattr(ir, "name", "main"))
            self.module = IRModule().with_functions({own: ir})
            self.public[_global_symbol(ir) or own] = own
        else:
            raise TypeError(f"only a script's module or function can be compiled, not {_describe(ir)}")
        self._lone = not isinstance(ir, IRModule)
        for key, function in self.module.functions.items():
            if isinstance(function, Function) and "params" in function.attrs:
                self.module[key] = _freeze_params(function)
        self._source: Source | None = None
        if weights is not None:
            if not isinstance(weights, Mapping | str | os.PathLike):
                advice = "; give `checked` by its name" * isinstance(weights, bool)
                raise TypeError(f"`weights` is a mapping or the path of a file, not {weights!r:.40}{advice}")
            from tvmscript_tx.runtime.weights.sources import open_source

            self._source = open_source(weights)

    @property
    def weights_identity(self) -> str:
        """Changes with any weight that the module does not itself hold."""
        return "" if self._source is None else f"{self._source.identity} {self._source.origin is None}"

    @cached_property
    def _weights(self) -> dict[str, dict[Var, Weight]]:
        keys = list(self.public.values())
        if self._source is None and not any("params" in self.module[key].attrs for key in keys):
            return {}
        from tvmscript_tx.driver.binding import assign_weights

        if self._source is None:
            return assign_weights(self.module, keys, {}, None)
        return assign_weights(self.module, keys, self._source.weights, self._source.origin)

    def has_weights(self, name: str) -> bool:
        return self.public[name] in self._weights

    def bind(self, name: str, module: IRModule) -> tuple[IRModule, str, Mapping[int, Weight]]:
        """`module` with the weights of the function `name` bound, its key there, and those weights."""
        key = self.public[name]
        if key not in self._weights:
            return module, key, {}
        from tvmscript_tx.driver.binding import bind_weights

        return bind_weights(module, key, self._weights[key])

    def resolve(self, name: str) -> str:
        """The public name of what `name` refers to. A lone function also answers to `main`."""
        if name in self.public:
            return name
        for symbol, key in self.public.items():
            if key == name or (self._lone and name == "main"):
                return symbol
        if name in self.module.functions:
            raise UnknownFunction(f"`{name}` is private; remove `private=True` to call it from outside")
        guess = nearest(str(name), self.public)
        advice = (
            f"did you mean `{guess}`?"
            if guess
            else f"the public ones are: {', '.join(self.public) or 'none'}"
        )
        raise UnknownFunction(f"there is no function `{name}`; {advice}")

    def needed_by(self, names: Iterable[str]) -> IRModule:
        """The module with only these public functions and whatever they call."""
        return self.module.replace(functions=find_reachable(self.module, map(self.public.__getitem__, names)))


def _freeze_params(function: Function) -> Function:
    """With constants for the arrays in its attribute `params`. One that holds anything else is not TVM's."""
    values = function.attrs["params"]
    listed = values if isinstance(values, tuple) else ()
    if not listed or not all(isinstance(each, Constant) or hasattr(each, "__array__") for each in listed):
        return function.without_attr("params")
    from tvmscript_tx.relax.convert import const

    frozen = [each if isinstance(each, Constant) else const(each, each.dtype) for each in values]
    return function.with_attr("params", frozen)


def _global_symbol(function: BaseFunc) -> str | None:
    symbol = function.attrs.get("global_symbol")
    return None if symbol is None else str(getattr(symbol, "value", symbol))


def _describe(value: object) -> str:
    if isinstance(value, str):
        return "text; read it with `load` or `parse` first"
    if isinstance(value, ModuleType):
        return "a whole file; pass one of its definitions, as in `tx.load(path).NAME`"
    name = getattr(value, "__name__", None)
    return f"the {type(value).__name__} `{name}`" if name else f"a value of type {type(value).__name__}"
