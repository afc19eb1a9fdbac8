"""Decoding and filtering a detector's boxes. Rows of a result that hold no box are filled with -1."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from tvmscript_tx.ir.dtype import FLOAT32, INT32, INT64
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.nn.activations import softmax
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.term import ONE, Index, Shape, Term, constant, exp, if_then_else, select, size

if TYPE_CHECKING:
    from tvmscript_tx.relax.op.arrays import Array


@operator("vision.multibox_transform_loc")
class DecodeBoxes(Entry):
    """Moves anchors by predicted offsets; gives boxes as (y1, x1, y2, x2), and thresholded scores."""

    clip: bool = False
    threshold: float = 0.0
    variances: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    keep_background: bool = True
    apply_softmax: bool = True

    def settle(self) -> None:
        if len(self.variances) != 4:
            raise self.wrong(f"`variances` must have 4 numbers, and has {len(self.variances)}")

    def infer(self, cls_pred: TensorInfo, loc_pred: TensorInfo, anchor: TensorInfo) -> Result:
        self.floats(cls_pred, "cls_pred")
        batch, classes, anchors = self.require_rank(cls_pred, 3, "cls_pred")
        self.require_shape(loc_pred, (batch, anchors * 4), "loc_pred")
        self.require_shape(anchor, (ONE, anchors, size(4)), "anchor")
        dtype = self.common_dtype(cls_pred, loc_pred, anchor)
        return [TensorInfo((batch, anchors, 4), dtype), TensorInfo((batch, classes, anchors), dtype)]

    def lower(self, emit: Emitter, cls_pred: Tensor, loc_pred: Tensor, anchor: Tensor) -> tuple[Tensor, ...]:
        def corner(at: Index) -> Term:
            batch, box, number = at
            axis = 1 - number % 2  # Anchors and offsets have x first.
            low, high = anchor[0, box, axis], anchor[0, box, axis + 2]
            shift, growth = (
                loc_pred[batch, box * 4 + axis + part]
                * select(axis.eq(0), constant(self.variances[part], low.dtype), self.variances[part + 1])
                for part in (0, 2)
            )
            centre, half = (low + high) * 0.5 + shift * (high - low), exp(growth) * (high - low) * 0.5
            value = select(number < 2, centre - half, centre + half)
            return value.clamp(0, 1) if self.clip else value

        def score(at: Index) -> Term:
            kept = scores[at] >= self.threshold
            return select(kept if self.keep_background else kept & (at[1] > 0), scores[at], 0)

        scores = softmax(emit, cls_pred, 1, cls_pred.dtype) if self.apply_softmax else cls_pred
        return emit.compute("boxes", self.out_shape, corner), emit.compute("scores", scores.shape, score)


def _check_columns(entry: Entry, data: TensorInfo, **columns: int) -> Shape:
    """The shape of a batch of boxes, whose rows must have each of `columns`."""
    shape = entry.require_rank(data, 3, "data")
    for name, column in columns.items():
        entry.require(shape[2] > column, f"`{name}` needs column {column}, and a box has ", shape[2])
    return shape


@operator("vision.get_valid_counts")
class ValidBoxes(Entry):
    """Moves the boxes that score high enough to the front; gives their count, them and their indices."""

    score_threshold: float = 0.0
    id_index: int = 0
    score_index: int = 1

    def settle(self) -> None:
        self.at_least(0, score_index=self.score_index)

    def infer(self, data: TensorInfo) -> Result:
        shape = _check_columns(self, data, id_index=self.id_index, score_index=self.score_index)
        return [TensorInfo(shape[:1], INT32), data.with_shape(shape), TensorInfo(shape[:2], INT32)]

    def lower(self, emit: Emitter, data: Tensor) -> tuple[Tensor, ...]:
        counts = emit.compute("valid_count", data.shape[:1], lambda at: constant(0, INT32))
        indices = emit.compute("valid_indices", data.shape[:2], lambda at: constant(-1, INT32))
        with emit.grid(indices.shape) as (batch, box):
            valid = data[batch, box, self.score_index] > self.score_threshold
            with emit.when(valid if self.id_index < 0 else valid & (data[batch, box, self.id_index] >= 0)):
                emit.assign(indices[batch, counts[batch]], box)
                emit.assign(counts[batch], counts[batch] + 1)
        boxes = emit.compute(
            "valid_boxes",
            data.shape,
            lambda at: if_then_else(indices[at[:2]] >= 0, data[at[0], indices[at[:2]], at[2]], -1),
        )
        return counts, boxes, indices


def _overlaps(box: Array, others: Array) -> Array:
    """The intersection over the union of one box with each of several. A box is two opposite corners."""
    import numpy

    corners, rest = numpy.sort(box.reshape(2, 2), 0), numpy.sort(others.reshape(-1, 2, 2), 1)
    shared = (numpy.minimum(corners[1], rest[:, 1]) - numpy.maximum(corners[0], rest[:, 0])).clip(0).prod(1)
    union = (corners[1] - corners[0]).prod() + (rest[:, 1] - rest[:, 0]).prod(1) - shared
    return numpy.where(union > 0, shared / numpy.where(union > 0, union, 1), 0)


def _survivors(
    boxes: Array, scores: Array, least: float, limit: int, rescore: Callable[[int, Array], Array]
) -> list[int]:
    """The boxes that are chosen, best first, while any scores above `least`.

    `rescore` gives, from a chosen box and its overlap with each, what every score is multiplied by; NaN drops
    a box. `scores` is updated in place.
    """
    import numpy

    chosen: list[int] = []
    alive = scores > least
    while alive.any() and len(chosen) != limit:
        best = int(numpy.flatnonzero(alive)[scores[alive].argmax()])
        chosen.append(best)
        alive[best] = False
        scores[alive] *= rescore(best, _overlaps(boxes[best], boxes))[alive]
        alive &= scores > least
    return chosen


@operator("vision.non_max_suppression")
class Suppression(Entry):
    """Keeps the best of overlapping boxes of a class; gives their indices and count, or the boxes."""

    max_output_size: int = -1
    iou_threshold: float = 0.5
    force_suppress: bool = False
    top_k: int = -1
    coord_start: int = 2
    score_index: int = 1
    id_index: int = 0
    return_indices: bool = True
    invalid_to_bottom: bool = False
    soft_nms_sigma: float = 0.0
    score_threshold: float = 0.0

    def settle(self) -> None:
        self.at_least(0, score_index=self.score_index, coord_start=self.coord_start)

    def infer(self, data: TensorInfo, valid_count: TensorInfo, indices: TensorInfo) -> Result:
        self.floats(data, "data")
        shape = _check_columns(
            self, data, id_index=self.id_index, score_index=self.score_index, coord_start=self.coord_start + 3
        )
        for name, operand, rank in ("valid_count", valid_count, 1), ("indices", indices, 2):
            self.integers(operand, name)
            self.require_shape(operand, shape[:rank], name)
        boxes, found = (
            data.with_shape(shape),
            [TensorInfo(shape[:2], INT32), TensorInfo((shape[0], 1), INT32)],
        )
        if not self.return_indices:
            return boxes
        return [boxes, *found] if self.soft_nms_sigma > 0 else found

    def evaluate(self, data: Array, valid_count: Array, indices: Array) -> Array | tuple[Array, ...]:
        import numpy

        boxes, found = numpy.full_like(data, -1), numpy.full(data.shape[:2], -1, "int32")
        counts, soft = numpy.zeros((len(data), 1), "int32"), self.soft_nms_sigma > 0
        for batch, count in enumerate(valid_count.clip(0).tolist()):
            order = numpy.argsort(-data[batch, :count, self.score_index], kind="stable")
            order = order[: self.top_k] if self.top_k > 0 else order
            rows = data[batch, order]
            chosen = self._choose(rows)
            boxes[batch, range(len(chosen)) if soft or self.invalid_to_bottom else chosen] = rows[chosen]
            found[batch, : len(chosen)], counts[batch] = indices[batch, order[chosen]], len(chosen)
        if not self.return_indices:
            return boxes
        return (boxes, found, counts) if soft else (found, counts)

    def _choose(self, rows: Array) -> list[int]:
        import numpy

        soft = self.soft_nms_sigma > 0

        def rescore(best: int, overlaps: Array) -> Array:
            if not self.force_suppress and self.id_index >= 0:
                overlaps = numpy.where(
                    rows[:, self.id_index] == rows[best, self.id_index], overlaps, numpy.nan
                )
            decay = numpy.exp(-0.5 * numpy.nan_to_num(overlaps) ** 2 / self.soft_nms_sigma) if soft else 1
            return numpy.where(overlaps >= self.iou_threshold, numpy.nan, decay)

        corners, limit = rows[:, self.coord_start : self.coord_start + 4], self.max_output_size or -1
        return _survivors(
            corners, rows[:, self.score_index], self.score_threshold if soft else 0, limit, rescore
        )


@operator("vision.all_class_non_max_suppression")
class SuppressionByClass(Entry):
    """Suppression within each class; in ONNX's form, rows of (batch, class, box) and their count."""

    output_format: Literal["onnx", "tensorflow"] = "onnx"

    def infer(
        self,
        boxes: TensorInfo,
        scores: TensorInfo,
        max_output_boxes_per_class: TensorInfo | Term,
        iou_threshold: TensorInfo | Term,
        score_threshold: TensorInfo | Term,
    ) -> Result:
        self.floats(scores, "scores")
        batch, classes, count = self.require_rank(scores, 3, "scores")
        self.require_shape(boxes, (batch, count, size(4)), "boxes")
        if self.output_format == "onnx":
            return [TensorInfo((batch * classes * count, 3), INT64), TensorInfo((1,), INT64)]
        rows = batch, classes * count
        return [TensorInfo((*rows, 2), INT64), TensorInfo(rows, FLOAT32), TensorInfo((batch,), INT64)]

    def evaluate(
        self, boxes: Array, scores: Array, limit: Array | int, overlap: Array | float, least: Array | float
    ) -> tuple[Array, ...]:
        import numpy

        most, threshold, floor_score = (numpy.asarray(each).item() for each in (limit, overlap, least))
        found = [
            (batch, kind, box)
            for batch, kind in numpy.ndindex(scores.shape[:2])
            for box in _survivors(
                boxes[batch],
                scores[batch, kind].copy(),
                floor_score,
                most,
                lambda _, overlaps: numpy.where(overlaps > threshold, numpy.nan, 1),
            )
        ]
        rows = numpy.array(found, "int64").reshape(-1, 3)
        if self.output_format == "onnx":
            padded = numpy.pad(rows, ((0, scores.size - len(rows)), (0, 0)), constant_values=-1)
            return padded, numpy.array([len(rows)], "int64")
        shape = len(scores), math.prod(scores.shape[1:])
        counts = numpy.bincount(rows[:, 0], minlength=len(scores)).astype("int64")
        pairs, chosen_scores = numpy.full((*shape, 2), -1, "int64"), numpy.zeros(shape, "float32")
        filled = numpy.arange(shape[1]) < counts[:, None]
        pairs[filled], chosen_scores[filled] = rows[:, 1:], scores[tuple(rows.T)]
        return pairs, chosen_scores, counts
