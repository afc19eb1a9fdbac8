"""The relations between types, as a pass written for TVM asks for them."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.ir.expr import Call, Expr, IntImm, Var
from tvmscript_tx.ir.relax import ShapeType, TensorType
from tvmscript_tx.ir.traversal import find, substitute
from tvmscript_tx.ir.types import FuncType, TupleType, Type
from tvmscript_tx.relax.convert import to_expr
from tvmscript_tx.relax.inference import call_type
from tvmscript_tx.relax.relations import Fit, fit, join
from tvmscript_tx.relax.types import (
    definable_sizes,
    erase_variables,
    leaves,
    map_leaves,
    own_sizes,
    with_sizes,
)


class BaseCheckResult(IntEnum):
    """Whether every value of one type has another."""

    FAIL_L0 = 0
    """No value has both."""
    FAIL_L1 = 1
    """Too little is known of its kind, rank or dtype."""
    FAIL_L2 = 2
    """Its sizes decide."""
    PASS = 3


def get_static_type(ty: Type) -> Type:
    """`ty` without its sizes."""

    def erase(leaf: Type) -> Type:
        if isinstance(leaf, FuncType):
            params = leaf.params and tuple(map(get_static_type, leaf.params))
            return leaf.replace(params=params, ret=get_static_type(leaf.ret))
        if isinstance(leaf, TensorType):
            return leaf.replace(shape=None)
        return leaf.replace(values=None) if isinstance(leaf, ShapeType) else leaf

    return map_leaves(ty, erase)


def erase_to_well_defined(
    ty: Type, shape_var_map: Mapping[Var, object] | None = None, var_map: Mapping[Var, Expr] | None = None
) -> Type:
    """What `ty` says where only the sizes and the variables in these maps have values."""
    sizes = {var: to_expr(value) for var, value in (shape_var_map or {}).items()}
    defined = {*sizes, *(var_map or ())}
    return substitute(with_sizes(erase_variables(ty, lambda var: var not in defined), sizes), var_map or {})


def type_base_check(base: Type, derived: Type) -> BaseCheckResult:
    """Whether a value of type `derived` also has the type `base`."""
    if (result := fit(base, derived)) in (Fit.NEVER, Fit.ALWAYS):
        return BaseCheckResult.PASS if result is Fit.ALWAYS else BaseCheckResult.FAIL_L0
    only_sizes = fit(get_static_type(base), get_static_type(derived)) is Fit.ALWAYS
    return BaseCheckResult.FAIL_L2 if only_sizes else BaseCheckResult.FAIL_L1


def type_lca(lhs: Type, rhs: Type) -> Type:
    """The most that can be said of a value that has one type or the other."""
    return join(lhs, rhs)


def derive_call_ret_type(func_ty: FuncType, call: Call, ctx: object = None) -> Type:
    """The type of `call` if its callee has the type `func_ty`. The arguments say all that `ctx` could."""
    return call_type(Var(getattr(call.op, "name", "callee"), func_ty), call.args, call.ty_args)


def _open_signatures(ty: Type) -> TupleType:
    """The leaves of `ty`, with the parameters and the result of each function in its place."""
    parts = (
        _open_signatures(TupleType((*(leaf.params or ()), leaf.ret))) if isinstance(leaf, FuncType) else leaf
        for leaf in leaves(ty)
    )
    return TupleType(tuple(parts))


def _list_sizes(ty: Type) -> list[Expr]:
    return [size for leaf in leaves(_open_signatures(ty)) for size in own_sizes(leaf)]


def tir_vars_in_type(ty: Type) -> list[Var]:
    """The symbolic sizes that `ty` mentions."""
    return list(dict.fromkeys(var for size in _list_sizes(ty) for var in find(size, Var)))


def definable_tir_vars_in_type(ty: Type) -> list[Var]:
    """The symbolic sizes that are whole dimensions in `ty`, so that a value of it defines them."""
    return list(dict.fromkeys(definable_sizes(_open_signatures(ty))))


def collect_non_negative_expressions(ty: Type) -> list[Expr]:
    """The distinct sizes in `ty` that are not constants."""
    distinct: list[Expr] = []
    for size in _list_sizes(ty):
        if not isinstance(size, IntImm) and not any(structural_equal(size, each) for each in distinct):
            distinct.append(size)
    return distinct
