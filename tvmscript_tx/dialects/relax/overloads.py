"""Python's operators on the nodes themselves, as passes write them: `x + y`, `n * 2`, `pair[0]`, `f(x)`.

The IR knows no operator table, so they are added from here, whenever the dialect is loaded: a script that
captures a node means the same whatever else was imported. `==` goes on comparing identity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from tvmscript_tx.dialects.tir.values import Value, unwrap
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, IntImm, Var
from tvmscript_tx.ir.relax import ExternFunc, TupleGetItem
from tvmscript_tx.ir.types import PrimType, TupleType
from tvmscript_tx.relax.inference import tuple_item
from tvmscript_tx.relax.op.overloading import (
    BINARY,
    UNARY,
    apply_binary,
    apply_operator,
    call_value,
    items_of,
)


def _overloaded(method: str, on_tensors: Callable[..., Expr]) -> Callable[..., object]:
    def apply(own: Expr, *others: object) -> object:
        if not all(isinstance(each, Expr | int | float) for each in others):
            return NotImplemented
        if hasattr(Value, method) and all(
            isinstance(each.ty, PrimType) for each in (own, *others) if isinstance(each, Expr)
        ):
            result = unwrap(getattr(Value, method)(Value(own), *others))
            # Every node is true to Python, so a comparison that is decided gives a bool.
            return bool(result.value) if isinstance(result, IntImm) and result.dtype.is_bool else result
        return on_tensors(own, *others)

    return apply


def _astype(self: Expr, dtype: object) -> object:
    """This scalar or tensor, converted to `dtype`."""
    if isinstance(self.ty, PrimType):
        return unwrap(Value(self).astype(dtype))
    return apply_operator("astype", self, dtype)


def _items(whole: Expr) -> Iterator[Expr]:
    if not isinstance(whole.ty, TupleType):
        raise TypeError(f"only a tuple can be unpacked, and this is {whole.ty!r}")
    return iter(items_of(whole))


def install() -> None:
    """Doing so again changes nothing."""
    methods = {f"__{name}__": partial(apply_operator, spelling) for name, spelling in UNARY.items()}
    for name, spelling in BINARY.items():
        if name not in ("eq", "ne"):
            methods[f"__{name}__"] = partial(apply_binary, spelling)
        if hasattr(Value, f"__r{name}__"):
            methods[f"__r{name}__"] = partial(apply_binary, spelling, reflected=True)
    for method, on_tensors in methods.items():
        setattr(Expr, method, _overloaded(method, on_tensors))
    for kind in (Var, Call, TupleGetItem):
        setattr(kind, "__getitem__", tuple_item)  # noqa: B010
        setattr(kind, "__iter__", _items)  # noqa: B010
    setattr(Expr, "astype", _astype)  # noqa: B010
    for callee in (Var, GlobalVar, ExternFunc):
        setattr(callee, "__call__", call_value)  # noqa: B010
