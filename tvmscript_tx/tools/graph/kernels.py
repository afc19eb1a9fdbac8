"""Runs the pipeline as far as the kernels, and gives what it made as boxes and arrows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.collector import collector_paused
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.driver.pipeline import default_pipeline, passes_through, run_passes
from tvmscript_tx.driver.program import Options, Program, Weights, report_mistakes
from tvmscript_tx.driver.relax import graph_passes
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import build, relax
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.progress import shows_progress
from tvmscript_tx.relax.lowering.standalone import lower_with_tracer
from tvmscript_tx.relax.lowering.tracing import NotStraight, flatten
from tvmscript_tx.threads import on_fit_thread
from tvmscript_tx.tir.graph.forms import Kind
from tvmscript_tx.tir.graph.outlining import Partition, name_kernel, partition_kernels
from tvmscript_tx.tir.te.emitter import Tensor
from tvmscript_tx.tools.graph.operators import Operator, RecordingTracer, describe_type

Role = Literal["tensor", "product", "kernel", "once"]


class Row(NamedTuple):
    text: str
    types: str
    line: str = ""
    is_free: bool = False
    """Whether no loop was written for it, as for a view."""


class Box(NamedTuple):
    """A kernel with its operators, an input or a result."""

    role: Role
    title: str
    rows: list[Row]


class Diagram(NamedTuple):
    boxes: list[Box]
    arrows: list[tuple[int, int]]
    """From the position of a box to a later one, in the order of the latter."""


@shows_progress
@on_fit_thread
def describe_model(model: ir.IRModule | ir.BaseFunc, name: str, weights: Weights) -> Diagram:
    """The public Relax function `name`, cut into kernels as `compile` cuts it."""
    program = Program(model, weights)
    module, key, _ = program.bind(name := program.resolve(name), program.needed_by([name]))
    if not isinstance(function := module[key], relax.Function):
        raise InputError(
            f"`{name}` is one TensorIR function, not a graph; see its loops with --stage scheduled"
        )
    tracers: list[RecordingTracer] = []
    partitions: list[Partition] = []

    def make_tracer(*args: Any, **options: Any) -> RecordingTracer:
        tracers.append(RecordingTracer(*args, **options))
        return tracers[-1]

    with collector_paused(), report_mistakes(module, [key]):
        module = run_passes(graph_passes([key], Options()), module)
        try:
            module = lower_with_tracer(module, key, make_tracer)
        except NotStraight as problem:
            message = f"`{name}` is not one graph, because {problem.reason}"
            advice = (
                "draw a straight function that it calls; `bench --profile` lists the kernels of any function"
            )
            raise Mistake("cannot-compile", message, advice, problem.span) from None
        *early, _ = passes_through(default_pipeline().passes, "PartitionKernels")
        lowered = partition_kernels(run_passes(early, module), partitions)[key]
    assert isinstance(lowered, ir.PrimFunc)
    # Weights are named in the operators that read them. As boxes they would outnumber the kernels.
    weight_names = {each.name for each in function.params[build.constant(function.attrs.get("num_input")) :]}
    inputs = [
        param
        for at, param in enumerate(lowered.params)
        if isinstance(param, ir.Buffer) and at not in lowered.attrs.get(BOUND, ())
        if "num_input" not in function.attrs or param.name not in weight_names
    ]
    count = len([*flatten(tracers[0].result)])
    return _connect(partitions[0], tracers[0], inputs[: len(inputs) - count], inputs[len(inputs) - count :])


def _connect(
    partition: Partition, tracer: RecordingTracer, inputs: Sequence[ir.Buffer], results: Sequence[ir.Buffer]
) -> Diagram:
    flow, groups, calls = partition
    spans = [[flow.steps[at].stmt.span for at in group] for group in groups]
    members = [{tracer.by_span[each] for each in own if each in tracer.by_span} for own in spans]
    free = _place_free_operators(tracer.operators, members)
    boxes = [Box("tensor", each.name, [Row("input", describe_type(Tensor(each)))]) for each in inputs]
    arrows: dict[tuple[int, int], None] = {}
    writers = {each: at for at, each in enumerate(inputs)}
    for position, group in enumerate(groups):
        steps = [flow.steps[at] for at in group]
        callee = next(ir.find(calls[position], ir.GlobalVar), None) if calls else None
        has_product = any(step.form.kind is Kind.CONTRACTION for step in steps)
        role: Role = "product" if has_product else "kernel"
        rows = [
            _make_row(tracer.operators[at], at in free[position])
            for at in sorted(members[position] | free[position])
        ]
        if callee is None and calls and not members[position]:  # A lone store or check, in the caller.
            continue
        for at in group:
            for storage in flow.reads[at]:
                if writers.get(storage, len(boxes)) != len(boxes):
                    arrows[writers[storage], len(boxes)] = None
            writers.update(dict.fromkeys(flow.writes[at], len(boxes)))
        is_once = all(flow.is_on_weights[at] for at in group)
        boxes.append(
            Box("once" if is_once else role, name_kernel(steps) if callee is None else callee.name, rows)
        )
    for result, value in zip(results, flatten(tracer.result), strict=True):
        if result in writers:
            arrows[writers[result], len(boxes)] = None
        title = tracer.names.get(value, result.name) if isinstance(value, Tensor) else result.name
        boxes.append(Box("tensor", title, [Row(result.name, describe_type(Tensor(result)))]))
    return Diagram(boxes, list(arrows))


def _place_free_operators(operators: Sequence[Operator], members: Sequence[set[int]]) -> dict[int, set[int]]:
    """For each kernel, operators that have no loops: those after its own or, failing that, before them."""
    homes = {at: position for position, own in enumerate(members) for at in own}
    placed = set(homes)
    for at, operator in enumerate(operators):
        if at not in homes and (found := [homes[each] for each in operator.sources if each in homes]):
            homes[at] = max(found)
    for at in reversed(range(len(operators))):
        for source in operators[at].sources if at in homes else ():
            homes.setdefault(source, homes[at])
    free: dict[int, set[int]] = defaultdict(set)
    for at in homes.keys() - placed:
        free[homes[at]].add(at)
    return free


def _make_row(operator: Operator, is_free: bool) -> Row:
    span = operator.span
    line = span.file_and_line.removeprefix(f"{span.file}:") if span else ""
    return Row(f"{operator.variable} = {operator.call}", operator.types, line, is_free)
