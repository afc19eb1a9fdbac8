"""Random statements. Each kind gives its lines, and the scope after them."""

import itertools
import math
from dataclasses import replace

from tests.fuzzing.expressions import Array, Expressions


def indented(lines):
    return [f"    {line}" for line in lines]


class Statements(Expressions):
    def __init__(self, random, generation, index_dtype, dtypes):
        super().__init__(random, generation, index_dtype, dtypes)
        self.numbers = itertools.count()
        self.extents = [4, 2]
        """The two sizes that arrays and loops have: the wide, and the narrow."""
        self.result = None
        """The dtype that the function returns, if any."""

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def shape(self, array):
        return f"({''.join(f'{self.size(extent)}, ' for extent in array.shape).strip()})"

    def body(self, scope, depth, outermost=False):
        """Statements that nest `depth` deep at most. The last has an effect."""
        loops = {self.loop: 3, self.independent_loop: 3} if depth else {}
        stores = {self.store: 2, self.update: 2}
        kinds = stores | {self.declaration: 2, self.vector_store: 1, self.view: 1} | loops
        if depth:
            kinds |= {self.branch: 2, self.while_loop: 1, self.temporary: 1}
        if scope.jumps:
            kinds[self.jump] = 2
        lines = []
        for _ in range(self.pick((1, 2) if depth else (0, 0, 1))):
            more, scope = self.weighted(kinds)(scope, depth - 1)
            lines += more
        lines += self.weighted(loops if outermost else stores | loops)(scope, depth - 1)[0]
        return lines + self.returned(scope) * outermost

    def returned(self, scope):
        return [f"return {self.of(scope, self.result, 1)}"] if self.result else []

    def stored(self, scope, dtype, lanes=1):
        """A value to assign, at times of a dtype that the assignment must convert."""
        dtype = self.pick(self.dtypes) if self.chance(0.15) else dtype
        return self.of(scope, dtype, self.pick((1, 2, 2, 3)), lanes)

    def assignment(self, target, scope, dtype):
        if dtype != "bool" and self.chance(0.3):
            return f"{target} {self.pick('++-*')}= {self.of(scope, dtype, 1)}"
        return f"{target} = {self.stored(scope, dtype)}"

    def store(self, scope, depth):
        array = self.pick(scope.writable)
        if scope.counters and array.name == "B" and not scope.pinned and self.chance(0.04):
            outside = self.pick((f"{self.pick(scope.counters)[0]} + 1", self.extreme(scope, 1)))
            target = self.element(scope, array, {0: outside})
            return [f"{target} = {self.stored(scope, array.dtype)}"], scope
        return [self.assignment(self.element(scope, array), scope, array.dtype)], scope

    def vector_store(self, scope, depth):
        array, lanes = self.pick(scope.writable), self.pick((4, 2, 3, 8))
        axis = len(array.shape) - 1
        extent = array.shape[axis] if axis in self.free_axes(scope, array) else 0
        if type(extent) is str or extent < lanes:
            return self.store(scope, depth)
        start = self.random.randint(0, extent - lanes)
        index = self.pick((self.ramp(scope, extent, lanes), f"{start}:{start + lanes}"))
        target = self.element(scope, array, {axis: index})
        return [f"{target} = {self.stored(scope, array.dtype, lanes)}"], scope

    def declaration(self, scope, depth):
        name, is_mutable, is_index = self.name("x"), self.chance(0.65), self.chance(0.25)
        dtype = self.index_dtype if is_index else self.pick(self.dtypes)
        value = self.offset(scope) if is_index else self.of(scope, dtype, 1)
        plain, typed = f"{name} = {value}", f"{name}: T.{dtype} = {value}"
        local, let = f'{name} = T.local_scalar("{dtype}")\n{plain}', f"{name}: T.let = {value}"
        constants, mutables = {
            "classic": ([plain, typed], [local]),
            "0.27": ([let], [plain, typed, local]),
            "tirx": ([plain, let], [typed, local]),
        }[self.generation]
        after = scope.plus(scalars=[(name, dtype)], mutable=[(name, dtype)] * is_mutable)
        return self.pick(mutables if is_mutable else constants).split("\n"), after.plus(
            offsets=[name] * is_index
        )

    def update(self, scope, depth):
        if not scope.mutable:
            return self.store(scope, depth)
        (a, dtype), (b, _) = self.pick(scope.mutable), self.pick(scope.mutable)
        if a in scope.offsets:
            return [f"{a} = {self.offset(scope, 1)} % 19", *self.store(scope, depth)[0]], scope
        if a != b and b not in scope.offsets and self.chance(0.3):
            return [f"{a}, {b} = {b}, {a}"], scope
        target = self.element(scope, self.pick(scope.writable))
        return [self.assignment(a, scope, dtype), f"{target} = {a}"], scope

    def view(self, scope, depth):
        """Another name for an array's memory: in another shape, or a stretch of it."""
        base = self.pick(scope.writable)
        if scope.pinned or base.base or base.is_strided or not base.shape:
            return self.declaration(scope, depth)
        view, start = Array(self.name("V"), base.dtype, base.shape[::-1], base.name), 0
        if str not in map(type, base.shape) and self.chance(0.6):
            start = self.random.randrange(math.prod(base.shape))
            view = view._replace(shape=(min(math.prod(base.shape) - start, self.pick((4, 8, 9))),))
        where = f"data={base.name}.data, elem_offset={self.size(start)}"
        line = f'{view.name} = T.decl_buffer({self.shape(view)}, "{view.dtype}", {where})'
        return [line], scope.plus(arrays=[view, view], writable=[view])

    def temporary(self, scope, depth):
        if self.generation == "classic" and scope.counters:  # There it would belong to the whole function.
            return self.declaration(scope, depth)
        extent = self.pick((2, 3, 4, self.extents[1]))
        array, counter = Array(self.name("L"), self.pick(self.dtypes), (extent,)), self.name("i")
        value = self.of(scope.plus(counters=[(counter, extent)]), array.dtype, 1)
        lines = [f'{array.name} = T.alloc_buffer({self.shape(array)}, "{array.dtype}")']
        lines += [f"for {counter} in range({self.size(extent)}):", f"    {array.name}[{counter}] = {value}"]
        return lines, scope.plus(arrays=[array], writable=[array])

    def jump(self, scope, depth):
        jump = self.pick(scope.jumps)
        [line] = self.returned(scope) if jump == "return" else [jump]
        return [f"if {self.of(scope, 'bool', 1)}:", f"    {line}"], scope

    def _in_serial_loop(self, scope):
        may_return = self.result is not None and not scope.pinned
        return replace(scope, jumps=("break", "continue", *["return"] * may_return))

    def branch(self, scope, depth):
        lines = []
        for word in self.pick((["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"])):
            test = "" if word == "else" else f" {self.of(scope, 'bool', self.pick((1, 1, 2)))}"
            lines += [f"{word}{test}:", *indented(self.body(scope, depth if word == "if" else 0))]
        return lines, scope

    def loop(self, scope, depth):
        counter, extent = self.name("i"), self.pick(self.extents)
        if any(limit == self.extents[0] for _, limit in scope.counters):
            extent = self.extents[1]
        size = self.size(extent)
        ranges = {
            f"range({size})": 2,
            f"T.serial({self.size(1)}, {size})": 1,
            f"range({size} - 1, -1, -1)": 1,
            f"range({size} - 1, 0, -2)": 1,
            f"range({self.size(0)}, {size}, {self.pick('23')})": 1,
            f"range(T.{self.index_dtype}({self.index(scope, extent, may_wrap=False)}) + 1)": 1,
            f"T.unroll({size})": 2 if type(extent) is int and extent <= 5 else 0,
        }
        inner = self._in_serial_loop(scope).plus(counters=[(counter, extent)])
        return [f"for {counter} in {self.weighted(ranges)}:", *indented(self.body(inner, depth))], scope

    def independent_loop(self, scope, depth):
        """A loop whose iterations each write their own slice of one array, and read no other part of it."""
        array = self.pick(scope.writable)
        if not (axes := self.free_axes(scope, array)):
            return self.loop(scope, depth)
        counter, axis = self.name("i"), self.pick(axes)
        apart = [each for each in scope.arrays if each == array or each.storage != array.storage]
        pinned = {**scope.pinned, (array.name, axis): counter}
        inner = replace(scope, arrays=tuple(apart), writable=(array,), mutable=(), jumps=(), pinned=pinned)
        kind = self.pick(("range", "T.vectorized", "T.vectorized", "T.parallel"))
        start = f"{self.size(1)}, " * self.chance(0.15)
        body = self.body(inner.plus(counters=[(counter, array.shape[axis])]), depth)
        return [f"for {counter} in {kind}({start}{self.size(array.shape[axis])}):", *indented(body)], scope

    def while_loop(self, scope, depth):
        counter = self.name("w")
        tests = [f"{counter} < {self.random.randint(1, 4)}", self.of(scope, "bool", 1)][: self.pick((1, 2))]
        inner = self._in_serial_loop(scope).plus(scalars=[(counter, "int32")])
        start = [f'{counter} = T.local_scalar("int32")', f"{counter} = 0", f"while {' and '.join(tests)}:"]
        return [*start, *indented([f"{counter} += 1", *self.body(inner, depth)])], scope
