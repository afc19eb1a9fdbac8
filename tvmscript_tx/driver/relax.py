"""The way in: a Relax function as a Python callable, or as one TensorIR function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tvmscript_tx.diagnostics import Mistake, ScriptError, Span
from tvmscript_tx.driver.program import Options, Program
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import Constant, Function, TensorType
from tvmscript_tx.relax.convert import to_shape
from tvmscript_tx.relax.lowering.standalone import lower_standalone
from tvmscript_tx.relax.transform.prepare import drop_dead_bindings, fold_constants, refuse_what_cannot_run
from tvmscript_tx.runtime.relax.bodies import Compiler
from tvmscript_tx.runtime.relax.evaluator import Closure
from tvmscript_tx.runtime.relax.values import our_dtype


def load_relax_function(module: IRModule, key: str, name: str, options: Options, threads: int) -> Closure:
    """`module[key]`, which calls itself `name`. What its types let be compiled now, is."""
    with _positioned(module[key].span):
        return _loaded(_simplified(module, options), key, name, options, threads)


def as_tensorir(module: IRModule, keys: Iterable[str], options: Options) -> IRModule:
    """The functions `keys` and what they call, with those that are Relax as TensorIR."""
    keys = list(keys)
    with _positioned(module[keys[0]].span):
        simplified, lowered = _simplified(module, options), {}
        for key in keys:
            alone = lower_standalone(simplified, key) if isinstance(module[key], Function) else simplified
            for name, function in Program(alone).reached_from([key]).functions.items():
                # A kernel that several functions reach keeps only the promises that its author made.
                lowered[name] = simplified[name] if name in lowered and name not in keys else function
        return module.replace(functions=lowered)


def _loaded(module: IRModule, key: str, name: str, options: Options, threads: int) -> Closure:
    compiler, function = Compiler(module, key, options, threads), module[key]
    assert isinstance(function, Function)
    compiler.prepare(function)
    return Closure(compiler, function, name, {})


def _simplified(module: IRModule, options: Options) -> IRModule:
    def evaluate(function: Function) -> Sequence[Constant]:
        here = options._replace(cpu=None)
        try:
            arrays = _loaded(
                IRModule().with_functions({"constants": function}), "constants", "constants", here, 1
            )()
        except (ArithmeticError, IndexError, ValueError):
            return ()
        assert isinstance(arrays, tuple)
        return [
            Constant(each.tobytes(), TensorType(to_shape(each.shape), our_dtype(each.dtype)))
            for each in map(np.asarray, arrays)
        ]

    functions = {}
    for key, function in module.functions.items():
        if isinstance(function, Function):
            refuse_what_cannot_run(function)
            needed = drop_dead_bindings(function)
            folded = fold_constants(needed, evaluate)
            functions[key] = needed if folded is needed else drop_dead_bindings(folded)
    return module.with_functions(functions)


@contextmanager
def _positioned(span: Span | None) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise ScriptError([mistake.at(span)]) from None
