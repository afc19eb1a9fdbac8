"""What tests of the virtual machine share. Importing this registers the functions `test.vm.*`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tvmscript_tx.driver.virtual_machine import VirtualMachine
from tvmscript_tx.relax.packed import register_func

_FUNCTIONS: dict[str, Callable[..., object]] = {
    "add": lambda a, b: np.asarray(a + b),
    "add_scalar": lambda a, b: a + b,
    "equal_zero": lambda a: np.asarray(not a.any()),
    "identity": lambda source, out: np.copyto(out, source),
    "move": lambda value: value,
    "mul": lambda a, b: np.asarray(a * b),
    "subtract_one": lambda a: np.asarray(a - 1),
    "tile": lambda source, out: np.copyto(out, np.tile(source, (1, 2))),
}
for _name, _function in _FUNCTIONS.items():
    register_func(f"test.vm.{_name}", _function, override=True)


def check_saved_func(vm: VirtualMachine, func_name: str, *inputs: object) -> Any:
    """The result of a function, which must be the same through `save_function`."""
    saved_name = f"{func_name}_saved"
    vm.save_function(func_name, saved_name, *inputs)
    result = vm[func_name](*inputs)
    np.testing.assert_array_equal(vm[saved_name]().numpy(), result.numpy())
    return result
