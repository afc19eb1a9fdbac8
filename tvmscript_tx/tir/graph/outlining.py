"""Makes a function of each group of steps, and one function of all the groups that are alike."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.queries import may_return, variables_in
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.function import GRAPH, KERNEL, WEIGHTS
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.tir.graph.dataflow import Dataflow
from tvmscript_tx.tir.graph.forms import Forms, Kind, Step
from tvmscript_tx.tir.graph.graph import Graph, called_kernel, edit_graphs, remove_uncalled
from tvmscript_tx.tir.graph.grouping import group_steps
from tvmscript_tx.tir.graph.reshapes import replace_reshapes

_MOST_WORDS = 4  # In a kernel's name.


class Partition(NamedTuple):
    """How one graph was cut. `calls` has what took the place of each group, and nothing for a lone kernel."""

    flow: Dataflow
    groups: list[list[int]]
    calls: list[ir.Stmt]


def partition_kernels(module: ir.IRModule, report: list[Partition] | None = None) -> ir.IRModule:
    """Leaves each graph with calls of private kernels, unless it is just one kernel."""
    outliner = _Outliner(module, [] if report is None else report)
    graphs = {
        name: outliner.partition(function)
        for name, function in module.functions.items()
        if isinstance(function, ir.PrimFunc) and GRAPH in function.attrs
    }
    return remove_uncalled(
        module.replace(functions={**module.functions, **graphs} | outliner.functions), outliner.specialized
    )


class _Outliner:
    def __init__(self, module: ir.IRModule, report: list[Partition]) -> None:
        self._module, self._forms, self._report = module, Forms(), report
        self._kernels: dict[Hashable, ir.GlobalVar] = {}
        self._names = set(module.functions)
        self.functions: dict[ir.GlobalVar, ir.PrimFunc] = {}
        self.specialized: set[str] = set()

    def partition(self, function: ir.PrimFunc) -> ir.PrimFunc:
        weights = function.weights
        inputs = [param for param in function.params if isinstance(param, ir.Buffer)]

        def edit(graph: Graph) -> None:
            flow = Dataflow(graph, self._forms, self._module, weights)
            if replace_reshapes(graph, flow):
                flow = Dataflow(graph, self._forms, self._module, weights)
            groups = group_steps(flow)
            if len(groups) == 1 and not called_kernel(graph.steps[groups[0][0]], self._module):
                graph.steps = [graph.steps[at] for at in groups[0]]
                graph.keep_only(
                    var for at in groups[0] for var in flow.steps[at].free if isinstance(var, ir.Buffer)
                )
                self._report.append(Partition(flow, groups, []))
                return
            runs = {at for group in groups for at in group}
            shared = {
                storage
                for group in groups
                for at in group
                for storage in flow.reads[at]
                if any(each in runs and each not in group for each in flow.writers.get(storage, ()))
            }
            shared.update(
                each for group in groups if not flow.may_sink[group[-1]] for each in flow.writes[group[-1]]
            )
            graph.steps = [self._call(group, shared, graph, flow, inputs) for group in groups]
            self._report.append(Partition(flow, groups, graph.steps))
            graph.keep_only(buffer for step in graph.steps for buffer in ir.find(step, ir.Buffer))

        return edit_graphs(function, edit)

    def _call(
        self,
        group: list[int],
        shared: set[ir.Buffer],
        graph: Graph,
        flow: Dataflow,
        inputs: Sequence[ir.Buffer],
    ) -> ir.Stmt:
        """`shared` is the storage that a group reads without having written it."""
        steps = [flow.steps[at] for at in group]
        if called := called_kernel(steps[0].stmt, self._module):
            return self._specialize(steps[0].stmt, *called, graph, flow)
        if len(steps) == 1 and (not isinstance(steps[0].stmt, ir.For) or may_return(steps[0].stmt)):
            return steps[0].stmt
        uses = [var for step in steps for var in step.free]
        numbers = {var: number for number, var in enumerate(dict.fromkeys(uses))}
        # Memory is passed once, as `noalias` demands, under the shape that is used first.
        firsts: dict[ir.Buffer, ir.Buffer] = {}
        owners = {
            var: firsts.setdefault(graph.storage(var), var) for var in numbers if isinstance(var, ir.Buffer)
        }
        written = {storage for at in group for storage in flow.writes[at]}
        private = [
            buffer
            for storage, buffer in firsts.items()
            if storage in written and storage in graph.temporaries and storage not in shared
        ]
        arrays = [buffer for buffer in firsts.values() if buffer not in private]
        scalars = [var for var in numbers if not isinstance(var, ir.Buffer)]
        witnesses = _find_size_witnesses(scalars, arrays, [each for each in inputs if each not in numbers])
        params = (*arrays, *witnesses, *scalars)
        weights = tuple(
            position
            for position, each in enumerate(arrays)
            if (storage := graph.storage(each)) in flow.weights and storage not in written
        )
        key = (
            tuple(step.form for step in steps),
            *(tuple(numbers[var] for var in each) for each in (uses, owners.values(), private)),
            weights,
            tuple((each.dtype, *(_size_key(size, numbers) for size in each.shape)) for each in witnesses),
            # An error names the buffer whose index is wrong.
            tuple(var.name for step in steps if step.form.is_indirect for var in step.free),
        )
        if key not in self._kernels:
            views = (
                ir.DeclBuffer(ir.BufferData(owner), view)
                for view, owner in owners.items()
                if view is not owner
            )
            body = ir.sequence(*views, *(step.stmt for step in steps))
            root = ir.Block("root", None, (), tuple(private), (), (), (), None, body)
            attrs = FrozenMap({"tirx.noalias": True, "s_tir": True})
            kernel = ir.PrimFunc(params, UNIT_TYPE, root, attrs, name="", span=_lines_of(steps))
            name = name_kernel([flow.steps[at] for at in group if not flow.is_on_weights[at]] or steps)
            self._kernels[key] = self._define(name, with_fresh_definitions(kernel), weights)
        return ir.Evaluate(ir.Call(self._kernels[key], params, ty=UNIT_TYPE, span=_lines_of(steps)))

    def _specialize(
        self, step: ir.Stmt, call: ir.Call, name: str, kernel: ir.PrimFunc, graph: Graph, flow: Dataflow
    ) -> ir.Stmt:
        """A kernel that was not inlined gets a private copy, which is told its weights."""
        if _calls_a_function(kernel):
            return step
        weights = tuple(
            position
            for position, arg in enumerate(call.args)
            if isinstance(arg, ir.Buffer) and graph.storage(arg) in flow.weights
        )
        if (name, weights) not in self._kernels:
            private = with_fresh_definitions(kernel.without_attr("global_symbol"))
            self._kernels[name, weights] = self._define(name, private, weights)
            self.specialized.add(name)
        return step.replace(value=call.replace(op=self._kernels[name, weights]))

    def _define(self, stem: str, kernel: ir.PrimFunc, weights: tuple[int, ...]) -> ir.GlobalVar:
        name, number = stem, 1
        while name in self._names:
            name, number = f"{stem}_{number + 1}", number + 1
        self._names.add(name)
        callee = ir.GlobalVar(name, kernel.ty)
        attrs = {KERNEL: True, WEIGHTS: weights} if weights else {KERNEL: True}
        self.functions[callee] = kernel.replace(name=kernel.name or name).with_attr(attrs)
        return callee


def _find_size_witnesses(
    scalars: Sequence[ir.Var], arrays: Sequence[ir.Buffer], inputs: Sequence[ir.Buffer]
) -> list[ir.Buffer]:
    """Parameters of the graph that a kernel takes only for their shapes.

    An extent `past + new` leaves the sign of `past` open, and loops over it then have no bound. A parameter
    with the extent `past` tells the kernel what its caller knows.
    """
    extents = [variables_in(size) for each in arrays for size in each.shape if type(size) is not ir.IntImm]
    unbounded = [var for var in scalars if {var} not in extents and any(var in extent for extent in extents)]
    if not unbounded:
        return []
    plain = [
        each
        for each in inputs
        if not each.ty.strides and all(isinstance(size, ir.IntImm | ir.Var) for size in each.shape)
    ]
    found = (
        next((each for each in plain if any(size is var for size in each.shape)), None) for var in unbounded
    )
    return list(dict.fromkeys(each for each in found if each is not None))


def _size_key(size: ir.Expr, numbers: dict[ir.Var, int]) -> Hashable:
    """A constant's value, or a variable's number, which a new variable is given."""
    return (
        ("size", numbers.setdefault(size, len(numbers))) if isinstance(size, ir.Var) else build.constant(size)
    )


def _calls_a_function(kernel: ir.PrimFunc) -> bool:
    external = intrinsics.CALL_EXTERN, intrinsics.CALL_PURE_EXTERN
    return any(isinstance(call.op, ir.GlobalVar) or call.op in external for call in ir.find(kernel, ir.Call))


def name_kernel(steps: Sequence[Step]) -> str:
    """After its first blocks, leaving out copies."""
    computing = [step for step in steps if step.form.kind is not Kind.COPY] or steps
    names = (block.name for step in computing for block in ir.find(step.stmt, ir.Block))
    words = dict.fromkeys(re.sub(r"^T_|[_\d]+$|[^A-Za-z0-9_]", "", name) for name in names)
    return "_".join(["fused", *(list(filter(None, words))[:_MOST_WORDS] or ["loops"])])


def _lines_of(steps: Sequence[Step]) -> Span | None:
    """From the first line that a step comes from to the last, in the file of the last step."""
    spans = [step.stmt.span for step in steps if step.stmt.span]
    if not spans:
        return None
    spans = sorted(span for span in spans if span.file == spans[-1].file)
    return spans[0]._replace(end_line=spans[-1].end_line, end_column=spans[-1].end_column)
