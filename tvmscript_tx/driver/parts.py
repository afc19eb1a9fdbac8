"""Lowers a model a few kernels at a time, so that LLVM can work on some while Python lowers the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tvmscript_tx import ir
from tvmscript_tx.driver.pipeline import passes_through, run_passes
from tvmscript_tx.ir.function import DECLARED, KERNEL
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.passes import Pass, PassContext
from tvmscript_tx.progress import report_kernels

_KERNELS_IN_A_PART = 4


def lower_in_parts(passes: Sequence[Pass], module: ir.IRModule) -> Iterator[ir.IRModule]:
    """Modules that together are what `passes` give. The last declares the kernels that the others hold.

    `passes` are those after `LiftWeightWork`, which is the last to read a callee's body.
    """
    kernels = {name: each for name, each in module.functions.items() if KERNEL in each.attrs}
    if len(kernels) <= _KERNELS_IN_A_PART or PassContext.current().instruments:
        yield run_passes(passes, module)
        return
    lowered: dict[str, ir.BaseFunc] = {}
    pairs = list(kernels.items())
    for at in range(0, len(pairs), _KERNELS_IN_A_PART):
        report_kernels(at, len(pairs))
        part = run_passes(passes, module.replace(functions=dict(pairs[at : at + _KERNELS_IN_A_PART])))
        lowered.update(part.functions)
        yield part
    report_kernels(len(pairs), len(pairs))
    # Their signatures are all that the rest needs, and only `PlanMemory` changes those.
    early = passes_through(passes, "StorageRewrite")
    rest = run_passes(early, _declare(module, kernels))
    yield run_passes(passes[len(early) :], _declare(rest, lowered))


def _declare(module: ir.IRModule, kernels: Mapping[str, ir.BaseFunc]) -> ir.IRModule:
    return module.with_functions(
        {name: each.replace(body=NOTHING).with_attr(DECLARED, True) for name, each in kernels.items()}
    )
