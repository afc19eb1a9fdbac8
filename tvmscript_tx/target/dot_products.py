"""The instructions that multiply the narrow integers in a 32-bit word pairwise, and add up the products."""

from __future__ import annotations

from tvmscript_tx.ir import intrinsics
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.target.record import Target


def dot_instructions(target: Target, op: Op) -> dict[int, str]:
    """LLVM's intrinsic for one of `intrinsics.DOT_PRODUCTS`, for each number of words that has one."""
    if op is intrinsics.DOT_I16 and target.architecture == "x86_64":
        wider = {8: ("avx2", "x86.avx2.pmadd.wd"), 16: ("avx512bw", "x86.avx512.pmaddw.d.512")}
        return {4: "x86.sse2.pmadd.wd"} | {n: name for n, (needs, name) in wider.items() if target.has(needs)}
    if op is intrinsics.DOT_U8_I8_SATURATING:
        return {n: name for n, (needs, name) in _PAIRS_OF_BYTES.items() if target.has(needs)}
    if op is intrinsics.DOT_U8_I8 and (target.has("avx512vnni") or target.has("avxvnni")):
        has_short = target.has("avxvnni") or target.has("avx512vl")
        widths = [128, 256] * has_short + [512] * target.has("avx512vnni")
        return {bits // 32: f"x86.avx512.vpdpbusd.{bits}" for bits in widths}
    needs, name = _NEON.get(op, ("", ""))
    return {4: f"aarch64.neon.{name}"} if target.has(needs) else {}


_PAIRS_OF_BYTES = {
    4: ("ssse3", "x86.ssse3.pmadd.ub.sw.128"),
    8: ("avx2", "x86.avx2.pmadd.ub.sw"),
    16: ("avx512bw", "x86.avx512.pmaddubs.w.512"),
}
_NEON = {
    intrinsics.DOT_I8: ("dotprod", "sdot"),
    intrinsics.DOT_U8: ("dotprod", "udot"),
    intrinsics.DOT_U8_I8: ("i8mm", "usdot"),
}
