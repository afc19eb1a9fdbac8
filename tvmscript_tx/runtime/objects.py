"""The object cache: machine code that an earlier process compiled."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tvmscript_tx.diagnostics import NOTEBOOK_CELLS
from tvmscript_tx.runtime import llvm
from tvmscript_tx.storage import Store, digest
from tvmscript_tx.target.host import usable_cores

_STORE = Store("objects", limit=512 << 20)


class Layout(NamedTuple):
    """The two blocks of bytes that weights are put in, with each one's position as a parameter and offset."""

    source_size: int
    source_places: tuple[tuple[int, int], ...]
    prepared_size: int
    prepared_places: tuple[tuple[int, int], ...]


class ObjectCode(NamedTuple):
    """Object files, and the functions in them that others call. The first is the entry."""

    files: tuple[bytes, ...]
    symbols: tuple[str, ...]
    externals: tuple[str, ...] = ()
    """The C functions that the script itself names."""
    signature: str = ""
    arity: int = 0
    block_symbol: str = ""
    layout: Layout | None = None
    """With weights, the second function turns `source` into `prepared`, which is linked as `block_symbol`."""

    def as_data(self) -> tuple[Any, ...]:
        return (*self[:-1], self.layout and tuple(self.layout))

    @staticmethod
    def from_data(data: Sequence[Any]) -> ObjectCode:
        return ObjectCode(*data)._replace(layout=data[-1] and Layout(*data[-1]))


def key_for_this_machine(*inputs: str) -> str:
    """The key in a cache of what `inputs` compile to here."""
    cells = repr(NOTEBOOK_CELLS)  # The code's messages name them.
    return digest(*inputs, llvm.identity(), str(usable_cores()), cells)


def load_or_compile(inputs: tuple[str, ...], make: Callable[[], ObjectCode]) -> ObjectCode:
    """What `make` gives. `inputs`, this machine and the compiler's version must determine that."""
    key = key_for_this_machine(*inputs)
    if (stored := _STORE.get(key)) is not None:
        return ObjectCode.from_data(marshal.loads(stored))
    made = make()
    _STORE.put(key, marshal.dumps(made.as_data()))
    return made
