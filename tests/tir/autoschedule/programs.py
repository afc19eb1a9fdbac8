"""Random unscheduled programs, at sizes that reach the tiled and parallel paths and their edges."""

from math import prod

import numpy as np

import tvmscript_tx as tx

AWKWARD = (1, 2, 3, 5, 7, 8, 13, 16, 17, 31, 33, 48, 67, 100, 129, 260)


class Program:
    """A script under construction. Axes are letters, and `size_i` is a symbolic size."""

    def __init__(self, rng, dtype="float32", blocks=True, noalias=True):
        self.rng, self.dtype, self.blocks, self.noalias = rng, dtype, blocks, noalias
        self.sizes, self.symbolic, self.params, self.head, self.lines = {}, set(), [], [], []

    def axes(self, names, most, choices=AWKWARD, symbolic=0.15):
        """Give each axis a size, so that together they span at most `most` points, and not far fewer."""
        tries = [[self.rng.choice(choices) for _ in names] for _ in range(6)]
        sizes = max((each for each in tries if prod(each) <= most), key=prod, default=[3] * len(names))
        self.sizes.update(zip(names, sizes, strict=True))
        self.symbolic.update(name for name in names if self.rng.random() < symbolic)

    def size(self, axis):
        return f"size_{axis}" if axis in self.symbolic else str(self.sizes[axis])

    def shape(self, axes):
        return "(" + "".join(f"{self.size(axis)}, " for axis in axes) + ")"

    def param(self, name, axes, dtype=None):
        dtype = dtype or self.dtype
        self.params.append((name, [self.sizes[axis] for axis in axes], dtype))
        self.head.append(f'{name} = T.match_buffer({name}_, {self.shape(axes)}, "{dtype}")')
        return at(name, axes)

    def temporary(self, name, axes):
        self.head.append(f'{name} = T.sblock_alloc_buffer({self.shape(axes)}, "{self.dtype}")')
        return at(name, axes)

    def stage(self, target, spatial, value, reduce="", combine="{} + {}", init="0"):
        """`target = value`, or a reduction of `value`, with its loops in a random order."""
        order = self.rng.sample([*spatial, *reduce], len(spatial) + len(reduce))
        update = f"{target} = {combine.format(target, value) if reduce else value}"
        if not self.blocks:
            if reduce:
                self.stage(target, spatial, init)
            self.lines += [self._grid(order), f"    {update}"] if order else [update]
            return
        kinds = "".join("R" if axis in reduce else "S" for axis in order)
        self.lines += [
            self._grid(order, "_"),
            f'    with T.sblock("s{len(self.lines)}"):',
            f'        {", ".join(order)} = T.axis.remap("{kinds}", [{", ".join(f"{a}_" for a in order)}])',
            *(["        with T.init():", f"            {target} = {init}"] if reduce else []),
            f"        {update}",
        ]

    def _grid(self, axes, suffix=""):
        if len(axes) == 1:
            return f"for {axes[0]}{suffix} in range({self.size(axes[0])}):"
        return f"for {', '.join(axis + suffix for axis in axes)} in T.grid{self.shape(axes)}:"

    def text(self):
        width = self.rng.choice(["int32", "int64"])
        body = ['T.func_attr({"tirx.noalias": True})'] * self.noalias
        body += [f"size_{axis} = T.{width}()" for axis in sorted(self.symbolic)]
        signature = ", ".join(f"{name}_: T.handle" for name, _, _ in self.params)
        lines = [f"    {line}" for line in (*body, *self.head, *self.lines)]
        return "\n".join(["@T.prim_func(s_tir=True)", f"def main({signature}):", *lines, ""])

    def arguments(self):
        """Small whole numbers, whose sums are exact in any order."""
        values = np.random.default_rng(self.rng.randrange(1 << 32))
        return [values.integers(-3, 4, shape).astype(dtype) for _, shape, dtype in self.params]


def at(name, axes):
    return f"{name}[{', '.join(axes) or '()'}]"


def shuffled(rng, axes):
    return "".join(rng.sample(axes, len(axes)))


def new_program(rng, dtypes=("float32", "float32", "float64", "int32")):
    return Program(rng, rng.choice(dtypes), blocks=rng.random() < 0.7, noalias=rng.random() < 0.8)


def with_epilogue(p, axes, compute):
    """Has `compute` fill the output, or a temporary that an element-wise stage then finishes."""
    style = p.rng.choice(["none", "temporary", "in place"]) if axes else "none"
    output = p.param("out", shuffled(p.rng, axes))
    first = p.temporary("raw", axes) if style == "temporary" else output
    compute(first)
    if style != "none":
        p.stage(output, axes, f"T.max({first} + {p.param('bias', p.rng.choice(axes))}, -5)")
    return p


def contraction(rng):
    p = new_program(rng)
    batch, rows, columns, terms = (
        rng.choice(each) for each in (["", "", "b"], ["i", "ih"], ["j", "jw"], ["k", "kc"])
    )
    p.axes(batch + rows + columns + terms, 3_000_000)
    if rng.random() < 0.15:
        p.axes(batch + rows + columns + terms[1:], 1500)
        p.sizes["k"] = 2700
    narrow = "int8" if rng.random() < 0.2 else None
    a, b = (
        p.param(name, shuffled(rng, batch + own + terms), narrow)
        for name, own in (("a", rows), ("x", columns))
    )
    a, b = (f'T.Cast("{p.dtype}", {each})' for each in (a, b))
    term, combine = rng.choice([(f"{a} * {b}", "{} + {}")] * 4 + [(f"{a} + {b}", "T.min({}, {})")])
    spatial = batch + rows + columns
    return with_epilogue(
        p, spatial, lambda out: p.stage(out, spatial, term, terms, combine, rng.choice("01"))
    )


def layer(rng):
    """A product of any number of rows, whose other operand goes through some stages first."""
    p = new_program(rng)
    batch, rows, columns, terms = (
        rng.choice(each) for each in (["", "", "b"], ["", "i", "i", "ih"], ["j", "jw"], ["k", "kc"])
    )
    p.axes(batch + rows + columns + terms, 3_000_000, (*AWKWARD, 515), symbolic=0)
    p.symbolic.update(axis for axis in rows if rng.random() < 0.5)
    own = batch + columns + terms
    matrix = p.param("x", shuffled(rng, own))
    for number in range(rng.randrange(3)):
        other = p.param(f"x{number}", rng.choice(own))
        value = rng.choice([matrix, f"{matrix} * {other}", f"T.max({matrix}, {other})"])
        p.stage(matrix := p.temporary(f"t{number}", shuffled(rng, own)), own, value)
    row = rng.choice(["{}", "{}", "({} + 1)"]).format(p.param("a", shuffled(rng, batch + rows + terms)))
    spatial = batch + rows + columns
    return with_epilogue(p, spatial, lambda out: p.stage(out, spatial, f"{row} * {matrix}", terms))


def convolution(rng):
    p = new_program(rng, ["float32"])
    groups, step, pad, window = (
        rng.choice([1, 1, 2, 12]),
        rng.choice([1, 1, 2]),
        rng.choice([0, 1]),
        rng.choice([1, 3]),
    )
    size = p.sizes
    size.update(
        n=rng.choice([1, 2]), r=window, s=window, y=rng.choice([7, 16, 19]), z=rng.choice([7, 16, 30])
    )
    size.update(
        c=1 if groups == 12 else rng.choice([3, 8]),
        f=groups * (1 if groups == 12 else rng.choice([5, 16, 20])),
    )
    size.update(d=size["c"] * groups, u=size["y"] + 2 * pad, v=size["z"] + 2 * pad)
    size.update(h=(size["u"] - window) // step + 1, w=(size["v"] - window) // step + 1)
    layout = rng.choice(["{}, {}, {}, {}", "{0}, {2}, {3}, {1}"])
    p.param("x", layout.format(*"ndyz").split(", "))
    weight = p.param("k", rng.choice(["fcrs", "rscf"]))

    def padded(channel, u, v):
        inside = f"{pad} <= {u} and {u} < {size['y'] + pad} and {pad} <= {v} and {v} < {size['z'] + pad}"
        index = layout.format("n", channel, f"{u} - {pad}", f"{v} - {pad}")
        return f"T.if_then_else({inside}, x[{index}], T.float32(0))"

    position = (f"f // {size['f'] // groups} * {size['c']} + c", f"h * {step} + r", f"w * {step} + s")
    pixel = padded(*position)
    if rng.random() < 0.7:
        p.stage(p.temporary("pad", layout.format(*"nduv").split(", ")), "nduv", padded(*"duv"))
        pixel = f"pad[{layout.format('n', *position)}]"
    return with_epilogue(p, "nfhw", lambda out: p.stage(out, "nfhw", f"{pixel} * {weight}", "crs"))


def reduction(rng):
    p = new_program(rng)
    spatial, terms = rng.choice(["", "i", "i", "ij"]), rng.choice(["k", "k", "kc"])
    p.axes(spatial + terms, 1_500_000, (*AWKWARD, 1000, 4099, 700_001))
    term = p.param("x", shuffled(rng, spatial + terms))
    if rng.random() < 0.5:
        term += " * " + p.param("weight", terms)
    combine = rng.choice(["{} + {}", "{} + {}", "T.max({}, {})", "T.min({1}, {0})"])
    return with_epilogue(
        p, spatial, lambda out: p.stage(out, spatial, term, terms, combine, rng.choice("02"))
    )


def pipeline(rng):
    """Element-wise stages, transposes and reductions that read one another's results."""
    p = new_program(rng)
    axes = rng.choice(["ij", "ij", "ijk"])
    p.axes(axes, 300_000)
    values = [p.param("x", axes), p.param("y", shuffled(rng, axes))]
    for number in range(rng.randint(1, 4)):
        a, b = values[-1], rng.choice(values)
        if rng.random() < 0.4:
            reduced = rng.choice([axes[-1], axes[-1], axes[0]])
            kept = axes.replace(reduced, "")
            values.append(p.temporary(f"t{number}", kept))
            p.stage(values[-1], kept, f"T.min({a}, {b})", reduced, rng.choice(["{} + {}", "T.max({}, {})"]))
        else:
            values.append(p.temporary(f"t{number}", rng.choice([axes, axes, shuffled(rng, axes)])))
            p.stage(values[-1], axes, rng.choice([a, f"{a} - {b}", f"T.max({a}, {b}) + i"]))
    p.stage(
        p.param("out", rng.choice([axes, shuffled(rng, axes)])), axes, f"{values[-1]} + {rng.choice(values)}"
    )
    return p


def assert_same_as_written(text, arguments, **options):
    """The scheduled function gives exactly what the loops as written give."""
    function = tx.parse(text)
    expected = [each.copy() for each in arguments]
    tx.compile(function, schedule=False)["main"](*expected)
    actual = [each.copy() for each in arguments]
    tx.compile(function, **options)["main"](*actual)
    for ours, reference in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, reference, err_msg=text)


def assert_same_with_weights(program, names, **options):
    """The same with the parameters that have these `names` bound as weights."""
    text, arguments = program.text(), program.arguments()
    function, given = (
        tx.parse(text),
        dict(zip((name for name, _, _ in program.params), arguments, strict=True)),
    )
    expected = {name: each.copy() for name, each in given.items()}
    tx.compile(function, schedule=False)["main"](*expected.values())
    main = tx.compile(function, weights={name: given.pop(name) for name in names}, **options)["main"]
    main(*given.values())
    np.testing.assert_array_equal(given["out"], expected["out"], err_msg=f"{names}\n{text}")
