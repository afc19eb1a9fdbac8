"""Times each kernel within whole calls of a function."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.flops import count_flops
from tvmscript_tx.analysis.queries import inner_statements, is_speculatable, is_statement
from tvmscript_tx.diagnostics import Span
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.packed import PREPARE
from tvmscript_tx.ir.stmt import NOTHING
from tvmscript_tx.passes import PassInfo, PassInstrument
from tvmscript_tx.tir.graph.outlining import Partition, name_kernel, partition_kernels
from tvmscript_tx.tir.transform.binder import find_entries
from tvmscript_tx.tir.transform.calls import recursive_functions, size_variables
from tvmscript_tx.tools.run.arguments import Arguments, Value
from tvmscript_tx.tools.run.calls import failures_named
from tvmscript_tx.tools.run.records import KernelProfile, Profile, SiteProfile
from tvmscript_tx.tools.run.timers import Timer


class _Kernel(NamedTuple):
    """A function as it was before scheduling, which is what its operations are counted in."""

    name: str
    function: ir.PrimFunc | None
    module: ir.IRModule


class _Site(NamedTuple):
    """A call of a kernel, or a whole entry. The time of the sites `within` it is not its own."""

    kernel: _Kernel
    spans: Sequence[Span]
    timer: Timer
    within: Sequence[Timer] = ()


class Profiler(PassInstrument):
    """Gives timers to all that is compiled in its context. They go in last, so no pass decides otherwise."""

    def __init__(self) -> None:
        if not hasattr(time, "CLOCK_MONOTONIC"):
            raise InputError("profiling needs `clock_gettime`, which this system lacks")
        self._sites: list[_Site] = []
        self._partitions: list[Partition] = []
        self._written = ir.IRModule()

    def run_before_pass(self, module: ir.IRModule, info: PassInfo, /) -> None:
        if info.name == "PartitionKernels":
            partition_kernels(module, self._partitions)
        elif info.name == "AnnotateEntries":
            self._written = module.clone()
        elif info.name == "MakePackedAPI":
            entries, recursive = find_entries(module), recursive_functions(module)
            for key in entries.keys() - {each.attrs.get(PREPARE) for each in entries.values()}:
                module[key] = self._add_timers(key, entries[key], module, key in recursive)
            self._partitions = []

    def _add_timers(
        self, key: str, entry: ir.PrimFunc, module: ir.IRModule, is_recursive: bool
    ) -> ir.PrimFunc:
        called: dict[tuple[str, Span | None], list[Span]] = defaultdict(list)
        name, own_spans = key, list[Span]()
        for flow, groups, calls in self._partitions:
            for group, stmt in zip(groups, calls or [NOTHING] * len(groups), strict=True):
                steps = [flow.steps[at] for at in group]
                call = _find_call(stmt)
                spans = own_spans if call is None else called[_name_callee(call), call.span]
                spans += filter(None, (step.stmt.span for step in steps))
                name = name if calls else name_kernel(steps)
        kernels: dict[str, _Kernel] = {}
        sites: list[_Site] = []

        def time_call(stmt: ir.Evaluate) -> ir.Stmt:
            if is_recursive or (call := _find_call(stmt)) is None:
                return stmt
            callee = _name_callee(call)
            lowered, written = module[callee], self._written.functions.get(callee)
            assert isinstance(lowered, ir.PrimFunc) and isinstance(written, ir.PrimFunc | None)
            if not ir.statements(lowered.body):  # All its work was on weights, and is done.
                return stmt
            kernel = kernels.setdefault(callee, _Kernel(callee, written, self._written))
            passed = zip((*lowered.params, *size_variables(lowered)), call.args, strict=True)
            spans = called.get((callee, call.span)) or [*filter(None, [call.span or stmt.span])]
            sites.append(_Site(kernel, spans, Timer(_select_sizes(passed))))
            return sites[-1].timer.wrap(stmt)

        body = ir.rewrite(entry.body, {ir.Evaluate: time_call}, enter=_is_outside_loops)
        written = self._written[key]
        assert isinstance(written, ir.PrimFunc)
        without_calls = ir.rewrite(
            written.body,
            {ir.Evaluate: lambda stmt: stmt if is_recursive or _find_call(stmt) is None else NOTHING},
            enter=_is_outside_loops,
        )
        whole = Timer(_select_sizes((var, var) for var in (*entry.params, *size_variables(entry))))
        kernel = _Kernel(name, written.replace(body=without_calls), self._written)
        self._sites += sites
        if not self._partitions:
            own_spans = (
                [entry.span]
                if entry.span
                else [each.span for each in inner_statements(without_calls) if each.span]
            )
        elif sites and not own_spans:  # It only calls kernels.
            return entry.replace(body=body)
        self._sites.append(_Site(kernel, own_spans, whole, [site.timer for site in sites]))
        return entry.replace(body=whole.wrap(body))

    def measure(self, compiled: Callable[..., Value | None], arguments: Arguments, seconds: float) -> Profile:
        """Call `compiled` for about `seconds`. It may compile more, so the context must still be open."""
        values, calls = tuple(arguments.values.values()), 0
        with failures_named():
            compiled(*values)
            for site in self._sites:
                site.timer.reset()
            start = now = time.perf_counter()
            while not calls or now < start + seconds:
                compiled(*values)
                calls, now = calls + 1, time.perf_counter()
        return self._summarize(calls, (now - start) / calls)

    def _summarize(self, calls: int, seconds: float) -> Profile:
        found: dict[int, tuple[str, list[SiteProfile]]] = {}
        counts: dict[tuple[object, ...], int | None] = {}
        for kernel, spans, timer, within in self._sites:
            if not timer.calls:
                continue
            if (key := (id(kernel), *timer.sizes.items())) not in counts:
                function = kernel.function
                counts[key] = None if function is None else count_flops(function, timer.sizes, kernel.module)
            flops = None if (each := counts[key]) is None else each * timer.calls // calls
            own = timer.seconds - sum(each.seconds for each in within)
            site = SiteProfile(*_list_lines(spans), _average(timer.calls, calls), own / calls, flops)
            found.setdefault(id(kernel), (kernel.name, []))[1].append(site)
        kernels = [_add_up(name, sites, seconds) for name, sites in found.values()]
        kernels.sort(key=lambda kernel: -kernel.seconds)
        return Profile(seconds, seconds - sum(kernel.seconds for kernel in kernels), kernels)


def _is_outside_loops(node: ir.Node) -> bool:
    """A call in a loop may be on several threads, and too short for a clock."""
    return is_statement(node) and not isinstance(node, ir.For | ir.While | ir.LaunchThread)


def _find_call(stmt: ir.Stmt) -> ir.Call | None:
    """The call of a function that a statement makes, perhaps under the checks of its arguments."""
    calls = ir.find(stmt, ir.Call) if isinstance(stmt, ir.Evaluate) else ()
    return next((call for call in calls if isinstance(call.op, ir.GlobalVar)), None)


def _name_callee(call: ir.Call) -> str:
    assert isinstance(call.op, ir.GlobalVar)
    return call.op.name


def _select_sizes(passed: Iterable[tuple[ir.Var, ir.Expr]]) -> Mapping[ir.Var, ir.Expr]:
    """The integers among these parameters, if their arguments can safely be computed a second time."""
    return {
        var: value
        for var, value in passed
        if isinstance(var.ty, ir.PrimType) and var.dtype.is_integer and var.dtype.lanes == 1
        if is_speculatable(value)
    }


def _list_lines(spans: Sequence[Span]) -> tuple[str | None, list[int]]:
    """The file of the last span, and the lines in it."""
    file = spans[-1].file if spans else None
    own = (span for span in spans if span.file == file)
    return file, sorted({line for span in own for line in range(span.line, span.end_line + 1)})


def _average(total: int, calls: int) -> float:
    return total / calls if total % calls else total // calls


def _add_up(name: str, sites: list[SiteProfile], whole: float) -> KernelProfile:
    seconds, counts = sum(site.seconds for site in sites), [site.flops for site in sites]
    flops = None if None in counts else sum(filter(None, counts))
    return KernelProfile(name, sum(site.calls for site in sites), seconds, seconds / whole, flops, sites)
