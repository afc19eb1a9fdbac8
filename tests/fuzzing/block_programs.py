"""Small random programs of blocks. In hostile ones, many steps that look legal would change the result."""

from typing import NamedTuple

_SIZES = (1, 2, 3, 4, 4, 4, 6)
SYMBOL, SYMBOL_VALUE = "n", 5


class Array(NamedTuple):
    name: str
    shape: tuple


class Program(NamedTuple):
    text: str
    parameters: list
    dtype: str


def block_program(choices, is_hostile):
    return _Writer(choices, is_hostile).program()


def _indent(lines):
    return [f"    {line}" for line in lines]


def _element(array, indices):
    return f"{array.name}[{', '.join(indices) or '()'}]"


class _Writer:
    def __init__(self, choices, is_hostile):
        self.choices, self.is_hostile = choices, is_hostile
        self.dtype = choices.choice(["int32", "float32"])
        self.is_wide = choices.random() < 0.2
        self.sizes = [choices.choice(_SIZES) for _ in range(3)]
        if choices.random() < 0.15:
            self.sizes[0] = SYMBOL
        self.inputs, self.written, self.views, self.blocks = [], [], [], 0

    def program(self):
        kinds = [self.map] * 4 + [self.reduction] * 3 + [self.window, self.padding]
        if self.is_hostile:
            kinds += [self.recurrence, self.overwrite, self.overwrite, self.odd_reduction, self.odd_reduction]
            kinds += [self.odd_loops, self.shared_loops, self.nested, self.aliased]
        body = [line for _ in range(self.choices.randint(1, 3)) for line in self.choices.choice(kinds)()]
        results = [each for each in self.written[:-1] if self.chance(0.2)] + self.written[-1:]
        parameters = self.inputs + results
        head = [f"{SYMBOL} = T.{'int64' if self.is_wide else 'int32'}()"]
        if not any(SYMBOL in each.shape for each in parameters):
            parameters.append(Array("Sized", (self.sizes[0],)))
        head += [f"{each.name} = T.match_buffer(p{each.name}, {self.layout(each)})" for each in parameters]
        temporaries = (each for each in self.written if each not in results)
        head += [f"{each.name} = T.sblock_alloc_buffer({self.layout(each)})" for each in temporaries]
        signature = f"def main({', '.join(f'p{each.name}: T.handle' for each in parameters)}):"
        lines = ["@T.prim_func(s_tir=True)", signature, *_indent(head + self.views + body)]
        return Program("\n".join(lines), parameters, self.dtype)

    def chance(self, probability):
        return self.choices.random() < probability

    def size(self, extent):
        return f"T.int64({extent})" if self.is_wide and isinstance(extent, int) else str(extent)

    def number(self, value):
        return f"T.{self.dtype}({value})"

    def layout(self, array):
        return f'[{", ".join(map(self.size, array.shape))}], "{self.dtype}"'

    def new_result(self, shape):
        self.written.append(Array(f"B{len(self.written)}", tuple(shape)))
        return self.written[-1]

    def new_input(self, shape):
        self.inputs.append(Array(f"A{len(self.inputs)}", tuple(shape)))
        return self.inputs[-1]

    def source(self):
        """Mostly the latest result, so that stages form a chain."""
        if self.written and self.chance(0.9):
            return self.written[-1] if self.chance(0.75) else self.choices.choice(self.written)
        return self.new_input(self.choices.choices(self.sizes, k=self.choices.choice([1, 2, 2, 2, 3])))

    def term(self, axes):
        """An element of an earlier array or of a new input. `axes` maps names to extents."""
        arrays = [each for each in self.inputs + self.written if set(each.shape) <= set(axes.values())]
        if arrays and self.chance(0.5):
            array = self.choices.choice(arrays)
            fitting = ([name for name in axes if axes[name] == extent] for extent in array.shape)
            return _element(array, [self.index(self.choices.choice(each), axes) for each in fitting])
        names = self.choices.sample(list(axes), self.choices.randint(min(1, len(axes)), min(2, len(axes))))
        return _element(self.new_input(axes[name] for name in names), names)

    def index(self, name, axes):
        if not self.chance(0.3 if self.is_hostile else 0.08):
            return name
        extent = axes[name]
        forms = [f"{extent} - 1 - {name}", f"({name} + 1) % {extent}", f"{name} // 2", "0"]
        return self.choices.choice([*forms, f"T.max({name} - 1, 0)"])

    def combine(self, a, b):
        return self.choices.choice([f"{a} + {b}", f"{a} * {b}", f"{a} - {b}", f"T.max({a}, {b})"])

    def block(self, axes, body, reduced=(), values=None):
        self.blocks += 1
        lines = [
            f"{name} = T.axis.{'reduce' if name in reduced else 'spatial'}"
            f"({self.size(extent)}, {(values or {}).get(name, name[1:])})"
            for name, extent in axes.items()
        ]
        return [f'with T.sblock("b{self.blocks}"):', *_indent(lines + body)]

    def loops(self, axes, body):
        for name in reversed(axes):
            body = [f"for {name[1:]} in T.serial({self.size(0)}, {self.size(axes[name])}):", *_indent(body)]
        return body

    def nest(self, axes, body, reduced=()):
        order = self.choices.sample(list(axes), len(axes)) if self.chance(0.15) else axes
        return self.loops({name: axes[name] for name in order}, self.block(axes, body, reduced))

    def axes_of(self, array):
        return dict(zip(("vi", "vj", "vk"), array.shape, strict=False))

    def start(self):
        """A source, an axis for each of its own, and its element."""
        axes = self.axes_of(source := self.source())
        return source, axes, _element(source, [self.index(name, axes) for name in axes])

    def map(self):
        _, axes, value = self.start()
        if len(axes) < 3 and self.chance(0.2):
            axes["vl"] = self.choices.choice(self.sizes)
        value = self.combine(value, self.term(axes) if self.chance(0.6) else self.number(2))
        names = self.choices.sample(list(axes), len(axes)) if self.chance(0.2) else list(axes)
        result = self.new_result(axes[name] for name in names)
        return self.nest(axes, [f"{_element(result, names)} = {value}"])

    def reduction(self, update=None, first=None):
        _, axes, value = self.start()
        if len(axes) < 3 and (not axes or self.chance(0.6)):
            axes["vl"] = self.choices.choice(self.sizes)
            value = f"{value} * {self.term(axes)}"
        count = self.choices.randint(1, min(2, len(axes))) if update or self.chance(0.3) else 1
        reduced = self.choices.sample(list(axes), count)
        kept = {name: extent for name, extent in axes.items() if name not in reduced}
        usual = self.choices.choice([("{0} + {1}", 0)] * 3 + [("T.max({0}, {1})", -1000)])
        first = self.number(usual[1]) if first is None else first(kept)
        total = _element(self.new_result(kept.values()), list(kept))
        body = ["with T.init():", f"    {total} = {first}"]
        body.append(f"{total} = {(update or usual[0]).format(total, value, reduced[0])}")
        return self.nest(kept | {name: axes[name] for name in reduced}, body, reduced)

    def odd_reduction(self):
        updates = ["{0} * 2 + {1}", "{1} - {0}", "{1}", "{0} - {1}", "T.max({0} + {1}, 0)", "{0} + {1}"]
        updates += ["T.if_then_else({2} < 2, {0} + {1}, {0})", "T.if_then_else({2} < 2, {0} + {1}, -{0})"]
        firsts = [None, lambda _: self.number(3), self.term]
        return self.reduction(self.choices.choice(updates), self.choices.choice(firsts))

    def window(self):
        source, axes, _ = self.start()
        wide = [name for name, extent in axes.items() if extent != SYMBOL and extent > 2]
        if not wide:
            return self.map()
        name, stride = self.choices.choice(wide), self.choices.choice([1, 1, 2])
        axes[name] = (axes[name] - 2) // stride + 1

        def at(offset):
            return _element(
                source, [f"{each} * {stride} + {offset}" if each == name else each for each in axes]
            )

        result = _element(self.new_result(axes.values()), list(axes))
        if self.chance(0.5):
            return self.nest(axes, [f"{result} = {self.combine(at(0), at(1))}"])
        body = ["with T.init():", f"    {result} = {self.number(0)}", f"{result} = {result} + {at('vw')}"]
        return self.nest(axes | {"vw": 2}, body, ["vw"])

    def padding(self):
        source, axes, _ = self.start()
        if not (fixed := [name for name, extent in axes.items() if extent != SYMBOL]):
            return self.map()
        name = self.choices.choice(fixed)
        inside = _element(source, [f"{each} - 1" if each == name else each for each in axes])
        value = f"T.if_then_else(1 <= {name} and {name} < {axes[name] + 1}, {inside}, {self.number(0)})"
        axes[name] += 2
        return self.nest(axes, [f"{_element(self.new_result(axes.values()), list(axes))} = {value}"])

    def writable(self):
        """An array that has been written, and the stage that writes it if there was none."""
        before = [] if self.written else self.map()
        return before, self.choices.choice(self.written)

    def recurrence(self):
        """Axes that are called spatial, though each element uses a neighbour's new or old value."""
        before, array = self.writable()
        axes = self.axes_of(array)
        moves = [("{0}", "T.max({0} - 1, 0)", "T.min({0} + 1, {1} - 1)")] * len(axes)
        neighbour = [
            self.choices.choice(each).format(*axis) for each, axis in zip(moves, axes.items(), strict=True)
        ]
        own = _element(array, list(axes))
        body = [f"{own} = {own} - {_element(array, neighbour)}"]
        if self.chance(0.3):
            body = [f"T.reads({own})", f"T.writes({own})", *body]
        return before + self.nest(axes, body)

    def overwrite(self):
        """A later stage changes what an earlier one has read or written, perhaps only in part."""
        before, array = self.writable()
        array = self.choices.choice([array, *self.inputs[:1]])
        axes = self.axes_of(array)
        target = _element(array, [self.index(name, axes) for name in axes])
        body = [f"{target} = {self.combine(self.choices.choice([target, self.number(1)]), self.term(axes))}"]
        if axes and self.chance(0.4):
            body = self.choices.choice([["T.where(i % 2 == 0)", *body], ["if vi != 1:", *_indent(body)]])
        return before + self.nest(axes, body)

    def odd_loops(self):
        before, array = self.writable()
        axes = self.axes_of(array)
        own = _element(array, list(axes))
        body = [f"{own} = {own} * 2 + {self.term(axes)}"]
        if not axes:
            return before + self.loops({"vr": 2}, self.block(axes, body))
        inner, extent = {name: axes[name] for name in list(axes)[1:]}, self.size(axes["vi"])
        block = self.block(axes, body)
        plain = [body[0].replace("vi", "i").replace("vj", "j").replace("vk", "k")]
        forms = [
            self.loops({"vr": 2} | axes, block),
            self.loops(axes, plain),
            [f"for i in T.serial({self.size(1)}, {extent}):", *_indent(self.loops(inner, block))],
            [
                f"for r in range({extent}):",
                "    for i in range(r):",
                *_indent(_indent(self.loops(inner, block))),
            ],
            self.loops(axes, ["if i != 1:", *_indent(block)]),
            self.loops(axes, ["if i == 2:", "    break", *plain]),
            self.loops(axes, self.block(axes, body, values={"vi": f"{extent} - 1 - i"})),
            self.loops(axes, self.block(axes, body, values={"vi": "i // 2"})),
        ]
        return before + self.choices.choice(forms)

    def shared_loops(self):
        """Two blocks under one loop. The second may read what the first writes in another iteration."""
        before, array = self.writable()
        axes = self.axes_of(array)
        outer = dict(list(axes.items())[: self.choices.randint(1, 2)])
        inner = {name: extent for name, extent in axes.items() if name not in outer}
        first = f"{_element(array, list(axes))} = {self.combine(self.term(axes), self.number(3))}"
        value = _element(array, [self.index(name, axes) for name in axes])
        second = f"{_element(self.new_result(array.shape), list(axes))} = {value} + {self.number(1)}"
        blocks = [line for each in (first, second) for line in self.loops(inner, self.block(axes, [each]))]
        return before + self.loops(outer, blocks)

    def nested(self):
        """A block for each row, which sees its row of the source through a view."""
        source = self.source()
        if len(source.shape) != 2:
            return self.map()
        rows, columns = source.shape
        result, end = self.new_result(source.shape), self.size(columns)
        view = f'Row = T.match_buffer({source.name}[vi, 0:{end}], [{end}], "{self.dtype}")'
        value = f"Row[{self.index('vj', {'vj': columns})}] * {self.number(2)}"
        inner = self.nest({"vj": columns}, [f"{result.name}[vi, vj] = {value}"])
        return self.nest({"vi": rows}, [view, *inner])

    def aliased(self):
        """An input is read and written under two names."""
        extent = self.choices.choice([2, 3, 4])
        array, name = self.new_input([extent, extent]), f"V{len(self.views)}"
        self.views.append(
            f'{name} = T.decl_buffer([{extent * extent}], "{self.dtype}", data={array.name}.data)'
        )
        axes = self.axes_of(array)
        mirrored = f"{name}[vj * {extent} + vi]"
        result = self.new_result(array.shape)
        stages = [
            f"{result.name}[vi, vj] = {mirrored}",
            f"{array.name}[vi, vj] = {mirrored} + {self.number(1)}",
        ]
        stages.append(
            f"{self.new_result(array.shape).name}[vi, vj] = {result.name}[vi, vj] * {array.name}[vi, vj]"
        )
        return [line for each in stages for line in self.nest(axes, [each])]
