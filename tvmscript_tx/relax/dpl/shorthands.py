"""The functions that patterns are usually written with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tvmscript_tx.ir.operators import Op
from tvmscript_tx.relax.dpl import pattern as p
from tvmscript_tx.relax.dpl.pattern import CallPattern, DFPattern

wildcard = p.WildcardPattern
is_const = p.ConstantPattern
is_expr = p.ExprPattern
is_var = p.VarPattern
is_dfv = p.DataflowVarPattern
is_gv = p.GlobalVarPattern
is_shape = p.PrimArrPattern
is_tuple_get_item = p.TupleGetItemPattern
reject = p.NotPattern

_Arguments = Sequence[DFPattern] | DFPattern | None


def is_op(op_name: str) -> DFPattern:
    """The operator of this full name, such as `relax.nn.relu`."""
    return is_expr(Op.get(op_name))


def is_tuple(fields: Sequence[DFPattern], unordered: bool = False) -> DFPattern:
    return p.UnorderedTuplePattern(fields) if unordered else p.TuplePattern(fields)


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> DFPattern:
    return (wildcard() if pattern is None else pattern).has_dtype(dtype)


def has_attr(attrs: Mapping[str, object], pattern: DFPattern | None = None) -> DFPattern:
    return (wildcard() if pattern is None else pattern).has_attr(attrs)


def is_call_tir(func_name: str, args: _Arguments = None, tir_vars: DFPattern | None = None) -> CallPattern:
    """A `call_tir` of a kernel whose name contains `func_name`."""
    operands = [is_gv(func_name), _to_tuple(args), *([] if tir_vars is None else [tir_vars])]
    return is_op("relax.call_tir")(*operands, varg_default_wildcard=True, add_constraint=False)


def is_call_dps_packed(func_name: str, args: _Arguments = None) -> CallPattern:
    return is_op("relax.call_dps_packed")(
        p.ExternFuncPattern(func_name), _to_tuple(args), add_constraint=False
    )


def is_call_packed(func_name: str, args: Sequence[DFPattern] | None = None) -> CallPattern:
    return p.ExternFuncPattern(func_name)(*args or (), varg_default_wildcard=args is None)


def _to_tuple(args: _Arguments) -> DFPattern:
    return wildcard() if args is None else args if isinstance(args, DFPattern) else is_tuple(args)


def make_fused_bias_activation_pattern(
    op_name: str, with_bias: bool = False, activation: str | None = None, allow_reshape: bool = False
) -> DFPattern:
    """`activation(op(x, w) + bias)`. With `allow_reshape`, the bias is the result of a `reshape`."""
    result = is_op(op_name)(wildcard(), wildcard())
    if with_bias:
        bias = is_op("relax.reshape")(wildcard(), wildcard()) if allow_reshape else wildcard()
        result = is_op("relax.add")(result, bias)
    return is_op(activation)(result) if activation else result
