"""The table of Relax's tensor operators.

`table` says how an entry is written, and `lowering` turns a call into TensorIR. The entries are in the
packages `tensor`, `nn`, `image` and `vision`; a family is imported when one of its names is first needed.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from tvmscript_tx.ir.expr import Expr

CALLABLES: dict[str, Callable[..., Expr]] = {}
"""What the families imported so far have defined, by spelling."""

# The modules that fill each namespace, the most used first.
_FAMILIES = {
    "": (
        "tensor.arithmetic",
        "tensor.products",
        "tensor.reshaping",
        "tensor.rearranging",
        "tensor.reductions",
        "tensor.creation",
        "tensor.slicing",
        "tensor.gathering",
        "tensor.sorting",
        "tensor.quantization",
    ),
    "nn": (
        "nn.activations",
        "nn.convolution",
        "nn.norms",
        "nn.pooling",
        "nn.scaled_attention",
        "nn.padding",
        "nn.losses",
    ),
    "image": ("image.resizing", "image.sampling"),
    "vision": ("vision.regions", "vision.boxes"),
    "grad": ("nn.gradients",),
    "ccl": ("tensor.collectives",),
}
NAMESPACES = tuple(name for name in _FAMILIES if name)


def lookup(spelling: str) -> Callable[..., Expr] | None:
    """What a script calls as `R.<spelling>`, if it is a tensor operator."""
    for family in _FAMILIES.get(spelling.rpartition(".")[0], ()):
        if spelling in CALLABLES:
            break
        import_module(f"{__package__}.{family}")
    return CALLABLES.get(spelling)


def spellings() -> list[str]:
    """Every name of the table, sorted. This imports all the families."""
    for families in _FAMILIES.values():
        for family in families:
            import_module(f"{__package__}.{family}")
    return sorted(CALLABLES)
