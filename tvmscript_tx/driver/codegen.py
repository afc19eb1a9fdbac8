"""Takes a module through the pipeline, and on to LLVM text and object code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tvmscript_tx.backend.abi import symbol_of
from tvmscript_tx.backend.functions import emit_functions
from tvmscript_tx.backend.module import ModuleText
from tvmscript_tx.diagnostics import Mistake, ScriptError, Span
from tvmscript_tx.driver.imported_code import find_imported_code
from tvmscript_tx.driver.pipeline import default_pipeline, run_passes
from tvmscript_tx.driver.program import Options, report_mistakes
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.jit import missing_symbols
from tvmscript_tx.runtime.objects import ObjectCode
from tvmscript_tx.target.record import Target, runnable_target
from tvmscript_tx.tir.transform.binder import packed_functions
from tvmscript_tx.tir.transform.binder.messages import signature


class GeneratedCode(NamedTuple):
    text: ModuleText
    symbols: dict[str, str]
    """The symbol of the packed function for each entry."""
    externals: dict[str, Span | None]
    """The C functions that the script calls, each with its first call."""
    imported: list[str]
    """LLVM text of the script's own, to be linked with `text`."""

    def translate(self, form: llvm.Form) -> bytes:
        symbols = list(self.symbols.values())
        return llvm.translate(
            llvm.Job([self.text.text(), *self.imported], self.text.target, symbols, form=form)
        )


def generate_code(
    module: IRModule, entries: Mapping[str, str], options: Options, target: Target
) -> GeneratedCode:
    """`entries` maps each name that callers use to its function's."""
    pipeline = default_pipeline(target, checked=options.checked, schedule=options.schedule, entries=entries)
    text = ModuleText(target)
    with report_mistakes(module, entries.values()):
        lowered = run_passes(pipeline.passes, module)
        imported = find_imported_code(module)
        called = emit_functions(text, lowered)
    externals = {name: span for name, span in called.items() if name not in imported.functions}
    packed = packed_functions(lowered)
    return GeneratedCode(text, {name: symbol_of(packed[name]) for name in entries}, externals, imported.texts)


def compile_function(module: IRModule, key: str, name: str, options: Options) -> ObjectCode:
    """Code for this machine whose entry is the packed form of `module[key]`."""
    code = generate_code(module, {name: key}, options, runnable_target(options.cpu))
    if missing := missing_symbols(code.externals):
        advice = "check its spelling, or first load its library with `ctypes.CDLL(path, ctypes.RTLD_GLOBAL)`"
        raise ScriptError(
            Mistake("unknown-symbol", f"no C function `{each}` is loaded", advice).at(code.externals[each])
            for each in missing
        )
    function = module[key]
    assert isinstance(function, PrimFunc)
    symbols, externals = (code.symbols[name],), tuple(code.externals)
    return ObjectCode(code.translate("object"), symbols, externals, signature(function, name))
