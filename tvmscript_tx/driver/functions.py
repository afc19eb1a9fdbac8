"""Loads one TensorIR function as native code."""

from __future__ import annotations

import sys

from tvmscript_tx.driver.program import Options
from tvmscript_tx.ir.equality import fingerprint
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.runtime.jit import NativeFunction, missing_symbols, native_function
from tvmscript_tx.runtime.objects import ObjectCode, load_or_compile
from tvmscript_tx.threads import on_fit_thread


@on_fit_thread
def load_function(module: IRModule, key: str, name: str, options: Options, threads: int) -> NativeFunction:
    """`module[key]` as native code that calls itself `name`, from the object cache if it is there."""

    def make() -> ObjectCode:
        from tvmscript_tx.driver.codegen import compile_function

        return compile_function(module, key, name, options)

    inputs = ("function", fingerprint(module), key, name, repr(options))
    code = make() if is_watched() or _has_plugin_lowering(module) else load_or_compile(inputs, make)
    if missing_symbols(code.externals):  # They were there when it was cached; compiling says which is not.
        code = make()
    function = module[key]
    assert isinstance(function, PrimFunc)
    return native_function(name, code, len(function.params), threads)


def is_watched() -> bool:
    """Whether instruments wait to see the passes run. Asking must not cost a warm start an import."""
    if "tvmscript_tx.passes" not in sys.modules:
        return False
    from tvmscript_tx.passes import PassContext

    return bool(PassContext.current().instruments)


def _has_plugin_lowering(module: IRModule) -> bool:
    """A plugin reaches the code only through the IR, or by lowering an operator, which no key can cover."""
    definitions = (op.definition for op in find(module, Op))
    return any(isinstance(each, Intrinsic) and each.lower and not each.builtin for each in definitions)
