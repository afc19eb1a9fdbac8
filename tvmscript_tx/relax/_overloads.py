"""Python's operators on the nodes themselves, as passes write them: `x + y`, `n * 2`, `pair[0]`, `f(x)`.

The IR knows no operator table, so they are added from here. `==` goes on comparing identity.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvmscript_tx.dialects.relax.operators import BINARY, UNARY, apply_binary, apply_operator, call_value
from tvmscript_tx.dialects.tir.values import Value, unwrap
from tvmscript_tx.graph.inference import tuple_item
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.relax import ExternFunc, TupleGetItem
from tvmscript_tx.ir.types import PrimType, TupleType


def _overloaded(method: str, on_tensors: Callable[..., Expr]) -> Callable[..., object]:
    def apply(own: Expr, *others: object) -> object:
        if not all(isinstance(each, Expr | int | float) for each in others):
            return NotImplemented
        if hasattr(Value, method) and all(
            isinstance(each.ty, PrimType) for each in (own, *others) if isinstance(each, Expr)
        ):
            return unwrap(getattr(Value, method)(Value(own), *others))
        return on_tensors(own, *others)

    return apply


def _item(whole: Expr, index: int) -> Expr:
    if isinstance(whole.ty, TupleType) and index >= len(whole.ty.fields):
        raise IndexError(f"there is no item {index} in {whole.ty!r}")  # Unpacking stops at this.
    return tuple_item(whole, index)


def install() -> None:
    methods = {f"__{name}__": partial(apply_operator, spelling) for name, spelling in UNARY.items()}
    for name, spelling in BINARY.items():
        if name not in ("eq", "ne"):
            methods[f"__{name}__"] = partial(apply_binary, spelling)
        if hasattr(Value, f"__r{name}__"):
            methods[f"__r{name}__"] = partial(apply_binary, spelling, reflected=True)
    for method, on_tensors in methods.items():
        setattr(Expr, method, _overloaded(method, on_tensors))
    for kind in (Var, Call, TupleGetItem):
        setattr(kind, "__getitem__", _item)  # noqa: B010
    for callee in (Var, GlobalVar, ExternFunc):
        setattr(callee, "__call__", call_value)  # noqa: B010
