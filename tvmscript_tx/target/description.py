"""A target as a TVM program describes it: "llvm -mcpu=znver4", or the same as a dict."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import tir_extras
from tvmscript_tx.ir.attrs import FrozenMap

CPU_KINDS = ("llvm", "c")
DEVICE_KINDS = ("cuda", "nvptx", "rocm", "metal", "opencl", "vulkan", "webgpu", "hexagon", "ext_dev", "vpi")
_DEVICE_VENDORS = ("nvidia/", "amd/", "apple/m1-gpu", "apple/m2-gpu", "qcom/")
_LLVM_ALIASES = {"core-avx2": "haswell", "core-avx-i": "ivybridge", "generic": None, "native": None}


def refuse_device(kind: str) -> Mistake:
    advice = 'use the target "llvm" and `tvm.cpu()`, where GPU-style kernels run too'
    return Mistake("needs-tvm", f"tvmscript-tx runs code only on the CPU, not on {kind}", advice)


class TargetKind(NamedTuple):
    name: str


class Target:
    """Code that is called always suits this machine; `mcpu` and `mtriple` decide what is exported."""

    keys = ("cpu",)
    tag = ""

    def __init__(self, target: Target | str | Mapping[str, Any], host: Target | str | None = None) -> None:
        config = _parse(target)
        kind = str(config.pop("kind", ""))
        if kind in DEVICE_KINDS or kind.startswith(_DEVICE_VENDORS):
            raise refuse_device(kind)
        if kind not in CPU_KINDS:
            raise ValueError(f'there is no target {kind!r}; use "llvm", with `mcpu` to name a processor')
        self.kind = TargetKind(kind)
        own_host = config.pop("host", None)
        self.host: Target | None = Target(host or own_host) if host or own_host else None
        self.attrs = {key: value for key, value in config.items() if key not in ("keys", "tag")}

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with`."""
        if entered := _ENTERED.get():
            return entered[-1]
        if not allow_none:
            raise ValueError('there is no current target; run this under `with Target("llvm"):`')
        return None

    @staticmethod
    def from_device(device: object) -> Target:
        kind = str(getattr(device, "type", device)).partition(":")[0]
        return Target("llvm" if kind == "cpu" else kind)

    @staticmethod
    def list_kinds() -> list[str]:
        return list(CPU_KINDS)

    def with_host(self, host: Target | str | None = None) -> Target:
        return Target(self, host)

    def export(self) -> dict[str, Any]:
        return {"kind": self.kind.name, **self.attrs} | ({"host": self.host.export()} if self.host else {})

    @property
    def node(self) -> tir_extras.Target:
        """What the IR holds where this is a function's attribute."""
        return tir_extras.Target(FrozenMap(self.export()))

    def get_target_device_type(self) -> int:
        return 1

    @property
    def mcpu(self) -> str:
        return str(self.attrs.get("mcpu", ""))

    @property
    def export_cpu(self) -> str | None:
        """The `cpu` option that this target asks for; None for this machine."""
        if cpu := _LLVM_ALIASES.get(self.mcpu, self.mcpu):
            return cpu
        architecture = str(self.attrs.get("mtriple", "")).partition("-")[0]
        return {"x86_64": "x86-64", "arm64": "aarch64"}.get(architecture, architecture) or None

    def __enter__(self) -> Target:
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _ENTERED.set(_ENTERED.get()[:-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self.export() == other.export()

    def __hash__(self) -> int:
        return hash(self.kind)

    def __repr__(self) -> str:
        return " ".join([self.kind.name, *(f"-{key}={value}" for key, value in self.attrs.items())])


_ENTERED: ContextVar[tuple[Target, ...]] = ContextVar("targets", default=())


def _parse(target: object) -> dict[str, Any]:
    if isinstance(target, Target):
        return target.export()
    target = getattr(target, "config", target)  # Of a script's `T.target`.
    if isinstance(target, Mapping):
        return {"kind": target.get("tag", ""), **target}
    if not isinstance(target, str):
        raise TypeError(f'a target is a string such as "llvm", or a dict, not {target!r}')
    if target.lstrip().startswith("{"):
        import json

        return _parse(json.loads(target))
    kind, *words = target.split() or [""]
    config: dict[str, Any] = {"kind": kind}
    while words:
        key, _, value = words.pop(0).lstrip("-").partition("=")
        if not value and words and not words[0].startswith("-"):
            value = words.pop(0)
        config[key] = int(value) if value.isdigit() else value or True
    return config
