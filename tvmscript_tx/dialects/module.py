"""The `I` plugin: modules, their attributes, and the values that belong to a whole module."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from types import TracebackType
from typing import TypeVar

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.builder.captures import is_class_body
from tvmscript_tx.builder.decorators import Decorator
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import GlobalFunction, ModuleFrame, unknown_name
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import types
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.transpiler.paths import resolve_path

_V = TypeVar("_V")


class _ModuleDecorator(Decorator[IRModule]):
    """Also the frame of a module that is built by hand: `with I.ir_module():`."""

    markers = ("s_tir",)  # Says that some functions have blocks, which any of ours may.

    def __enter__(self) -> ModuleFrame:
        frame = ModuleFrame()
        frame.__enter__()
        return frame

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _module().__exit__(kind, error, traceback)


ir_module = registry.register_module(
    _ModuleDecorator("ir_module", "Makes a class of script functions a module.")
)


def pyfunc(function: _V) -> _V:
    """Keeps a function of a module as Python, in the module's `__pyfuncs__`."""
    return function


registry.register_function(pyfunc, None, python=True)


@registry.direct_call
def meta_var(value: _V) -> _V:
    """Names a Python value or an expression, without binding it to a run-time variable."""
    return value


def _module() -> ModuleFrame:
    module = IRBuilder.current().find(ModuleFrame)
    if module is None:
        raise Mistake("misplaced", "this can only be used inside a module", "move it into an `I.ir_module`")
    return module


def _nodes(entries: Mapping[str, object]) -> dict[str, object]:
    from tvmscript_tx.dialects.tir.values import unwrap

    if not isinstance(entries, Mapping) or not all(isinstance(key, str) for key in entries):
        raise Mistake("type-mismatch", "this takes a dict whose keys are strings")
    return {key: unwrap(value) for key, value in entries.items()}


def module_attrs(attrs: Mapping[str, object], allow_overwrite: bool = False) -> None:
    """Gives the module attributes."""
    if not is_class_body(sys._getframe(1)):
        for key, value in _nodes(attrs).items():
            module_set_attr(key, value, allow_overwrite)


def module_set_attr(attr_key: str, attr_value: object, allow_overwrite: bool = False) -> None:
    """Gives the module one attribute."""
    if is_class_body(sys._getframe(1)):
        return
    attrs = _module().attrs
    if attr_key in attrs and not allow_overwrite:
        raise Mistake("duplicate", f"the module already has the attribute `{attr_key}`", "give it once")
    attrs.update(_nodes({attr_key: attr_value}))


def module_get_attr(attr_key: str) -> object:
    """An attribute of the module, or None."""
    return None if is_class_body(sys._getframe(1)) else _module().attrs.get(attr_key)


def module_global_infos(global_infos: Mapping[str, Sequence[object]]) -> None:
    """Gives the module lists of values, such as devices, that its functions refer to as `"key[index]"`."""
    if is_class_body(sys._getframe(1)):
        return
    known = _module().global_infos
    for key, values in _nodes(global_infos).items():
        if key in known:
            raise Mistake("duplicate", f"the module already has the global infos `{key}`", "give them once")
        if not isinstance(values, (tuple, list)):
            raise Mistake("type-mismatch", f"the global infos `{key}` must be a list")
        known[key] = tuple(values)


def resolve_global_info_(selector: str) -> object:
    """The module-wide value that a `global_info` string selects: `"mesh[0]"`, or a device, as `"cuda:0"`."""
    known = _module().global_infos
    if (found := re.fullmatch(r"(\w+)\[(\d+)\]", selector)) is None:
        from tvmscript_tx.dialects.relax.places import to_vdevice

        return to_vdevice(selector)
    key, index = found[1], int(found[2])
    if key not in known:
        raise unknown_name(f"the module has no global infos `{key}`", key, known)
    if index >= len(known[key]):
        raise Mistake("out-of-bounds", f"`{selector}` is past the end: there are {len(known[key])}")
    return known[key][index]


def vdevice(target: object = None, vdevice_id: int = 0, memory_scope: str = "global") -> Node:
    """A device that tensors can be placed on."""
    from tvmscript_tx.ir.relax import VDevice

    return VDevice(FrozenMap(target) if isinstance(target, dict) else target, vdevice_id, memory_scope)


def lookup_vdevice(target_kind: str = "vdevice", device_index: int = -1) -> object:
    """The module's device number `device_index` among those of a kind, such as `"cuda"`."""
    from tvmscript_tx.ir.relax import VDevice

    if is_class_body(sys._getframe(1)):
        return None
    devices = _module().global_infos.get("vdevice", ())
    found = [each for each in devices if isinstance(each, VDevice) and target_kind in ("vdevice", each.kind)]
    if not 0 <= device_index < len(found):
        raise Mistake(
            "out-of-bounds", f"the module has no device number {device_index} of kind `{target_kind}`"
        )
    return found[device_index]


def dummy_global_info() -> Mapping[str, object]:
    """A global info that holds nothing."""
    return FrozenMap()


def Range(begin: object, end: object = None) -> Node:
    """The integers from `begin` up to `end`, or from 0 up to `begin`."""
    from tvmscript_tx.dialects.tir.values import as_expr
    from tvmscript_tx.ir import Range

    return Range(as_expr(0), as_expr(begin)) if end is None else Range(as_expr(begin), as_expr(end))


def StringType() -> types.Type:
    """The type of a string: what TVM prints for `R.String`."""
    return types.StringType()


def GlobalVar(name: str, ty: object = None) -> GlobalFunction:
    """A function of a module that the script does not hold. Relax needs its `ty`, an `R.Callable`."""
    from tvmscript_tx.ir import GlobalVar

    if not isinstance(name, str):
        raise Mistake("type-mismatch", "`I.GlobalVar` takes the name of a function, as a string")
    if ty is None:
        return GlobalFunction(GlobalVar(name), None)
    from tvmscript_tx.dialects.relax.types import to_type

    return GlobalFunction(GlobalVar(name, to_type(ty)), None)


def lookup_name(name: str) -> bool:
    """Whether the module has a function `name`."""
    return name in _module().functions


def decl_function(name: str, signature: BaseFunc) -> GlobalFunction:
    """Reserves `name` for a function of the same type as `signature`."""
    return _module().declare(name, signature.ty)


def def_function(name: str, function: BaseFunc) -> None:
    """Gives the module a function that is already built."""
    _module().define(name, function)


def module_member_(name: str, value: object) -> object:
    """`name = value` in a module: a function becomes a member, and anything else is only named."""
    function = getattr(value, "node", value)
    return _module().define(name, function) if isinstance(function, BaseFunc) else value


def python_member_(name: str) -> Callable[[_V], _V]:
    """Adds a Python function to the module's `__pyfuncs__`."""

    def add(function: _V) -> _V:
        _module().pyfuncs[name] = function
        return function

    return add


def check_well_formed_(module: IRModule) -> None:
    """Raise `Mistake` or `ScriptError` if a finished module is ill-formed.

    A function is judged by the dialect that built it, if its builder is still open, and else by `T` and `R`.
    """
    builder = IRBuilder.active()
    makers = {frame.result: frame.dialect for frame in (builder.functions if builder else ())}
    for function in module.functions.values():
        for dialect in [makers[function]] if function in makers else _built_in_dialects(module.generation):
            dialect.check_well_formed_(function, module)


def _built_in_dialects(generation: str) -> list[Dialect]:
    import tvmscript_tx.dialects.paths  # noqa: F401  It registers them.

    found = [resolve_path(f"tvm.script.{name}.builder", generation) for name in ("tirx", "relax")]
    return [each for each in found if isinstance(each, Dialect)]
