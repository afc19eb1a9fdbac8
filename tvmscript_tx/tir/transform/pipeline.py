"""The passes, in order."""

from __future__ import annotations

from tvmscript_tx.analysis.scalars import scalars_as_bindings
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import IRModule, PrimFunc
from tvmscript_tx.tir.transform.blocks import lower_blocks
from tvmscript_tx.tir.transform.calls import resolve_calls
from tvmscript_tx.tir.transform.checks import check_indices, check_passed_views
from tvmscript_tx.tir.transform.flatten import fix_shapes, flatten_buffers
from tvmscript_tx.tir.transform.gpu.barriers import insert_barriers
from tvmscript_tx.tir.transform.gpu.entries import launch_entries
from tvmscript_tx.tir.transform.gpu.fission import split_at_barriers
from tvmscript_tx.tir.transform.gpu.kernels import has_kernels, unify_threads
from tvmscript_tx.tir.transform.hoisting import hoist_checks
from tvmscript_tx.tir.transform.intrinsics import drop_attributes, expand_intrinsics
from tvmscript_tx.tir.transform.loops import plan_loops
from tvmscript_tx.tir.transform.placement import place_allocations
from tvmscript_tx.tir.transform.simplify import simplify
from tvmscript_tx.tir.transform.size_checks import expand_size_checks
from tvmscript_tx.tir.transform.storage import share_storage
from tvmscript_tx.tir.transform.vectorize import vectorize


def lower(module: IRModule, *, checked: bool = True) -> IRModule:
    """The module with only flat buffers, plain loops and native intrinsics. Signatures stay as they are."""
    lowered = {}
    for name, function in module.functions.items():
        assert isinstance(function, PrimFunc)
        try:
            lowered[name] = _lower_function(function, module, checked)
        except Mistake as mistake:
            mistake.span = mistake.span or function.span
            raise
    return module.with_functions(lowered)


def _lower_function(function: PrimFunc, module: IRModule, checked: bool) -> PrimFunc:
    function = launch_entries(function)
    # Early, so that what cannot run here is refused as it was written.
    function = expand_intrinsics(function)
    function = lower_blocks(function, checked)
    function = fix_shapes(function)
    if checked:
        function = check_passed_views(function)
    function = resolve_calls(function, module)
    function = function.replace(body=scalars_as_bindings(function.body))
    has_threads = has_kernels(function)
    if has_threads:
        function = unify_threads(function)
    # While buffers still have the names and shapes that their author gave them.
    if checked:
        function = check_indices(function)
    # Between the two halves of kernel lowering: what each thread keeps across a barrier is then small.
    function = place_allocations(function)
    if has_threads:
        function = split_at_barriers(insert_barriers(function))
    function = drop_attributes(function)
    function = flatten_buffers(function)
    # On flat indices, where a fused loop's quotient and remainder meet again. It also drops proven checks.
    function = simplify(function)
    if checked:
        function = hoist_checks(function)
    function = expand_size_checks(function)
    function = vectorize(function)
    function = plan_loops(function)
    return share_storage(function)
