"""The processor that code is generated for, as plain data, and the choice of one for a `cpu` option."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.errors import InputError
from tvmscript_tx.target.host import cache_sizes, host, usable_cores

LINE_BYTES = 64


class Target(NamedTuple):
    """A processor and operating system, in LLVM's names."""

    triple: str
    cpu: str
    features: tuple[str, ...]
    """Each is `+name` or `-name`."""
    l1: int = 32 << 10
    """Bytes of data cache for one core."""
    l2: int = 512 << 10
    l3: int | None = None
    cores: int = 8
    """The threads to plan for. It decides only how work is shared out, never the order of a sum."""

    @property
    def architecture(self) -> str:
        name = self.triple.partition("-")[0]
        return "aarch64" if name == "arm64" else name

    @property
    def system(self) -> str:
        """`linux`, `darwin`, `windows`, or `other`."""
        system = self.triple.replace("macos", "darwin")
        return next((name for name in ("linux", "darwin", "windows") if name in system), "other")

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features

    @property
    def vector_bits(self) -> int:
        return 512 if self.has("avx512f") else 256 if self.has("avx") else 128

    @property
    def fma(self) -> bool:
        return self.has("fma") or self.architecture == "aarch64"

    @property
    def registers(self) -> int:
        """The number of vector registers."""
        return 32 if self.has("avx512f") or self.architecture == "aarch64" else 16

    @property
    def fewest_accumulators(self) -> int:
        """So many keep the multiply-add pipes full. With AVX-512 or NEON, llvm-mca finds 16 too few."""
        return 20 if self.registers > 16 else 8

    @property
    def streams_from(self) -> int | None:
        """Bytes of the last cache, if it is known and non-temporal stores can pass it by."""
        return self.l3 if self.architecture == "x86_64" else None


class Family(NamedTuple):
    """Processors that share the features which matter to our own choices of code."""

    architecture: str
    features: tuple[str, ...]
    cpus: tuple[str, ...]


_V2 = ("sse2", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "fma", "f16c", "bmi", "bmi2")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_VNNI = (*_V4, "avx512vnni")

# LLVM aborts the process on a name that it does not know, so only these are passed on.
FAMILIES = (
    Family("x86_64", ("sse2",), ("x86-64",)),
    Family("x86_64", _V2, ("x86-64-v2", "nehalem", "westmere")),
    Family("x86_64", (*_V2, "avx"), ("sandybridge", "ivybridge")),
    Family("x86_64", _V3, ("x86-64-v3", "haswell", "broadwell", "skylake")),
    Family("x86_64", (*_V3, "avxvnni"), ("alderlake", "raptorlake")),
    Family("x86_64", _V3, ("znver1", "znver2", "znver3")),
    Family("x86_64", _V4, ("x86-64-v4", "skylake-avx512")),
    Family("x86_64", _VNNI, ("cascadelake", "icelake-client", "icelake-server")),
    Family("x86_64", _VNNI, ("tigerlake", "sapphirerapids", "emeraldrapids", "graniterapids")),
    Family("x86_64", _VNNI, ("znver4", "znver5")),
    Family("aarch64", ("neon",), ("aarch64", "cortex-a53", "cortex-a72")),
    Family("aarch64", ("neon", "dotprod"), ("cortex-a76", "cortex-a78", "neoverse-n1", "apple-m1")),
    Family("aarch64", ("neon", "dotprod", "i8mm"), ("neoverse-n2", "neoverse-v1", "neoverse-v2")),
    Family("aarch64", ("neon", "dotprod", "i8mm"), ("apple-m2", "apple-m3", "apple-m4")),
)

# Kilobytes for one core, where that is not the usual. Apple's cores share theirs.
_SECOND_CACHES = {
    256: ("nehalem", "westmere", "sandybridge", "ivybridge", "haswell", "broadwell", "skylake"),
    1024: ("skylake-avx512", "cascadelake", "znver4", "znver5", "neoverse-n1", "neoverse-v1", "neoverse-v2"),
    1280: ("icelake-server", "tigerlake", "alderlake", "raptorlake"),
    2048: ("sapphirerapids", "emeraldrapids", "graniterapids"),
    3072: ("apple-m1", "apple-m2", "apple-m3", "apple-m4"),
}


def named_target(cpu: str, host_triple: str) -> Target:
    """The processor called `cpu`, under the host's operating system."""
    for family in FAMILIES:
        if cpu in family.cpus:
            triple = f"{family.architecture}-{host_triple.partition('-')[2]}"
            features = tuple(f"+{name}" for name in family.features)
            target = Target(triple, "generic" if cpu == "aarch64" else cpu, features)
            sizes = (kilobytes << 10 for kilobytes, cpus in _SECOND_CACHES.items() if cpu in cpus)
            return target._replace(l2=next(sizes, target.l2))
    known = ", ".join(name for family in FAMILIES for name in family.cpus)
    raise InputError(f"unknown CPU {cpu!r}; choose `native` or one of: {known}")


def target_for(cpu: str | None) -> Target:
    """This machine if `cpu` is None or `native`, and otherwise the processor of that name."""
    if cpu not in (None, "native"):
        return named_target(str(cpu), host().triple)
    sizes, usual = cache_sizes(), Target(*host())
    return usual._replace(l1=sizes.get(1, usual.l1), l2=sizes.get(2, usual.l2), l3=sizes.get(3))


def runnable_target(cpu: str | None) -> Target:
    """As `target_for`, but for code that will run here: it uses no instruction that this machine lacks."""
    target, here = target_for(cpu), Target(*host())
    absent = tuple(feature for feature in here.features if feature.startswith("-"))
    lacking = [feature[1:] for feature in absent if target.has(feature[1:])]
    if target.architecture != here.architecture or lacking:
        reason = f"lacks {', '.join(lacking)}" if lacking else f"is {here.architecture}"
        raise InputError(
            f"code for {cpu} cannot run on this machine, which {reason}; export it, or leave `cpu` out"
        )
    features = tuple(dict.fromkeys(target.features + absent))
    return target._replace(triple=here.triple, features=features, cores=usable_cores())
