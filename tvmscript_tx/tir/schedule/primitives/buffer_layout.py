"""The step that moves the elements of a buffer to other indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import whole_box
from tvmscript_tx.analysis.arithmetic import Facts, has_effect
from tvmscript_tx.analysis.index_maps import MappedShape
from tvmscript_tx.analysis.queries import inner_statements, is_pure, is_statement, variables_in
from tvmscript_tx.analysis.regions import accessed_regions
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.index_map import IndexMap
from tvmscript_tx.tir.schedule.boxes import nest
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, cursors_in
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.indexing import (
    Element,
    elements_of,
    rewrite_accesses,
    simplify_index,
    spatial_axes,
    spatial_stage,
)
from tvmscript_tx.tir.schedule.instruction import Arguments, instruction
from tvmscript_tx.tir.schedule.operands import (
    Side,
    buffer_at,
    check_operands,
    find_allocation,
    find_side,
    read_index_map,
)
from tvmscript_tx.tir.schedule.primitives.storage import with_separators


def _normalize(arguments: dict[str, Any]) -> Arguments:
    side = find_side(arguments["block"], arguments["buffer"])
    buffer = buffer_at(arguments["block"], side)
    index_map, given = read_index_map(arguments["index_map"], buffer.shape), arguments["pad_value"]
    if given is None:
        return {"buffer": list(side), "index_map": index_map}

    function = given if callable(given) or isinstance(given, IndexMap) else lambda *indices: given
    pad_value = read_index_map(function, index_map.final)
    if isinstance(given, int | float) and isinstance(given, float) == buffer.dtype.is_float:
        pad_value = pad_value.replace(final=(build.const(given, buffer.dtype),))
    return {"buffer": list(side), "index_map": index_map, "pad_value": pad_value}


@instruction("TransformLayout", "block", "index_map", normalize=_normalize)
def transform_layout(
    block: BlockCursor,
    buffer: Side,
    index_map: IndexMap,
    pad_value: IndexMap | None = None,
    *,
    assume_injective_transform: bool = False,
) -> Edit:
    """Keep the element `i` of a buffer at `index_map(*i)`. Callers must pass a parameter in its new layout.

    Places that get no element hold `pad_value`: a number, or a function of the new indices.
    `assume_injective_transform` allows such places without a value, and is the caller's word for a map that
    cannot be checked.
    """
    old = buffer_at(block, buffer)
    home = _find_home(block, old)
    check_operands(index_map, block, home)
    elements_of(home.stmt, old)
    try:
        mapped = MappedShape(index_map, old.shape, home.facts)
    except ValueError as error:
        raise ScheduleError(f"`{old.name}` cannot take this layout: {error}", block.stmt) from None
    is_injective = mapped.keeps_apart()
    if not is_injective and not (is_injective is None and assume_injective_transform):
        verb = "may put" if is_injective is None else "puts"
        raise ScheduleError(f"the map {verb} two elements of `{old.name}` in one place", block.stmt)
    new = old.replace(ty=old.ty.replace(shape=mapped.shape))
    new = with_separators(new, index_map.separators)
    root = home.stmt
    if pad_value is not None:
        _check_pad_value(pad_value, new, block, home)
    if mapped.has_padding() and pad_value is not None:
        if (inverse := mapped.invert()) is None:
            raise ScheduleError(
                f"the map has no inverse by which to find the padding of `{old.name}`", block.stmt
            )
        root = root.replace(body=_Padding(old, new, *inverse, pad_value).fill(root.body))
    elif mapped.has_padding() and not assume_injective_transform:
        raise ScheduleError(f"the map leaves padding in `{old.name}`; give a `pad_value` for it", block.stmt)
    root = _move_elements(root, old, new, index_map, home.facts)
    function = home.replace(root.replace(alloc_buffers=_swap(root.alloc_buffers, old, new)))
    return Edit(function.replace(params=_swap(function.params, old, new)))


def _swap(items: Sequence[ir.Var], old: ir.Buffer, new: ir.Buffer) -> list[ir.Var]:
    return [new if each is old else each for each in items]


def _find_home(block: BlockCursor, buffer: ir.Buffer) -> BlockCursor:
    """The block that holds every use of `buffer`."""
    if buffer.ty.strides or buffer.ty.layout is not None:
        raise ScheduleError(f"`{buffer.name}` has strides or a layout of its own", buffer)
    home = find_allocation(block, buffer)
    if home is None and buffer in block.function.params:
        home = next((each for each in cursors_in(block.function) if isinstance(each, BlockCursor)), None)
        home = home if home and home.stmt is block.function.body else None
    if home is None:
        raise ScheduleError(f"`{buffer.name}` is neither a parameter nor allocated by a block", block.stmt)
    return home


def _check_pad_value(pad_value: IndexMap, buffer: ir.Buffer, block: BlockCursor, home: BlockCursor) -> None:
    if len(pad_value.initial) != len(buffer.shape) or len(pad_value.final) != 1:
        raise ScheduleError(
            f"`pad_value` must take {len(buffer.shape)} indices and give one value", block.stmt
        )
    if (dtype := pad_value.final[0].dtype) != buffer.dtype:
        raise ScheduleError(f"`pad_value` is of {dtype}, and `{buffer.name}` of {buffer.dtype}", block.stmt)
    check_operands(pad_value, block, home)


def _move_elements(
    root: ir.Block, old: ir.Buffer, new: ir.Buffer, index_map: IndexMap, facts: Facts
) -> ir.Block:
    def move(access: Element | ir.BufferRegion, facts: Facts) -> ir.Node:
        if access.buffer is not old or isinstance(access, ir.BufferRegion):
            return access
        return access.replace(
            buffer=new, indices=[simplify_index(each, facts) for each in index_map.apply(access.indices)]
        )

    def declare(block: ir.Block) -> ir.Block:
        if not any(each.buffer is old for each in (*block.reads, *block.writes)):
            return block
        reads, writes = accessed_regions(block)
        whole = ir.BufferRegion(new, whole_box(new))

        def renew(declared: Sequence[ir.BufferRegion], *found: ir.BufferRegion) -> list[ir.BufferRegion]:
            region = next(each for each in (*found, whole) if each.buffer is new)
            return list(dict.fromkeys(region if each.buffer is old else each for each in declared))

        return block.replace(reads=renew(block.reads, *reads, *writes), writes=renew(block.writes, *writes))

    return ir.rewrite(rewrite_accesses(root, facts, move), {ir.Block: declare}, enter=is_statement)


class _Padding(NamedTuple):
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
        loops = [axis.value or axis.var for axis in block.axes]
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
            if not isinstance(stmt, ir.For) or not is_plain or stmt.step or build.constant(stmt.start) != 0:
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
                    not (each.predicate or each.alloc_buffers or each.match_buffers)
                    and len(own) in (0, len(element))
                    and all(axis.kind is ir.AxisKind.SPATIAL for axis in own)
                    and all(varying.isdisjoint(variables_in(axis)) for axis in others)
                )
            else:
                is_store = isinstance(each, ir.BufferStore) and each.buffer is self.old and not each.predicate
                is_harmless = is_store or isinstance(each, ir.Seq)
            if not is_harmless:
                return False
        return not has_effect(body) and all(
            structural_equal(each.indices, element) for each in elements_of(body, self.old)
        )
