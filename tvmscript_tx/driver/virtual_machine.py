"""`VirtualMachine`: the calls of an executable's Relax functions, with saved and stateful ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tvmscript_tx.driver.executable import Executable
from tvmscript_tx.runtime.devices import Device, require_cpu
from tvmscript_tx.runtime.functions import PackedFunc
from tvmscript_tx.runtime.module import Module
from tvmscript_tx.runtime.tensor import unwrap_arrays


class VirtualMachine(Module):
    """`vm[name]` is a function of `rt_mod`. Memory is always pooled, whatever `memory_cfg` says."""

    def __init__(self, rt_mod: Module, device: Device | Sequence[Device], memory_cfg: object = None) -> None:
        if not isinstance(rt_mod, Module):
            raise TypeError(f"a virtual machine runs what `tvm.compile` gives, not a {type(rt_mod).__name__}")
        for each in [device] if isinstance(device, Device | str) else device:
            require_cpu(each)
        self._executable = rt_mod
        self._saved: dict[str, PackedFunc] = {}
        self._inputs: dict[str, tuple[object, ...]] = {}
        self._outputs: dict[str, object] = {}

    @property
    def module(self) -> VirtualMachine:
        return self

    def _find_function(self, name: str) -> PackedFunc:
        if name in self._saved:
            return self._saved[name]
        if name == "invoke_stateful":  # So that it can be timed.
            return PackedFunc(self.invoke_stateful)
        return self._executable[name]

    def invoke_closure(self, closure: Callable[..., object], *args: object) -> Any:
        return PackedFunc(closure)(*args)

    def save_function(
        self, func_name: str, saved_name: str, *args: object, include_return: bool = True, **kwargs: object
    ) -> None:
        """Make `vm[saved_name]()` call `func_name` on these arguments."""
        call = self[func_name].bind(*self._positional(func_name, args, kwargs))

        def discard_result() -> None:
            call()

        self._saved[saved_name] = PackedFunc(call if include_return else discard_result)

    def set_input(self, func_name: str, *args: object, **kwargs: object) -> None:
        """Keep arguments for `invoke_stateful`. They are not copied."""
        self[func_name]  # Raises if there is none.
        self._inputs[func_name] = tuple(map(unwrap_arrays, self._positional(func_name, args, kwargs)))

    def invoke_stateful(self, func_name: str) -> None:
        if func_name not in self._inputs:
            raise ValueError(f"`{func_name}` has no inputs; call `set_input` first")
        self._outputs[func_name] = self[func_name](*self._inputs[func_name])

    def get_outputs(self, func_name: str) -> Any:
        if func_name not in self._outputs:
            raise ValueError(f"`{func_name}` has no outputs; call `invoke_stateful` first")
        return self._outputs[func_name]

    def _positional(self, name: str, args: Sequence[object], keywords: Mapping[str, object]) -> list[object]:
        """Arguments that are given by name go to their places, and the others fill the rest in order."""
        if not keywords:
            return list(args)
        if not isinstance(self._executable, Executable):
            raise TypeError(f"a library does not know the names of the parameters of `{name}`")
        params = [param.name for param in getattr(self._executable.ir[name], "params", ())]
        if not keywords.keys() <= set(params) or len(args) + len(keywords) != len(params):
            raise TypeError(
                f"`{name}` takes {', '.join(params)}, not {', '.join(keywords)} and {len(args)} more"
            )
        rest = iter(args)
        return [keywords[param] if param in keywords else next(rest) for param in params]
