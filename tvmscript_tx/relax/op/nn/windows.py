"""What convolutions and pools share: a window that slides over a padded image."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.layouts import Image, Layout, spatial_letters
from tvmscript_tx.relax.op.nn.padding import pad_constant
from tvmscript_tx.tir.te.emitter import Emitter
from tvmscript_tx.tir.te.term import Index, Like, Term, size


class Windowed(Entry):
    rank: int
    strides: Ints = (1,)
    padding: Ints = (0,)
    dilation: Ints = (1,)

    def settle(self) -> None:
        """`padding` becomes what goes before each axis, and then what goes after each."""
        self.strides = self.per_axis(self.strides, self.rank, "strides")
        self.dilation = self.per_axis(self.dilation, self.rank, "dilation")
        self.at_least(1, strides=self.strides, dilation=self.dilation)
        self.within(2**31, strides=self.strides, dilation=self.dilation, padding=self.padding)
        if len(self.padding) not in (1, self.rank, 2 * self.rank):
            counts = " or ".join(map(str, dict.fromkeys((1, self.rank, 2 * self.rank))))
            raise self.wrong(f"`padding` must have {counts} numbers, and has {len(self.padding)}")
        self.padding *= 2 * self.rank // len(self.padding)

    def layout_of(self, text: str | None, leading: str = "NC") -> Layout:
        return Layout(self, text or "", leading + spatial_letters(self.rank))

    def reach(self, axis: int, window: Like) -> Term:
        """How many elements a window spans."""
        return (size(window) - 1) * self.dilation[axis] + 1

    def slack(self, axis: int, extent: Term, window: Like) -> Term:
        """How far a window can move along a padded axis."""
        return extent + (self.padding[axis] + self.padding[self.rank + axis]) - self.reach(axis, window)

    def positions(self, axis: int, extent: Term, window: Like) -> Term:
        """How many windows fit along an axis."""
        count = self.slack(axis, extent, window) // self.strides[axis] + 1
        self.require(count >= 0, "a window of ", size(window), " does not fit in an axis of length ", extent)
        return count

    def locate_element(self, at: Sequence[Term], offsets: Sequence[Term]) -> Index:
        """Where in the padded image the window at `at` has the element at `offsets`."""
        steps = zip(at, self.strides, offsets, self.dilation, strict=True)
        return tuple(index * stride + offset * dilation for index, stride, offset, dilation in steps)

    def pad(self, emit: Emitter, x: Image, fill: Term, after: Sequence[int] | None = None) -> Image:
        """`x` with its padding, or with other amounts `after` its axes."""
        before, after = self.padding[: self.rank], after or self.padding[self.rank :]
        return Image(
            pad_constant(
                emit, x.tensor, x.layout.arrange((0, 0, *before)), x.layout.arrange((0, 0, *after)), fill
            ),
            x.layout,
        )
