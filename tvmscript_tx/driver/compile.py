"""Compiling IR: to call it, to read a stage of it, or to export it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tvmscript_tx.driver.library import Library
from tvmscript_tx.driver.program import Options, Program, thread_limit
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from tvmscript_tx.ir.function import BaseFunc, IRModule

STAGES = ("scheduled", "lowered", "llvm", "asm")


@on_fit_thread
def compile(
    ir: IRModule | BaseFunc,
    checked: bool = True,
    schedule: bool = True,
    threads: int | None = None,
    cpu: str | None = None,
) -> Library:
    """Compile a module or a function for this machine. `library[name]` is a function to call on arrays.

    An index outside its buffer raises IndexError, unless `checked=False`; `schedule=False` runs the loops
    as they are written; `threads` limits parallel loops; `cpu` names a processor to generate code for.

    Where there are several public functions, each is compiled on its first lookup. What cannot be compiled
    raises `ScriptError`.
    """
    library = Library(Program(ir), Options(bool(checked), bool(schedule), cpu), thread_limit(threads))
    if len(library.names) == 1:
        library[library.names[0]]
    elif cpu is not None:
        from tvmscript_tx.target.record import runnable_target

        runnable_target(cpu)
    return library


@on_fit_thread
def stage_text(
    ir: IRModule | BaseFunc,
    stage: str,
    *,
    name: str | None = None,
    checked: bool = True,
    schedule: bool = True,
    cpu: str | None = None,
) -> str:
    """One of `STAGES` of the function `name`, or of every public function."""
    from tvmscript_tx.driver.pipeline import Unit
    from tvmscript_tx.target.record import target_for

    options = Options(checked, schedule, cpu)
    unit = Unit(*_selected(ir, name, options), options, target_for(cpu))
    if stage == "scheduled":
        script = unit.scheduled().script()
        remarks = (f"{key}: {line}" for key, report in unit.reports.items() for line in report)
        return "".join(f"# {' '.join(remark.split())}\n" for remark in remarks) + script
    if stage == "lowered":
        return unit.lowered().script()
    return unit.translated("asm" if stage == "asm" else "llvm").decode()


@on_fit_thread
def export(
    ir: IRModule | BaseFunc,
    path: str | os.PathLike[str],
    *,
    name: str | None = None,
    checked: bool = True,
    schedule: bool = True,
    threads: int | None = None,
    cpu: str | None = None,
) -> None:
    """Write the function `name`, or every public one, as a shared library, or as an object file (`.o`)."""
    from pathlib import Path

    from tvmscript_tx.driver.export import export

    options = Options(checked, schedule, cpu)
    export(*_selected(ir, name, options), Path(path), options, thread_limit(threads))


def _selected(ir: IRModule | BaseFunc, name: str | None, options: Options) -> tuple[IRModule, dict[str, str]]:
    """The TensorIR to compile, and the key in it of each public name."""
    program = Program(ir)
    names = list(program.public) if name is None else [program.resolve(name)]
    module, public = program.needed_by(names), {each: program.public[each] for each in names}
    if any(isinstance(module[key], Function) for key in public.values()):
        from tvmscript_tx.driver.relax import as_tensorir

        module = as_tensorir(module, public.values(), options)
    return module, public
