"""Everything that is asked of this machine: its processor, its caches and its cores."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx import forks

LLVM_LOCK = forks.new_lock()
"""LLVM is used by one thread at a time."""


class Host(NamedTuple):
    """This machine, as LLVM sees it."""

    triple: str
    cpu: str
    features: tuple[str, ...]


@cache
def host() -> Host:
    """The first call also makes LLVM ready to generate code for it."""
    from llvmlite import binding

    with LLVM_LOCK:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()  # For `cpuid` in an exported entry.
        try:
            features = tuple(binding.get_host_cpu_features().flatten().split(","))
        except RuntimeError:  # LLVM cannot ask every system; the processor's name then implies them.
            features = ()
        return Host(binding.get_process_triple(), binding.get_host_cpu_name(), tuple(filter(None, features)))


@cache
def cache_sizes() -> dict[int, int]:
    """The bytes of data cache at each level, where the system tells."""
    sizes = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError, ValueError):
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction" and (kilobytes := int(size.removesuffix("K"))):
                sizes[int(level)] = kilobytes << 10
    return sizes


def usable_cores() -> int:
    """Those of its affinity, within its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, cpu_quota(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")) or allowed)


@cache
def cpu_quota(membership: Path, root: Path) -> int | None:
    """The least quota of the process's control groups, in cores. Native code has `cgroup.ll`."""
    quotas = []
    for folder in _cpu_groups(membership, root):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):  # No limit is `max` in version 2, and -1 in version 1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _cpu_groups(membership: Path, root: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):
        for line in os.fsdecode(membership.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group, hierarchy = Path(name.lstrip("/")), root / "cpu" if controllers else root
                yield from (hierarchy / each for each in (group, *group.parents))
