"""The packed functions of TVM's virtual machine that its own passes leave in scripts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tvmscript_tx.ir.expr import Call, Var
from tvmscript_tx.ir.relax import TensorType
from tvmscript_tx.relax.interpreter import Partial, ShapeValue
from tvmscript_tx.relax.op.language.run_time import format_values, read_shape, write_values
from tvmscript_tx.relax.op.lowering import numpy_function
from tvmscript_tx.relax.op.registry import apply_operator
from tvmscript_tx.relax.packed import REGISTERED
from tvmscript_tx.runtime.relax.kv_cache import KVCache
from tvmscript_tx.runtime.relax.shape_heap import SHAPE_BUILTINS
from tvmscript_tx.runtime.relax.values import Array, copy_array


def is_true(condition: object) -> bool:
    if isinstance(condition, np.ndarray) and condition.size != 1:
        raise ValueError(f"a condition is a single value, but this has the shape {condition.shape}")
    if not isinstance(condition, np.ndarray | int):
        raise TypeError(f"a condition is a bool, but this is {condition!r}")
    return bool(condition)


def check_assertion(condition: object, text: str, *values: object) -> tuple[()]:
    if not is_true(condition):
        raise AssertionError(format_values(text, values) or "Assertion Failed")
    return ()


def _numpy_operator(spelling: str) -> Callable[..., object]:
    """The packed function that TVM lowers an operator to: it takes the tensor, and then the attributes."""

    def run(x: Array, *attributes: object) -> object:
        call = apply_operator(spelling, Var("x", TensorType()), *attributes)
        assert isinstance(call, Call)
        return numpy_function(call)(x)

    return run


def _invoke_debug_function(token: object, name: str, *args: object) -> object:
    if (function := REGISTERED.get(name) or BUILTINS.get(name)) is None:
        raise ValueError(f'`debug_func` calls "{name}"; define it with `@tvm.register_global_func("{name}")`')
    function(*args)
    return token


def _print_tensor(place: str, x: Array) -> None:
    print(f"{place}: shape = {x.shape}, dtype = {x.dtype}, data =\n{x}")


BUILTINS: dict[str, Callable[..., object]] = {
    **SHAPE_BUILTINS,
    "vm.builtin.call_tir_dyn": lambda kernel, *args: kernel(*args[:-1], *args[-1]),
    "vm.builtin.ensure_zero_offset": lambda x: x,
    "vm.builtin.invoke_closure": lambda machine, closure, *args: closure(*args),
    "vm.builtin.make_closure": lambda function, *last: Partial(function, last),
    "vm.builtin.make_tuple": lambda *fields: fields,
    "vm.builtin.null_value": lambda: None,
    "vm.builtin.to_device": lambda x, *device: x,
    "vm.builtin.tuple_getitem": lambda fields, index: fields[index],
    "vm.builtin.tuple_reset_item": lambda fields, index: None,  # It only frees the item sooner.
    "vm.builtin.attention_kv_cache_create": KVCache,
    "vm.builtin.attention_kv_cache_append": KVCache.append,
    "vm.builtin.attention_kv_cache_view": KVCache.view,
    "vm.builtin.invoke_debug_func": _invoke_debug_function,
    "vm.builtin.debug_print": _print_tensor,
    "vm.builtin.copy": lambda value: copy_array(value) if isinstance(value, np.ndarray) else value,
    "vm.builtin.reshape": lambda x, shape: x.reshape(shape),
    "vm.builtin.shape_of": lambda x: ShapeValue(x.shape),
    "vm.builtin.tensor_to_shape": read_shape,
    "relax.run.unique": _numpy_operator("unique"),
    "relax.run.nonzero": _numpy_operator("nonzero"),
    "relax.run.print": write_values,
    "relax.run.assert_op": check_assertion,
    "relax.run.shape_to_tensor": lambda shape: np.array(shape, np.int64),
}
