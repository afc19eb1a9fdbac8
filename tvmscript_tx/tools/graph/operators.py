"""Lists the operators that tracing a Relax function runs, and tells which one wrote each statement."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.diagnostics import NOWHERE, Span
from tvmscript_tx.ir import relax
from tvmscript_tx.ir.relax_operator import relax_operator
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.relax.interpreter import Environment
from tvmscript_tx.relax.lowering.tracing import Tracer, Value, flatten
from tvmscript_tx.tir.te.emitter import Tensor


class Operator(NamedTuple):
    """One run of a binding that gives tensors."""

    variable: str
    call: str
    types: str
    span: Span | None
    sources: list[int]
    """The operators that made its operands."""


class RecordingTracer(Tracer):
    """A span is all that a statement keeps of its origin, so each run of a call gets one of its own."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.operators: list[Operator] = []
        self.by_span: dict[Span | None, int] = {}
        self.names: dict[Tensor, str] = {}
        self.result: Value = ()
        self._makers: dict[Tensor, int] = {}
        self._runs = 0

    def run_body(self, code: relax.Function | relax.SeqExpr, env: Environment) -> Steps[Any]:
        for param in code.params if isinstance(code, relax.Function) else ():
            self.names = _name_tensors(param.name, list_tensors(env[param])) | self.names
        self.result = yield from super().run_body(code, env)  # The outermost body ends last.
        return self.result

    def run_binding(self, binding: relax.Binding, env: Environment) -> Steps[None]:
        call = binding.value
        if not isinstance(call, ir.Call):
            yield from super().run_binding(binding, env)
            return
        self._runs += 1
        span, known = call.span or binding.span or binding.var.span, len(self.operators)
        unique = (span or NOWHERE)._replace(end_column=(span or NOWHERE).end_column + self._runs)
        while unique in self.by_span:
            unique = unique._replace(end_column=unique.end_column + 1)
        yield from super().run_binding(binding.replace(value=call.replace(span=unique)), env)
        results = list_tensors(env[binding.var])
        if not results or len(self.operators) > known:  # A Relax function is drawn as its own operators.
            return
        operands = list(_list_operands(call.args))
        values = {each: list_tensors(env.get(each)) for each in operands if isinstance(each, ir.Var)}
        sources = [self._makers[each] for own in values.values() for each in own if each in self._makers]
        spelled = ", ".join(filter(None, (self._spell(each, values) for each in operands)))
        types = ", ".join(map(describe_type, results))
        self.operators.append(
            Operator(binding.var.name, f"{_name_call(call)}({spelled})", types, span, sources)
        )
        self.by_span[unique] = known
        self._makers |= dict.fromkeys(results, known)
        self.names |= _name_tensors(binding.var.name, results)

    def _spell(self, operand: ir.Expr, values: Mapping[ir.Var, list[Tensor]]) -> str:
        """A tensor goes by the name that it has in the picture, whatever it was called since."""
        if isinstance(operand, ir.Var):
            return ", ".join(self.names.get(each, operand.name) for each in values[operand])
        if not isinstance(operand, relax.Constant):
            return ""
        source = self.make_constant(operand).source
        return f"{source.value:g}" if isinstance(source, ir.IntImm | ir.FloatImm) else "constant"


def list_tensors(value: Any) -> list[Tensor]:
    return [each for each in flatten(value) if isinstance(each, Tensor)]


def describe_type(tensor: Tensor) -> str:
    return f"{tensor.dtype}[{', '.join(map(str, tensor.shape))}]"


def _name_tensors(variable: str, tensors: list[Tensor]) -> dict[Tensor, str]:
    return {each: variable + f"[{at}]" * (len(tensors) > 1) for at, each in enumerate(tensors)}


def _list_operands(args: tuple[ir.Expr, ...]) -> Iterator[ir.Expr]:
    for arg in args:
        yield from _list_operands(arg.fields) if isinstance(arg, relax.Tuple) else [arg]


def _name_call(call: ir.Call) -> str:
    """`call_tir` and the like go by the name of their kernel."""
    if call.args and isinstance(call.args[0], ir.GlobalVar):
        return call.args[0].name
    operator = relax_operator(call.op)
    return operator.spelling if operator else str(getattr(call.op, "name", "call"))
