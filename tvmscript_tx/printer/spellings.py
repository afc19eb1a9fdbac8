"""How each generation of TVMScript spells what they all share."""

from __future__ import annotations

from typing import NamedTuple


class Spelling(NamedTuple):
    """One generation's words. Those of another stand in for a construct that it lacks."""

    generation: str
    package: str
    tir_module: str
    function: str = "T.prim_func"
    buffer: str = "T.Buffer"
    block: str = "T.sblock"
    block_attr: str = "T.sblock_attr"
    block_alloc: str = "T.sblock_alloc_buffer"
    key_prefix: str = "tirx."
    """What stands for `tirx.` in attribute keys and operator names."""

    def key(self, canonical: str) -> str:
        return self.key_prefix + canonical[5:] if canonical.startswith("tirx.") else canonical


CLASSIC = Spelling(
    "classic",
    "tvm.script",
    "tir",
    block="T.block",
    block_attr="T.block_attr",
    block_alloc="T.alloc_buffer",
    key_prefix="tir.",
)
CURRENT = Spelling("0.27", "tvm.script", "tirx")
TIRX = Spelling("tirx", "tvm_tirx.script", "tirx", function="T.function", buffer="T.Tensor")

SPELLINGS = {each.generation: each for each in (CLASSIC, CURRENT, TIRX)}
