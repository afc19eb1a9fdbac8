"""Compiling IR: to call it, to read a stage of it, or to export it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from tvmscript_tx.driver.functions import is_watched
from tvmscript_tx.driver.library import Library
from tvmscript_tx.driver.program import Options, Program, Weights, report_mistakes, thread_limit
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.progress import shows_progress
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from tvmscript_tx.ir.function import BaseFunc, IRModule
    from tvmscript_tx.ir.relax import Constant
    from tvmscript_tx.passes import Pass
    from tvmscript_tx.runtime.weights.weight import Weight
    from tvmscript_tx.tir.autoschedule.report import Remark


@shows_progress
@on_fit_thread
def compile(
    ir: IRModule | BaseFunc | type,  # To mypy, a class is still one after `I.ir_module`.
    weights: Weights = None,
    checked: bool = True,
    schedule: bool = True,
    threads: int | None = None,
    cpu: str | None = None,
) -> Library:
    """Compile a module or a function for this machine. `library[name]` is a function to call on arrays.

    `weights` is a mapping or a file of arrays: each binds the parameter of its name, and calls pass the rest.
    An index outside its buffer raises IndexError, unless `checked=False`; `schedule=False` runs the loops
    as they are written; `threads` limits parallel loops; `cpu` names a processor to generate code for.

    Where there are several public functions, each is compiled on its first lookup. What cannot be compiled
    raises `ScriptError`.
    """
    program = Program(cast("IRModule | BaseFunc", ir), weights)
    library = Library(program, Options(bool(checked), bool(schedule), cpu), thread_limit(threads))
    for name in library:
        if len(library.names) == 1 or is_watched() or program.has_weights(name):
            library[name]
    if len(library.names) != 1 and cpu is not None:
        from tvmscript_tx.target.record import runnable_target

        runnable_target(cpu)
    return library


@shows_progress
@on_fit_thread
def stage_text(
    ir: IRModule | BaseFunc,
    stage: str,
    *,
    name: str | None = None,
    weights: Weights = None,
    checked: bool = True,
    schedule: bool = True,
    cpu: str | None = None,
) -> str:
    """The function `name`, or every public one, as `scheduled`, `lowered`, `llvm`, `asm`, or after a pass."""
    from tvmscript_tx.driver.pipeline import default_pipeline, passes_through, run_passes
    from tvmscript_tx.target.record import target_for

    options, target = Options(checked, schedule, cpu), target_for(cpu)
    selection = _Selection(Program(ir, weights), name, options)
    module, entries = selection.module, selection.entries
    if stage in ("llvm", "asm"):
        from tvmscript_tx.driver.codegen import generate_code

        code = generate_code(selection.lower_relax(), entries, options, target)
        return code.translate("asm" if stage == "asm" else "llvm").decode()
    report: dict[str, Sequence[Remark]] = {}
    marked = {} if stage == "scheduled" else entries  # The binder's notes would only distract there.
    pipeline = default_pipeline(target, checked=checked, schedule=schedule, entries=marked, report=report)
    stages = {"scheduled": "LiftWeightWork", "lowered": "MakePackedAPI"}
    last = stages.get(stage, stage)
    with report_mistakes(module, entries.values()):
        whole = [*selection.list_relax_passes(), *pipeline.passes]
        script = run_passes(passes_through(whole, last), module).script()
    return _render_report(report) + script if stage in ("scheduled", "AutoSchedule") else script


def _render_report(report: Mapping[str, Sequence[Remark]]) -> str:
    """A comment for each remark. A name in one may hold a line break, which must not end the comment."""
    lines = (f"{key}: {remark}" for key, remarks in report.items() for remark in remarks)
    return "".join(f"# {' '.join(line.split())}\n" for line in lines)


@shows_progress
@on_fit_thread
def export(
    ir: IRModule | BaseFunc,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    weights: Weights = None,
    checked: bool = True,
    schedule: bool = True,
    threads: int | None = None,
    cpu: str | None = None,
) -> None:
    """Write the function `name`, or every public one, as a shared library, or as an object file (`.o`)."""
    from pathlib import Path

    from tvmscript_tx.driver.export import export

    options = Options(checked, schedule, cpu)
    selection = _Selection(Program(ir, weights), name, options)
    module = selection.lower_relax()
    export(
        module, selection.entries, selection.list_weights(module), Path(path), options, thread_limit(threads)
    )


class _Selection:
    """What to compile as TensorIR: the function `name` of a program, or every public one."""

    def __init__(self, program: Program, name: str | None, options: Options) -> None:
        names = list(program.public) if name is None else [program.resolve(name)]
        self.module, self._options = program.needed_by(names), options
        self.entries: dict[str, str] = {}
        """The key in `module` of each public name."""
        self._weights: dict[str, list[Weight]] = {}
        self._constants: dict[str, dict[int, Constant]] = {}
        for each in names:
            self.module, key, weights = program.bind(each, self.module)
            self.entries[each], self._weights[key] = key, list(weights.values())

    def list_relax_passes(self) -> list[Pass]:
        """The head of the pipeline, which TensorIR alone does not need."""
        if not any(isinstance(self.module[key], Function) for key in self.entries.values()):
            return []
        from tvmscript_tx.driver.relax import relax_passes

        return relax_passes(list(self.entries.values()), self._options, self._constants)

    def lower_relax(self) -> IRModule:
        from tvmscript_tx.driver.pipeline import run_passes

        with report_mistakes(self.module, self.entries.values()):
            return run_passes(self.list_relax_passes(), self.module)

    def list_weights(self, lowered: IRModule) -> dict[str, dict[int, Weight]]:
        """For each entry of what `lower_relax` gave that has bound parameters, their weights by position."""
        found = {}
        for key in (key for key in self.entries.values() if BOUND in lowered[key].attrs):
            from tvmscript_tx.runtime.weights.weight import weight_of_constant

            weights = [*self._weights[key], *map(weight_of_constant, self._constants.get(key, {}).values())]
            if len(weights) != len(lowered[key].attrs[BOUND]):
                raise InputError(f"`{key}` was printed with bound weights; export its source instead")
            found[key] = dict(zip(lowered[key].attrs[BOUND], weights, strict=True))
        return found
