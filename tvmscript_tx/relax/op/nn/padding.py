"""Padding, and the operators of `R.nn` that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from tvmscript_tx.ir.dtype import FLOAT64, INT64
from tvmscript_tx.ir.expr import StringImm
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.relax.op.entry import Entry, Ints
from tvmscript_tx.relax.op.operands import Result, TensorInfo, unknown_shape
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.relax.op.tensor.arithmetic import saturate
from tvmscript_tx.relax.op.tensor.reshaping import View
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import Index, Term, all_of, constant, if_then_else, product


def pad_constant(emit: Emitter, x: Tensor, before: Sequence[int], after: Sequence[int], fill: Term) -> Tensor:
    """`x` with `fill` around it. A negative amount crops."""
    if not any(before) and not any(after):
        return x

    def element(at: Index) -> Term:
        inside = [index >= amount for index, amount in zip(at, before, strict=True) if amount > 0]
        inside += [at[axis] < x.shape[axis] + before[axis] for axis, amount in enumerate(after) if amount > 0]
        return if_then_else(all_of(inside), x[list(map(Term.__sub__, at, before))], fill)

    return emit.compute(
        "pad", [extent + (a + b) for extent, a, b in zip(x.shape, before, after, strict=True)], element
    )


@operator("nn.pad")
class Pad(Entry):
    """Extends each axis; `pad_width` has the amounts before and after each in turn."""

    op_pattern = OpPattern.INJECTIVE

    pad_width: Ints
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "constant"
    pad_value: int | float = 0.0

    @staticmethod
    def respell(args: list[object], keywords: dict[str, object]) -> None:
        """Up to TVM 0.19 the value was an operand: written before the mode, and printed before the widths."""
        if len(args) == 2 and "pad_width" in keywords and "pad_value" not in keywords:
            keywords["pad_value"] = args.pop()
        if len(args) > 2 and not isinstance(args[2], str | StringImm) and "pad_value" not in keywords:
            keywords["pad_value"] = args.pop(2)
        for name in ("data", "pad_width", "pad_mode", "pad_value")[1 : len(args)]:
            if name in keywords:
                return
            keywords[name] = args.pop(1)
        widths = keywords.get("pad_width")
        if isinstance(widths, Sequence) and all(
            isinstance(each, Sequence) and len(each) == 2 for each in widths
        ):
            keywords["pad_width"] = [amount for pair in widths for amount in pair]
        if keywords.get("pad_mode") == "edge":
            keywords["pad_mode"] = "replicate"
        if keywords.get("pad_value", 0) is None:
            del keywords["pad_value"]

    def settle(self) -> None:
        if float(self.pad_value) == self.pad_value:  # Only an integer that no float equals stays one.
            self.pad_value = float(self.pad_value)
        self.within(2**61, pad_width=self.pad_width)
        if len(self.pad_width) % 2:
            raise self.wrong(
                f"`pad_width` must have two numbers for each axis, and has {len(self.pad_width)}"
            )

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim not in (-1, len(self.pad_width) // 2):
            raise self.mismatch(
                f"`pad_width` has {len(self.pad_width)} numbers, and the shape {data} needs {2 * data.ndim}"
            )
        shape, sizes = self.require_rank(data, len(self.pad_width) // 2, "data"), []
        for extent, before, after in zip(shape, self.pad_width[::2], self.pad_width[1::2], strict=True):
            if self.pad_mode != "constant" and max(before, after) > 0:
                least = -min(before, after, 0) if self.pad_mode == "circular" else 0
                self.require(extent > least, "an empty axis has nothing to be padded with")
            sizes.append(extent + (before + after))
        return data.with_shape(sizes)

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        before, after = self.pad_width[::2], self.pad_width[1::2]
        if self.pad_mode == "constant":
            fill = constant(self.pad_value, FLOAT64 if isinstance(self.pad_value, float) else INT64)
            fill = fill.ne(0) if data.dtype.is_bool else saturate(fill, data.dtype)
            return pad_constant(emit, data, before, after, fill)
        return emit.compute(
            self.name, self.out_shape, lambda at: data[list(map(self._source, at, data.shape, before, after))]
        )

    def _source(self, index: Term, extent: Term, before: int, after: int) -> Term:
        index -= before
        if max(before, after) <= 0:
            return index
        if self.pad_mode == "replicate":
            return index.clamp(0, extent - 1)
        if self.pad_mode == "circular":
            cropped = max(-before, 0)  # As in PyTorch, what is cropped does not come round again.
            return (index - cropped) % (extent - (cropped + max(-after, 0))) + cropped
        last = extent - 1
        return last - abs(index % (last * 2).max(1) - last)


@operator("nn.pixel_shuffle")
class PixelShuffle(Entry):
    """Spreads each `upscale_factor ** 2` channels over a square of pixels; the axes end in C, H, W."""

    op_pattern = OpPattern.INJECTIVE

    upscale_factor: int

    def settle(self) -> None:
        self.at_least(1, upscale_factor=self.upscale_factor)

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim < 0:
            return data.with_shape(None)
        if data.ndim < 3:
            raise self.mismatch(f"`data` must have three axes or more, and its shape is {data}")
        factor, (*batch, channels, height, width) = self.upscale_factor, data.shape
        self.require(
            (channels % factor**2).eq(0),
            f"the channels must be a multiple of {factor**2}, and are ",
            channels,
        )
        return data.with_shape((*batch, channels // factor**2, height * factor, width * factor))

    def lower(self, emit: Emitter, data: Tensor) -> Tensor:
        def element(at: Index) -> Term:
            factor, (*batch, channel, y, x) = self.upscale_factor, at
            return data[
                (*batch, (channel * factor + y % factor) * factor + x % factor, y // factor, x // factor)
            ]

        return emit.compute(self.name, self.out_shape, element)


@operator("nn.batch_flatten")
class BatchFlatten(View):
    """Joins every axis but the first."""

    def infer(self, data: TensorInfo) -> Result:
        if data.ndim == 0:
            raise self.mismatch("`data` has no axes")
        return data.with_shape(
            (data.shape[0], product(data.shape[1:])) if data.ndim > 0 else unknown_shape(2)
        )
