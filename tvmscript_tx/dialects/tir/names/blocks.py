"""Blocks, and what they declare."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_attributes, as_items, as_range, as_region, as_test, as_text
from tvmscript_tx.dialects.tir.block_frames import BlockFrame, InitFrame, enclosing_block
from tvmscript_tx.dialects.tir.frames import ForFrame
from tvmscript_tx.dialects.tir.generations import ACTIVE
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.values import Value, as_dtype, describe, operand, unwrap
from tvmscript_tx.ir import build, operations, promotion
from tvmscript_tx.ir.expr import Expr, Range, Var
from tvmscript_tx.ir.stmt import AxisKind, BlockAxis


@register_name("sblock", "block")
def block(name: object = "", no_realize: bool = False) -> BlockFrame:
    """One instance of a computation. With `no_realize` it binds no axes and has no `T.where`."""
    return BlockFrame(as_text(name, "a block's name"), realized=not no_realize)


@register_name("init")
def init() -> InitFrame:
    """The statements that start a block's reduction."""
    return InitFrame()


def _realize_block(what: str) -> BlockFrame:
    frame = enclosing_block(what)
    if not frame.realized:
        raise Mistake("misplaced", f"`{what}` is not allowed in a block with `no_realize=True`")
    return frame


@register_name("where")
def where(predicate: object) -> None:
    """Run the block only where `predicate` holds."""
    frame = _realize_block("T.where")
    if frame.predicate is not None:
        raise Mistake("duplicate", "this block already has a `T.where`", "join the conditions with `and`")
    frame.predicate = as_test(operations.condition(operand(predicate), "`T.where`"), "`T.where`")


def _region_declaration(name: str) -> None:
    def declare(*regions: object) -> None:
        frame = enclosing_block(f"T.{name}", directly=not ACTIVE.get().regions_in_branches)
        if name in frame.regions:
            raise Mistake("duplicate", f"this block already has a `T.{name}`", "list all the regions in one")
        frame.regions[name] = tuple(
            [as_region(each, f"`T.{name}`") for item in regions for each in as_items(item)]
        )

    doc = f"Declare the regions that the block {name}, which are otherwise inferred."
    register_name(name)(set_title(declare, name, doc))


_region_declaration("reads")
_region_declaration("writes")


@register_name("sblock_attr", "block_attr")
def block_attr(attrs: object) -> None:
    """Annotate the block. A second call adds keys, also to dicts under one key."""
    frame = enclosing_block("T.sblock_attr", directly=False)
    frame.annotations = _merge(frame.annotations, as_attributes(attrs, "`T.sblock_attr`"))


def _merge(old: Mapping[str, object], new: Mapping[str, object]) -> dict[str, object]:
    merged = dict(old)
    for key, value in new.items():
        known = merged.setdefault(key, value)
        if known is not value and isinstance(known, dict) and isinstance(value, dict):
            merged[key] = _merge(known, value)
        elif known != value:
            raise Mistake("duplicate", f"the block's annotation `{key}` already has another value")
    return merged


def _add_axis(kind: AxisKind, start: Expr, stop: Expr, value: Expr, dtype: object) -> Value:
    frame = _realize_block("T.axis")
    common = promotion.common_dtype(stop.dtype, value.dtype)
    if dtype is not None:
        common = promotion.common_dtype(
            common, indexing.integer(build.const(0, as_dtype(dtype)), "an axis").dtype
        )
    start, stop, value = (promotion.convert(each, common) for each in (start, stop, value))
    var = build.variable("", common)
    frame.axes.append(BlockAxis(kind, Range(start, stop), value, var, span=current_span()))
    return Value(var)


def _axis_of_kind(kind: AxisKind) -> Callable[..., Value]:
    def declare(dom: object, binding: object, dtype: object = None) -> Value:
        value = indexing.scalar_integer(operand(binding), "the value of an axis")
        return _add_axis(kind, *as_range(dom, "the domain of an axis"), value, dtype)

    set_title(
        declare,
        f"axis.{kind.value}",
        f"A {kind.value} axis of the block, which ranges over `dom` and is now at `binding`.",
    )
    return registry.register_scope_var_query_or_decl(declare)


_KINDS = {"S": AxisKind.SPATIAL, "R": AxisKind.REDUCE}


@registry.register_scope_var_query_or_decl
def remap(kinds: object, bindings: object, dtype: object = None) -> Value | list[Value]:
    """An axis for each loop variable in `bindings`: spatial for an "S" in `kinds`, and reduce for an "R"."""
    letters, items = as_text(kinds, "`kinds`"), as_items(bindings)
    if len(letters) != len(items):
        message = f"`T.axis.remap` is given {len(letters)} kind(s) for {len(items)} loop variable(s)"
        raise Mistake("wrong-count", message, 'write an "S" or an "R" for each')
    frames = IRBuilder.current().frames
    loops = {var: loop for frame in frames if isinstance(frame, ForFrame) for var, loop in frame.vars.items()}
    axes = []
    for letter, item in zip(letters, items, strict=True):
        if letter not in _KINDS:
            raise Mistake(
                "wrong-arguments",
                f"{letter!r} is not a kind of axis",
                'write "S" for spatial or "R" for reduce',
            )
        if not isinstance(var := unwrap(item), Var) or var not in loops:
            message = f"`T.axis.remap` takes the variables of loops, not {describe(item)}"
            raise Mistake("wrong-arguments", message, "write `T.axis.spatial(extent, value)`")
        axes.append(_add_axis(_KINDS[letter], loops[var].start, loops[var].stop, var, dtype))
    return axes[0] if len(axes) == 1 else axes


_AXES = {kind.value: _axis_of_kind(kind) for kind in AxisKind}
register_name("axis")(SimpleNamespace(**_AXES, S=_AXES["spatial"], R=_AXES["reduce"], remap=remap))
