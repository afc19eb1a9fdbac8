"""Random kernels with enough work to be scheduled: contractions, convolutions, reductions and chains of them.

Each is written in one of the many ways in which people write the same sum.
"""

import math
import re
from typing import NamedTuple

from tests.fuzzing.expressions import Array
from tests.fuzzing.functions import IMPORTS, Functions, sizes_of
from tests.fuzzing.numerics import FLOATS
from tests.fuzzing.pipelines import Axis, Loop, nest

_LENGTHS = (8, 3, 16, 4, 5, 17, 9, 2, 24, 33, 7, 12, 1)
_STATIC_POINTS, _SYMBOLIC_POINTS = 2400, 900
"""Of a nest. The reference is slow, and with symbolic sizes the scheduler takes even little work."""
_NARROWER = {"int32": "int8", "int64": "int32", "float32": "float16", "float64": "float32"}
_TERMS = {
    1: ("{0}", "{0}", "{0} * {0}", "T.abs({0})", "T.max({0}, {zero})"),
    2: (*["{0} * {1}"] * 5, "({0} + {1})", "({0} - {1}) * ({0} - {1})", "T.max({0} + {1}, {zero})"),
    3: ("{0} * {1} * {2}", "{0} * {1} * {2}", "{0} * ({1} * {2})", "({0} + {2}) * {1}"),
}


class Dimension(NamedTuple):
    index: str
    """A template, with a field for each axis that it uses."""
    extent: int | str
    may_be_outside: bool = False


class Read(NamedTuple):
    element: str
    dtype: str
    tests: list[str]
    """When the element is inside its array."""


def kernel(random):
    """A function of up to three nests, each of which reads the last. Every choice comes from `random`."""
    return _Writer(random).kernel()


def narrow_product(random):
    """A product of a few rows and a matrix whose elements are narrow, or packed into words."""
    return _ProductWriter(random).kernel()


def marked_kernel(random):
    """A kernel with its author's marks: parallel, vectorised and unrolled loops."""
    return _MarkedWriter(random).kernel()


def symmetric_product(random):
    """A product of a matrix and its own transpose, or one that only looks like it."""
    return _SymmetricWriter(random).kernel()


def extremes(random):
    """Two reductions over one tensor, which are mostly its least and its greatest element."""
    return _ExtremesWriter(random).kernel()


def byte_product(random):
    """A product of two matrices of bytes with zero points, of which one may be weights."""
    return _ByteWriter(random).kernel()


def _formula(template, *extents):
    """An extent in terms of others, which is a number if they are."""
    text = template.format(*extents)
    return text if str in map(type, extents) else eval(text)


def _plain(axis):
    return Dimension(f"{{{axis.name}}}", axis.extent)


def _element(array, dimensions):
    return f"{array.name}[{', '.join(each.index for each in dimensions) or '()'}]"


class _Writer(Functions):
    dtypes = (*["float32"] * 7, "int32", "int32", "float64", "float16", "int64", "uint8")

    def __init__(self, random):
        self.dtype = random.choice(self.dtypes)
        generation, index_dtype = random.choice(list(IMPORTS)), random.choice(("int32", "int64"))
        super().__init__(random, generation, index_dtype, [self.dtype])
        self.zero = f"T.{self.dtype}(0)"
        self.has_noalias = not self.chance(0.15)
        self.has_blocks = generation != "tirx" and self.chance(0.6)
        self.parameters, self.sizes = [], {}

    def kernel(self):
        everything, lines, allocations = self.axes(), [], []
        last, last_axes = None, []
        for is_final in [*[False] * self.pick((0, 0, 0, 1, 1, 2)), True]:
            reads, axes = self.reads_of(last, last_axes) if last else ([], [])
            # A prologue or an epilogue lacks some of the axes.
            is_whole = not self.chance(0.5) if last or not is_final else True
            taken = {each.name for each in last_axes}  # A window or a factor keeps an axis's name.
            axes += [a for a in everything if a.name not in taken and (is_whole or self.chance(0.4))]
            axes = self.with_kinds(axes or everything)
            spatial = self.shuffled([each for each in axes if each.kind == "spatial"], 0.2)
            shape = tuple(each.extent for each in spatial)
            last = self.parameter(self.dtype, shape) if is_final else Array(self.name("L"), self.dtype, shape)
            allocations += [] if is_final else [self.allocation(last, self.has_blocks)]
            reads += [self.operand(axes, number) for number in range(len(reads), self.pick((2, 2, 2, 1, 3)))]
            lines += self.computed(_element(last, map(_plain, spatial)), axes, reads, is_final)
            last_axes = spatial
        for size in sorted(set(self.sizes) - set(sizes_of(self.parameters))):
            self.parameter("int8", (size,))  # It only gives the size.
        return self.script(self.head("main", self.parameters, []), [allocations + lines], self.calls())

    def calls(self):
        styles = ["small", "spread" if self.dtype in FLOATS else "wild"]
        if not self.sizes:  # The reference has time for one. A block's sum of spread numbers is left open.
            return [self.arguments(self.parameters, [], {}, styles[not self.has_blocks])]
        lesser = {name: self.random.randint(1, number) for name, number in self.sizes.items()}
        empty = self.sizes | {self.pick(list(self.sizes)): 0}
        cases = zip((self.sizes, lesser, empty), (*styles, "small"), strict=True)
        return [self.arguments(self.parameters, [], *each) for each in cases]

    def shuffled(self, items, share):
        return self.random.sample(items, len(items)) if self.chance(share) else items

    # Axes and operands

    def axes(self):
        count, is_symbolic = self.pick((3, 3, 3, 2, 2, 4, 4, 5, 1)), self.chance(0.45)
        points, lengths = _SYMBOLIC_POINTS if is_symbolic else _STATIC_POINTS, []
        for left in range(count - 1, 0, -1):
            room = points // math.prod(lengths) // 2**left
            lengths.append(self.pick([each for each in _LENGTHS if each <= max(room, 1)]))
        lengths.append(points // math.prod(lengths))
        axes = []
        for length in self.shuffled(lengths, 0.8):
            if is_symbolic and not self.chance(0.4):
                self.sizes[size := self.name("n")] = length
                length = size
            axes.append(Axis(self.name("v"), length))
        return axes

    def with_kinds(self, axes):
        """The axes, of which the last few are now reduced."""
        count = min(self.pick((1, 1, 1, 0, 2 if len(axes) > 3 else 0)), len(axes))
        count = len(axes) if self.chance(0.04) else count
        return [a._replace(kind="reduce") if at >= len(axes) - count else a for at, a in enumerate(axes)]

    def parameter(self, dtype, shape):
        self.parameters.append(self.strided(Array(self.name("P"), dtype, shape), 0.06))
        return self.parameters[-1]

    def read(self, array, dimensions):
        edges = [each for each in dimensions if each.may_be_outside]
        tests = [f"0 <= {each.index} and {each.index} < {self.size(each.extent)}" for each in edges]
        return Read(_element(array, dimensions), array.dtype, tests)

    def reads_of(self, temporary, its_axes):
        """A read of what the last nest made, and the axes that it takes: the same, windows, or factors."""
        dimensions, axes = [], []
        for axis in its_axes:
            length = axis.extent if type(axis.extent) is int else 0
            kind, inner = self.weighted({"same": 12, "shifted": 1, "window": 2, "factors": 2}), self.name("v")
            if kind == "window" and length > 3 and len(axes) == len(dimensions):
                axes += [axis._replace(extent=length - 2), Axis(inner, 3)]
                dimensions.append(Dimension(f"{{{axis.name}}} + {{{inner}}}", length))
            elif kind == "factors" and length > 2 and length % 2 == 0:
                axes += [axis._replace(extent=2), Axis(inner, length // 2)]
                dimensions.append(Dimension(f"{{{axis.name}}} * {length // 2} + {{{inner}}}", length))
            else:
                axes.append(axis)
                dimensions.append(self.shifted(axis) if kind == "shifted" else _plain(axis))
        # An axis of a window comes last, where it is likely to be reduced.
        return [self.read(temporary, dimensions)], sorted(axes, key=lambda each: each.extent == 3)

    def shifted(self, axis):
        return Dimension(f"{{{axis.name}}} {self.pick('-+')} 1", axis.extent, may_be_outside=True)

    def operand(self, axes, number):
        """A read of a new parameter. Mostly it lacks an axis that the others have, as in a contraction."""
        spatial = [each for each in axes if each.kind == "spatial"]
        lacked = spatial[-1 - number % len(spatial)] if spatial and not self.chance(0.25) else None
        own = [each for each in axes if each != lacked and not self.chance(0.3 if number == 2 else 0.07)]
        own, dimensions = self.shuffled(own, 0.4), []
        while own:
            axis, kind = own.pop(0), self.weighted({"plain": 24, "shifted": 1, "group": 1, "flat": 1})
            taps = [each for each in own if each.kind == "reduce"]
            if axis.kind == "spatial" and taps and number == 0 and self.chance(0.3):
                own.remove(taps[-1])
                dimensions.append(self.window(axis, taps[-1]))
            elif kind == "flat" and own:
                inner = own.pop(0)
                index = f"{{{axis.name}}} * {inner.extent} + {{{inner.name}}}"
                dimensions.append(Dimension(index, _formula("{} * {}", axis.extent, inner.extent)))
            elif kind == "group":
                dimensions.append(Dimension(f"{{{axis.name}}} // 4", _formula("({} + 3) // 4", axis.extent)))
            else:
                dimensions.append(self.shifted(axis) if kind == "shifted" else _plain(axis))
        dtype = _NARROWER.get(self.dtype, self.dtype) if self.chance(0.1) else self.dtype
        return self.read(self.parameter(dtype, tuple(each.extent for each in dimensions)), dimensions)

    def window(self, axis, tap):
        stride, dilation, padding = self.pick((1, 1, 2)), self.pick((1, 1, 2)), self.pick((0, 1, 1, 2))
        index = f"{{{axis.name}}} * {stride} + {{{tap.name}}} * {dilation}".replace(" * 1", "")
        if padding:
            return Dimension(f"{index} - {padding}", _formula(f"{{}} * {stride}", axis.extent), True)
        return Dimension(index, _formula(f"{{}} * {stride} + {{}} * {dilation}", axis.extent, tap.extent))

    # Statements, as templates with a field for each axis

    def computed(self, target, axes, reads, is_final):
        """A nest that stores to `target`. Only a parameter may be left partly as it was."""
        spatial = [each for each in axes if each.kind == "spatial"]
        summed = axes[len(spatial) :]
        if not summed:
            return self.looped(axes, [f"{target} = {self.term(reads)}"], may_skip=is_final)
        first = self.literal(self.dtype) if self.chance(0.1) else self.zero
        start, begins = f"{target} = {first}", " and ".join(f"{{{each.name}}} == 0" for each in summed)
        styles = (
            {"init": 8} if self.has_blocks else {"before": 3, "if": 3, "else": 1, "choice": 1, "scalar": 2}
        )
        style = self.weighted(styles | {"apart": 2, "never": int(is_final)})
        if style in ("before", "scalar"):
            total = self.name("x") if style == "scalar" else target
            inner = self.looped(summed, self.step(total, reads), outside=spatial)
            declaration = [f'{total} = T.local_scalar("{self.dtype}")'] * (style == "scalar")
            last = [f"{target} = {total}"] * (style == "scalar")
            return self.looped(
                spatial, [*declaration, f"{total} = {first}", *inner, *last], may_skip=is_final
            )
        if style == "choice":
            term = self.term(reads)
            lines = [f"{target} = {self.choice(begins, first, target)} + {term}"]
        elif style == "else":
            term = self.term(reads)
            lines = [f"if {begins}:", f"    {target} = {term}", "else:", f"    {target} += {term}"]
        else:
            opening = {"init": "with T.init():", "if": f"if {begins}:"}.get(style)
            lines = [*([opening, f"    {start}"] if opening else []), *self.step(target, reads)]
        before = self.looped(spatial, [start]) if style == "apart" else []
        return before + self.looped(axes, lines, may_skip=is_final)

    def factors(self, reads, are_guarded):
        """The operands in the kernel's dtype, each within its bounds test unless `are_guarded` already."""
        values = [self.converted(each.element, each.dtype, self.dtype) for each in reads]
        return [
            self.choice(" and ".join(read.tests), value, self.zero)
            if read.tests and not are_guarded
            else value
            for read, value in zip(reads, values, strict=True)
        ]

    def term(self, reads, are_guarded=False):
        """Arithmetic on all of `reads`, with the bounds tests around each or around the whole."""
        tests = [test for each in reads for test in each.tests]
        if tests and not are_guarded and self.chance(0.5):
            return self.choice(" and ".join(tests), self.term(reads, are_guarded=True), self.zero)
        return self.pick(_TERMS[len(reads)]).format(*self.factors(reads, are_guarded), zero=self.zero)

    def step(self, total, reads):
        """Adds a term to `total`, or takes the greater or the lesser."""
        tests = [test for each in reads for test in each.tests]
        is_guarded = bool(tests) and self.chance(0.35)
        forms = {"{t} = {t} + {x}": 4, "{t} += {x}": 3, "{t} = {x} + {t}": 1, "{t} -= {x}": 1}
        forms |= {"{t} = {t} + {x} + {y}": 2, "{t} = T.max({t}, {x})": 1, "{t} = T.min({x}, {t})": 1}
        forms["{t} = T.fma({a}, {b}, {t})"] = 3 * (self.dtype in FLOATS)
        *others, b = self.factors(reads, is_guarded)
        x, y = self.term(reads, is_guarded), self.term(reads[-self.pick((1, 2)) :], is_guarded)
        line = self.weighted(forms).format(t=total, x=x, y=y, a=" * ".join(others) or b, b=b)
        return [f"if {' and '.join(tests)}:", f"    {line}"] if is_guarded else [line]

    # Loops

    def looped(self, axes, lines, outside=(), may_skip=False):
        """`lines` in loops over `axes`, of which two may be fused or one may depend on another.

        The fields of axes `outside` stay in the text. Only if it `may_skip` is a spatial loop cut short.
        """
        axes = self.shuffled(axes, 0.3)
        values = {each: f"{each.name}_0" if self.has_blocks else each.name for each in axes}
        loops = [Loop(values[each], self.size(each.extent)) for each in axes]
        kind = self.weighted({"plain": 6, "fused": 1, "triangular": 2}) if axes else "plain"
        at = self.random.randrange(len(axes)) if axes else 0
        outer = [*(f"{{{each.name}}}" for each in outside), *(each.name for each in loops[:at])]
        if kind == "fused" and at:
            fused, (a, b) = self.name("f"), loops[at - 1 : at + 1]
            values |= {axes[at - 1]: f"({fused} // {b.size})", axes[at]: f"({fused} % {b.size})"}
            loops[at - 1 : at + 1] = [Loop(fused, f"{a.size} * {b.size}")]
        elif kind == "triangular" and outer and (may_skip or axes[at].kind == "reduce"):
            forms = ["T.min({0} + 1, {1})", *["T.min({0}, {1})", "{0}, {1}"] * may_skip]
            bounds = self.pick(forms).format(self.pick(outer), loops[at].size)
            loops[at] = Loop(loops[at].name, bounds, "T.serial")
        names = {each.name: each.name if self.has_blocks else value for each, value in values.items()}
        names |= {each.name: f"{{{each.name}}}" for each in outside}
        lines = [line.format(**names) for line in lines]
        if self.has_blocks:
            lines = self.block(values, lines, may_remap=kind == "plain" and bool(axes))
        summed = " ".join(value for each, value in values.items() if each.kind == "reduce")
        return nest(self.mark(loops, re.findall(r"\w+", summed)), lines)

    def mark(self, loops, summing):
        """The loops with their author's marks. Those named in `summing` carry a sum."""
        return loops


class _MarkedWriter(_Writer):
    def mark(self, loops, summing):
        def kind(loop):
            is_short = loop.size in map(self.size, range(1, 6))
            independent = ("T.parallel", "T.vectorized") * (loop.name not in summing)
            return self.pick((loop.kind, *independent, *["T.unroll"] * is_short))

        return [each._replace(kind=kind(each)) for each in loops]


class _SymmetricWriter(_Writer):
    def kernel(self):
        side, depth = self.pick(((17, 32), (18, 33), (25, 32), (5, 67)))
        if self.chance(0.25):
            self.sizes[size := self.name("n")] = side
            side = size
        rows, columns = Axis(self.name("v"), side), Axis(self.name("v"), side)
        terms, order = Axis(self.name("v"), depth, "reduce"), self.pick((1, -1))
        result = self.parameter(self.dtype, (side, side))
        first = self.parameter(self.dtype, (side, depth)[::order])
        second = self.parameter(self.dtype, first.shape) if self.chance(0.1) else first
        reads = [
            self.read(array, [_plain(axis), _plain(terms)][::order])
            for array, axis in ((first, rows), (second, columns))
        ]
        target = _element(result, map(_plain, (rows, columns)))
        lines = self.computed(target, [rows, columns, terms], reads, is_final=True)
        return self.script(self.head("main", self.parameters, []), [lines], self.calls())


class _ExtremesWriter(_Writer):
    def kernel(self):
        lengths = self.pick(((2051,), (33, 67), (3, 8, 96)))
        if self.chance(0.5):
            self.sizes[size := self.name("n")] = lengths[0]
            lengths = (size, *lengths[1:])
        source, lines = self.parameter(self.dtype, lengths), []
        for combine in self.shuffled(["T.min", "T.max"], 0.5):
            array = self.parameter(self.dtype, lengths) if self.chance(0.1) else source
            axes = [Axis(self.name("v"), length, "reduce") for length in lengths]
            result, element = f"{self.parameter(self.dtype, ()).name}[()]", _element(array, map(_plain, axes))
            update = f"{result} = {combine}({result}, {element})"
            lines += [f"{result} = {self.literal(self.dtype)}", *self.looped(axes, [update])]
        return self.script(self.head("main", self.parameters, []), [lines], self.calls())


class _ProductWriter(_Writer):
    dtypes = ("int32", "float32")
    lengths = ((1, 33, 72), (2, 17, 67), (3, 24, 35), (4, 16, 40), (9, 17, 17))

    def kernel(self):
        lengths = self.pick(self.lengths)
        if self.chance(0.25):
            self.sizes[size := self.name("n")] = lengths[0]
            lengths = (size, *lengths[1:])
        rows, columns, terms = (Axis(self.name("v"), length) for length in lengths)
        terms = terms._replace(kind="reduce")
        result = self.parameter(self.dtype, (rows.extent, columns.extent))
        reads = [self.narrow_operand([rows, terms]), self.narrow_operand(self.shuffled([columns, terms], 1))]
        target = _element(result, map(_plain, (rows, columns)))
        lines = self.computed(target, [rows, columns, terms], reads, is_final=True)
        return self.script(self.head("main", self.parameters, []), [lines], self.calls())

    def narrow_operand(self, axes):
        stored = self.pick(("int8", "uint8", "int16", "nibbles", *["float16"] * (self.dtype in FLOATS)))
        dimensions, packed = [*map(_plain, axes)], self.pick((0, 1))
        if stored != "nibbles":
            return self.read(self.parameter(stored, tuple(each.extent for each in axes)), dimensions)
        index, extent, _ = dimensions[packed]
        if type(extent) is not int:
            return self.narrow_operand(axes)
        dimensions[packed] = Dimension(f"{index} // 8", (extent + 7) // 8)
        word = _element(self.parameter("int32", tuple(each.extent for each in dimensions)), dimensions)
        return Read(f'(({word} >> T.Cast("int32", {index} % 8 * 4)) & 15)', "int32", [])

    def term(self, reads, are_guarded=False):
        return " * ".join(self.factors(reads, are_guarded))


class _ByteWriter(_ProductWriter):
    dtypes = ("int32",)
    lengths = ((1, 33, 72), (5, 17, 35), (7, 24, 32), (19, 16, 33))

    def narrow_operand(self, axes):
        array = self.parameter(self.pick(("int8", "uint8")), tuple(each.extent for each in axes))
        self.matrix = len(self.parameters) - 1
        value = f'T.Cast("int32", {_element(array, map(_plain, axes))})'
        if self.chance(0.6):
            own = [each for each in axes if each.kind == "spatial" and self.chance(0.5)]
            zero = self.parameter(self.pick((array.dtype, "int32")), tuple(each.extent for each in own))
            value = f'({value} {self.pick("--+")} T.Cast("int32", {_element(zero, map(_plain, own))}))'
        return Read(value, "int32", [])

    def calls(self):
        calls = super().calls()
        # Only small bytes go through the instruction that may saturate.
        return calls if self.sizes else [*calls, self.arguments(self.parameters, [], {}, "small")]

    def head(self, name, arrays, scalars):
        lines = super().head(name, arrays, scalars)
        if self.chance(0.7):
            attribute = f'"tx.weights": [{self.matrix}]'
            lines = [
                line.replace('"tirx.noalias": True', f'"tirx.noalias": True, {attribute}') for line in lines
            ]
        return lines
