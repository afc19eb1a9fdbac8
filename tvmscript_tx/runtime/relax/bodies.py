"""Compiles the segments of a module's Relax functions as a run reaches them, and keeps them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cache

from tvmscript_tx.analysis.call_graph import find_public_functions, find_reachable
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.expr import GlobalVar, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import ExternFunc, Function, SeqExpr
from tvmscript_tx.ir.types import TupleType
from tvmscript_tx.relax.analysis.effects import find_written_arguments, overwrites_tensors
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.lowering.casts import bindings_of, cast_result, uses
from tvmscript_tx.relax.lowering.segments import (
    TYPED,
    Kind,
    Segment,
    Source,
    is_complete,
    lower_segment,
    with_native_function,
)
from tvmscript_tx.relax.types import definable_sizes
from tvmscript_tx.runtime.jit import NativeFunction
from tvmscript_tx.runtime.relax.native import Runner, kind_of, passed_parameters
from tvmscript_tx.runtime.weights.weight import Weight, weight_of_constant

_MOST_VERSIONS = 64  # Of the segment at one point. Beyond that, the oldest is dropped.

Load = Callable[[IRModule, str, Mapping[int, Weight]], NativeFunction]
"""Compiles the TensorIR function of some name in a module, with weights for its bound parameters."""


class Body:
    """A sequence of bindings, with the segments compiled so far that start at each."""

    def __init__(self, sequence: SeqExpr) -> None:
        self.bindings, self.result, self.span = bindings_of(sequence), sequence.body, sequence.span
        self.runners: list[list[Runner]] = [[] for _ in self.bindings]
        nodes = [*self.bindings, self.result]
        self._last_use = {var: position for position, node in enumerate(nodes) for var in uses(node)}

    def needed_from(self, position: int) -> Collection[Var]:
        return {var for var, last in self._last_use.items() if last >= position}


class Compiler:
    """Native code for the function `key` of `module` and for what it calls.

    The variables in `weights` hold those weights whenever they are in scope.
    """

    def __init__(self, module: IRModule, key: str, load: Load, weights: Mapping[Var, Weight]) -> None:
        self.module, self._key, self._load = module, key, load
        self._weights = weights
        self.public = {
            symbol: GlobalVar(name)
            for symbol, name in find_public_functions(module).items()
            if not isinstance(module[name], ExternFunc)
        }
        self._copies_views = overwrites_tensors(module)
        self._bodies: dict[Function | SeqExpr, Body] = {}
        self._kernels: dict[str, NativeFunction] = {}
        self._written: dict[object, list[int]] = {}

    def body(self, code: Function | SeqExpr) -> Body:
        if code not in self._bodies:
            self._bodies[code] = Body(cast_result(code) if isinstance(code, Function) else code)
        return self._bodies[code]

    def prepare(self, function: Function) -> None:
        """Compile the start of `function` now, if its parameters' types say enough for that."""
        body, types = self.body(function), TupleType(tuple(param.ty for param in function.params))
        if body.bindings and is_complete(types):
            given = {*function.params, *definable_sizes(types), *self._weights}
            try:
                self._add(body, 0, lambda var: TYPED if var in given else None, exact=False)
            except Mistake as mistake:
                if mistake.code != "not-constant":
                    raise

    def runner(self, body: Body, position: int, values: Environment) -> Runner:
        """The segment that starts at a binding, for values such as these. Its length may be zero."""
        for runner in body.runners[position]:
            if runner.suits(values):
                return runner

        def add(exact: bool) -> Runner:
            def kind(var: Var) -> Kind | None:
                return kind_of(var.ty, values[var], exact) if var in values else None

            return self._add(body, position, kind, exact)

        try:
            return add(exact=False)
        except Mistake as mistake:
            if mistake.code != "not-constant":
                raise
        return add(exact=True)  # Some operator needs its sizes to be constants.

    def _add(self, body: Body, position: int, kinds: Callable[[Var], Kind | None], exact: bool) -> Runner:
        source = Source(
            self.module,
            body.bindings[position:],
            lambda length: body.needed_from(position + length),
            kinds,
            self._copies_views,
            self._weights,
        )
        segment = lower_segment(source)
        again = source._replace(
            bindings=source.bindings[: segment.length],
            kind_of={var: kind for var, kind, _ in segment.inputs}.get,
        )
        careful = cache(lambda: self._native(lower_segment(again, assume_nonempty=False)))
        runner = Runner(segment, exact, self._native(segment), careful, self._find_overwritten(segment))
        body.runners[position] = [runner, *body.runners[position][: _MOST_VERSIONS - 1]]
        return runner

    def _find_overwritten(self, segment: Segment) -> list[int]:
        """The positions of the inputs that a segment changes in place."""
        if segment.function is None or not self._copies_views:
            return []
        written = find_written_arguments(self.module.with_functions({self._key: segment.function}), self._key)
        changed = {segment.function.params[each] for each in written}.difference(segment.results)
        return [at for at, param in enumerate(passed_parameters(segment)) if param in changed]

    def _native(self, segment: Segment) -> NativeFunction | None:
        if segment.function is None:
            return None
        bound: dict[Var, Weight] = {
            **{buffer: weight_of_constant(each) for buffer, each in segment.constants.items()},
            **{buffer: self._weights[var] for buffer, var in segment.weights.items()},
        }
        weights = {at: bound[param] for at, param in enumerate(segment.function.params) if param in bound}
        module = with_native_function(self.module, self._key, segment.function, segment.kernels)
        return self._compile(module, self._key, weights)

    def kernel(self, key: str) -> NativeFunction:
        """A TensorIR function of the module, to be called on its own."""
        if key not in self._kernels:
            kernel = self._compile(self.module, key, {})
            self._written[kernel] = find_written_arguments(self.module, key)
            self._kernels[key] = kernel
        return self._kernels[key]

    def written_arguments(self, callee: object) -> Collection[int]:
        """The positions of the arguments that `callee` may write, if it is a kernel of the module."""
        return self._written.get(callee, ()) if isinstance(callee, Hashable) else ()

    def _compile(self, module: IRModule, key: str, weights: Mapping[int, Weight]) -> NativeFunction:
        return self._load(module.replace(functions=find_reachable(module, [key])), key, weights)
