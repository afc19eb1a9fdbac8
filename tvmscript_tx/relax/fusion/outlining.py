"""Moves groups of a dataflow block's bindings into functions of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.relax import (
    Binding,
    BindingBlock,
    Constant,
    DataflowBlock,
    DataflowVar,
    Function,
    SeqExpr,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    VarBinding,
    as_sequence,
)
from tvmscript_tx.ir.relax_operator import Trait, has_trait, is_computation
from tvmscript_tx.ir.traversal import find, substitute, walk
from tvmscript_tx.ir.types import PrimType, TupleType
from tvmscript_tx.relax.analysis.effects import make_effect_test
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.fusion.graph import BindingGraph
from tvmscript_tx.relax.types import definable_sizes, find_variables

Values = Mapping[Var, Expr]


class Group(NamedTuple):
    members: Sequence[Var]
    """In the order of their bindings. No path leaves the group and comes back."""
    attrs: Mapping[str, object] = {}


Partition = Callable[[BindingGraph, Values], Iterable[Group]]
"""Finds a block's groups. It is also given the value of every variable of the function."""


def is_outlined(function: BaseFunc) -> bool:
    """Whether the function is a group, which no pass regroups."""
    return any(function.attrs.get(key) for key in ("Primitive", "Composite", "Codegen"))


def outline_groups(
    module: IRModule, partition: Partition, names: Iterable[str], bind_constants: bool = False
) -> IRModule:
    """Replaces each group in the functions `names` by a call. Equal groups share one function."""
    outliner = _Outliner(module, partition, bind_constants)
    for name in names:
        function = module[name]
        if isinstance(function, Function) and not is_outlined(function):
            outliner.values = {binding.var: binding.value for binding in find(function, VarBinding)}
            rewritten = outliner.visit_expr(function)
            assert isinstance(rewritten, Function)
            outliner.builder_.update_func(module.get_global_var(name), rewritten)
    return outliner.builder_.get()


class _Outliner(PyExprMutator):
    def __init__(self, module: IRModule, partition: Partition, bind_constants: bool) -> None:
        super().__init__(module)
        self._partition, self._bind_constants = partition, bind_constants
        self._is_movable = make_effect_test(module)
        self.values: Values = {}

    def visit_dataflow_block_(self, block: DataflowBlock) -> BindingBlock:
        graph = BindingGraph(block.bindings, self._is_movable)
        groups = {var: group for group in self._partition(graph, self.values) for var in group.members}
        # A group gives the block's outputs first, and then what others use, in the order of use.
        needed = [var for var in graph.bindings if not isinstance(var, DataflowVar)]
        for user, operands in graph.operands.items():
            needed += [var for var in operands if groups.get(var) is not groups.get(user)]
        ranks = {var: rank for rank, var in enumerate(dict.fromkeys(needed))}
        self.builder_._begin_dataflow_block()
        for members in graph.sort(lambda var: groups[var].members if var in groups else (var,)):
            bindings = [graph.bindings[var] for var in members]
            outputs = sorted((var for var in members if var in ranks), key=ranks.__getitem__)
            if members[0] not in groups:
                self.visit_binding(bindings[0])
            elif outputs or not graph.effects.isdisjoint(members):
                self._emit_call(bindings, outputs or members[-1:], groups[members[0]].attrs)
        rebuilt = self.builder_._end_block()
        return block if rebuilt.bindings == block.bindings else block.replace(bindings=rebuilt.bindings)

    def _emit_call(self, bindings: list[Binding], outputs: list[Var], attrs: Mapping[str, object]) -> None:
        extraction = _Extraction(self.values, self._bind_constants)
        function = extraction.build_function(bindings, outputs, {**attrs, "Primitive": True})
        name = "_".join(["fused", *filter(None, (_name_callee(each.value) for each in bindings))])
        callee = self.builder_.add_func(function, name)
        args = tuple(self.visit_expr(arg) for arg in extraction.params)
        call = self.builder_.normalize(Call(callee, args, span=bindings[-1].span))
        whole = self.builder_.emit(call) if outputs[1:] else call
        for binding in bindings:
            if binding.var in outputs:
                value = TupleGetItem(whole, outputs.index(binding.var)) if outputs[1:] else call
                self.builder_.emit_normalized(binding.replace(value=value))


def _name_callee(value: Expr) -> str:
    if not isinstance(value, Call):
        return ""
    is_kernel = has_trait(value, Trait.DESTINATION_PASSING) and isinstance(value.args[0], GlobalVar)
    callee = value.args[0] if is_kernel else value.op
    return callee.name.removeprefix("fused_").replace(".", "_") if isinstance(callee, Op | GlobalVar) else ""


class _Extraction:
    """Builds the function of one group."""

    def __init__(self, values: Values, bind_constants: bool) -> None:
        self._values, self._bind_constants = values, bind_constants
        self.params: dict[Expr, Var] = {}
        """For each argument, its parameter. Until the end, a variable stands for itself."""
        self._defined: set[Var] = set()
        self._replaced: dict[Var, Expr] = {}
        self._unnamed = 0

    def build_function(
        self, bindings: Sequence[Binding], outputs: Sequence[Var], attrs: Mapping[str, object]
    ) -> Function:
        self._defined = {binding.var for binding in bindings}
        others = [each.value for each in bindings if not isinstance(each.value, TupleGetItem)]
        whole = self._defined.union(*(find(value, Var) for value in others))
        kept: list[Binding] = []
        for binding in bindings:
            value = binding.value
            source = value.tuple_value if isinstance(value, TupleGetItem) else None
            if isinstance(source, Var) and source not in whole and isinstance(source.ty, TupleType):
                # Of a tuple that is only taken apart, the items are passed.
                self._replaced[binding.var] = self._pass_item(source, cast(TupleGetItem, value).index)
            else:
                kept.append(binding.replace(value=self._pass_operands(value)))
        result = outputs[0] if len(outputs) == 1 else Tuple(tuple(outputs))
        body = SeqExpr((DataflowBlock(tuple(kept)),) if kept else (), result, result.ty)
        self._pass_sizes(body)
        function = Function(tuple(self.params.values()), body, result.ty, attrs=FrozenMap(attrs))
        function = substitute(function.replace(span=bindings[0].span), self._replaced)
        return _renew_variables(function)

    def _pass_item(self, whole: Var, index: int) -> Var:
        siblings = [arg for arg in self.params if isinstance(arg, TupleGetItem) and arg.tuple_value is whole]
        if same := [arg for arg in siblings if arg.index == index]:
            return self.params[same[0]]
        item, entries = TupleGetItem(whole, index), list(self.params.items())
        place = list(self.params).index(siblings[-1]) + 1 if siblings else len(entries)
        entries.insert(place, (item, Var(f"{whole.name}_{index}", item.ty)))
        self.params = dict(entries)
        return self.params[item]

    def _pass_operands(self, value: Expr) -> Expr:
        if isinstance(value, Call) and is_computation(value):
            op = self._pass_operands(value.op)
            return value.replace(op=op, args=tuple(map(self._pass_operands, value.args)))
        if isinstance(value, Tuple):
            return value.replace(fields=tuple(map(self._pass_operands, value.fields)))
        if isinstance(value, TupleGetItem):
            return value.replace(tuple_value=self._pass_operands(value.tuple_value))
        if isinstance(value, Var):
            return value if value in self._defined else self._pass_variable(value)
        if _is_literal(value) or (isinstance(value, Constant) and self._bind_constants):
            return value
        if not self._defined.isdisjoint(find(value, Var)):
            return value
        if value not in self.params:
            self.params[value] = Var(f"param_{self._unnamed}", value.ty)
            self._unnamed += 1
        return self.params[value]

    def _pass_variable(self, var: Var) -> Expr:
        value: Expr = var
        while isinstance(value, Var) and value in self._values:
            value = self._values[value]
        if _is_literal(value):
            return self._replaced.setdefault(var, value)
        for shape in find_variables(var.ty):
            if not isinstance(shape.ty, PrimType):
                self._pass_variable(shape)
        return self.params.setdefault(var, var)

    def _pass_sizes(self, body: SeqExpr) -> None:
        """Adds what only types and sizes refer to, unless a parameter's type defines it."""
        types = [param.ty for param in self.params.values()]
        known = {
            *self.params.values(),
            *self._defined,
            *self._replaced,
            *definable_sizes(TupleType(tuple(types))),
        }
        used = (var for each in (*types, body) for var in find(each, Var))
        missing = [var for var in dict.fromkeys(used) if var not in known]
        self.params |= {var: var for var in missing if not isinstance(var.ty, PrimType)}
        if sizes := tuple(var for var in missing if isinstance(var.ty, PrimType)):
            shape = ShapeExpr(sizes)
            self.params[shape] = Var("tir_vars", shape.ty)


def _is_literal(value: Expr) -> bool:
    """Whether it holds neither a variable nor a tensor, so that a function can have its own copy."""
    return not any(isinstance(part, Var | Constant) or is_computation(part) for part in walk(value))


def _renew_variables(function: Function) -> Function:
    """A copy that shares no variable with `function`, and whose results outlive its block."""
    results = set(find(as_sequence(function.body).body, Var))
    internal = {binding.var for binding in find(function, VarBinding)} - results
    renewed: dict[Var, Var] = {}

    def renew(var: Var) -> Var:
        if var not in renewed:
            ty = substitute(var.ty, {each: renew(each) for each in find(var.ty, Var)})
            renewed[var] = (DataflowVar if var in internal else Var)(var.name, ty, span=var.span)
        return renewed[var]

    return substitute(function, {var: renew(var) for var in find(function, Var)})
