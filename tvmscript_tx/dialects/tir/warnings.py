"""The warnings about how a statement is written, which its IR no longer shows."""

from __future__ import annotations

from types import FrameType

from tvmscript_tx import ir
from tvmscript_tx.builder.base import IRBuilder, warn
from tvmscript_tx.builder.positions import SOURCE
from tvmscript_tx.diagnostics import Fix
from tvmscript_tx.ir.intrinsics import CEIL, FLOOR, NEARBYINT, ROUND, ROUND_AWAY, TRUNC

_ROUNDINGS = (CEIL, FLOOR, NEARBYINT, ROUND, ROUND_AWAY, TRUNC)
_KEEP_WHOLE = (ir.Add, ir.Sub, ir.Mul, ir.Min, ir.Max, ir.Cast, ir.Choice)
_MEANT: dict[type, str] = {ir.EQ: "=", ir.Add: "+=", ir.Sub: "-=", ir.Mul: "*="}


def _is_checking() -> bool:
    builder = IRBuilder.active()
    return builder is not None and builder.checks


def check_truncation(target: ir.BufferLoad, value: ir.Expr | float) -> None:
    """A float is about to be stored into an integer, with no cast. That is a slip in a scalar or a total."""
    buffer = target.buffer
    is_scalar = not buffer.shape and buffer.ty.scope == "local"
    loads = ir.find(value, ir.BufferLoad) if isinstance(value, ir.Expr) else ()
    is_slip = not _is_being_declared(buffer) if is_scalar else any(each.buffer is buffer for each in loads)
    if is_slip and _is_checking() and not _is_whole(value):
        remedy = f"start it as a float, as in `{buffer.name} = 0.0`" if is_scalar else "give it a float dtype"
        warn(
            "truncated-float",
            f"`{buffer.name}` holds {buffer.dtype}, so this float loses its fraction",
            f'{remedy}; if that is meant, write `T.Cast("{buffer.dtype}", value)`',
        )


def _is_being_declared(scalar: ir.Buffer) -> bool:
    """Its annotation then asks for the conversion."""
    builder = IRBuilder.active()
    stmts = getattr(builder.frames[-1], "stmts", []) if builder and builder.frames else []
    return any(isinstance(each, ir.AllocBuffer) and each.buffer is scalar for each in stmts[-1:])


def _is_whole(value: ir.Expr | float) -> bool:
    """Whether it is made of whole numbers, by operations that keep them so."""
    if not isinstance(value, ir.Expr):
        return value % 1 == 0
    return all(
        isinstance(each, _KEEP_WHOLE)
        or not isinstance(each, ir.Expr)
        or not each.dtype.is_float
        or (isinstance(each, ir.FloatImm) and each.value % 1 == 0)
        or (isinstance(each, ir.Call) and each.op in _ROUNDINGS)
        for each in ir.walk(value, lambda each: isinstance(each, _KEEP_WHOLE))
    )


def check_discarded(value: ir.Expr) -> None:
    """An operator as a whole statement is most often `==` for `=`, or `+` for `+=`."""
    is_function = isinstance(value, ir.Call) and all(each.dtype.is_float for each in (value, *value.args))
    if (
        not (is_function or isinstance(value, ir.Binary))
        or not _is_checking()
        or not IRBuilder.current().is_script
    ):
        return
    from tvmscript_tx.analysis.arithmetic import has_effect

    if has_effect(value):
        return
    meant = _MEANT.get(type(value))
    advice, fix = "store it or give it a name; if that is meant, write `T.evaluate(...)`", None
    if meant is not None and isinstance(value, ir.Binary) and isinstance(value.a, ir.BufferLoad):
        advice, fix = f"to store, write `{meant}`", Fix.replace("==" if meant == "=" else meant[0], meant)
    warn("unused-value", "this statement computes a value, which is lost", advice, fix=fix)


def check_printed(value: ir.Expr, caller: FrameType, *, in_relax: bool) -> bool:
    """`caller` is making text of `value`. True if that is to print it, which has then been reported."""
    if SOURCE not in caller.f_globals or isinstance(value, ir.IntImm | ir.FloatImm) or not _is_checking():
        return False
    import ast

    from tvmscript_tx.builder.sites import Site

    site = Site(caller, caller.f_lasti, caller.f_lineno)
    call = site.operand if site.is_script else None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "print"):
        return False
    warn(
        "print-while-building",
        "`print` runs once, while the function is built, so it shows code and not a value",
        "write `R.print(...)`, in a function with `pure=False`"
        if in_relax
        else "to see values, store them into a buffer and print that after the call",
    )
    return True
