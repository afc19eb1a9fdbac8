"""Traces the methods of a model into Relax functions.

A function takes its arguments, the states of the effects, and then the weights.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.relax import ANY_TYPE, Function, ShapeType
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.nn import spec
from tvmscript_tx.nn.effects import DEBUG_EFFECT, Effect, IOEffect
from tvmscript_tx.nn.tensor import Parameter, Tensor, unwrap
from tvmscript_tx.relax.analysis.well_formedness import check_well_formed
from tvmscript_tx.relax.block_builder import BlockBuilder
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.types import find_variables, with_sizes

INITIALIZER = "_initialize_effect"


def export_module(model: spec.ModuleSpec, debug: bool) -> tuple[IRModule, list[tuple[str, Parameter]]]:
    """The module, and the weights in the order that its functions take them."""
    io = IOEffect() if debug else None
    effects: list[tuple[str, Effect]] = [("", io)] if io else []
    effects += model.module._find_members(Effect)
    exporter = _Exporter(list(model.module.named_parameters()), effects)
    token = DEBUG_EFFECT.set(io)
    try:
        if effects:
            exporter.emit_initializer()
        for name, method in zip(model.method_names, model.method_specs, strict=True):
            exporter.emit_method(name, method)
    finally:
        DEBUG_EFFECT.reset(token)
    module = exporter.builder.finalize()
    for name in model.method_names:
        _check_method(name, module)
    return module, exporter.weights


class _Exporter:
    def __init__(self, weights: list[tuple[str, Parameter]], effects: list[tuple[str, Effect]]) -> None:
        self.builder, self.weights, self.effects = BlockBuilder(), weights, effects

    def emit_initializer(self) -> None:
        builder = self.builder
        with builder.function(INITIALIZER, []):
            with builder.dataflow():
                states = [var for name, effect in self.effects for var in effect.emit_init(name, builder)]
                result = builder.emit_output(builder.emit(states))
            builder.emit_func_output(result)

    def emit_method(self, name: str, method: spec.MethodSpec) -> None:
        builder, declare_size = self.builder, cache(build.variable)
        described = list(zip(method.arg_names, method.arg_specs, strict=True))
        inputs = [Var(own, _infer_type(own, argument, declare_size)) for own, argument in described]
        states = [effect.create(own) for own, effect in self.effects]
        flat_states, weights = [var for group in states for var in group], self._declare_weights()
        state_params = _list_params(flat_states, method.effect_mode, "packed_effects")
        params = [*inputs, *state_params, *_list_params(weights, method.param_mode, "packed_params")]
        with builder.function(name, params, {"num_input": len(inputs) + len(state_params)}):
            with builder.dataflow():
                unpacked = iter(self._unpack(flat_states, method.effect_mode, state_params))
                for (_, effect), group in zip(self.effects, states, strict=True):
                    effect.set_state(list(islice(unpacked, len(group))))
                weights = self._unpack(weights, method.param_mode, params)
                for (_, weight), var in zip(self.weights, weights, strict=True):
                    weight._expr = var
                arguments = list(map(self._wrap_argument, method.arg_specs, inputs))
                result = unwrap(_call_method(method, arguments))
                final = [var for _, effect in self.effects for var in effect.finalize()]
                output = builder.emit_output([result, final] if final and state_params else result)
            builder.emit_func_output(output)

    def _declare_weights(self) -> list[Var]:
        """Each function has sizes of its own, and among its weights those of one name are one size."""
        declare_size = cache(build.variable)
        declared = []
        for name, weight in self.weights:
            ty = weight._expr.ty
            sizes: dict[Var, Expr] = {var: declare_size(var.name) for var in find_variables(ty)}
            declared.append(Var(name, with_sizes(ty, sizes)))
        return declared

    def _unpack(self, members: list[Var], mode: str, params: Sequence[Var]) -> list[Var]:
        """What stands for `members` in the body. If they are packed, that is in the last of `params`."""
        if mode != "packed":
            return members
        return [self.builder.emit(tuple_item(params[-1], at), var.name) for at, var in enumerate(members)]

    def _wrap_argument(self, argument: spec.Argument, var: Var) -> object:
        if isinstance(argument, spec.Tuple):
            fields = [
                self._wrap_argument(element, self.builder.emit(tuple_item(var, at), f"{var.name}_{at}"))
                for at, element in enumerate(argument.elements)
            ]
            return fields if isinstance(argument.elements, list) else tuple(fields)
        if isinstance(argument, spec.Object):
            return argument.object_type(_expr=var, _name=var.name)
        return next(find_variables(var.ty)) if isinstance(argument, spec.Int) else Tensor(_expr=var)


def _infer_type(name: str, argument: spec.Argument, declare_size: Callable[[str], Var]) -> Type:
    if isinstance(argument, spec.Tuple):
        elements = enumerate(argument.elements)
        return TupleType(tuple(_infer_type(f"{name}_{at}", each, declare_size) for at, each in elements))
    if isinstance(argument, spec.Tensor):
        shape = [declare_size(size) if isinstance(size, str) else size for size in argument.shape]
        return Tensor.placeholder(shape, argument.dtype)._expr.ty
    return ShapeType((declare_size(name),)) if isinstance(argument, spec.Int) else ANY_TYPE


def _list_params(members: list[Var], mode: str, packed_name: str) -> list[Var]:
    if mode == "packed":
        return [Var(packed_name, TupleType(tuple(var.ty for var in members)))]
    return members if mode == "plain" else []


def _call_method(method: spec.MethodSpec, arguments: Sequence[object]) -> object:
    """By name where the spec skips an optional argument, so that the later ones keep their places."""
    parameters = inspect.signature(method.method).parameters
    named = dict(zip(method.arg_names, arguments, strict=True))
    if named.keys() <= parameters.keys() and list(parameters)[: len(named)] != list(named):
        return method.method(**named)
    return method.method(*arguments)


def _check_method(name: str, module: IRModule) -> None:
    function = module[name]
    assert isinstance(function, Function)
    try:
        check_well_formed(function, module)
    except Mistake as mistake:
        if mistake.code != "out-of-scope":
            raise
        raise Mistake(
            mistake.code,
            f"`{name}` uses a weight, a state or a tensor that it is not given: {mistake.message}",
            "keep layers and weights in attributes or in `nn.ModuleList` and its kin, not in Python's lists "
            'or dicts, and do not give the mode "none" to a method that needs them',
        ) from None
