"""The head of the pipeline: a Relax function as a Python callable, or as one TensorIR function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tvmscript_tx.driver.functions import load_function
from tvmscript_tx.driver.pipeline import run_passes
from tvmscript_tx.driver.program import Options, report_mistakes
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.relax import Function
from tvmscript_tx.passes import Pass
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.transform.dead_code_elimination import DeadCodeElimination
from tvmscript_tx.relax.transform.fold_constant import fold_where_faster
from tvmscript_tx.relax.transform.lower_to_tensor_ir import LowerToTensorIR
from tvmscript_tx.relax.transform.verify_single_worker import VerifySingleWorker
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.runtime.relax.bodies import Compiler
from tvmscript_tx.runtime.relax.evaluator import CompiledClosure
from tvmscript_tx.runtime.relax.values import numpy_dtype
from tvmscript_tx.runtime.weights.weight import Weight, weight_of_bytes


def graph_passes(keys: Sequence[str], options: Options) -> list[Pass]:
    """What is done to a module while it is still Relax. `keys` are the functions that callers use."""

    def evaluate(module: IRModule, key: str) -> object:
        return _load(module, key, key, options._replace(cpu=None), 1, {})()

    return [VerifySingleWorker(), DeadCodeElimination(keys), fold_where_faster(evaluate)]


def relax_passes(keys: Sequence[str], options: Options) -> list[Pass]:
    """The passes that leave the functions `keys`, and what they call, as TensorIR."""
    return [*graph_passes(keys, options), LowerToTensorIR(keys)]


def load_relax_function(
    module: IRModule, key: str, name: str, options: Options, threads: int, weights: Mapping[int, Weight]
) -> CompiledClosure:
    """`module[key]`, which calls itself `name`. What its types let be compiled now, is."""
    with report_mistakes(module, [key]):
        return _load(run_passes(graph_passes([key], options), module), key, name, options, threads, weights)


def as_tensorir(module: IRModule, keys: Iterable[str], options: Options) -> IRModule:
    """The functions `keys` and what they call, with those that are Relax as TensorIR."""
    keys = list(keys)
    with report_mistakes(module, keys):
        return run_passes(relax_passes(keys, options), module)


def _load(
    module: IRModule, key: str, name: str, options: Options, threads: int, weights: Mapping[int, Weight]
) -> CompiledClosure:
    def load(kernels: IRModule, entry: str, bound: Mapping[int, Weight]) -> NativeFunction:
        return load_function(kernels, entry, entry, options, threads, bound)

    function = module[key]
    assert isinstance(function, Function)
    captured: Environment = {}
    constant: dict[Var, Weight] = {}
    for position, weight in weights.items():
        param = function.params[position]
        if position in function.attrs[WEIGHTS]:
            content = weight.read().tobytes()  # An array over bytes is a constant's: nothing overwrites it.
            captured[param] = np.frombuffer(content, numpy_dtype(weight.dtype)).reshape(weight.shape)
            constant[param] = weight_of_bytes(content, weight.shape, weight.dtype)
        else:
            captured[param] = weight.read()
    if weights:
        function = function.replace(params=[each for each in function.params if each not in captured])
    compiler = Compiler(module, key, load, constant)
    if len(constant) == len(captured):
        compiler.prepare(function)
    return CompiledClosure(compiler, function, name, captured)
