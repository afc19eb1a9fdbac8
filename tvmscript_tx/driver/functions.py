"""Loads one TensorIR function as native code."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tvmscript_tx.driver.program import Options
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.equality import fingerprint
from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.packed import BOUND, PREPARE
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.runtime.jit import NativeFunction, missing_symbols, native_function
from tvmscript_tx.runtime.objects import ObjectCode, load_or_compile
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from collections.abc import Mapping
    from mmap import mmap

    from tvmscript_tx.runtime.weights.weight import Weight


@on_fit_thread
def load_function(
    module: IRModule,
    key: str,
    name: str,
    options: Options,
    threads: int,
    weights: Mapping[int, Weight] | None = None,
) -> NativeFunction:
    """`module[key]` as native code that calls itself `name`. `weights` are for its `tx.bound` positions."""
    if not weights:
        if BOUND in module[key].attrs or PREPARE in module[key].attrs:
            raise InputError(f"`{name}` was printed with bound weights; compile its source instead")
        return native_function(name, load_code(module, key, name, options), threads)
    from tvmscript_tx.runtime.weights.block import link_with_block

    return link_with_block(name, *load_with_weights(module, key, name, options, threads, weights), threads)


def load_with_weights(
    module: IRModule, key: str, name: str, options: Options, threads: int, weights: Mapping[int, Weight]
) -> tuple[ObjectCode, mmap]:
    """The code of `module[key]`, and the block that is to be linked with it."""
    from tvmscript_tx.runtime.weights.block import prepare_block

    code = load_code(module, key, name, options)
    try:
        return code, prepare_block(code, weights, threads)
    except InputError:
        raise
    except (ArithmeticError, AssertionError, IndexError, ValueError):
        # With no work done ahead, the error is left for the call that reaches it.
        plain = module.with_functions({key: module[key].without_attr(WEIGHTS)})
        code = load_code(plain, key, name, options)
        return code, prepare_block(code, weights, threads)


def load_code(module: IRModule, key: str, name: str, options: Options) -> ObjectCode:
    """From the object cache, if it is there."""

    def make() -> ObjectCode:
        from tvmscript_tx.driver.codegen import compile_function

        return compile_function(module, key, name, options)

    inputs = ("function", fingerprint(module), key, name, repr(options))
    code = make() if is_watched() or _has_plugin_lowering(module) else load_or_compile(inputs, make)
    if missing_symbols(code.externals):  # They were there when it was cached; compiling says which is not.
        code = make()
    return code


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
