"""Random expressions of a given dtype, whose loads stay in bounds and whose divisors are never zero.

Each list of alternatives starts with its simplest, which is where Hypothesis shrinks to.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tests.fuzzing import numerics
from tests.fuzzing.numerics import BITS, DTYPES, FLOATS, INTEGERS, LIMITS, NUMPY, RANK, UNSIGNED


class Array(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str, ...]
    base: str | None = None
    """The array that this one is a view of."""
    is_strided: bool = False

    @property
    def storage(self):
        return self.base or self.name


@dataclass(frozen=True)
class Scope:
    """What a statement may read and write."""

    arrays: tuple[Array, ...] = ()
    writable: tuple[Array, ...] = ()
    scalars: tuple[tuple[str, str], ...] = ()
    mutable: tuple[tuple[str, str], ...] = ()
    counters: tuple[tuple[str, int | str], ...] = ()
    """Loop variables, each with the extent that it stays below."""
    offsets: tuple[str, ...] = ()
    """Scalars of the index dtype that stay small."""
    pinned: dict[tuple[str, int], str] = field(default_factory=dict)
    """The only index allowed on an axis of an array, which keeps parallel iterations apart."""
    jumps: tuple[str, ...] = ()

    def plus(self, **more):
        return replace(self, **{name: (*getattr(self, name), *items) for name, items in more.items()})


def _corners(dtype):
    """The values of `dtype` at which arithmetic and conversions go wrong."""
    if dtype == "bool":
        return [0, 1]
    edges = [
        sign * 2**bit + step
        for bit in (0, 3, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64)
        for sign in (1, -1)
        for step in (0, -1, 1)
    ]
    if dtype in INTEGERS:
        low, high = LIMITS[dtype]
        return [each for each in edges if low <= each <= high] + [low, high, high - 1] * 3
    info = ml_dtypes.finfo(NUMPY[dtype])
    near = [0.0, 0.5, 1.5, 2.5, 0.1, 0.5 - float(info.eps) / 4, 1 + float(info.eps), math.inf, math.nan]
    near += map(float, (info.max, info.tiny, info.smallest_subnormal))
    with np.errstate(all="ignore"):
        inside = [each for each in edges[::2] if abs(each) <= float(info.max)]
        return [numerics.rounded(each, dtype) for each in [*near, *(-each for each in near), *inside]]


CORNERS = {dtype: _corners(dtype) for dtype in DTYPES}


class Expressions:
    def __init__(self, random, generation, index_dtype, dtypes):
        self.random, self.generation = random, generation
        self.index_dtype, self.dtypes = index_dtype, dtypes
        self.pick = random.choice
        self.nesting = 0  # Of elements within indices.

    def chance(self, share):
        return self.random.randrange(100) >= 100 - 100 * share

    def weighted(self, weights):
        return self.pick([each for each, weight in weights.items() for _ in range(weight)])

    def size(self, extent):
        return f"T.int64({extent})" if self.index_dtype == "int64" and type(extent) is int else str(extent)

    # Indices

    def offset(self, scope, depth=2):
        """A small integer of the index dtype, of either sign."""
        names = [*(name for name, _ in scope.counters), *scope.offsets]
        if not names:
            return f"T.{self.index_dtype}({self.random.randrange(9)})"
        if depth == 0 or self.chance(0.25):
            return self.pick(names)
        a, b = self.offset(scope, depth - 1), self.offset(scope, depth - 1)
        k = self.pick((2, 1, 3, 4, 8, 5, -1, -2, -3))
        forms = [
            "({a} + {k})",
            "({a} * {k} + {b})",
            "({a} - {b})",
            "({k} - {a})",
            "({a} // {k})",
            "({a} % {k})",
        ]
        forms += ["T.min({a}, {k})", "T.max({a}, {b})", "T.truncdiv({a}, {k})", "T.truncmod({a}, {k})"]
        return self.pick([*forms, "({a} * {b})", "({a} & 3)", "({a} >> 1)"]).format(a=a, b=b, k=k)

    def extreme(self, scope, depth=2):
        """An integer of the index dtype that may be anywhere in it, and whose arithmetic wraps."""
        dtype = self.index_dtype
        if depth == 0:
            data = [each for each in scope.arrays if each.dtype in INTEGERS]
            scalars = [each for each in scope.scalars if each[1] in INTEGERS]
            if data and not self.chance(0.4):
                array = self.pick(data)
                return self.converted(self.element(scope, array), array.dtype, dtype)
            if scalars and not self.chance(0.5):
                return self.converted(*self.pick(scalars), dtype)
            return f"({self.offset(scope, 1)} {self.pick('+*')} T.{dtype}({self.pick(CORNERS[dtype]) or 9}))"
        a, b = self.extreme(scope, depth - 1), self.extreme(scope, self.random.randrange(depth))
        k, big = (
            self.pick((2, 4, 3, 8, -2)),
            f"T.{dtype}({self.pick((40503, 1103515245, *CORNERS[dtype][-12:])) or 5})",
        )
        forms = [
            "({a} * {big})",
            "({a} * {b})",
            "({a} + {i})",
            "({a} * {k} + {i})",
            "({a} - {b})",
            "({a} + {k})",
        ]
        forms += ["(({a} * {k}) // {k})", "(({a} + {i}) // {k})", "T.ceildiv({a}, {k})", "T.max({a}, 0)"]
        forms += ["T.min({a} + {k}, {a})", f"T.{dtype}(T.int64(T.int32({{a}}) + {{k}}))"]
        return self.pick(forms).format(a=a, b=b, k=k, big=big, i=self.offset(scope, 0))

    def index(self, scope, extent, may_wrap=True):
        """An index below `extent`."""
        size = self.size(extent)
        fitting = [
            name
            for name, limit in scope.counters
            if limit == extent or (type(limit) is type(extent) is int and limit < extent)
        ]
        if fitting and not self.chance(0.25):
            counter = self.pick(fitting)
            near = [f"{size} - 1 - {counter}", f"T.min({counter} + 1, {size} - 1)", f"{counter} // 2"]
            return self.pick(near) if self.chance(0.2) else counter
        if not (scope.counters or scope.offsets) or self.chance(0.2):
            return (
                str(self.random.randrange(extent)) if type(extent) is int else self.pick(("0", f"{size} - 1"))
            )
        offset = self.offset(scope)
        if (data := [each for each in scope.arrays if each.dtype in INTEGERS]) and self.chance(0.15):
            offset = f"T.{self.index_dtype}(T.int8({self.element(scope, self.pick(data))}))"
        elif self.chance(0.15):
            offset = self._wrapping(offset)
        elif may_wrap and self.chance(0.3):
            offset = self.extreme(scope, self.pick((1, 1, 2)))
        return self.pick((f"{offset} % {size}", f"T.max(T.min({offset}, {size} - 1), 0)"))

    def _wrapping(self, offset):
        """An offset that passes through unsigned arithmetic, which wraps even in an index."""
        dtype = self.pick(UNSIGNED)
        a, b = (f"T.{dtype}({self.pick(CORNERS[dtype]) or 3})" for _ in range(2))
        value = f"(T.{dtype}({offset}) {self.pick('+-*')} {a}) {self.pick(('//', '%'))} {b}"
        return f"T.{self.index_dtype}({value} % T.{dtype}(101))"

    def element(self, scope, array, given=None):
        """An element of `array`, with the indices `given` by axis."""
        self.nesting += 1
        inner = scope if self.nesting < 4 else replace(scope, arrays=())
        indices = [
            scope.pinned.get((array.name, axis)) or (given or {}).get(axis) or self.index(inner, extent)
            for axis, extent in enumerate(array.shape)
        ]
        self.nesting -= 1
        return f"{array.name}[{', '.join(indices) or '()'}]"

    def free_axes(self, scope, array):
        return [axis for axis in range(len(array.shape)) if (array.name, axis) not in scope.pinned]

    def ramp(self, scope, extent, lanes):
        """`lanes` different indices below a constant `extent`."""
        stride = self.pick([each for each in (1, 1, 1, 2, 3, -1) if abs(each) * (lanes - 1) < extent])
        base = self.index(scope, extent - abs(stride) * (lanes - 1))
        return f"T.ramp({base}{f' + {lanes - 1}' * (stride < 0)}, {stride}, {lanes})"

    # Values

    def literal(self, dtype):
        if dtype == "bool":
            return self.pick(("T.bool(False)", "T.bool(True)"))
        number = self.random.randrange(5) if not self.chance(0.45) else self.pick(CORNERS[dtype])
        return f"T.{dtype}({number!r})" if math.isfinite(number) else f'T.{dtype}("{number}")'

    def converted(self, text, source, dtype, lanes=1):
        if source == dtype:
            return text
        if lanes == 1 and self.chance(0.3):
            return f"T.{dtype}({text})"
        return f'T.Cast("{dtype}{f"x{lanes}" * (lanes > 1)}", {text})'

    def load(self, scope, dtype, lanes=1):
        """A value that is not known until the call."""
        same = [each for each in scope.arrays if each.dtype == dtype]
        array = self.pick(same if same and not self.chance(0.25) else scope.arrays)
        axes = self.free_axes(scope, array)
        if lanes > 1 and axes:
            extent = array.shape[axis := axes[-1]]
            if type(extent) is int and extent >= lanes and axis == len(array.shape) - 1:
                index = self.ramp(scope, extent, lanes)
            elif axis == len(array.shape) - 1:
                index = f"T.ramp({self.offset(scope, 1)}, 1, {lanes}) % {self.size(extent)}"
            else:
                return f"T.Broadcast({self.load(scope, dtype)}, {lanes})"
            text = self.element(scope, array, {axis: index})
        elif lanes > 1:
            return f"T.Broadcast({self.load(scope, dtype)}, {lanes})"
        elif axes and scope.counters and self.chance(0.12):
            axis, counter = self.pick(axes), self.pick(scope.counters)[0]
            index = f"{counter} {self.pick(('- 1', '+ 1', '* 2 - 1', '- 2'))}"
            inside = f"0 <= {index} and {index} < {self.size(array.shape[axis])}"
            text = self.choice(inside, self.element(scope, array, {axis: index}), self.literal(array.dtype))
        else:
            text = self.element(scope, array)
        return self.converted(text, array.dtype, dtype, lanes)

    def choice(self, test, a, b):
        return self.pick((f"T.if_then_else({test}, {a}, {b})", f"({a} if {test} else {b})"))

    def leaf(self, scope, dtype, lanes):
        kind = self.pick(("load", "load", "load", "load", "literal", "scalar", "scalar", "offset"))
        if kind == "load":
            return self.load(scope, dtype, lanes)
        if lanes > 1:
            return f"T.Broadcast({self.leaf(scope, dtype, 1)}, {lanes})"
        if kind == "scalar" and scope.scalars:
            return self.converted(*self.pick(scope.scalars[-4:]), dtype)
        if kind == "offset" and scope.counters:
            return self.converted(self.offset(scope), self.index_dtype, dtype)
        return self.literal(dtype) if kind == "literal" else self.load(scope, dtype)

    def of(self, scope, dtype, depth=2, lanes=1):
        """An expression of exactly `dtype` and `lanes`."""
        if depth == 0:
            return self.leaf(scope, dtype, lanes)
        own = self._truth if dtype == "bool" else self._integer if dtype in INTEGERS else self._float
        make = self.pick((own, own, own, own, own, own, self._conversion, self._conversion, self._selection))
        return make(
            scope, dtype, lambda kind=dtype, lanes=lanes: self._part(scope, kind, depth, lanes), lanes
        )

    def _part(self, scope, dtype, depth, lanes):
        return self.of(scope, dtype, self.random.randrange(depth), lanes)

    def _operands(self, dtype, part, lanes):
        """Two operands that are promoted to `dtype`."""
        kind = self.pick(("same", "same", "same", "lesser", "bare", "literal", "twice"))
        a, lesser = part(), [each for each in self.dtypes if RANK[each] < RANK[dtype]]
        if kind == "lesser" and lesser:
            b = part(self.pick(lesser), self.pick((lanes, 1)))
        elif kind == "bare" and dtype in ("float32", "float64"):
            b = self.pick(("1.0", "0.0", "0.5", "0.1", "2", "-1", "0"))
        elif kind == "bare" and RANK[dtype] >= RANK["int32"]:
            b = str(self.random.randrange(0 if dtype in UNSIGNED else -3, 9))
        else:
            b = self.literal(dtype) if kind == "literal" else a if kind == "twice" else part()
        return (b, a) if self.chance(0.3) else (a, b)

    def _arithmetic(self, dtype, part, lanes):
        form = self.pick(
            ("({} + {})", "({} + {})", "({} - {})", "({} * {})", "T.min({}, {})", "T.max({}, {})")
        )
        return form.format(*self._operands(dtype, part, lanes))

    def _integer(self, scope, dtype, part, lanes):
        kind = self.pick(
            ("arithmetic", "arithmetic", "arithmetic", "division", "division", "bits", "shift", "unary")
        )
        if kind == "arithmetic":
            return self._arithmetic(dtype, part, lanes)
        if kind == "division":
            return self._division(scope, dtype, part, lanes)
        if kind == "bits":
            a, symbol = part(), self.pick("&|^")
            return f"({a} {symbol} {self.pick((1, 7, 127)) if self.chance(0.3) else part()})"
        if kind == "shift":
            count = self.load(scope, dtype, lanes) if self.chance(0.4) else self.random.randrange(BITS[dtype])
            return f"({part()} {self.pick(('<<', '>>'))} {count})"
        forms = ["(~{})", "T.abs({})", "T.popcount({})"] + ["(-{})"] * (dtype not in UNSIGNED)
        return self.pick(forms).format(part())

    def _division(self, scope, dtype, part, lanes):
        form = self.pick(
            ("({} // {})", "({} % {})", "T.truncdiv({}, {})", "T.truncmod({}, {})", "T.ceildiv({}, {})")
        )
        kind = self.pick(("small", "small", "corner", "odd", "guarded"))
        if kind == "guarded" and lanes == 1:
            divisor = self.load(scope, dtype)
            return self.choice(f"{divisor} != 0", form.format(part(), divisor), self.literal(dtype))
        if kind in ("odd", "guarded"):
            return form.format(part(), f"({part()} | 1)")
        numbers = CORNERS[dtype] if kind == "corner" else range(0 if dtype in UNSIGNED else -4, 9)
        return form.format(part(), f"T.{dtype}({self.pick(numbers) or 2})")

    def _float(self, scope, dtype, part, lanes):
        kind = self.pick(("arithmetic", "arithmetic", "arithmetic", "binary", "unary"))
        if kind == "arithmetic":
            return self._arithmetic(dtype, part, lanes)
        if kind == "binary":
            return self.pick(("({} / {})", "({} / {})", "T.fmod({}, {})", "T.copysign({}, {})")).format(
                part(), part()
            )
        name = self.pick(("abs", "floor", "ceil", "trunc", "nearbyint", "sqrt", "round", "-"))
        # The classic generation rounds a constant in another way.
        operand = self.load(scope, dtype, lanes) if name == "round" else part()
        return f"(-{operand})" if name == "-" else f"T.{name}({operand})"

    def _truth(self, scope, dtype, part, lanes):
        kind = self.pick(("compare", "compare", "compare", "index", "index", "logic", "class"))
        symbol, compared = self.pick(list(numerics.COMPARISONS)), self.pick(self.dtypes)
        if kind == "index" and lanes == 1 and self.chance(0.4):
            value = self.extreme(scope, 1)
            other = self.pick((value, 0, self.extreme(scope, 0)))
            return f"({value} {self.pick(('+ 1', '* 2', '- 3'))} {symbol} {other})"
        if kind == "index" and lanes == 1 and scope.counters:
            limit = self.pick(
                (self.size(self.pick(scope.counters)[1]), "0", "1", "2", "4", self.offset(scope, 1))
            )
            chain = f"{self.random.randrange(3)} <= " if self.chance(0.2) else ""
            return f"({chain}{self.offset(scope)} {symbol} {limit})"
        if kind == "logic" or compared == "bool":
            forms = ["({} & {})", "({} | {})", "({} ^ {})", "({} == {})"]
            forms += ["({} and {})", "({} or {})", "(not {})"] * 2 * (lanes == 1)
            return self.pick(forms).format(part(), part())
        if kind == "class" and compared in FLOATS:
            return f"T.{self.pick(('isnan', 'isinf', 'isfinite'))}({part(compared)})"
        if self.generation == "tirx" or self.chance(0.3):
            a, b = self._operands(compared, part, lanes) if self.generation == "tirx" else (part(compared), 1)
            return f"({a} {symbol} {b})"
        return f"({part(compared)} {symbol} {part(compared)})"

    def _conversion(self, scope, dtype, part, lanes):
        source = self.pick(self.dtypes if not self.chance(0.3) else DTYPES)
        alike = [each for each in DTYPES[1:] if BITS[each] == BITS[dtype] and each != dtype]
        if dtype != "bool" and self.chance(0.15):
            return f'T.reinterpret("{dtype}{f"x{lanes}" * (lanes > 1)}", {part(self.pick(alike))})'
        return self.converted(part(source), source, dtype, lanes)

    def _selection(self, scope, dtype, part, lanes):
        kind = self.pick(("select", "select", "branch", "branch", "shuffle"))
        if kind == "select":
            return f"T.Select({part('bool')}, {part()}, {part()})"
        if kind == "branch":
            return self.choice(part("bool", 1), part(), part())
        width = self.pick((2, 4))
        picks = [self.random.randrange(2 * width) for _ in range(lanes)]
        return f"T.Shuffle([{part(dtype, width)}, {part(dtype, width)}], {picks})"
