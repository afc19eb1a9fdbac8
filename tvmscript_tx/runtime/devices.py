"""Devices. Any can be named and asked whether it exists, but only the CPU holds arrays and runs code."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from tvmscript_tx.target.description import CPU_KINDS, refuse_device

_DLPACK_CODES = {
    "cpu": 1,
    "cuda": 2,
    "opencl": 4,
    "vulkan": 7,
    "metal": 8,
    "vpi": 9,
    "rocm": 10,
    "ext_dev": 12,
    "webgpu": 15,
    "hexagon": 16,
}


class Device(NamedTuple):
    type: str
    device_id: int = 0

    @property
    def index(self) -> int:  # type: ignore[override]
        return self.device_id

    @property
    def exist(self) -> bool:
        return self.type == "cpu"

    @property
    def device_type(self) -> int:
        return _DLPACK_CODES[self.type]

    def dlpack_device_type(self) -> int:
        return self.device_type

    def sync(self, stream: object = None) -> None:
        """A call has finished when it returns, so there is nothing to wait for."""
        require_cpu(self)

    def __repr__(self) -> str:
        return f"{self.type}:{self.device_id}"


def device(dev_type: object, dev_id: int | None = None, *, index: int | None = None) -> Device:
    """The device of a name such as "cpu" or "cuda:1", of a target, or of a DLPack code."""
    if isinstance(dev_type, Device):
        return dev_type
    if isinstance(dev_type, dict):
        dev_type = dev_type.get("kind")
    names = {str(code): name for name, code in _DLPACK_CODES.items()} | dict.fromkeys(CPU_KINDS, "cpu")
    name, _, number = str(dev_type).partition(" ")[0].partition(":")
    if (name := names.get(name, name)) not in _DLPACK_CODES:
        raise ValueError(f"there is no device {dev_type!r}; use `tvm.cpu()`")
    return Device(name, dev_id or index or int(number or 0))


cpu, cuda, opencl, vulkan, metal, vpi, rocm, ext_dev, webgpu, hexagon = (
    partial(device, name) for name in _DLPACK_CODES
)


def require_cpu(given: object) -> None:
    if given is not None and not (named := device(given)).exist:
        raise refuse_device(named.type)


def is_enabled(target: object) -> bool:
    """Whether code for a target or a device can run here."""
    try:
        return device(target).exist
    except ValueError:
        return False
