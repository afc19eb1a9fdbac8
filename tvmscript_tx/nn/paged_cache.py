"""TVM's paged cache, as far as a model needs it to be imported and to export its other methods."""

from __future__ import annotations

from enum import IntEnum
from typing import NoReturn

from tvmscript_tx.nn.tensor import Object


class RopeMode(IntEnum):
    """Where a cache applies rotary embeddings: nowhere, to what it stores, or as it attends."""

    NONE = 0
    NORMAL = 1
    INLINE = 2


class PagedKVCache(Object):
    """It has none of TVM's methods, which call that runtime's kernels. A subclass may define them."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"tvmscript-tx has no paged cache, which `{type(self).__name__}.{name}` belongs to; "
            "keep keys and values in `nn.KVCache`, and attend with `op.scaled_dot_product_attention`"
        )
