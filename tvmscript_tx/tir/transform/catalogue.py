"""Each pass on TensorIR by its public name, which is TVM's where TVM has the same pass.

Calling a name gives the `Pass`. `driver/pipeline.py` puts them in order.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tvmscript_tx.analysis.scalars import promote_to_bindings
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import Block, IRModule, PrimFunc, contains
from tvmscript_tx.passes import Pass, PassContext, module_pass
from tvmscript_tx.target.record import Target, target_for
from tvmscript_tx.tir.autoschedule.report import Remark
from tvmscript_tx.tir.transform import prim_func_pass
from tvmscript_tx.tir.transform.bfloat16 import legalize_bfloat16
from tvmscript_tx.tir.transform.binder import annotate_entries, make_packed_api
from tvmscript_tx.tir.transform.blocks import lower_blocks
from tvmscript_tx.tir.transform.bound_checks import check_indices, check_passed_views
from tvmscript_tx.tir.transform.calls import lower_calls
from tvmscript_tx.tir.transform.flatten import bind_shapes, flatten_buffers
from tvmscript_tx.tir.transform.gpu.barriers import insert_barriers
from tvmscript_tx.tir.transform.gpu.entries import lower_device_entries
from tvmscript_tx.tir.transform.gpu.fission import split_at_barriers
from tvmscript_tx.tir.transform.gpu.kernels import UNIFIED, has_kernels, unify_threads
from tvmscript_tx.tir.transform.hoist_checks import hoist_checks
from tvmscript_tx.tir.transform.intrinsics import lower_intrinsics, remove_attributes
from tvmscript_tx.tir.transform.loops import legalize_parallel_loops, outline_loops, unroll_loops
from tvmscript_tx.tir.transform.placement import place_allocations
from tvmscript_tx.tir.transform.selects import guard_selects
from tvmscript_tx.tir.transform.simplify import simplify
from tvmscript_tx.tir.transform.size_checks import insert_size_checks, lower_size_checks
from tvmscript_tx.tir.transform.storage import rewrite_storage
from tvmscript_tx.tir.transform.vectorize import vectorize

Transform = Callable[[PrimFunc], PrimFunc]


def _define(name: str, transform: Transform, takes_blocks: bool = True) -> Callable[[], Pass]:
    """A pass that has no options, and needs only the function."""

    def run(function: PrimFunc, _module: IRModule, _context: PassContext) -> PrimFunc:
        if not takes_blocks and contains(function, Block):
            raise Mistake("cannot-compile", f"`{name}` takes no blocks", "run `LowerBlocks` before it")
        return transform(function)

    def make() -> Pass:
        return prim_func_pass(run, name=name)

    make.__name__ = make.__qualname__ = name
    make.__doc__ = transform.__doc__
    return make


def _for_kernels(transform: Transform) -> Transform:
    def run(function: PrimFunc) -> PrimFunc:
        if UNIFIED in function.attrs:
            return transform(function)
        if has_kernels(function):
            raise Mistake(
                "cannot-compile", "this pass takes only unified kernels", "run `UnifyThreadBinding` before it"
            )
        return function

    return run


BF16ComputeLegalize = _define("BF16ComputeLegalize", legalize_bfloat16)
RewriteUnsafeSelect = _define("RewriteUnsafeSelect", guard_selects)
InsertSizeChecks = _define("InsertSizeChecks", insert_size_checks)
LowerDeviceEntry = _define("LowerDeviceEntry", lower_device_entries)
LowerIntrin = _define("LowerIntrin", lower_intrinsics)
BindBufferShapes = _define("BindBufferShapes", bind_shapes)
CheckPassedViews = _define("CheckPassedViews", check_passed_views)
PromoteScalars = _define("PromoteScalars", lambda each: each.replace(body=promote_to_bindings(each.body)))
UnifyThreadBinding = _define("UnifyThreadBinding", unify_threads, takes_blocks=False)
InstrumentBoundCheckers = _define("InstrumentBoundCheckers", check_indices, takes_blocks=False)
PlanAndUpdateBufferAllocationLocation = _define(
    "PlanAndUpdateBufferAllocationLocation", place_allocations, takes_blocks=False
)
ThreadSync = _define("ThreadSync", _for_kernels(insert_barriers), takes_blocks=False)
SplitAtBarriers = _define("SplitAtBarriers", _for_kernels(split_at_barriers), takes_blocks=False)
RemoveAttributes = _define("RemoveAttributes", remove_attributes)
FlattenBuffer = _define("FlattenBuffer", flatten_buffers, takes_blocks=False)
Simplify = _define("Simplify", simplify)
HoistBoundChecks = _define("HoistBoundChecks", hoist_checks, takes_blocks=False)
LowerSizeChecks = _define("LowerSizeChecks", lower_size_checks)
VectorizeLoop = _define("VectorizeLoop", vectorize, takes_blocks=False)
LegalizeParallelLoops = _define("LegalizeParallelLoops", legalize_parallel_loops, takes_blocks=False)
OutlineLoops = _define("OutlineLoops", outline_loops)
StorageRewrite = _define("StorageRewrite", rewrite_storage, takes_blocks=False)


def InlineKernels() -> Pass:
    """Replaces a graph's calls of plain kernels by their loops."""
    from tvmscript_tx.tir.graph.inlining import inline_kernels

    return module_pass(lambda module, _: inline_kernels(module), name="InlineKernels")


def ChooseLayouts() -> Pass:
    """Puts the channels last in a graph's temporaries, around convolutions whose weights are bound."""
    from tvmscript_tx.tir.graph.layouts import choose_layouts

    return prim_func_pass(lambda function, *_: choose_layouts(function), name="ChooseLayouts")


def PartitionKernels() -> Pass:
    """Cuts each graph into the kernels that can be fused, with one function for all that are alike."""
    from tvmscript_tx.tir.graph.outlining import partition_kernels

    return module_pass(lambda module, _: partition_kernels(module), name="PartitionKernels")


def PlanMemory() -> Pass:
    """Puts the temporaries of each lowered graph, and the large ones of its kernels, in one allocation."""
    from tvmscript_tx.tir.graph.memory import plan_memory

    return module_pass(lambda module, _: plan_memory(module), name="PlanMemory")


def AutoSchedule(target: Target | None = None, report: dict[str, Sequence[Remark]] | None = None) -> Pass:
    """Fuses, tiles, vectorizes and parallelizes plain loops. `report` is given each function's remarks."""
    from tvmscript_tx.tir.autoschedule.scheduler import schedule_function

    def schedule(function: PrimFunc, module: IRModule, _context: PassContext) -> PrimFunc:
        result, remarks = schedule_function(function, target or target_for(None))
        if report is not None:
            report.update((key, remarks) for key, each in module.functions.items() if each is function)
        return result

    return prim_func_pass(schedule, name="AutoSchedule")


def LowerBlocks(checked: bool = True) -> Pass:
    """Replaces each block by plain statements. If `checked`, a matched buffer keeps its own bounds."""
    return prim_func_pass(lambda function, *_: lower_blocks(function, checked), name="LowerBlocks")


def LowerCalls() -> Pass:
    """Passes each array to another function as a pointer, with its sizes beside it."""
    return prim_func_pass(lambda function, module, _: lower_calls(function, module), name="LowerCalls")


def UnrollLoop(explicit_unroll: bool = True) -> Pass:
    """Copies the body of each `T.unroll` loop or, without `explicit_unroll`, only decides which to unroll."""
    return prim_func_pass(lambda function, *_: unroll_loops(function, explicit_unroll), name="UnrollLoop")


def AnnotateEntries(entries: Mapping[str, str] | None = None) -> Pass:
    """Notes what `MakePackedAPI` must know of each entry's body, while lowering has not yet hidden it.

    `entries` maps each name that callers use to a function's. By default they are the public functions.
    """
    return module_pass(lambda module, _: annotate_entries(module, entries), name="AnnotateEntries")


def MakePackedAPI() -> Pass:
    """Adds for each entry `f` a function `f_packed`, which checks packed arguments and then calls `f`."""
    return module_pass(lambda module, _: make_packed_api(module), name="MakePackedAPI")
