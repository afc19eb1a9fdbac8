"""A buffer as scripts see it."""

from __future__ import annotations

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.indexing import Slice
from tvmscript_tx.dialects.tir.values import RegionValue, Value, subscript_of
from tvmscript_tx.ir.buffer import Buffer
from tvmscript_tx.ir.expr import Expr


class BufferValue(Value):
    __slots__ = ()
    node: Buffer

    def as_operand(self) -> Expr:
        name, rank = self.node.name, len(self.node.shape)
        advice = f"read an element, as in `{name}[{', '.join('0' * rank) or '()'}]`"
        raise Mistake("type-mismatch", f"`{name}` is a buffer, where a number is needed", advice)

    def __getitem__(self, key: object) -> Value:
        """An element or a vector; with a slice of step one, or with too few indices, a region."""
        subscript = subscript_of(key)
        steps = [each.step for each in subscript if isinstance(each, Slice)]
        if len(subscript) < len(self.node.ty.shape) or (steps and all(step in (None, 1) for step in steps)):
            return RegionValue(self.node, subscript)
        return Value(indexing.load(self.node, subscript))

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(map(Value, self.node.shape))
