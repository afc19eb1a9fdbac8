"""Classifies each kernel by how its results read its operands."""

from __future__ import annotations

from collections.abc import Sequence

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ARGUMENT, ESCAPE, WRITE, collect_accesses
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.relax_operator import OpPattern
from tvmscript_tx.ir.traversal import find, walk
from tvmscript_tx.passes import Pass, PassContext, function_pass_for


def AnnotateTIROpPattern() -> Pass:
    """Gives each TensorIR function that has none the attribute `op_pattern`, which `FuseOps` reads."""

    def transform(function: ir.PrimFunc, module: ir.IRModule, context: PassContext) -> ir.PrimFunc:
        if "op_pattern" in function.attrs:
            return function
        return function.with_attr("op_pattern", int(classify_kernel(function)))

    return function_pass_for(ir.PrimFunc)(transform, name="AnnotateTIROpPattern")


def classify_kernel(function: ir.PrimFunc) -> OpPattern:
    """The least regular pattern among the function's innermost blocks."""
    accesses = collect_accesses(function.body, once=True)
    stages = [block for block in find(function.body, ir.Block) if not any(find(block.body, ir.Block))]
    staged = {store for block in stages for store in find(block, ir.BufferStore)}
    is_opaque = any(
        each.kind in (ESCAPE, ARGUMENT) or (isinstance(each.node, ir.BufferStore) and each.node not in staged)
        for each in accesses
    )
    if is_opaque or not stages:
        return OpPattern.OPAQUE
    results = {each.node for each in accesses if each.kind is WRITE and each.storage in function.params}
    pattern = OpPattern.ELEMWISE
    for block in stages:
        own = _classify_block(block)
        gives_result = any(node in results for node in walk(block.body))
        if pattern is OpPattern.COMM_REDUCE and own <= OpPattern.INJECTIVE and gives_result:
            own = OpPattern.OUT_ELEMWISE_FUSABLE  # As in a softmax, whose last map can take another.
        pattern = max(pattern, own)
    return pattern


def _classify_block(block: ir.Block) -> OpPattern:
    accesses = collect_accesses(block.body, once=True)
    stores = [each.node for each in accesses if isinstance(each.node, ir.BufferStore)]
    loads = [each.node for each in accesses if isinstance(each.node, ir.BufferLoad)]
    if not stores or not all(structural_equal(each.indices, stores[0].indices) for each in stores):
        return OpPattern.OPAQUE
    patterns = {_classify_load(load, stores[0]) for load in loads}
    if patterns == {OpPattern.ELEMWISE, OpPattern.BROADCAST}:
        return OpPattern.ELEMWISE
    if OpPattern.OPAQUE not in patterns:
        return max(patterns, default=OpPattern.ELEMWISE)
    reduced = {axis.var for axis in block.axes if axis.kind is ir.AxisKind.REDUCE}
    if not reduced:
        return OpPattern.OPAQUE
    compound = [index for load in loads for index in load.indices if not isinstance(index, ir.Var)]
    has_window = not reduced.isdisjoint(_find_variables(compound))
    return OpPattern.OUT_ELEMWISE_FUSABLE if has_window or _is_contraction(block) else OpPattern.COMM_REDUCE


def _classify_load(load: ir.BufferLoad, store: ir.BufferStore) -> OpPattern:
    if structural_equal(load.indices, store.indices):
        return OpPattern.ELEMWISE
    varying = [
        index
        for index, size in zip(load.indices, load.buffer.shape, strict=True)
        if (build.constant(index), build.constant(size)) != (0, 1)
    ]
    remaining = iter(store.indices)
    if all(any(structural_equal(index, each) for each in remaining) for index in varying):
        return OpPattern.BROADCAST
    if _has_plain_indices(store) and _find_variables(load.indices) <= set(store.indices):
        return OpPattern.INJECTIVE
    return OpPattern.OPAQUE


def _is_contraction(block: ir.Block) -> bool:
    """Whether it accumulates a product of two elements, each of which several results use."""
    store = block.body
    if not isinstance(store, ir.BufferStore) or not isinstance(total := _strip_casts(store.value), ir.Add):
        return False
    accumulator, product = _strip_casts(total.a), _strip_casts(total.b)
    return (
        _has_plain_indices(store)
        and structural_equal(accumulator, ir.BufferLoad(store.buffer, store.indices))
        and isinstance(product, ir.Mul)
        and all(
            isinstance(factor, ir.BufferLoad) and not set(store.indices) <= _find_variables(factor.indices)
            for factor in map(_strip_casts, (product.a, product.b))
        )
    )


def _has_plain_indices(store: ir.BufferStore) -> bool:
    return all(isinstance(index, ir.Var) for index in store.indices)


def _find_variables(indices: Sequence[ir.Expr]) -> set[ir.Expr]:
    return {var for index in indices for var in find(index, ir.Var) if not isinstance(var, ir.Buffer)}


def _strip_casts(value: ir.Expr) -> ir.Expr:
    while isinstance(value, ir.Cast):
        value = value.value
    return value
