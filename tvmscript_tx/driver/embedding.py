"""Puts prepared weights into an exported object. LLVM only leaves room for them: it reads data as text."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256
from mmap import mmap

from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.backend.module import ModuleText, global_name
from tvmscript_tx.driver.functions import ERRORS_OF_KERNELS, load_function
from tvmscript_tx.driver.program import Options
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.packed import PREPARE, block_symbol
from tvmscript_tx.runtime.objects import Layout
from tvmscript_tx.runtime.weights.block import SourceBlock, prepare_block
from tvmscript_tx.runtime.weights.weight import Weight

_MOST_BYTES = 2000 << 20  # Code reaches its data by an offset of 32 bits.


class EmbeddedWeights:
    """`weights` has, for some of the functions in `entries`, a weight for each bound position."""

    def __init__(
        self, entries: Mapping[str, str], weights: Mapping[str, Mapping[int, Weight]], options: Options
    ) -> None:
        self._entries, self._weights = entries, weights
        # Its loops are scheduled already, for the target. They give the same on this machine.
        self._options = options._replace(schedule=False, cpu=None)
        self._blocks: dict[bytes, mmap] = {}

    def define(self, text: ModuleText, module: IRModule, layouts: Mapping[str, Layout]) -> IRModule:
        """Prepare each block, and add a global for it that starts with a mark. Gives the other functions."""
        if (size := sum(each.prepared_size for each in layouts.values())) > _MOST_BYTES:
            raise InputError(
                f"a library carries at most {_MOST_BYTES >> 20} MB of weights, not {size >> 20}; "
                "export it without them, and pass them in each call"
            )
        for name, key in self._entries.items():
            if key in layouts:
                mark = sha256(block_symbol(name).encode()).hexdigest()
                self._blocks[mark.encode()] = block = self._prepare(module, key, layouts[key])
                _define_block(text, global_name(block_symbol(name)), mark, len(block))
        return module.replace(functions=find_reachable(module, self._entries.values()))

    def _prepare(self, module: IRModule, key: str, layout: Layout) -> mmap:
        name = module[key].attrs[PREPARE]
        needed = module.replace(functions=find_reachable(module, [name]))
        prepare = load_function(needed, name, name, self._options, 0, {})
        try:
            return prepare_block(layout, SourceBlock(self._weights[key]), prepare)
        except InputError:
            raise
        except ERRORS_OF_KERNELS as error:
            raise InputError(f"`{key}` fails on its weights alone: {error}") from None

    def fill_in(self, code: bytes) -> bytes:
        """The object file `code`, with each block where its mark is."""
        filled = bytearray(code)
        for mark, block in self._blocks.items():
            if (start := code.find(mark)) >= 0:  # LLVM drops a block that nothing reads.
                filled[start : start + len(block)] = block
        return bytes(filled)


def _define_block(text: ModuleText, symbol: str, mark: str, size: int) -> None:
    head, tail = f"[{len(mark)} x i8]", f"[{size - len(mark)} x i8]"
    value = f'<{{ {head}, {tail} }}> <{{ {head} c"{mark}", {tail} zeroinitializer }}>'
    text.define(symbol, lambda: f"{symbol} = internal externally_initialized global {value}, align 64")
