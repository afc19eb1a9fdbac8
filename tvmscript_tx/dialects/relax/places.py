"""Virtual devices and meshes: how a script names those of its module."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod
from operator import index

from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.builder.frames import ModuleFrame
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.relax import DeviceMesh, VDevice
from tvmscript_tx.relax.convert import describe_value


def _global_infos(key: str) -> Sequence[object]:
    builder = IRBuilder.active()
    module = builder.find(ModuleFrame) if builder else None
    return module.global_infos.get(key, ()) if module else ()


def to_vdevice(selector: object) -> VDevice:
    """The device that "cuda", "cuda:1", "vdevice:2" or "vdevice[2]" selects. A scope may follow a colon."""
    if isinstance(selector, VDevice):
        return selector
    parts = (
        re.fullmatch(r"([\w-]+)(?:[:\[](\d+)\]?)?(?::(.+))?", selector) if isinstance(selector, str) else None
    )
    if parts is None:
        raise Mistake(
            "type-mismatch", f"{describe_value(selector)} is not a virtual device", 'write it as "llvm:0"'
        )
    devices = [each for each in _global_infos("vdevice") if isinstance(each, VDevice)]
    matching = [each for each in devices if parts[1] in ("vdevice", each.kind)]
    if (position := int(parts[2] or 0)) >= len(matching):
        known = ", ".join(each.kind for each in devices) or "none"
        raise Mistake(
            "unknown-name",
            f"the module has no virtual device {selector!r}; it has {known}",
            'list it in `I.module_global_infos({"vdevice": [I.vdevice(...)]})`',
        )
    return matching[position]


def to_mesh(selector: object) -> DeviceMesh:
    """The mesh that "mesh[0]" selects."""
    if isinstance(selector, DeviceMesh):
        return selector
    parts = re.fullmatch(r"(\w+)\[(\d+)\]", selector) if isinstance(selector, str) else None
    found = _global_infos(parts[1])[int(parts[2]) :][:1] if parts else ()
    if not found or not isinstance(found[0], DeviceMesh):
        raise Mistake(
            "unknown-name",
            f"the module has no device mesh {describe_value(selector)}",
            'list it in `I.module_global_infos({"mesh": [R.device_mesh(...)]})`, and write "mesh[0]"',
        )
    return found[0]


def device_mesh(shape: Sequence[int], device_ids: object) -> DeviceMesh:
    """Devices, given by a list or a range of their numbers, arranged in a grid."""
    if not isinstance(device_ids, Sequence):
        start, stop = (getattr(device_ids, end, None) for end in ("start", "stop"))
        if start is None or stop is None:
            raise Mistake(
                "type-mismatch",
                f"expected a list or a range of devices, but found {describe_value(device_ids)}",
            )
        device_ids = range(start, stop)
    mesh = DeviceMesh(tuple(map(index, shape)), tuple(map(index, device_ids)))
    if prod(mesh.shape) != len(mesh.device_ids):
        raise Mistake(
            "wrong-count", f"a mesh of shape {mesh.shape} cannot hold {len(mesh.device_ids)} devices"
        )
    return mesh


def device(
    device_type: int | str | None = None,
    index: int = 0,
    *,
    dev_type: int | str | None = None,
    dev_id: int | None = None,
) -> tuple[int | str, int]:
    """A physical device, by DLPack's number or by the name of its kind. `dev_*` are the classic keywords."""
    kind = dev_type if device_type is None else device_type
    if kind is None:
        raise Mistake(
            "wrong-arguments", "`R.device` needs a kind of device", "write `R.device(1, 0)` for the CPU"
        )
    return kind, index if dev_id is None else dev_id


def cpu(dev_id: int = 0) -> tuple[int | str, int]:
    """`R.device(1, dev_id)`."""
    return device(1, dev_id)


def cuda(dev_id: int = 0) -> tuple[int | str, int]:
    """`R.device(2, dev_id)`."""
    return device(2, dev_id)
