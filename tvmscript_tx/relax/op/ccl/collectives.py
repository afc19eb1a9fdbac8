"""Communication between workers. These operators have types, and do not run in one process."""

from __future__ import annotations

from typing import Literal

from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, TensorInfo
from tvmscript_tx.relax.op.table import operator
from tvmscript_tx.tir.te.term import replace_at


@operator("ccl.allreduce")
class AllReduce(Entry):
    """Combines the tensors of all workers, element by element."""

    op_type: Literal["sum", "prod", "min", "max", "avg"] = "sum"
    in_group: bool = True

    def infer(self, x: TensorInfo) -> Result:
        return x


@operator("ccl.allgather")
class AllGather(Entry):
    """Joins the tensors of all workers along the first axis."""

    num_workers: int
    in_group: bool = True

    def settle(self) -> None:
        self.at_least(1, num_workers=self.num_workers)

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim < 0:
            return x.with_shape(None)
        axis = self.axis_of(0, x.ndim)
        return x.with_shape(replace_at(x.shape, axis, x.shape[axis] * self.num_workers))


@operator("ccl.broadcast_from_worker0")
class BroadcastFromFirst(Entry):
    """Gives every worker the first one's tensor."""

    def infer(self, x: TensorInfo) -> Result:
        return x


@operator("ccl.scatter_from_worker0")
class ScatterFromFirst(Entry):
    """Gives every worker an equal part of the first one's tensor."""

    num_workers: int
    axis: int = 0

    def settle(self) -> None:
        self.at_least(1, num_workers=self.num_workers)

    def infer(self, x: TensorInfo) -> Result:
        if x.ndim < 0:
            return x.with_shape(None)
        axis = self.axis_of(self.axis, x.ndim)
        extent = x.shape[axis]
        self.require(
            (extent % self.num_workers).eq(0),
            "an axis of length ",
            extent,
            f" has no {self.num_workers} equal parts",
        )
        return x.with_shape(replace_at(x.shape, axis, extent // self.num_workers))
