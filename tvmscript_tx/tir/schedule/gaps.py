"""Gives a value to the places that a buffer's new layout leaves without an element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import has_effect
from tvmscript_tx.analysis.queries import inner_statements, is_pure, is_statement, variables_in
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.indexing import (
    elements_of,
    spatial_axes,
    spatial_stage,
)


class Padding(NamedTuple):
    """Gives the padding of `new` its value, while all other code still uses `old`."""

    old: ir.Buffer
    new: ir.Buffer
    inverse: IndexMap
    is_padding: ir.Expr
    """A condition on the inverse's indices."""
    value: IndexMap

    def fill(self, body: ir.Stmt) -> ir.Stmt:
        parts = list(ir.statements(body))
        writers = [each for each in parts if any(s.buffer is self.old for s in ir.find(each, ir.BufferStore))]
        if not writers:
            return ir.sequence(self._stage("assumptions", self._assume), body)
        if widened := {each: new for each in writers if (new := self._widen(each))}:
            return ir.sequence(*(widened.get(each, each) for each in parts))
        stage = self._stage("padding", lambda at: ir.BufferStore(self.new, tuple(at), self._value_at(at)))
        block = next(ir.find(stage, ir.Block))
        loops = [axis.var if axis.value is None else axis.value for axis in block.axes]
        stage = ir.rewrite(stage, replacing={block: block.replace(predicate=self._is_padding_at(loops))})
        parts.insert(parts.index(writers[-1]) + 1, stage)
        return ir.sequence(*parts)

    def _stage(self, purpose: str, make_body: Callable[[list[ir.Var]], ir.Stmt]) -> ir.Stmt:
        name = f"buffer_{self.new.name}_{purpose}"
        return spatial_stage(name, self.new.shape, make_body, self.new, "axis", "v_axis")

    def _is_padding_at(self, indices: Sequence[ir.Expr]) -> ir.Expr:
        return ir.substitute(self.is_padding, dict(zip(self.inverse.initial, indices, strict=True)))

    def _value_at(self, indices: Sequence[ir.Expr]) -> ir.Expr:
        return build.cast(self.value.apply(indices)[0], self.new.dtype)

    def _assume(self, at: Sequence[ir.Expr]) -> ir.Stmt:
        holds = build.eq(build.load(self.new, *at), self._value_at(at))
        return ir.Evaluate(build.call(intrinsics.ASSUME, ir.Or(ir.Not(self._is_padding_at(at)), holds)))

    def _widen(self, stmt: ir.Stmt) -> ir.Stmt | None:
        """A nest that only computes each element in turn, made to go through the padding too."""
        counters = []
        for size in self.old.shape:
            is_plain = isinstance(stmt, ir.For) and stmt.kind is ir.ForKind.SERIAL and not stmt.annotations
            if (
                not isinstance(stmt, ir.For)
                or not is_plain
                or stmt.step is not None
                or build.constant(stmt.start) != 0
            ):
                return None
            if not structural_equal(stmt.stop, size):
                return None
            counters.append(stmt.var)
            stmt = stmt.body
        stores = list(ir.find(stmt, ir.BufferStore))
        element = [each for each in stores[0].indices if isinstance(each, ir.Var)]
        blocks = [each for each in ir.find(stmt, ir.Block) if each.axes]
        bound = {axis.var: axis.value for block in blocks for axis in block.axes}
        if [bound.get(each, each) for each in element] != counters or not self._only_stores(
            stmt, element, counters
        ):
            return None
        loops = [
            build.loop(var.replace(), size)
            for var, size in zip(self.inverse.initial, self.new.shape, strict=True)
        ]
        axes = spatial_axes(loops, "v_axis")
        at = [axis.var for axis in axes] if element != counters else [each.var for each in loops]
        values = {
            var: build.cast(value, var.dtype)
            for var, value in zip(element, self.inverse.apply(at), strict=True)
        }

        def store(old: ir.BufferStore) -> ir.Stmt:
            value = ir.Conditional(self._is_padding_at(at), self._value_at(at), old.value)
            return ir.BufferStore(self.new, tuple(at), value, span=old.span)

        def rebind(block: ir.Block) -> ir.Stmt:
            kept = [
                (axes if axis.var is element[0] else () if axis.var in values else (axis,))
                for axis in block.axes
            ]
            return block.replace(axes=[axis for group in kept for axis in group])

        own = {
            each: build.load(self.new, *at)
            for each in ir.find(stmt, ir.BufferLoad)
            if each.buffer is self.old
        }
        stmt = ir.rewrite(stmt, {ir.Block: rebind}, enter=is_statement)
        if element != counters and not variables_in(stmt).isdisjoint(counters):
            return None
        return nest(loops, ir.rewrite(stmt, {ir.BufferStore: store}, replacing={**values, **own}))

    def _only_stores(self, body: ir.Stmt, element: list[ir.Var], counters: list[ir.Var]) -> bool:
        """Whether `body` does nothing but compute the one `element`, in ways that do not depend on which."""
        varying = {*element, *counters}
        for each in inner_statements(body):
            if isinstance(each, ir.For):
                header = each.replace(body=ir.sequence())
                is_harmless = is_pure(header) and varying.isdisjoint(variables_in(header))
            elif isinstance(each, ir.Block):
                own = [axis for axis in each.axes if axis.var in element]
                others = [axis for axis in each.axes if axis not in own]
                is_harmless = (
                    not (each.predicate is not None or each.alloc_buffers or each.match_buffers)
                    and len(own) in (0, len(element))
                    and all(axis.kind is ir.AxisKind.SPATIAL for axis in own)
                    and all(varying.isdisjoint(variables_in(axis)) for axis in others)
                )
            else:
                is_store = (
                    isinstance(each, ir.BufferStore) and each.buffer is self.old and each.predicate is None
                )
                is_harmless = is_store or isinstance(each, ir.Seq)
            if not is_harmless:
                return False
        return not has_effect(body) and all(
            structural_equal(each.indices, element) for each in elements_of(body, self.old)
        )
