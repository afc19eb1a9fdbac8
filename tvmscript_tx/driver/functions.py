"""Loads one TensorIR function as native code."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple

from tvmscript_tx.analysis.call_graph import list_references
from tvmscript_tx.driver.program import Options
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.fingerprint import fingerprint
from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.packed import BOUND, PREPARE
from tvmscript_tx.progress import report_activity, shows_progress
from tvmscript_tx.runtime.jit import NativeFunction, missing_symbols, native_function
from tvmscript_tx.runtime.objects import ObjectCode, load_or_compile
from tvmscript_tx.storage import digest
from tvmscript_tx.threads import on_fit_thread

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from mmap import mmap

    from tvmscript_tx.runtime.weights.block import SourceBlock
    from tvmscript_tx.runtime.weights.weight import Weight

ERRORS_OF_KERNELS = ArithmeticError, AssertionError, IndexError, ValueError


class Request(NamedTuple):
    """`module[key]`, to be compiled as a function that calls itself `name`."""

    module: IRModule
    key: str
    name: str
    options: Options
    identity: str | None
    """Differs wherever `module` does. None keeps the code out of the cache."""

    def load_code(self, before_compiling: Callable[[], None] = lambda: None) -> ObjectCode:
        module, key, name, options, identity = self

        def make() -> ObjectCode:
            before_compiling()
            from tvmscript_tx.driver.codegen import compile_function

            return compile_function(module, key, name, options)

        code = (
            make()
            if identity is None
            else load_or_compile(("function", identity, key, name, repr(options)), make)
        )
        # They were there when it was cached; compiling says which is not.
        return make() if missing_symbols(code.externals) else code


class Loadable(NamedTuple):
    """Object code, with the block of weights that it is linked with, if it has one."""

    code: ObjectCode
    block_key: str = ""
    block: mmap | None = None

    @staticmethod
    def find(code: ObjectCode, block_key: str) -> Loadable | None:
        """None if `code` needs a block that the cache does not have."""
        if code.layout is None:
            return Loadable(code)
        from tvmscript_tx.runtime.weights.cache import load_block

        block = load_block(block_key, code.layout.prepared_size)
        return None if block is None else Loadable(code, block_key, block)

    def link(self, name: str, threads: int) -> NativeFunction:
        return native_function(name, self.code, threads, self.block)


@shows_progress
@on_fit_thread
def load_function(
    module: IRModule, key: str, name: str, options: Options, threads: int, weights: Mapping[int, Weight]
) -> NativeFunction:
    """`module[key]` as native code that calls itself `name`. `weights` are for its `tx.bound` positions."""
    request = Request(module, key, name, options, fingerprint(module) if may_cache(module) else None)
    return make_loadable(request, threads, weights).link(name, threads)


def make_loadable(request: Request, threads: int, weights: Mapping[int, Weight]) -> Loadable:
    module, key, name, _, identity = request
    attrs = module[key].attrs
    if not weights:
        if BOUND in attrs or PREPARE in attrs:
            raise InputError(f"`{name}` was printed with bound weights; compile its source instead")
        return Loadable(request.load_code())
    from tvmscript_tx.runtime.weights.block import SourceBlock

    source = SourceBlock(weights)
    try:
        code = request.load_code(source.start_reading)
    finally:
        source.stop_reading()
    report_activity("preparing weights")
    # Calls change a block that holds a state. An instrument may make code that never recurs.
    may_store = attrs[BOUND] == attrs[WEIGHTS] and not is_watched()
    try:
        return _add_block(code, source, threads, may_store)
    except InputError:
        raise
    except ERRORS_OF_KERNELS:  # With no work done ahead, the error is left for the call that reaches it.
        plain = module.with_functions({key: module[key].without_attr(WEIGHTS)})
        code = request._replace(module=plain, identity=identity and f"{identity} plain").load_code()
        return _add_block(code, SourceBlock(weights), threads, may_store)


def _add_block(code: ObjectCode, source: SourceBlock, threads: int, may_store: bool) -> Loadable:
    from tvmscript_tx.runtime.weights.block import prepare_block
    from tvmscript_tx.runtime.weights.cache import allocate_block, store_block

    assert code.layout is not None
    identities = (f"{at} {weight.identity}" for at, weight in source.weights.items())
    key = digest(*code.files, repr(code.layout), *identities)
    if (found := Loadable.find(code, key)) is not None:
        return found
    # It is given both of its blocks, so the one that it is linked with is never read.
    prepare = Loadable(code._replace(symbols=code.symbols[1:], arity=2), "", allocate_block(1))
    block = prepare_block(code.layout, source, prepare.link("prepare", threads))
    if may_store:
        store_block(key, block)
    return Loadable(code, key, block)


def may_cache(module: IRModule) -> bool:
    return not is_watched() and not _has_plugin_lowering(module)


def is_watched() -> bool:
    """Whether instruments wait to see the passes run. Asking must not cost a warm start an import."""
    if "tvmscript_tx.passes" not in sys.modules:
        return False
    from tvmscript_tx.passes import PassContext

    return bool(PassContext.current().instruments)


def _has_plugin_lowering(module: IRModule) -> bool:
    """A plugin reaches the code only through the IR, or by lowering an operator, which no key can cover."""
    references = (each for function in module.functions.values() for each in list_references(function))
    definitions = (op.definition for op in references if type(op) is Op and op.is_defined)
    return any(isinstance(each, Intrinsic) and each.lower and not each.builtin for each in definitions)
