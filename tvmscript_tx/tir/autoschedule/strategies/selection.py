"""Picks the strategy for one stage."""

from __future__ import annotations

from collections.abc import Iterator

from tvmscript_tx.ir import build
from tvmscript_tx.ir.buffer import Buffer, BufferLoad
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.stmt import AllocBuffer, Stmt, sequence
from tvmscript_tx.ir.traversal import find, substitute, with_fresh_definitions
from tvmscript_tx.tir.autoschedule.context import Context
from tvmscript_tx.tir.autoschedule.decoding import skip_exact_roundings
from tvmscript_tx.tir.autoschedule.layout import merge_axes, reorder_reduce_axes, split_divided_axes
from tvmscript_tx.tir.autoschedule.matching import is_contraction, match_contraction
from tvmscript_tx.tir.autoschedule.precomputation import precompute
from tvmscript_tx.tir.autoschedule.report import Strategy
from tvmscript_tx.tir.autoschedule.stage import Axis, Stage, axes_used_by, count
from tvmscript_tx.tir.autoschedule.strategies.byte_products.emission import schedule_byte_product
from tvmscript_tx.tir.autoschedule.strategies.byte_products.matching import match_byte_product
from tvmscript_tx.tir.autoschedule.strategies.byte_products.planning import plan_byte_product
from tvmscript_tx.tir.autoschedule.strategies.contractions import schedule_contraction
from tvmscript_tx.tir.autoschedule.strategies.direct_convolutions import (
    match_direct_convolution,
    schedule_direct_convolution,
)
from tvmscript_tx.tir.autoschedule.strategies.dot_products import group_terms_into_words
from tvmscript_tx.tir.autoschedule.strategies.elementwise import schedule_elementwise
from tvmscript_tx.tir.autoschedule.strategies.prefetching import is_large
from tvmscript_tx.tir.autoschedule.strategies.reductions import (
    FEW_RESULTS,
    prepare_reduction,
    rfactor,
    schedule_reduction,
)
from tvmscript_tx.tir.autoschedule.strategies.stencils import match_stencil, schedule_stencil
from tvmscript_tx.tir.autoschedule.strategies.symmetry import find_mirror
from tvmscript_tx.tir.autoschedule.strategies.thin_products import schedule_thin_product
from tvmscript_tx.tir.autoschedule.strategies.thin_tiling import (
    MOST_ROWS,
    ThinProduct,
    ThinTiling,
    choose_thin_tiling,
    match_thin_product,
)
from tvmscript_tx.tir.autoschedule.strategies.tiling import Tiling, can_prepack, choose_tiling
from tvmscript_tx.tir.autoschedule.strategies.weight_products import schedule_weight_product, tile_one_row
from tvmscript_tx.tir.autoschedule.strategies.winograd.emission import schedule_winograd
from tvmscript_tx.tir.autoschedule.strategies.winograd.matching import match_convolution
from tvmscript_tx.tir.autoschedule.strategies.winograd.planning import plan_convolution

_FEW_ROWS = 8  # Up to so many, a matrix is read in place where their number is symbolic.
_TYPICAL_FEW_ROWS = 4
_MOST_TILES = 2
_REREAD_ROWS = 2  # Reading a matrix so many times costs less than packing it.
_REREAD_RESULTS = 32  # So few would leave most of a register tile, and of its packed panels, empty.
_LARGEST_COPY = 16 << 20  # Bytes.


def schedule_stage(stage: Stage, context: Context) -> Stmt:
    """The loops of a flat stage. What was done is reported."""
    stage = stage.map_operands(skip_exact_roundings)
    if stage.reduction is None:
        nest, how = schedule_elementwise(stage, context)
        context.remark(stage, Strategy.ELEMENTWISE, how)
        return nest
    if (convolution := match_convolution(stage, context)) and (
        plan := plan_convolution(convolution, context.target)
    ):
        nest, how = schedule_winograd(convolution, plan, context)
        context.remark(stage, Strategy.CONTRACTION, how)
        return nest
    if direct := match_direct_convolution(stage, context):
        nest, how = schedule_direct_convolution(direct, context)
        context.remark(stage, Strategy.CONTRACTION, how)
        return nest
    if stencil := match_stencil(stage, context):
        nest, how = schedule_stencil(stencil, context)
        context.remark(stage, Strategy.REDUCTION, how)
        return nest
    skips_empty, terms = stage.reduction.skips_empty, stage.reduction.axes
    nest, strategy, details = _schedule_sum(stage, context)
    if skips_empty:
        nest = build.when(build.all_of(build.gt(axis.extent, 0) for axis in terms), nest)
    context.remark(stage, strategy, *details)
    return nest


def _schedule_sum(stage: Stage, context: Context) -> tuple[Stmt, Strategy, list[str]]:
    of_bytes = match_byte_product(stage, context)
    byte_plan = of_bytes and plan_byte_product(of_bytes, context)
    if of_bytes and byte_plan and of_bytes.has_weights:
        nest, how = schedule_byte_product(of_bytes, byte_plan, context)
        return nest, Strategy.CONTRACTION, [how]
    product = match_thin_product(stage, context.facts)
    has_rows = is_contraction(stage) or (product is not None and product.rows.size != 1)
    words = group_terms_into_words(stage, context) if has_rows else None
    notes = ["its terms taken by dot-product instructions"] if words else []
    if words:
        product = product and match_thin_product(words, context.facts)
    packed = min(_tilings(words or stage, context), key=lambda each: each[1].cycles, default=None)
    ahead = packed or (product and tile_one_row(product, context))
    if ahead and ahead[1].is_prepacked:
        nest, how = _emit_contraction(*ahead, context)
        return nest, Strategy.CONTRACTION, [how, *notes]
    if product and (thin := _choose_thin(product, packed and packed[1], context)):
        nest, how = schedule_thin_product(thin, context)
        return nest, Strategy.CONTRACTION, [how, *notes]
    if packed is None:
        (nest, details), strategy = _emit_reduction(stage, context), Strategy.REDUCTION
    elif of_bytes and byte_plan:
        nest, how = schedule_byte_product(of_bytes, byte_plan, context)
        strategy, details = Strategy.CONTRACTION, [how]
    else:
        nest, how = _emit_contraction(*packed, context)
        strategy, details = Strategy.CONTRACTION, [how, *notes]
    if product and product.rows.size is None and (versions := _add_thin_versions(nest, product, context)):
        return versions, strategy, [*details, f"with up to {_FEW_ROWS} rows, nothing is packed"]
    if few := _rows_that_may_be_few(stage, context):
        short = stage.map_axes(lambda axes: (a._replace(estimate=1) if a in few else a for a in axes))
        in_place = with_fresh_definitions(_emit_reduction(short, context)[0])
        reuses_little = build.le(count(few), _REREAD_ROWS), build.le(count(stage.axes), _REREAD_RESULTS)
        nest = build.when(build.any_of(reuses_little), in_place, nest)
        details.append(f"with up to {_REREAD_ROWS} rows or {_REREAD_RESULTS} results, nothing is packed")
    return nest, strategy, details


def _rows_that_may_be_few(stage: Stage, context: Context) -> tuple[Axis, ...]:
    """In a product of any number of rows with a large matrix, the axes of those rows."""
    sides = match_contraction(stage)
    if sides is None:
        return ()
    rows, matrix = sides[::-1] if stage.axes[-1] in sides[0].axes else sides
    is_costly = any(is_large(load.buffer, context) for load in find(matrix.value, BufferLoad))
    return rows.axes if is_costly and all(axis.size is None for axis in rows.axes) else ()


def _choose_thin(product: ThinProduct, packed: Tiling | None, context: Context) -> ThinTiling | None:
    """For a static number of rows. One row and a plain matrix are a reduction like any other."""
    rows = product.rows.size
    if not rows or rows > MOST_ROWS or (rows == 1 and not product.is_encoded):
        return None
    thin = choose_thin_tiling(product, context)
    if thin is None or packed is None:
        return thin
    # Each further tile of rows reads the matrix again, and from packed panels that is faster.
    return thin if rows <= _MOST_TILES * thin.height and thin.cycles < packed.cycles else None


def _add_thin_versions(nest: Stmt, product: ThinProduct, context: Context) -> Stmt | None:
    """For any number of rows and a large matrix: `nest`, unless a call has one row or a few."""
    if not is_large(product.matrix.buffer, context) and not product.is_encoded:
        return None
    for most, typical in (_FEW_ROWS, _TYPICAL_FEW_ROWS), (1, 1):
        tiling = choose_thin_tiling(product.with_rows(typical), context)
        if tiling is None:
            return None
        version = schedule_thin_product(tiling._replace(product=product.with_rows(most)), context)[0]
        nest = build.when(build.le(product.rows.extent, most), with_fresh_definitions(version), nest)
    return nest


def _emit_reduction(stage: Stage, context: Context) -> tuple[Stmt, list[str]]:
    stage = prepare_reduction(stage, context)
    if context.may_fork and (split := rfactor(stage, context)):
        accumulators, parts, joined = split
        nest, how = schedule_reduction(parts, context)
        join = with_fresh_definitions(schedule_reduction(joined, context)[0])
        nest, results = sequence(AllocBuffer(accumulators), nest, join), count(stage.axes)
        if build.constant(results) is None:
            whole = with_fresh_definitions(schedule_reduction(stage, context)[0])
            nest = build.when(build.le(results, FEW_RESULTS), nest, whole)
        return nest, ["split into partial results", how]
    nest, how = schedule_reduction(stage, context)
    return nest, [how]


def _emit_contraction(stage: Stage, tiling: Tiling, context: Context) -> tuple[Stmt, str]:
    ahead = sequence()
    tiling = tiling._replace(mirror=find_mirror(stage, tiling, context))
    operand = element = tiling.rows.value
    if tiling.packs_rows and can_prepack(operand, stage, context):
        element = precompute(f"{stage.name}_rows", axes_used_by(stage.all_axes, operand), operand, context)
    elif tiling.packs_rows and _is_small(operand, stage):  # Otherwise each task packs its own rows.
        buffer, producer, element = _pack_operand(stage, operand)
        fill = with_fresh_definitions(schedule_elementwise(producer, context)[0])
        ahead = sequence(AllocBuffer(buffer), build.when(build.gt(count(stage.axes), 0), fill))
    if element is not operand:
        stage = stage.map_operands(lambda each: substitute(each, {operand: element}))
        tiling = tiling._replace(rows=tiling.rows._replace(value=element), packs_rows=False)
    schedule = schedule_weight_product if tiling.is_prepacked else schedule_contraction
    nest, how = schedule(stage, tiling, context)
    return sequence(ahead, nest), how


def _tilings(stage: Stage, context: Context) -> Iterator[tuple[Stage, Tiling]]:
    """The best tiling with each operand as the row operand, and the stage with its axes arranged for it."""
    stage = split_divided_axes(stage, context.facts)
    sides, reduction = match_contraction(stage), stage.reduction
    if sides is None or reduction is None:
        return
    arranged: dict[tuple[Axis, ...], Stage] = {}
    for at, rows in enumerate(sides):
        # The row operand is read in place, so the terms follow its layout.
        is_free = not reduction.ordered and len(reduction.axes) > 1
        ordered = reorder_reduce_axes(stage, rows.value, context.facts) if is_free else stage
        if ordered.all_axes not in arranged:
            arranged[ordered.all_axes] = merge_axes(ordered, context.facts)
        candidate = arranged[ordered.all_axes]
        if found := match_contraction(candidate):
            yield candidate, choose_tiling(candidate, found[at], found[1 - at], context)


def _is_small(operand: Expr, stage: Stage) -> bool:
    size = build.constant(count(axes_used_by(stage.all_axes, operand)))
    return size is not None and size * operand.dtype.bytes <= _LARGEST_COPY


def _pack_operand(stage: Stage, operand: Expr) -> tuple[Buffer, Stage, Expr]:
    """A buffer of `operand` at every point, the stage that fills it, and the load that stands for it."""
    axes = axes_used_by(stage.all_axes, operand)
    buffer = build.new_buffer(f"{stage.name}_rows", [axis.extent for axis in axes], operand.dtype)
    element = build.load(buffer, *(axis.var for axis in axes))
    return buffer, Stage(buffer.name, axes, element, operand, span=stage.span), element
