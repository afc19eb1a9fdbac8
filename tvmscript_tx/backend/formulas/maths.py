"""Mathematical functions of `float` and `double`, for any number of lanes.

The hot ones are our own `approximations`. Everything else is an instruction or a call to the C library.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tvmscript_tx.backend.formulas.approximations import APPROXIMATIONS
from tvmscript_tx.backend.formulas.formula import Formula, Value, define_formula
from tvmscript_tx.backend.module import ModuleText

_INTRINSICS = {
    **dict.fromkeys(("fabs", "floor", "ceil", "trunc", "nearbyint", "sqrt"), 1),
    **dict.fromkeys(("exp2", "exp10", "log2", "log10"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh"), 1),
    "pow": 2,
    "atan2": 2,
    "copysign": 2,
    "fma": 3,
}
_LIBRARY = {
    **dict.fromkeys(("erf", "asinh", "acosh", "atanh"), 1),
    **dict.fromkeys(("hypot", "fmod", "nextafter"), 2),
}
_COMPOSED: dict[str, Callable[..., Value]] = {
    "round": lambda f, x: f.intrinsic("nearbyint", x),
    "round_away": lambda f, x: f.intrinsic("round", x),
    "rsqrt": lambda f, x: f.op("fdiv", 1, f.intrinsic("sqrt", x)),
}
ARITY = {**_INTRINSICS, **_LIBRARY, **dict.fromkeys((*_COMPOSED, *APPROXIMATIONS["double"]), 1)}
"""The number of operands of each function, by its name in a script."""


def function(module: ModuleText, name: str, element: str, lanes: int) -> str:
    """The symbol of the function `name` on `lanes` lanes of `element`, which is `float` or `double`."""
    write = APPROXIMATIONS[element].get(name) or _COMPOSED.get(name) or partial(_standard, name)
    return define_formula(module, name, [element] * ARITY[name], lanes, write)


def _standard(name: str, f: Formula, *operands: Value) -> Value:
    if name in _INTRINSICS:
        return f.intrinsic(name, *operands)
    element = operands[0].element
    symbol = f"@{name}f" if element == "float" else f"@{name}"
    parameters = ", ".join(operand.element for operand in operands)
    f.module.declare(element, symbol, parameters, "nounwind willreturn memory(none)")
    return f.each_lane(symbol, *operands)


def define_floor_division(module: ModuleText, element: str, lanes: int, *, remainder: bool) -> str:
    """The symbol of Python's `//` on floats, or of its `%`."""
    name, write = ("floormod", _floor_mod) if remainder else ("floordiv", _floor_divide)
    return define_formula(module, name, [element] * 2, lanes, write)


def _floor_mod(f: Formula, a: Value, b: Value) -> Value:
    """Python's `a % b`, from the remainder toward zero, which is exact."""
    rest = f.op("frem", a, b)
    return f.intrinsic("copysign", f.select(_signs_differ(f, rest, b), f.op("fadd", rest, b), rest), b)


def _floor_divide(f: Formula, a: Value, b: Value) -> Value:
    """Python's `a // b`. The floor of `a / b` is one too many where that quotient is rounded up."""
    rest, plain = f.op("frem", a, b), f.op("fdiv", a, b)
    whole = f.op("fdiv", f.op("fsub", a, rest), b)
    whole = f.select(_signs_differ(f, rest, b), f.op("fsub", whole, 1), whole)
    below = f.intrinsic("floor", whole)
    nearest = f.select(f.op("fcmp ogt", f.op("fsub", whole, below), 0.5), f.op("fadd", below, 1), below)
    return f.select(f.op("fcmp oeq", b, 0), plain, f.intrinsic("copysign", nearest, plain))


def _signs_differ(f: Formula, rest: Value, divisor: Value) -> Value:
    opposite = f.op("xor", f.op("fcmp olt", rest, 0), f.op("fcmp olt", divisor, 0))
    return f.op("and", opposite, f.op("fcmp one", rest, 0))
