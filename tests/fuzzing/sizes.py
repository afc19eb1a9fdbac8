"""Arithmetic on huge sizes, which empty arrays, broadcast arrays and scalar parameters give for nothing.

As a value it wraps. As the bound of a loop or the extent of a view, it is exact or raises OverflowError.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from tests.fuzzing import numerics
from tests.fuzzing.expressions import CORNERS
from tests.fuzzing.numerics import LIMITS, Value
from tests.fuzzing.statements import indented

_MOST_ELEMENTS = 2**48
_FORMS = {
    **{symbol: f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "//", "%")},
    **{name: f"T.{name}({{}}, {{}})" for name in ("min", "max", "ceildiv", "truncdiv")},
}


class Term(NamedTuple):
    symbol: str
    a: "Term | str | int"
    b: "Term | str | int"


class Outcome(NamedTuple):
    numbers: list[int]
    must_raise: bool
    may_raise: bool


def _term(random, names, depth):
    if depth == 0:
        return random.choice(names)
    symbol, a = random.choice([*_FORMS, *"++-**"]), _term(random, names, random.randrange(depth))
    if symbol in ("//", "%", "ceildiv", "truncdiv"):
        return Term(symbol, a, random.choice((2, 3, 4, 8, 1000, -3, Term("max", random.choice(names), 1))))
    number = random.choice((2, 3, 4, 7, 8, -2, 65536, 1103515245, 2**31 - 1))
    return Term(symbol, a, random.choice((number, _term(random, names, random.randrange(depth)))))


def _text(term):
    return _FORMS[term.symbol].format(_text(term.a), _text(term.b)) if type(term) is Term else str(term)


def _factors(term):
    return _factors(term.a) + _factors(term.b) if type(term) is Term and term.symbol == "*" else [term]


class _Call:
    """Evaluates terms at some arguments, and notes the sizes that overflow."""

    def __init__(self, dtype, names):
        self.dtype, self.names = dtype, dict(names)
        self.must_raise = self.may_raise = False

    def value(self, term, is_size=False):
        if type(term) is not Term:
            return self.names.get(term, term)
        a, b = (self.value(each, is_size and term.symbol != "%") for each in term[1:])
        number = numerics.binary(term.symbol, Value(self.dtype, a), Value(self.dtype, b)).number
        if is_size and term.symbol in ("+", "-", "*"):
            self.must_raise |= number != numerics.ON_INTEGERS[term.symbol](a, b)
            self.may_raise |= (
                math.prod(max(abs(self.value(x)), 1) for x in _factors(term)) > LIMITS[self.dtype][1]
            )
        return number


def _value_program(random):
    a, b, symbol = _term(random, "nmp", 3), _term(random, "nmp", 2), random.choice([*numerics.COMPARISONS])
    lines = [f"out[0] = {_text(a)}", f"out[1] = T.int64({_text(a)} {symbol} {_text(b)})"]
    lines.append(f"out[2] = table[{_text(b)} % 7]")

    def expect(call):
        x, y = call.value(a), call.value(b)
        return [x, int(numerics.COMPARISONS[symbol](x, y)), y % 7]

    return lines, expect


def _loop_program(random):
    bounds = _term(random, "nmp", random.randrange(3)), _term(random, "nmp", 2)
    step, inner = random.choice((1, 1, 1, 3, -1, 2**30, -(2**30))), _term(random, "iinmp", 3)
    body = [
        "out[0] = out[0] + 1",
        "out[1] = i",
        f"out[2] = table[{_text(inner)} % 7]",
        "if out[0] == 3:",
        "    break",
    ]

    def expect(call):
        visited = list(itertools.islice(range(*(call.value(each, True) for each in bounds), step), 3))
        call.names["i"] = visited[-1] if visited else 0
        return [len(visited), call.names["i"], call.value(inner) % 7 if visited else 0]

    return [f"for i in range({', '.join(map(_text, bounds))}, {step}):", *indented(body)], expect


def _view_program(random):
    extent = _term(random, "nmp", 2)

    def expect(call):
        size = call.value(extent, True)
        call.may_raise |= abs(size) > _MOST_ELEMENTS
        return [size, 0, 0]

    return [f'V = T.decl_buffer(({_text(extent)},), "int8", data=A.data)', "out[0] = V.shape[0]"], expect


class Sizes(NamedTuple):
    text: str
    programs: int
    calls: list[tuple[tuple, Outcome]]
    """The arguments before `out`, and what `out` then holds."""


def sizes(random, count=12):
    """`count` programs in the branches of one function."""
    dtype = random.choice(("int32", "int64"))
    programs = [random.choice((_value_program, _loop_program, _view_program))(random) for _ in range(count)]
    scalars = f"p: T.{dtype}, which: T.int32"
    lines = [
        f"n, m, stride = T.{dtype}(), T.{dtype}(), T.{dtype}()",
        'A = T.match_buffer(a, (0, n), "int8")',
        'B = T.match_buffer(b, (m,), "int8", strides=[stride])',
    ]
    for number, (body, _) in enumerate(programs):
        lines += [f"if which == {number}:", *indented(body)]
    arrays = 'a: T.handle, b: T.handle, table: T.Buffer((7,), "int64")'
    head = ["@T.prim_func", f'def main({arrays}, {scalars}, out: T.Buffer((3,), "int64")):']
    extents = [
        each for each in (*CORNERS[dtype], 46341, 5, 12, _MOST_ELEMENTS) if 0 <= each <= _MOST_ELEMENTS
    ]
    calls = []
    for _ in range(24):
        n, m = (min(random.choice(extents), LIMITS[dtype][1]) for _ in "nm")
        p = random.choice(CORNERS[dtype])
        arguments = np.empty((0, n), "int8"), np.broadcast_to(np.int8(0), (m,)), np.arange(7), p
        for number, (_, expect) in enumerate(programs):
            call = _Call(dtype, {"n": n, "m": m, "p": p})
            calls.append(((*arguments, number), Outcome(expect(call), call.must_raise, call.may_raise)))
    return Sizes("\n".join([*head, *indented(lines), ""]), count, calls)
