"""The one pipeline, from built IR to LLVM's input, and how `compile`, `export` and `show` run it.

A Relax function first goes through the head in `relax.py`, whose folding of constants itself compiles.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.passes import Pass, PassContext, Sequential
from tvmscript_tx.progress import report_activity
from tvmscript_tx.target.record import Target
from tvmscript_tx.tir import transform as tir
from tvmscript_tx.tir.autoschedule.report import Remark


def default_pipeline(
    target: Target | None = None,
    *,
    checked: bool = True,
    schedule: bool = True,
    entries: Mapping[str, str] | None = None,
    report: dict[str, Sequence[Remark]] | None = None,
) -> Sequential:
    """Leaves only flat buffers, plain loops and native intrinsics, and a packed function for each entry."""
    passes = [
        # First, so that neither the graph's passes nor a schedule can move a rounding.
        tir.BF16ComputeLegalize(),
        *([tir.InlineKernels(), tir.ChooseLayouts(), tir.PartitionKernels()] if schedule else []),
        # While loops are as written, it is plain how long a call may take.
        tir.AnnotateEntries(entries),
        # These two fix which errors a script raises, whatever its schedule.
        tir.RewriteUnsafeSelect(),
        tir.InsertSizeChecks(),
        *([tir.AutoSchedule(target, report)] if schedule else []),
        # After the scheduler, whose packing of weights is most of what it lifts.
        tir.LiftWeightWork(),
        tir.LowerDeviceEntry(),
        # Early, so that what cannot run here is refused as it was written.
        tir.LowerIntrin(),
        tir.LowerBlocks(checked),
        tir.BindBufferShapes(),
        # Once a view is a pointer, its shape is gone.
        *([tir.CheckPassedViews()] if checked else []),
        tir.LowerCalls(),
        # The proofs below see through a binding, but not through a store.
        tir.PromoteScalars(),
        tir.UnifyThreadBinding(),
        # While buffers still have the names and shapes that their author gave them.
        *([tir.InstrumentBoundCheckers()] if checked else []),
        # Between the two halves of kernel lowering: what each thread keeps across a barrier is then small.
        tir.PlanAndUpdateBufferAllocationLocation(),
        tir.ThreadSync(),
        tir.SplitAtBarriers(),
        tir.RemoveAttributes(),
        tir.FlattenBuffer(),
        # On flat indices, where a fused loop's quotient and remainder meet again. It drops proven checks.
        tir.Simplify(),
        # A loop that still has a check may not become vectors.
        *([tir.HoistBoundChecks()] if checked else []),
        # Until here, the checks of sizes are facts for the proofs.
        tir.LowerSizeChecks(),
        tir.VectorizeLoop(),
        # Only now is the size of a loop's body known. The code generator copies it faster than a pass can.
        tir.UnrollLoop(explicit_unroll=False),
        tir.LegalizeParallelLoops(),
        tir.OutlineLoops(),
        tir.StorageRewrite(),
        tir.PlanMemory(),
        # Last, as its functions are lowered already.
        tir.MakePackedAPI(),
    ]
    return Sequential(passes, name="default_pipeline")


def passes_through(passes: Sequence[Pass], last: str) -> Sequence[Pass]:
    """The passes as far as the first one that is called `last`."""
    names = [each.info.name for each in passes]
    if last not in names:
        guess = nearest(last, names)
        raise InputError(
            f"no pass `{last}` runs with these options"
            + (f"; did you mean `{guess}`?" if guess else ".")
            + " The passes are, in order:\n  "
            + "\n  ".join(names)
        )
    return passes[: names.index(last) + 1]


def run_passes(passes: Sequence[Pass], module: IRModule) -> IRModule:
    """Run every one of them. The instruments of the user's context watch, but nothing in it can skip one."""
    required = [each.info.name for each in passes]
    context = PassContext(required_pass=required, instruments=PassContext.current().instruments)
    for each in passes:
        report_activity(each.info.name)
        module = each.run(module, context)
    report_activity("")
    return module
