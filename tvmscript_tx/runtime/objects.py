"""The object cache: machine code that an earlier process compiled."""

from __future__ import annotations

import marshal
from collections.abc import Callable
from typing import NamedTuple

from tvmscript_tx.runtime import llvm
from tvmscript_tx.storage import Store, digest
from tvmscript_tx.target.host import usable_cores

_STORE = Store("objects", limit=512 << 20)


class ObjectCode(NamedTuple):
    """An object file, and the functions in it that others call. The first is its entry."""

    code: bytes
    symbols: tuple[str, ...]
    externals: tuple[str, ...] = ()
    """The C functions that the script itself names."""
    signature: str = ""


def load_or_compile(inputs: tuple[str, ...], make: Callable[[], ObjectCode]) -> ObjectCode:
    """What `make` gives. `inputs`, this machine and the compiler's version must determine that."""
    key = digest(*inputs, llvm.identity(), str(usable_cores()))
    if (stored := _STORE.get(key)) is not None:
        return ObjectCode(*marshal.loads(stored))
    made = make()
    _STORE.put(key, marshal.dumps(tuple(made)))
    return made
