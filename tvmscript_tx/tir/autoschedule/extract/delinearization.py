"""Splits a loop that was fused by hand, and whose body takes its variable apart with `//` and `%`."""

from __future__ import annotations

from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import is_statement, own_jumps
from tvmscript_tx.ir import build
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.traversal import find, rewrite, substitute
from tvmscript_tx.tir.autoschedule.stage import estimate

_REMAINDERS = (e.FloorMod, e.Mod)


def split_fused_loops(nest: s.Stmt, facts: Facts) -> s.Stmt:
    return rewrite(nest, {s.For: lambda loop: _split(loop, facts)}, enter=is_statement)


def _split(loop: s.For, facts: Facts) -> s.Stmt:
    if (
        not is_index(loop.var)
        or build.constant(loop.start) != 0
        or loop.step is not None
        or own_jumps(loop.body)
    ):
        return loop
    divisions = (each for each in find(loop.body, e.Binary) if isinstance(each, build.DIVISIONS))
    divisors = {facts.polynomial(each.b): None for each in divisions if _dividend(each) is loop.var}
    whole, digits = facts.polynomial(loop.stop), []
    for divisor in sorted(divisors, key=lambda each: -estimate(each.to_expr(INT64))):
        count = exact_quotient(whole, divisor)
        if count is not None and all(map(facts.known.is_non_negative, (count, divisor))):
            digits.append((count, divisor))
            whole = divisor
    if not digits:
        return loop
    digits.append((whole, Polynomial(1)))
    dtype = loop.var.dtype
    variables = [build.variable(loop.var.name, dtype) for _ in digits]
    places = (
        build.mul(var, weight.to_expr(dtype)) for var, (_, weight) in zip(variables, digits, strict=True)
    )
    body = substitute(loop.body, {loop.var: build.cast(build.total(places), dtype)})
    for var, (count, _) in reversed(list(zip(variables, digits, strict=True))):
        body = loop.replace(var=var, stop=count.to_expr(dtype), body=body)
    return body


def _dividend(division: e.Binary) -> e.Expr:
    """`f`, for `f // n` and for `f % m // n` alike."""
    value = division.a
    while isinstance(value, _REMAINDERS):
        value = value.a
    return value


def exact_quotient(whole: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Where `divisor` is a product that divides `whole` exactly."""
    sizes, number = next(iter(divisor.terms.items()), ((), divisor.constant))
    is_product = divisor == (Polynomial(0, {sizes: number}) if sizes else number)
    if not is_product or number <= 0 or not (whole.is_transparent and divisor.is_transparent):
        return None
    quotient, remainder = whole.divide(sizes, number)
    if remainder.terms or (remainder.constant and (sizes or remainder.constant % number)):
        return None
    return quotient + remainder.constant // number
