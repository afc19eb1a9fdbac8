"""Lowers a model a few kernels at a time, so that LLVM can work on some while Python lowers the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tvmscript_tx import ir
from tvmscript_tx.driver.pipeline import passes_through, run_passes
from tvmscript_tx.ir.function import DECLARED, KERNEL
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.progress import report_kernels
from tvmscript_tx.tir.transform.lift_weight_work import WeightLifter

_KERNELS_IN_A_PART = 2


def lower_in_parts(passes: Sequence[Pass], module: ir.IRModule) -> Iterator[ir.IRModule]:
    """Modules that together are what `passes` give. The last declares the kernels that the others hold."""
    if any(each.info.name == "AutoSchedule" for each in passes) and not PassContext.current().instruments:
        # From the scheduler on, only `LiftWeightWork` reads a callee's body.
        *whole, schedule = passes_through(passes, "AutoSchedule")
        module, passes = run_passes(whole, module), passes[len(whole) :]
        if sum(KERNEL in each.attrs for each in module.functions.values()) > _KERNELS_IN_A_PART:
            assert passes[1].info.name == "LiftWeightWork"
            yield from _lower_by_kernels(schedule, passes[2:], module)
            return
    yield run_passes(passes, module)


def _lower_by_kernels(schedule: Pass, lower: Sequence[Pass], module: ir.IRModule) -> Iterator[ir.IRModule]:
    kernels = [(name, each) for name, each in module.functions.items() if KERNEL in each.attrs]
    # LLVM gets its longest jobs first, so that it has little left when Python is done.
    kernels.sort(key=lambda pair: _estimate_code(pair[1]), reverse=True)
    others = {name: each for name, each in module.functions.items() if KERNEL not in each.attrs}
    others = dict(run_passes([schedule], module.replace(functions=others)).functions)
    lifter = WeightLifter(module.with_functions(others))
    lifted: dict[str, ir.BaseFunc] = {}
    lowered: dict[str, ir.BaseFunc] = {}
    for at in range(0, len(kernels), _KERNELS_IN_A_PART):
        report_kernels(at, len(kernels))
        scheduled = run_passes(
            [schedule], module.replace(functions=dict(kernels[at : at + _KERNELS_IN_A_PART]))
        )
        lifted |= (functions := lifter.lift(scheduled.functions))
        part = run_passes(lower, lifter.module.replace(functions=functions))
        lowered.update(part.functions)
        yield part
    report_kernels(len(kernels), len(kernels))
    lifter.lift(others)
    # Their signatures are all that the rest needs, and only `PlanMemory` changes those.
    early = passes_through(lower, "StorageRewrite")
    rest = run_passes(early, _declare(lifter.module, lifted))
    yield run_passes(lower[len(early) :], _declare(rest, lowered))


def _estimate_code(kernel: ir.BaseFunc) -> list[int]:
    """How many tensors each reduction reads, the most first: products are tiled and unrolled."""
    blocks = ir.find(kernel, ir.Block)
    reductions = (each for each in blocks if any(axis.kind is ir.AxisKind.REDUCE for axis in each.axes))
    counts = (len({load.buffer for load in ir.find(each, ir.BufferLoad)}) for each in reductions)
    return sorted(counts, reverse=True)


def _declare(module: ir.IRModule, kernels: Mapping[str, ir.BaseFunc]) -> ir.IRModule:
    return module.with_functions(
        {name: each.replace(body=NOTHING).with_attr(DECLARED, True) for name, each in kernels.items()}
    )
