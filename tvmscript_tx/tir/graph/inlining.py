"""Puts the loops of `call_tir`'s kernels in the graph, so that they fuse as operators do."""

from __future__ import annotations

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, is_index
from tvmscript_tx.analysis.layouts import is_compact
from tvmscript_tx.analysis.queries import is_plain_block, is_speculatable
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.function import GRAPH
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.graph.forms import Form, Forms
from tvmscript_tx.tir.graph.graph import Graph, called_kernel, edit_graphs, remove_uncalled
from tvmscript_tx.tir.transform.calls import size_variables


def inline_kernels(module: ir.IRModule) -> ir.IRModule:
    """A kernel stays a call if it may raise, so that its errors keep their names, or if it has a schedule."""
    inliner = _Inliner(module)
    graphs = {
        name: edit_graphs(function, inliner.inline_calls)
        for name, function in module.functions.items()
        if isinstance(function, ir.PrimFunc) and GRAPH in function.attrs
    }
    return remove_uncalled(module.with_functions(graphs), inliner.inlined)


class _Inliner:
    def __init__(self, module: ir.IRModule) -> None:
        self._module, self._forms = module, Forms()
        self._is_plain: dict[str, bool] = {}
        self._fits: dict[tuple[str, Form], bool] = {}
        self.inlined: set[str] = set()

    def inline_calls(self, graph: Graph) -> None:
        steps, graph.steps = graph.steps, []
        for step in steps:
            called = called_kernel(step, self._module)
            if called is None or not self._can_inline(step, *called, graph.has_no_empty_reductions):
                graph.steps.append(step)
                continue
            call, name, kernel = called
            self.inlined.add(name)
            temporaries, nests = _take_apart(with_fresh_definitions(kernel.body, _bind(call, kernel)))
            graph.temporaries.update(dict.fromkeys(temporaries))
            graph.steps += (
                each.replace(span=call.span or each.span) for each in nests if not _tested_sizes(each)
            )

    def _can_inline(
        self, step: ir.Stmt, call: ir.Call, name: str, kernel: ir.PrimFunc, is_filled: bool
    ) -> bool:
        if not is_filled and any(map(_tested_sizes, _take_apart(kernel.body)[1])):
            return False
        if name not in self._is_plain:
            self._is_plain[name] = self._has_plain_nests(kernel)
        if not self._is_plain[name]:
            return False
        key = name, self._forms.describe(step).form
        if key not in self._fits:
            self._fits[key] = _arguments_fit(call, kernel)
        return self._fits[key]

    def _has_plain_nests(self, kernel: ir.PrimFunc) -> bool:
        """Whether each tensor is written by one plain nest."""
        temporaries, nests = _take_apart(kernel.body)
        buffers = [*temporaries, *(param for param in kernel.params if isinstance(param, ir.Buffer))]
        if not all(is_compact(each) and each.ty.elem_offset is None for each in buffers):
            return False
        if any(isinstance(each, ir.BufferLoad) for buffer in buffers for each in ir.walk(buffer.ty)):
            return False
        steps = [self._forms.describe(each) for each in nests if not _tested_sizes(each)]
        written = [buffer for step in steps for buffer in step.writes]
        return len(set(written)) == len(written) and all(step.form.cannot_fail for step in steps)


def find_sizes_tested(call: ir.Call, kernel: ir.PrimFunc) -> list[ir.Expr]:
    """In the caller's terms, the sizes for which a kernel does something more if they are zero."""
    sizes = [size for stmt in _take_apart(kernel.body)[1] for size in _tested_sizes(stmt)]
    if not sizes or len(call.args) != len(kernel.params) or not _arguments_fit(call, kernel):
        return []
    return [ir.substitute(size, _bind(call, kernel)) for size in sizes]


def _tested_sizes(stmt: ir.Stmt) -> list[ir.Expr]:
    """The sizes of `if m <= 0 or n <= 0`, which is how a legalised reduction fills an empty result."""
    if (
        not isinstance(stmt, ir.IfThenElse)
        or stmt.else_case is not None
        or not is_speculatable(stmt.condition)
    ):
        return []
    parts = ir.walk(stmt.condition, lambda each: isinstance(each, ir.Or))
    tests = [each for each in parts if not isinstance(each, ir.Or)]
    sizes = [
        each.a
        for each in tests
        if isinstance(each, ir.LE) and is_index(each.a) and build.constant(each.b) == 0
    ]
    return sizes if len(sizes) == len(tests) else []


def _take_apart(body: ir.Stmt) -> tuple[list[ir.Buffer], list[ir.Stmt]]:
    """A kernel's temporaries, and its other statements."""
    temporaries: list[ir.Buffer] = []
    if isinstance(body, ir.Block) and is_plain_block(body):
        temporaries, body = list(body.alloc_buffers), body.body
    stmts = ir.statements(body)
    temporaries += (each.buffer for each in stmts if isinstance(each, ir.AllocBuffer))
    return temporaries, [each for each in stmts if not isinstance(each, ir.AllocBuffer)]


def _bind(call: ir.Call, kernel: ir.PrimFunc) -> dict[ir.Var, ir.Expr]:
    """The value of each parameter, and of each size that is a whole extent of one."""
    values = dict(zip(kernel.params, call.args, strict=True))
    for param, arg in zip(kernel.params, call.args, strict=True):
        if isinstance(param, ir.Buffer) and isinstance(arg, ir.Buffer):
            for declared, given in zip(param.shape, arg.shape, strict=False):
                if isinstance(declared, ir.Var):
                    values.setdefault(declared, build.cast(given, declared.dtype))
    return values


def _arguments_fit(call: ir.Call, kernel: ir.PrimFunc) -> bool:
    """Whether the checks of the call are sure to pass."""
    values = _bind(call, kernel)
    if any(var not in values for var in size_variables(kernel)):
        return False
    for var, value in values.items():
        if isinstance(var, ir.Buffer) != isinstance(value, ir.Buffer) or var.dtype != value.dtype:
            return False
        if not isinstance(var, ir.Buffer) and any(
            isinstance(each, ir.Cast | ir.BufferLoad | ir.Call) for each in ir.walk(value)
        ):
            return False
    return all(
        len(param.shape) == len(arg.shape)
        and all(
            SIZE_FACTS.equal(build.cast(ir.substitute(declared, values), INT64), build.cast(given, INT64))
            for declared, given in zip(param.shape, arg.shape, strict=True)
        )
        for param, arg in values.items()
        if isinstance(param, ir.Buffer) and isinstance(arg, ir.Buffer)
    )
