"""The support library: the services that generated code calls. Each `.ll` file here is one module."""

from __future__ import annotations

from pathlib import Path

from tvmscript_tx.backend import abi
from tvmscript_tx.target.record import Target

SERVICES = (abi.PARALLEL_FOR, abi.ALLOCATE, abi.RELEASE, abi.STACK_LIMIT)

_SYSTEMS = {"linux": ("linux", "cgroup"), "darwin": ("darwin",)}
_PROCESSORS = ("x86_64", "aarch64")


def services(target: Target) -> list[str]:
    """The texts of the modules that together define `SERVICES`."""
    if target.system in _SYSTEMS:
        processor = target.architecture if target.architecture in _PROCESSORS else "generic"
        names = ["heap", "pool", "cores", "stack", processor, *_SYSTEMS[target.system]]
    else:
        names = ["heap", "serial"]
    return [Path(__file__).with_name(f"{name}.ll").read_text(encoding="utf-8") for name in names]
