"""Takes a module through each stage, from its IR to object code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from tvmscript_tx.backend.abi import symbol_of
from tvmscript_tx.backend.functions import emit_functions
from tvmscript_tx.backend.module import ModuleText
from tvmscript_tx.diagnostics import Mistake, ScriptError, Span
from tvmscript_tx.driver.program import Options
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.runtime import llvm
from tvmscript_tx.runtime.jit import missing_symbols
from tvmscript_tx.runtime.objects import ObjectCode
from tvmscript_tx.target.record import Target, runnable_target
from tvmscript_tx.tir.transform.bfloat16 import keep_bfloat16_wide
from tvmscript_tx.tir.transform.binder import bind_arguments
from tvmscript_tx.tir.transform.binder.wording import signature
from tvmscript_tx.tir.transform.pipeline import lower
from tvmscript_tx.tir.transform.selects import guard_selects
from tvmscript_tx.tir.transform.size_checks import check_sizes


class Unit:
    """A module to compile as one object. `public` maps each name that callers use to its function's."""

    def __init__(self, module: IRModule, public: Mapping[str, str], options: Options, target: Target) -> None:
        self._module, self._options, self._target = module, options, target
        self._public = dict(public)
        self._packed = {name: _unused(f"{key}_packed", module) for name, key in public.items()}
        self.externals: dict[str, Span | None] = {}
        """The C functions that the script calls, once it is emitted."""
        self.reports: dict[str, Sequence[str]] = {}
        """What the scheduler did to each function, once it has run."""

    def symbol(self, name: str) -> str:
        """The symbol of the packed function for a public name."""
        return symbol_of(self._packed[name])

    def scheduled(self) -> IRModule:
        functions = {}
        for key, function in self._module.functions.items():
            if not isinstance(function, PrimFunc):
                problem = Mistake("cannot-compile", f"`{key}` is not a TensorIR function")
                raise ScriptError([problem.at(function.span)])
            functions[key] = function = check_sizes(guard_selects(keep_bfloat16_wide(function)))
            if self._options.schedule:
                from tvmscript_tx.tir.autoschedule.functions import schedule_function

                with self._positioned():
                    functions[key], self.reports[key] = schedule_function(function, self._target)
        return self._module.with_functions(functions)

    def lowered(self) -> IRModule:
        with self._positioned():
            module = lower(self.scheduled(), checked=self._options.checked)
            binders: dict[str, PrimFunc] = {}
            for name, key in self._public.items():
                binders |= bind_arguments(self._module, key, name, self._packed[name])
        return module.with_functions(binders)

    def emitted(self) -> ModuleText:
        text = ModuleText(self._target)
        with self._positioned():
            self.externals = emit_functions(text, self.lowered())
        return text

    def translated(self, form: llvm.Form) -> bytes:
        symbols = [self.symbol(name) for name in self._public]
        return llvm.translate(llvm.Job([self.emitted().text()], self._target, symbols, form=form))

    @contextmanager
    def _positioned(self) -> Iterator[None]:
        """Report a mistake at its own position or, if it has none, at the first public function."""
        try:
            yield
        except Mistake as mistake:
            span = next((self._module[key].span for key in self._public.values()), None)
            raise ScriptError([mistake.at(span)]) from None


def compile_function(module: IRModule, key: str, name: str, options: Options) -> ObjectCode:
    """Code for this machine whose entry is the packed form of `module[key]`."""
    unit = Unit(module, {name: key}, options, runnable_target(options.cpu))
    code = unit.translated("object")
    if missing := missing_symbols(unit.externals):
        raise _unresolved(missing, unit.externals)
    function = module[key]
    assert isinstance(function, PrimFunc)
    return ObjectCode(code, (unit.symbol(name),), tuple(unit.externals), signature(function, name))


def _unresolved(names: Sequence[str], calls: Mapping[str, Span | None]) -> ScriptError:
    advice = "check its spelling, or first load its library with `ctypes.CDLL(path, ctypes.RTLD_GLOBAL)`"
    return ScriptError(
        Mistake("unknown-symbol", f"no C function `{name}` is loaded", advice).at(calls[name])
        for name in names
    )


def _unused(name: str, module: IRModule) -> str:
    while name in module:
        name += "_"
    return name
