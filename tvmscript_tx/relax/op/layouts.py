"""Layouts, such as "NHWC" or "NCHW16c": which axis of a tensor means what.

A capital is an axis. A number and a small letter split that many elements off its capital's axis, into an
axis of their own. Rules work on the axes in one standard order, and without such splits.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Shaped
from tvmscript_tx.tir.te.emitter import SUM, Emitter, Reducer, Tensor
from tvmscript_tx.tir.te.term import Index, Like, Shape, Term, size

T = TypeVar("T")


class Layout:
    def __init__(self, entry: Entry, text: str, standard: str) -> None:
        self._entry, self.text, self._standard = entry, text, standard
        parts = re.findall(r"([1-9][0-9]*)([a-z])|([A-Z])", text)
        self._letters = [small or capital for _, small, capital in parts]
        self._factors = {small.upper(): int(factor) for factor, small, _ in parts if small}
        self._order = [letter for letter in self._letters if letter.isupper()]
        if (
            "".join(map("".join, parts)) != text
            or sorted(self._order) != sorted(standard)
            or len(self._letters) != len(standard) + len(self._factors)
            or not set(self._factors) <= set(standard)
        ):
            advice = f'put the letters of "{standard}" in the order of the axes'
            raise entry.wrong(f'"{text}" is not a layout of {standard}', advice)

    def standard(self, items: Sequence[T]) -> tuple[T, ...]:
        """From the order of an unpacked tensor's axes to the standard one."""
        return tuple(items[self._order.index(letter)] for letter in self._standard)

    def arrange(self, items: Sequence[T]) -> tuple[T, ...]:
        """From the standard order to that of an unpacked tensor's axes."""
        return tuple(items[self._standard.index(letter)] for letter in self._order)

    def sizes(self, x: Shaped, what: str) -> Shape:
        """The sizes of an operand in this layout, in the standard order."""
        found = dict(zip(self._letters, self._entry.require_rank(x, len(self._letters), what), strict=True))
        for letter, factor in self._factors.items():
            self._entry.same(
                found[letter.lower()],
                factor,
                f'the size of `{letter.lower()}` in `{what}` and in "{self.text}"',
            )
        return tuple(found[letter] * self._factors.get(letter, 1) for letter in self._standard)

    def shape(self, sizes: Sequence[Term]) -> Shape:
        """The shape in this layout of a tensor that has `sizes` in the standard order."""
        found = dict(zip(self._standard, sizes, strict=True))
        for letter, factor in self._factors.items():
            whole = found[letter]
            self._entry.require(
                (whole % factor).eq(0), f'"{self.text}" needs a multiple of {factor}, and {letter} is ', whole
            )
            found[letter], found[letter.lower()] = whole // factor, size(factor)
        return tuple(found[letter] for letter in self._letters)

    def unpack(self, emit: Emitter, x: Tensor) -> Tensor:
        """`x` with each split axis joined again."""

        def element(at: Index) -> Term:
            found = dict(zip(self._order, at, strict=True))
            for letter, factor in self._factors.items():
                found[letter], found[letter.lower()] = found[letter] // factor, found[letter] % factor
            return x[[found[letter] for letter in self._letters]]

        return (
            emit.compute("unpack", self.arrange(self.sizes(Shaped(x.shape), "data")), element)
            if self._factors
            else x
        )

    def pack(self, emit: Emitter, x: Tensor) -> Tensor:
        """Undo `unpack`."""

        def element(at: Index) -> Term:
            found = dict(zip(self._letters, at, strict=True))
            for letter, factor in self._factors.items():
                found[letter] = found[letter] * factor + found[letter.lower()]
            return x[[found[letter] for letter in self._order]]

        return emit.compute("pack", self.shape(self.standard(x.shape)), element) if self._factors else x

    def image(self, emit: Emitter, x: Tensor) -> Image:
        return Image(self.unpack(emit, x), self)


class Image:
    """An unpacked tensor, indexed in the standard order whatever order its axes are stored in."""

    def __init__(self, tensor: Tensor, layout: Layout) -> None:
        self.tensor, self.layout = tensor, layout
        self.shape, self.dtype = layout.standard(tensor.shape), tensor.dtype

    def __getitem__(self, at: Sequence[Term]) -> Term:
        return self.tensor[self.layout.arrange(at)]

    def finish(self, emit: Emitter, dtype: DType) -> Tensor:
        """This image as an operator's result."""
        return self.layout.pack(emit, emit.convert(self.tensor, dtype))


def compute_image(
    emit: Emitter, name: str, layout: Layout, shape: Sequence[Term], element: Callable[[Index], Term]
) -> Image:
    """`Emitter.compute` in the standard order."""
    return Image(emit.compute(name, layout.arrange(shape), lambda at: element(layout.standard(at))), layout)


def reduce_image(
    emit: Emitter,
    name: str,
    layout: Layout,
    shape: Sequence[Term],
    extents: Sequence[Like],
    element: Callable[[Index, Index], Term],
    reducer: Reducer = SUM,
) -> Image:
    """`Emitter.reduce` in the standard order."""
    tensor = emit.reduce(
        name, layout.arrange(shape), extents, lambda at, over: element(layout.standard(at), over), reducer
    )
    return Image(tensor, layout)


def spatial_letters(rank: int) -> str:
    return "DHW"[-rank:]
