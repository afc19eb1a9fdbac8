"""The head of the pipeline: a Relax function as a Python callable, or as one TensorIR function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tvmscript_tx.analysis.call_graph import find_reachable
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.driver.functions import load_function
from tvmscript_tx.driver.pipeline import run_passes
from tvmscript_tx.driver.program import Options, report_mistakes
from tvmscript_tx.ir.expr import Var
from tvmscript_tx.ir.function import WEIGHTS, IRModule
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.relax import Constant, Function
from tvmscript_tx.passes import Pass
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.lowering.standalone import lower_direct
from tvmscript_tx.relax.lowering.tracing import NotStraight
from tvmscript_tx.relax.transform.dead_code_elimination import DeadCodeElimination
from tvmscript_tx.relax.transform.fold_constant import fold_where_faster
from tvmscript_tx.relax.transform.lower_to_tensor_ir import LowerToTensorIR
from tvmscript_tx.relax.transform.mark_weights import MarkWeights
from tvmscript_tx.relax.transform.raise_vm_code import RaiseVMCode
from tvmscript_tx.relax.transform.verify_single_worker import VerifySingleWorker
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.runtime.relax.bodies import Compiler
from tvmscript_tx.runtime.relax.direct import CallPlan
from tvmscript_tx.runtime.relax.evaluator import CompiledClosure
from tvmscript_tx.runtime.relax.matching import bind_arguments
from tvmscript_tx.runtime.relax.values import numpy_dtype
from tvmscript_tx.runtime.weights.weight import Weight, weight_of_bytes, weight_of_constant


def graph_passes(keys: Sequence[str], options: Options) -> list[Pass]:
    """What is done to a module while it is still Relax. `keys` are the functions that callers use."""

    def evaluate(module: IRModule, key: str) -> object:
        return RelaxEntry(module, key, {}, options._replace(cpu=None)).load_closure(key, 1)()

    return [
        VerifySingleWorker(),
        RaiseVMCode(),
        DeadCodeElimination(keys),
        fold_where_faster(evaluate),
        MarkWeights(),
    ]


def relax_passes(
    keys: Sequence[str], options: Options, constants: dict[str, dict[int, Constant]] | None = None
) -> list[Pass]:
    """The passes that leave the functions `keys`, and what they call, as TensorIR."""
    return [*graph_passes(keys, options), LowerToTensorIR(keys, constants)]


def as_tensorir(module: IRModule, keys: Iterable[str], options: Options) -> IRModule:
    """The functions `keys` and what they call, with those that are Relax as TensorIR."""
    keys = list(keys)
    with report_mistakes(module, keys):
        return run_passes(relax_passes(keys, options), module)


def check_arguments(module: IRModule, key: str, name: str, args: Sequence[object]) -> None:
    """Raise unless the Relax function `key`, which calls itself `name`, takes `args`."""
    bind_arguments(_without_bound(module, key), name, args, {})


def _without_bound(module: IRModule, key: str) -> Function:
    function = module[key]
    assert isinstance(function, Function)
    if not (bound := function.attrs.get(BOUND)):
        return function
    return function.replace(params=[each for at, each in enumerate(function.params) if at not in bound])


class RelaxEntry(NamedTuple):
    """The Relax function `module[key]`, with a weight for each position in its attribute `tx.bound`."""

    module: IRModule
    key: str
    weights: Mapping[int, Weight]
    options: Options

    @staticmethod
    def optimize(module: IRModule, key: str, weights: Mapping[int, Weight], options: Options) -> RelaxEntry:
        with report_mistakes(module, [key]):
            return RelaxEntry(run_passes(graph_passes([key], options), module), key, weights, options)

    def trace_direct(self, *, assume_nonempty: bool) -> tuple[CallPlan, IRModule, dict[int, Weight]] | None:
        """As one TensorIR function with its weights, if it is a straight run from tensors to tensors."""
        with report_mistakes(self.module, [self.key]):
            try:
                direct = lower_direct(self.module, self.key, assume_nonempty=assume_nonempty)
            except NotStraight:
                return None
            except Mistake as mistake:
                if mistake.code == "not-constant":  # The evaluator compiles it for the sizes of each call.
                    return None
                raise
        weights = {**self.weights, **{at: weight_of_constant(each) for at, each in direct.constants.items()}}
        module = direct.module.replace(functions=find_reachable(direct.module, [self.key]))
        plan = CallPlan(direct.source, tuple(map(str, direct.dtypes)), direct.overwritten, direct.returned)
        return plan, module, weights

    def load_closure(self, name: str, threads: int) -> CompiledClosure:
        """For the evaluator. What the function's types let be compiled now, is."""

        def load(kernels: IRModule, entry: str, bound: Mapping[int, Weight]) -> NativeFunction:
            return load_function(kernels, entry, entry, self.options, threads, bound)

        whole, function = self.module[self.key], _without_bound(self.module, self.key)
        assert isinstance(whole, Function)
        captured: Environment = {}
        constant: dict[Var, Weight] = {}
        for position, weight in self.weights.items():
            param = whole.params[position]
            captured[param] = weight.read()
            if position in whole.attrs[WEIGHTS]:
                content = captured[
                    param
                ].tobytes()  # An array over bytes is a constant's: nothing overwrites it.
                captured[param] = np.frombuffer(content, numpy_dtype(weight.dtype)).reshape(weight.shape)
                constant[param] = weight_of_bytes(content, weight.shape, weight.dtype, weight.identity)
        compiler = Compiler(self.module, self.key, load, constant)
        if len(constant) == len(captured):
            with report_mistakes(self.module, [self.key]):
                compiler.prepare(function)
        return CompiledClosure(compiler, function, name, captured)
