"""Arguments packed as TVM-FFI and DLPack lay them out: the codes that the binder and the entries share."""

from __future__ import annotations

from collections.abc import Iterable

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.operators import Effect, NativeIntrinsic, Op, define_operator


def _intrinsic(name: str, doc: str, effect: Effect) -> Op:
    return define_operator(f"tirx.tx.{name}", NativeIntrinsic(f"tx.{name}", doc, effect=effect), __name__)


FIELD_GET = _intrinsic("get_field", "A field of the packed structure `pointer[index]`.", Effect.READS)
FIELD_SET = _intrinsic("set_field", "Stores a field of the packed structure `pointer[index]`.", Effect.OPAQUE)
LONG_CALL = _intrinsic("long_call", "Lets other Python threads run until this call ends.", Effect.OPAQUE)
LINKED_DATA = _intrinsic(
    "linked_data", "The address that the linker gives to the symbol `name`.", Effect.PURE
)

BOUND = "tx.bound"
"""The attribute of an entry that lists the positions of the parameters which no caller passes."""
APART = "tx.apart"
"""Marks an entry whose only caller sees to it that `noalias` holds, so that nothing need check that."""
FRESH = "tx.fresh"
"""Lists the positions of an entry's results that its only caller allocates to fit, and that need no check."""
PREPARE = "tx.prepare"
"""Names the function that fills an entry's last parameter, a block of bytes that is linked with the code."""
SOURCE_PLACES, PREPARED_PLACES = "tx.source_places", "tx.prepared_places"
"""For that function's two blocks: each bound parameter's old position, and the offset that it is put at."""
_BLOCK_ALIGNMENT = 64


def lay_out_block(sizes: Iterable[int]) -> tuple[list[int], int]:
    """The offset of each member of a block of weights, and the block's size. All are in bytes."""
    offsets, end = [], 0
    for size in sizes:
        offsets.append(end)
        end += -(-size // _BLOCK_ALIGNMENT) * _BLOCK_ALIGNMENT
    return offsets, end + _BLOCK_ALIGNMENT  # An empty member has a place too.


def block_symbol(entry: str) -> str:
    """The symbol of the block of weights of the entry that callers know by this name."""
    return f"tx.weights.{entry}"


class TypeIndex:
    """What kind of value an argument or a result holds."""

    OTHER = -1
    NONE = 0
    INT = 1
    BOOL = 2
    FLOAT = 3
    POINTER = 4
    TENSOR_POINTER = 7
    TENSOR_OBJECT = 70


class Flag:
    """What Python knows of a value and TVM-FFI cannot say. These bits lie in what it keeps zero."""

    READ_ONLY = 1
    SWAPPED = 2  # The elements are not in this machine's byte order.
    FRACTIONAL_STRIDES = 4  # A stride is not a whole number of elements.
    UNSIGNED = 8  # The integer's bits are those of a uint64.
    HUGE = 16  # The float stands for an integer of more than 64 bits.


ERROR_HOOK = "tvmscript_tx_on_error"
"""An exported library's pointer to a function that takes its errors in the place of TVM-FFI's."""
TENSOR_OBJECT_HEADER = 24
CPU_DEVICES = (1, 3)  # Ordinary memory, and memory that CUDA has pinned.


def dtype_code(dtype: DType) -> int:
    """A `DLDataType`, read as a little-endian uint32."""
    return dtype.type_code | dtype.bits << 8 | dtype.lanes << 16
