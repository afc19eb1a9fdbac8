"""Where a script keeps the elements of its Relax constants."""

from __future__ import annotations

from enum import Enum
from math import prod

from tvmscript_tx.ir.relax import Constant

MOST_ELEMENTS_SHOWN = 64
"""A constant with more is large."""

MOST_ELEMENTS_LISTED = 1 << 14
"""In all the large constants of a script, unless it is printed with `show_meta`."""


class Elements(Enum):
    LISTED = "in `R.const`"
    OMITTED = "those of a large constant are left out"
    DIGESTED = "a large constant has their digest"
    IN_METADATA = "in the JSON above the script, as TVM's `show_meta` puts them"


def count_elements(constant: Constant) -> int:
    return prod(constant.data.shape)


class Constants:
    """What one script has done with its constants."""

    def __init__(self, elements: Elements) -> None:
        self.elements = elements
        self.left_out: list[Constant] = []
        self._entries: dict[bool, dict[Constant, int]] = {}

    def refer(self, constant: Constant, is_tensor: bool = False) -> str:
        """Code for an entry of `metadata`, which TVM reads as a constant or as a bare tensor."""
        from tvmscript_tx.ir.metadata.writer import CONSTANT, TENSOR

        entries = self._entries.setdefault(is_tensor, {})
        return (
            f'metadata["{TENSOR if is_tensor else CONSTANT}"][{entries.setdefault(constant, len(entries))}]'
        )

    def define_metadata(self) -> list[str]:
        """The pieces of the statement that the references need, if there are any."""
        if not self._entries:
            return []
        from tvmscript_tx.ir.metadata.writer import CONSTANT, TENSOR, write_graph

        root = {
            TENSOR if is_tensor else CONSTANT: [each.data if is_tensor else each for each in entries]
            for is_tensor, entries in self._entries.items()
        }
        return ['metadata = tvm.ir.load_json("""', *write_graph(root), '""")\n']
