"""Runs a lowering of the operator library as one operation of a `te` graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.build import constant
from tvmscript_tx.ir.expr import Cast, Expr, Var
from tvmscript_tx.ir.stmt import Block, DeclBuffer, sequence
from tvmscript_tx.ir.traversal import rewrite, substitute
from tvmscript_tx.tir.te import tensor as graph
from tvmscript_tx.tir.te.emitter import Emitter, Tensor
from tvmscript_tx.tir.te.prim_func import complete_block
from tvmscript_tx.tir.te.term import ZERO, Index, Like, Term, flat_index, is_equal, product, size


class KernelEmitter(Emitter):
    """Writes stages for people to schedule: `name_stage` names them, and no buffer is a view of another."""

    def __init__(self, name_stage: Callable[[str], str]) -> None:
        super().__init__()
        self._name_stage = name_stage

    def _unique(self, name: str) -> str:
        return self._name_stage(name)  # `create_prim_func` numbers the blocks of the whole function.

    def compute(self, name: str, shape: Sequence[Like], element: Callable[[Index], Term]) -> Tensor:
        def aligned(at: Index) -> Term:
            return Term(rewrite(element(at).expr, {BufferLoad: partial(_index_unit_axes, at, shape)}))

        return super().compute(name, shape, aligned)

    def view(self, tensor: Tensor, shape: Sequence[Term]) -> Tensor:
        is_same = len(shape) == tensor.ndim and all(map(is_equal, shape, tensor.shape))
        if is_same or not isinstance(tensor.source, Buffer):
            return super().view(tensor, shape)
        return self.compute("view", shape, lambda at: tensor[_locate(at, shape, tensor.shape)])

    def to_operation(self, inputs: Sequence[graph.Tensor], results: Sequence[Tensor]) -> graph.ExternOp:
        """All that has been emitted, with an output for each of `results`."""
        outputs: dict[Buffer, graph.Tensor] = {}
        for result in results:
            if result.source not in self._temporaries:
                result = self.copy("view", result)
            del self._temporaries[result.buffer]
            sizes = map(_strip_widening, result.buffer.shape)
            outputs[result.buffer] = graph.Tensor(result.buffer.name, sizes, result.dtype)
        tables = [DeclBuffer(BufferData(owner), view) for view, owner in self._views.items()]
        body = rewrite(
            sequence(*self.checks, *self._constants, *tables, *self._body), {Block: complete_block}
        )
        body = substitute(body, {buffer: tensor.buffer for buffer, tensor in outputs.items()})
        tensors = list(outputs.values())
        return graph.ExternOp(tensors[0].name, inputs, tensors, body, list(self._temporaries))


def _index_unit_axes(at: Index, shape: Sequence[Like], load: BufferLoad) -> BufferLoad:
    """An element-wise stage indexes an axis of length 1 by its variable, so that it is seen to be one."""
    skipped = len(at) - len(load.indices)
    if skipped < 0:
        return load
    own = tuple(index.expr for index in at[skipped:])
    is_elementwise = all(
        index is var or (constant(index) == 0 and size(extent).value == 1)
        for index, var, extent in zip(load.indices, own, shape[skipped:], strict=True)
    )
    return load.replace(indices=own) if is_elementwise else load


def _strip_widening(extent: Expr) -> Expr:
    """The library counts in int64, and a program knows its size by the variable that it declared."""
    return (
        extent.value
        if isinstance(extent, Cast) and isinstance(extent.value, Var) and extent.value.dtype == "int32"
        else extent
    )


def _locate(at: Index, shape: Sequence[Term], source: Sequence[Term]) -> list[Term]:
    """Where in `source` the element is that has the same row-major position as `at` in `shape`."""
    kept = [(index, extent) for index, extent in zip(at, shape, strict=True) if extent.value != 1]
    long = [extent for extent in source if extent.value != 1]
    if len(kept) == len(long) and all(map(is_equal, long, (extent for _, extent in kept))):
        indices = (index for index, _ in kept)
        return [ZERO if extent.value == 1 else next(indices) for extent in source]
    if any(extent.value == 0 for extent in source):
        return [ZERO] * len(source)
    position, found = flat_index([index for index, _ in kept], [extent for _, extent in kept]), []
    for axis, extent in enumerate(source):
        before, after = product(source[:axis]), product(source[axis + 1 :])
        index = position if before.value == 1 else position % (extent * after)
        found.append(ZERO if extent.value == 1 else index // after)
    return found
