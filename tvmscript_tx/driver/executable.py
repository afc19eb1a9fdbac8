"""`tvm.compile` and `tvm.build`: a compiled module with the methods that TVM programs use."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import BuiltinFunctionType
from typing import Any

from tvmscript_tx.driver import compile as driver
from tvmscript_tx.ir.function import BaseFunc, IRModule, PrimFunc
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.passes import PassContext
from tvmscript_tx.runtime.functions import PackedFunc
from tvmscript_tx.runtime.module import Module
from tvmscript_tx.target.description import Target

Pipeline = Callable[[IRModule], IRModule] | str | None
TargetLike = Target | str | Mapping[str, Any] | None


class Executable(Module):
    """The public functions of `module`, compiled for this machine."""

    kind = "llvm"

    def __init__(self, module: IRModule, target: Target) -> None:
        self.ir, self.target = module, target
        # As in TVM, a call passes the weights that the attribute `params` lists.
        plain = {
            key: each.without_attr("params")
            for key, each in module.functions.items()
            if "params" in each.attrs
        }
        self._library = driver.compile(module.with_functions(plain))
        if len(self._library.names) == 1:
            self.entry_name = self._library.names[0]

    @property
    def mod(self) -> Executable:
        """TVM keeps the functions in a module within the executable."""
        return self

    def jit(self, **options: object) -> Executable:
        """It can be called as it is."""
        return self

    def _find_function(self, name: str) -> PackedFunc:
        function = self._library[name]
        is_native = isinstance(function, BuiltinFunctionType)
        return PackedFunc(function if is_native else partial(function, may_share=True))

    def inspect_source(self, fmt: str = "") -> str:
        """The code as LLVM IR, or with "asm" as assembly."""
        if fmt not in ("", "ll", "s", "asm"):
            raise ValueError(f'the source is "ll" or "asm", not {fmt!r}')
        return driver.stage_text(self.ir, "llvm" if fmt in ("", "ll") else "asm", cpu=self.target.export_cpu)

    get_source = inspect_source

    def export_library(self, file_name: str | os.PathLike[str]) -> None:
        """Write a file that `load_module` reads: a shared library or, with Relax, an archive."""
        if _has_relax(self.ir):
            from tvmscript_tx.driver.archive import write_archive

            write_archive(self.ir, Path(file_name))
            return
        module = self.ir
        public = [each for each in module.functions.values() if "global_symbol" in each.attrs]
        entry = public[0] if len(public) == 1 else module.functions.get("main")
        if entry is not None and "main" not in self._library:  # What a call of the loaded module looks for.
            module = module.with_functions({"tvm_entry_": entry.with_attr("global_symbol", "main")})
        driver.export(module, file_name, cpu=self.target.export_cpu)

    def __repr__(self) -> str:
        return f"<Executable of {', '.join(self._library)}>"


def compile(
    mod: IRModule | BaseFunc,
    target: TargetLike = None,
    *,
    relax_pipeline: Pipeline = "default",
    tir_pipeline: Pipeline = "default",
) -> Executable:
    """Compile a module or a function. A pipeline of the caller's runs first, and ours does the rest."""
    chosen = Target(target or Target.current() or "llvm")
    if not isinstance(mod, IRModule | BaseFunc):
        raise TypeError(f"only a module or a function can be compiled, not a {type(mod).__name__}")
    module = mod.clone() if isinstance(mod, IRModule) else IRModule.from_expr(mod)
    added: list[tuple[int, Pipeline]] = []
    for key in ("tir.add_lower_pass", "tirx.add_lower_pass"):
        added += PassContext.current().config.get(key, ())  # type: ignore[arg-type]
    with chosen:
        for pipeline in (
            relax_pipeline,
            tir_pipeline,
            *(each for _, each in sorted(added, key=lambda pair: pair[0])),
        ):
            module = _apply_pipeline(pipeline, module)
    return Executable(_assign_symbols(module), chosen)


def build(mod: IRModule | BaseFunc, target: TargetLike = None, pipeline: Pipeline = "default") -> Executable:
    """`tvm.build`: as `compile`, for TensorIR."""
    return compile(mod, target, tir_pipeline=pipeline)


def build_relax(
    mod: IRModule,
    target: TargetLike = None,
    params: Mapping[str, object] | None = None,
    relax_pipeline: Pipeline = "default",
    tir_pipeline: Pipeline = "default",
    exec_mode: str = "bytecode",
) -> Executable:
    """`relax.build`. Both modes give the same executable, which is native code wherever it can be.

    `params` binds parameters by name, as `weights` does for `tx.compile`.
    """
    if exec_mode not in ("bytecode", "compiled"):
        raise ValueError(f'`exec_mode` is "bytecode" or "compiled", not {exec_mode!r}')
    if params:
        from tvmscript_tx.driver.binding import embed_weights

        mod = embed_weights(mod, params)
    return compile(mod, target, relax_pipeline=relax_pipeline, tir_pipeline=tir_pipeline)


def _apply_pipeline(pipeline: Pipeline, module: IRModule) -> IRModule:
    if pipeline in (None, "default", "default_build", "s_tir", "tirx"):
        return module
    if isinstance(pipeline, str):
        from tvmscript_tx.driver.named_pipelines import get_pipeline

        pipeline = get_pipeline(pipeline)
    assert pipeline is not None
    return pipeline(module)


def _assign_symbols(module: IRModule) -> IRModule:
    """Name by its key each function whose symbol is another's too; and all, if none is public."""
    symbols = {key: each.attrs.get("global_symbol") for key, each in module.functions.items()}
    counts = Counter(symbols.values())
    return module.with_functions(
        {
            key: module[key].with_attr("global_symbol", str(key))
            for key, symbol in symbols.items()
            if isinstance(module[key], PrimFunc | Function)
            if (counts[None] == len(symbols) if symbol is None else counts[symbol] > 1)
        }
    )


def _has_relax(module: IRModule) -> bool:
    return any(isinstance(each, Function) for each in module.functions.values())
