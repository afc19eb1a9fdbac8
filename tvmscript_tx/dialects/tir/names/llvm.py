"""Calls of LLVM's intrinsics. The portable ones, which TVM lowers its maths to, run as our own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.signatures import define, intrinsic
from tvmscript_tx.dialects.tir.values import Value, unwrap
from tvmscript_tx.ir import build, intrinsics
from tvmscript_tx.ir.expr import Call, Expr, StringImm
from tvmscript_tx.ir.operators import Op, operator_named
from tvmscript_tx.ir.promotion import an


def _multiply_add(x: Expr, y: Expr, z: Expr) -> Expr:
    return build.add(build.mul(x, y), z)


def _leading_zeros(x: Expr, _zero_is_undefined: Expr) -> Expr:
    return build.cast(build.call(intrinsics.CLZ, x), x.dtype)


def _ours(op: Op) -> Callable[..., Expr]:
    return partial(build.call, op)


_SAME_NAMES = {
    1: "exp exp2 exp10 log log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh "
    "floor ceil trunc fabs nearbyint",
    2: "pow atan2 copysign",
    3: "fma",
}
_PORTABLE: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{
        name: (arity, _ours(getattr(intrinsics, name.upper())))
        for arity, names in _SAME_NAMES.items()
        for name in names.split()
    },
    "round": (1, _ours(intrinsics.ROUND_AWAY)),
    "roundeven": (1, _ours(intrinsics.NEARBYINT)),
    "rint": (1, _ours(intrinsics.NEARBYINT)),
    "ctpop": (1, _ours(intrinsics.POPCOUNT)),
    "ctlz": (2, _leading_zeros),
    "fmuladd": (3, _multiply_add),
}
"""The number of operands and the meaning of each, by the word after `llvm.`."""


def _lower(call: Call) -> Expr:
    name, operands = call.args[0], call.args[1:]
    if not isinstance(name, StringImm) or (entry := _PORTABLE.get(_stem(name.value))) is None:
        what = f"`{name.value}`" if isinstance(name, StringImm) else "an intrinsic given by number"
        advice = "only LLVM's portable maths can be compiled, by name, such as `llvm.sqrt`"
        raise Mistake("cannot-compile", f"{what} cannot be compiled", advice)
    arity, meaning = entry
    if len(operands) == arity + 1 and build.constant(operands[0]) is not None:
        operands = operands[1:]  # Classic scripts first say how many operands select the overload.
    if len(operands) != arity:
        raise Mistake("wrong-arguments", f"`{name.value}` takes {arity} operand(s), not {len(operands)}")
    result = meaning(*operands)
    if result.dtype is not call.dtype:
        raise Mistake("type-mismatch", f"`{name.value}` gives {an(result.dtype)} here, not {an(call.dtype)}")
    return result


def _stem(name: str) -> str:
    """`ctpop` of `llvm.ctpop.i8`."""
    return name.split(".")[1] if name.startswith("llvm.") else ""


intrinsic("llvm_lookup_intrinsic_id(name:str) -> uint32", "The number of an intrinsic of LLVM.", pure=True)


def _by_name(argument: object) -> object:
    """A number that was looked up is kept as the name, which means the same in every release of LLVM."""
    node = unwrap(argument)
    is_lookup = isinstance(node, Call) and node.op is operator_named("tirx.llvm_lookup_intrinsic_id")
    return node.args[0] if isinstance(node, Call) and is_lookup else argument


def _offer(name: str, doc: str, *, pure: bool) -> None:
    make = define(f"{name}(name:any, *args:any) -> ?", doc, pure=pure, lower=_lower)

    def call(*args: object, **keywords: object) -> Value:
        return make(*map(_by_name, args), **keywords)

    register_name(name)(set_title(call, name, doc))


_offer("call_llvm_intrin", "Calls an intrinsic of LLVM, by name or by number.", pure=False)
_offer("call_llvm_pure_intrin", "Calls a pure intrinsic of LLVM.", pure=True)
