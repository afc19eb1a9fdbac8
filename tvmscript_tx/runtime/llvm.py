"""Everything that touches llvmlite: optimising, emitting, and linking into this process."""

from __future__ import annotations

import atexit
import os
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal, NamedTuple

import llvmlite
from llvmlite import binding

from tvmscript_tx import threads
from tvmscript_tx.target.host import LLVM_LOCK, host

if TYPE_CHECKING:
    from tvmscript_tx.target.record import Target

# The older linker scatters an object's sections, and aborts when AArch64 code cannot reach between them.
_JIT_LINK = os.name == "posix"

# LLVM recurses along chains of instructions, and an overflow of the stack would end the process.
_STACK_BYTES_PER_LINE = 2 << 10


@atexit.register
def _wait_for_llvm() -> None:
    """A job goes on after Ctrl-C has ended the wait for it, and would crash once LLVM's globals are gone."""
    with LLVM_LOCK:
        pass


Form = Literal["object", "asm", "llvm"]


class Job(NamedTuple):
    """Modules to verify, link and optimise. Only the functions named in `exports` stay visible."""

    texts: Sequence[str]
    target: Target
    exports: Sequence[str]
    level: int = 2
    form: Form = "object"


def identity() -> str:
    """Differs wherever the same job could give other code for this machine."""
    return f"llvmlite {llvmlite.__version__} {host()}"


def translate(job: Job) -> bytes:
    """The optimised module, in the form that the job asks for."""
    lines = sum(text.count("\n") for text in job.texts)
    stack_bytes = min(threads.USUAL_STACK_BYTES + lines * _STACK_BYTES_PER_LINE, 256 << 20)
    return threads.run_on_fit_thread(lambda: _translate(job), stack_bytes)


def defined_functions(text: str) -> list[str]:
    """The names of the functions that have a body in `text`. Raises `RuntimeError` if it is not valid."""
    with LLVM_LOCK, binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.verify()
        with module.functions as functions:
            return [each.name for each in functions if not each.is_declaration]


def _translate(job: Job) -> bytes:
    texts, target, exports, level, form = job
    with LLVM_LOCK, ExitStack() as stack:
        machine = stack.enter_context(_machine(target, level))
        # Constants and metadata live as long as their context, so each module has its own.
        context = stack.enter_context(binding.create_context())
        module = stack.enter_context(_parse(texts[0], context, machine))
        for text in texts[1:]:
            module.link_in(_parse(text, context, machine))
        module.verify()
        with module.functions as functions:
            for function in functions:
                if not function.is_declaration and function.name not in exports:
                    function.linkage = "internal"
        _run_pipeline(module, machine, level)
        if form == "object":
            return bytes(machine.emit_object(module))
        return str(machine.emit_assembly(module) if form == "asm" else module).encode()


def _parse(text: str, context: binding.ContextRef, machine: binding.TargetMachine) -> binding.ModuleRef:
    module = binding.parse_assembly(text, context)
    with machine.target_data as layout:
        module.triple, module.data_layout = machine.triple, str(layout)
    return module


def _machine(target: Target, level: int) -> binding.TargetMachine:
    if target.triple != host().triple:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    return binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, ",".join(target.features), opt=level, reloc="pic", codemodel="small"
    )


def _run_pipeline(module: binding.ModuleRef, machine: binding.TargetMachine, level: int) -> None:
    with binding.create_pipeline_tuning_options(speed_level=level) as options:
        options.loop_vectorization = options.slp_vectorization = level > 1
        with binding.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager()
            try:
                passes.run(module, builder)
            finally:  # llvmlite's own `close` reaches the wrong method, and leaks.
                binding.newpassmanagers.NewPassManager._dispose(passes)
                passes.detach()


class Linked:
    """Object code in this process's memory. It is unmapped when this object is collected.

    A name that `imports` lacks is looked for in the process.
    """

    def __init__(self, files: Sequence[bytes], imports: Mapping[str, int], exports: Sequence[str]) -> None:
        host()
        builder = binding.JITLibraryBuilder().add_current_process()
        for file in files:
            builder.add_object_img(file)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with LLVM_LOCK, ExitStack() as stack:
            # An engine of its own: a shared one keeps some memory for every library that it has held.
            engine = stack.enter_context(binding.create_lljit_compiler(use_jit_link=_JIT_LINK))
            tracker = stack.enter_context(builder.link(engine, "library"))
            self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
            # Held outside this object, so that the collector cannot close the two in the wrong order.
            weakref.finalize(self, _unload, stack.pop_all()).atexit = False


def _unload(resources: ExitStack) -> None:
    with LLVM_LOCK:
        resources.close()
