"""Gives values to the parameters and the symbolic sizes of a function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any

from tvmscript_tx.analysis.arithmetic import SIZE_FACTS
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.ir import build
from tvmscript_tx.ir.expr import Expr, IntImm, Var, as_number
from tvmscript_tx.ir.relax import Function, ShapeExpr, ShapeType, TensorType, Tuple
from tvmscript_tx.ir.traversal import substitute, with_fresh_definitions
from tvmscript_tx.ir.types import FuncType, PrimType, TupleType, Type
from tvmscript_tx.relax.analysis.variables import defined_symbolic_vars, free_symbolic_vars
from tvmscript_tx.relax.convert import const, describe_value, to_expr, to_shape
from tvmscript_tx.relax.expr_functor.expr_mutator import PyExprMutator
from tvmscript_tx.relax.inference import result_type
from tvmscript_tx.relax.relations import Fit, fit, match_sizes
from tvmscript_tx.relax.types import definable_sizes, map_leaves, with_sizes


class BindingError(Mistake, RuntimeError):
    """It is a `RuntimeError` too, as in TVM."""


class Substitution(PyExprMutator):
    """Replaces the uses of variables, also in types, and simplifies the sizes that change."""

    def __init__(self, values: Mapping[Var, Expr]) -> None:
        super().__init__()
        self.values = dict(values)

    def visit_var_(self, op: Var) -> Expr:
        return self.values[op] if op in self.values else super().visit_var_(op)

    visit_dataflow_var_ = visit_var_

    def visit_shape_expr_(self, op: ShapeExpr) -> Expr:
        sizes = self._visit_sizes(op.values)
        return op if sizes == op.values else op.replace(values=sizes)

    def _visit_sizes(self, sizes: Sequence[Expr]) -> tuple[Expr, ...]:
        visited = ((old, self.visit_expr(old)) for old in sizes)
        return tuple(old if new is old else SIZE_FACTS.simplify(new) for old, new in visited)

    def _visit_type(self, ty: Type) -> Type:
        def visit_leaf(leaf: Type) -> Type:
            if isinstance(leaf, ShapeType) and leaf.values:
                sizes = self._visit_sizes(leaf.values)
                return leaf if sizes == leaf.values else ShapeType(sizes)
            if isinstance(leaf, FuncType):
                return substitute(leaf, self.values)
            return PyExprMutator._visit_type(self, leaf)

        return map_leaves(ty, visit_leaf)

    def specialize(self, function: Function) -> Function:
        """`function` with the values in place, and without the parameters that have one."""
        kept = (param for param in function.params if param not in self.values)
        params = tuple(self._redefine(param, self.visit_var_def(param)) for param in kept)
        body = self.visit_with_new_scope(function.body, params)
        ret_ty = result_type(params, body.ty, self._visit_type(function.ret_ty))
        if "num_input" in function.attrs:
            inputs = function.params[: index(function.attrs["num_input"])]
            if bound := sum(param in self.values for param in inputs):
                function = function.with_attr("num_input", len(inputs) - bound)
        return function.replace(params=params, body=body, ret_ty=ret_ty)


def bind_params(function: Function, given: Mapping[Any, object]) -> Function:
    """`function` without the parameters in `given`, by name or variable. Their shapes fix symbolic sizes."""
    named = _resolve_keys(function, function.params, given, "parameter")
    values = {param: _to_value(value, param.ty) for param, value in named.items()}
    scalars = {param: value for param, value in values.items() if isinstance(param.ty, PrimType)}
    _check_types(function, scalars, {})
    sizes = match_sizes((param.ty, value.ty) for param, value in values.items()) | scalars
    _check_types(function, values, sizes)
    return _specialize(function, sizes | values)


def bind_symbolic_vars(function: Function, given: Mapping[Any, object]) -> Function:
    """`function` with values for some of its symbolic sizes, which are given by name or variable."""
    named = _resolve_keys(function, defined_symbolic_vars(function), given, "symbolic size")
    values = {var: _to_value(value, var.ty) for var, value in named.items()}
    _check_types(function, values, {})
    for var in (var for param in function.params for var in definable_sizes(param.ty)):
        if isinstance(size := values.get(var), IntImm) and size.value < 0:
            raise BindingError("shape-mismatch", f"`{var.name}` is a size, and cannot be {size.value}")
    return _specialize(function, values)


def _resolve_keys(
    function: Function, candidates: Sequence[Var], given: Mapping[Any, object], kind: str
) -> dict[Var, object]:
    by_key: dict[object, list[Var]] = {}
    for var in candidates:
        by_key[var] = [var]
        by_key.setdefault(var.name, []).append(var)
    resolved: dict[Var, object] = {}
    for key, value in given.items():
        name, found = getattr(key, "name", key), by_key.get(key, [])
        if not found:
            names = [var.name for var in candidates]
            guess = nearest(key, names) if isinstance(key, str) else None
            advice = f"did you mean `{guess}`?" if guess else f"it has {', '.join(names) or 'none'}"
            problem = f"has another {kind} named" if name in names else f"has no {kind}"
            raise BindingError("unknown-name", f"`{function.name}` {problem} `{name}`", advice, function.span)
        if found[1:]:
            message = f"more than one {kind} of `{function.name}` is named `{name}`"
            raise BindingError("duplicate", message, "give the variable itself as the key", function.span)
        if found[0] in resolved:
            raise BindingError("duplicate", f"`{name}` is given twice", "keep one", function.span)
        resolved[found[0]] = value
    return resolved


def _to_value(value: object, ty: Type) -> Expr:
    """A Python number takes the dtype of its parameter, and an array keeps its own."""
    if isinstance(value, IntImm) and isinstance(ty, PrimType) and value.dtype is not ty.dtype:
        value = value.value
    if isinstance(value, Expr):
        return value
    if isinstance(ty, TupleType) and isinstance(value, tuple | list) and len(value) == len(ty.fields):
        return Tuple(tuple(map(_to_value, value, ty.fields)))
    if isinstance(ty, ShapeType) and isinstance(value, tuple | list):
        return to_shape(value)
    if isinstance(ty, PrimType) and (number := as_number(value)) is not None:
        fits = ty.dtype.is_float or (isinstance(number, int) and ty.dtype.wrap(number) == number)
        return build.const(number, ty.dtype) if fits else to_expr(number)
    if hasattr(value, "__array__"):
        import numpy

        array = numpy.asarray(value)
        return const(array, array.dtype)
    return const(value, ty.dtype) if isinstance(ty, TensorType) else to_expr(value)


def _check_types(function: Function, values: Mapping[Var, Expr], sizes: Mapping[Var, Expr]) -> None:
    for var, value in values.items():
        if fit(wanted := with_sizes(var.ty, sizes), value.ty) is Fit.NEVER:
            message = f"`{var.name}` of `{function.name}` is {wanted!r}, but is given {describe_value(value)}"
            raise BindingError("type-mismatch", message, span=var.span or function.span)


def _specialize(function: Function, values: Mapping[Var, Expr]) -> Function:
    if not values:
        return function
    result = Substitution(values).specialize(function)
    if undefined := free_symbolic_vars(result):
        raise BindingError(
            "unbound-variable",
            f"nothing would give the symbolic size `{undefined[0].name}` of `{function.name}` a value",
            "make it a whole dimension of a parameter that remains",
            function.span,
        )
    return result


def copy_with_new_vars(func: Function) -> Function:
    """An equal function that shares no variable or symbolic size with `func`."""
    sizes = {var: var.replace() for var in defined_symbolic_vars(func)}
    return with_fresh_definitions(func, sizes)
