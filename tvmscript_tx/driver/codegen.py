"""Takes a module through the pipeline, and on to LLVM text and object code."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from tvmscript_tx.backend.abi import symbol_of
from tvmscript_tx.backend.functions import emit_functions
from tvmscript_tx.backend.module import ModuleText
from tvmscript_tx.collector import collector_paused
from tvmscript_tx.diagnostics import Mistake, ScriptError, Span
from tvmscript_tx.driver.imported_code import ImportedCode, find_imported_code
from tvmscript_tx.driver.parts import lower_in_parts
from tvmscript_tx.driver.pipeline import default_pipeline, passes_through, run_passes
from tvmscript_tx.driver.program import Options, report_mistakes
from tvmscript_tx.ir import build
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.packed import BOUND, PREPARE, PREPARED_PLACES, SOURCE_PLACES, block_symbol
from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.background import BackgroundTranslator
from tvmscript_tx.runtime.jit import missing_symbols
from tvmscript_tx.runtime.objects import Layout, ObjectCode
from tvmscript_tx.target.record import Target, runnable_target
from tvmscript_tx.tir.transform.binder import packed_functions
from tvmscript_tx.tir.transform.binder.messages import signature

Embed = Callable[[ModuleText, IRModule, Mapping[str, Layout]], IRModule]
"""Defines the blocks of weights in the text, and gives the module without the functions that prepare them."""


class GeneratedCode(NamedTuple):
    text: ModuleText
    symbols: dict[str, str]
    """The symbol of the packed function for each entry."""
    externals: dict[str, Span | None]
    """The C functions that the script calls, each with its first call."""
    imported: list[str]
    """LLVM text of the script's own, to be linked with `text`."""
    functions: list[str]
    """The names of those that `text` was written from."""

    def job(self, form: llvm.Form) -> llvm.Job:
        """A module without entries holds kernels for another."""
        symbols = self.symbols.values() or map(symbol_of, self.functions)
        return llvm.Job([self.text.text(), *self.imported], self.text.target, list(symbols), form=form)

    def translate(self, form: llvm.Form) -> bytes:
        return llvm.translate(self.job(form))


def generate_code(
    module: IRModule, entries: Mapping[str, str], options: Options, target: Target, embed: Embed | None = None
) -> GeneratedCode:
    """`entries` maps each name that callers use to its function's."""
    pipeline = default_pipeline(target, checked=options.checked, schedule=options.schedule, entries=entries)
    text = ModuleText(target)
    with collector_paused(), report_mistakes(module, entries.values()):
        early = passes_through(pipeline.passes, "LiftWeightWork")
        lifted, passes = run_passes(early, module), pipeline.passes[len(early) :]
        layouts = {key: _find_layout(lifted, key) for key in lifted if PREPARE in lifted[key].attrs}
        if embed is not None and layouts:
            lifted = embed(text, lifted, layouts)
        return _write(text, run_passes(passes, lifted), find_imported_code(module))


def _write(text: ModuleText, lowered: IRModule, imported: ImportedCode) -> GeneratedCode:
    called = emit_functions(text, lowered)
    externals = {name: span for name, span in called.items() if name not in imported.functions}
    symbols = {name: symbol_of(key) for name, key in packed_functions(lowered).items()}
    return GeneratedCode(text, symbols, externals, imported.texts, list(lowered))


def _find_layout(module: IRModule, key: str) -> Layout:
    attrs = module[key].attrs
    prepare = module[attrs[PREPARE]]
    assert isinstance(prepare, PrimFunc)
    source, prepared = (build.constant(each.shape[0]) or 0 for each in prepare.buffer_map.values())
    return Layout(source, attrs[SOURCE_PLACES], prepared, attrs[PREPARED_PLACES])


def compile_function(module: IRModule, key: str, name: str, options: Options) -> ObjectCode:
    """Code for this machine whose entry is the packed form of `module[key]`."""
    target = runnable_target(options.cpu)
    pipeline = default_pipeline(
        target, checked=options.checked, schedule=options.schedule, entries={name: key}
    )
    externals: dict[str, None] = {}
    with collector_paused(), report_mistakes(module, [key]), BackgroundTranslator() as background:
        imported = find_imported_code(module)
        for part in lower_in_parts(pipeline.passes, module):
            is_last = key in part
            code = _write(ModuleText(target), part, imported if is_last else ImportedCode([], set()))
            _require_symbols(code.externals)
            externals.update(dict.fromkeys(code.externals))
            if not is_last:
                background.start(code.job("object"))
        objects = (code.translate("object"), *background.results())
    function = module[key]
    assert isinstance(function, PrimFunc)
    bound = function.attrs.get(BOUND, ())
    params = [param for at, param in enumerate(function.params) if at not in bound]
    return ObjectCode(
        objects,
        tuple(code.symbols[each] for each in (name, f"{name}.prepare") if each in code.symbols),
        tuple(externals),
        signature(function.replace(params=params), name),
        len(params),
        block_symbol(name),
        _find_layout(part, key) if PREPARE in part[key].attrs else None,
    )


def _require_symbols(externals: Mapping[str, Span | None]) -> None:
    if missing := missing_symbols(externals):
        advice = "check its spelling, or first load its library with `ctypes.CDLL(path, ctypes.RTLD_GLOBAL)`"
        raise ScriptError(
            Mistake("unknown-symbol", f"no C function `{each}` is loaded", advice).at(externals[each])
            for each in missing
        )
