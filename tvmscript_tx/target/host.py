"""Chooses the target for a `cpu` option."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path

from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.errors import UsageError
from tvmscript_tx.target.cores import usable_cores
from tvmscript_tx.target.record import Target, named_target


def target_for(cpu: str | None) -> Target:
    """This machine if `cpu` is None or `native`, and otherwise the processor of that name."""
    host = llvm.host()
    if cpu in (None, "native"):
        sizes, usual = _cache_sizes(), Target(*host)
        return usual._replace(l1=sizes.get(1, usual.l1), l2=sizes.get(2, usual.l2), l3=sizes.get(3))
    try:
        return named_target(str(cpu), host.triple)
    except ValueError as error:
        raise UsageError(str(error)) from None


def runnable_target(cpu: str | None) -> Target:
    """As `target_for`, but for code that will run here: it uses no instruction that this machine lacks."""
    target, host = target_for(cpu), Target(*llvm.host())
    absent = tuple(feature for feature in host.features if feature.startswith("-"))
    lacking = [feature[1:] for feature in absent if target.has(feature[1:])]
    if target.architecture != host.architecture or lacking:
        reason = f"lacks {', '.join(lacking)}" if lacking else f"is {host.architecture}"
        raise UsageError(
            f"code for {cpu} cannot run on this machine, which {reason}; export it, or leave `cpu` out"
        )
    features = tuple(dict.fromkeys(target.features + absent))
    return target._replace(triple=host.triple, features=features, cores=usable_cores())


@cache
def _cache_sizes() -> dict[int, int]:
    """The bytes of data cache at each level, where the system tells."""
    sizes = {}
    for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        with suppress(OSError, ValueError):
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction" and (kilobytes := int(size.removesuffix("K"))):
                sizes[int(level)] = kilobytes << 10
    return sizes
