"""What stands around the statements: signatures, arguments, and calls of other functions."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.fuzzing.expressions import CORNERS, Array, Scope
from tests.fuzzing.numerics import BITS, FLOATS, NUMPY, UNSIGNED, Value
from tests.fuzzing.pipelines import Pipelines
from tests.fuzzing.statements import indented

IMPORTS = {
    "0.27": "from tvm.script import tirx as T",
    "classic": "from tvm.script import tir as T",
    "tirx": "from tvm_tirx.script import tirx as T",
}


class Script(NamedTuple):
    """Programs with one signature. Several share a module, as a signature is slow to compile."""

    generation: str
    index_dtype: str
    preamble: list[str]
    head: list[str]
    """The `def main`, and the statements that declare its parameters."""
    bodies: list[list[str]]
    calls: list[dict[str, np.ndarray | Value]]
    callees: dict[str, list[str]]

    def name(self, number):
        """The function that holds one of the bodies."""
        return "main" if len(self.bodies) == 1 else f"program{number}"

    def text(self):
        decorator = "@T.function" if self.generation == "tirx" else "@T.prim_func"
        private = [lines for name, lines in self.callees.items() if f"Module.{name}(" in str(self.bodies)]
        signature, *declarations = self.head
        main = [*self.head, *indented(self.bodies[0])]
        if len(self.bodies) > 1:
            main = [signature.replace("):", ", which: T.int32):"), *declarations]
            for number, body in enumerate(self.bodies):
                private.append([signature.replace("main", self.name(number)), *declarations, *indented(body)])
                call = f"Module.{self.name(number)}({', '.join(self.calls[0])})"
                main += indented([f"if which == {number}:", f"    {call}"])
        lines = [line for each in private for line in (f"{decorator}(private=True)", *each)]
        lines += [decorator, *main]
        if private:
            lines = ["@I.ir_module", "class Module:", *indented(lines)]
        return "\n".join([*self.preamble, *lines, ""])

    def alone(self, number):
        return self._replace(bodies=[self.bodies[number]])


def sizes_of(arrays):
    """The symbolic sizes that are a dimension of one of `arrays`."""
    return sorted({extent for each in arrays for extent in each.shape if str(extent).isidentifier()})


def _numbers(generator, count, dtype, style):
    """Elements in one of three styles.

    On "small" ones, float arithmetic is exact. "Spread" ones have exact products, and sums that depend on
    their order. "Wild" ones are corner values and random bits.
    """
    numpy = NUMPY[dtype]
    if dtype == "bool":
        return generator.integers(0, 2, count).astype(numpy)
    data = generator.integers(0 if dtype in UNSIGNED else -4, 6, count)
    if dtype in FLOATS:
        reach = BITS[dtype] // 3 - 2
        data = data * 2.0 ** (generator.integers(-reach, reach + 1, count) if style == "spread" else -1)
    data = data.astype(numpy)
    if style == "wild":
        kinds = generator.integers(0, 4, count)
        data[kinds < 2] = generator.choice(np.array(CORNERS[dtype], numpy), count)[kinds < 2]
        data[kinds == 2] = np.frombuffer(generator.bytes(count * numpy.itemsize), numpy)[kinds == 2]
    return data


def _scattered(generator, data):
    """The same elements, with gaps between them, and with the axes in any order and direction."""
    order, steps = generator.permutation(data.ndim), generator.choice((1, 1, 2, 3, -1), data.ndim)
    storage = np.zeros((np.array(data.shape) * abs(steps))[order], data.dtype).transpose(np.argsort(order))
    view = storage[tuple(slice(None, None, step) for step in steps)]
    view[...] = data
    return view


class Functions(Pipelines):
    def __init__(self, random, generation, index_dtype, dtypes):
        super().__init__(random, generation, index_dtype, dtypes)
        self.preamble, self.callees = [IMPORTS[generation]], {}
        self.has_noalias, self.may_call = True, False
        self.generator = np.random.default_rng(random.randrange(2**16))

    def script(self, head, bodies, calls):
        preamble = list(dict.fromkeys(self.preamble))
        return Script(self.generation, self.index_dtype, preamble, head, bodies, calls, self.callees)

    def strided(self, array, share):
        """`array`, at times with strides of its own. The newest generation spells those as layouts."""
        return array._replace(
            is_strided=self.generation != "tirx" and bool(array.shape) and self.chance(share)
        )

    def head(self, name, arrays, scalars):
        """The `def`, and the statements that declare its parameters."""
        sizes, inside = sizes_of(arrays), []
        if self.generation != "tirx" and (sizes or any(each.is_strided for each in arrays)):
            params = [f"{each.name.lower()}: T.handle" for each in arrays]
            inside = [f"{size} = T.{self.index_dtype}()" for size in sizes]
            inside += [line for each in arrays for line in self._matched(each)]
        else:
            kind = "Tensor" if self.generation == "tirx" else "Buffer"
            params = [f'{each.name}: T.{kind}({self.shape(each)}, "{each.dtype}")' for each in arrays]
            self.preamble += [f'{size} = T.dynamic("{size}", "{self.index_dtype}")' for size in sizes]
        params += [f"{scalar}: T.{dtype}" for scalar, dtype in scalars]
        inside += ['T.func_attr({"tirx.noalias": True})'] * self.has_noalias
        return [
            f"def {name}({', '.join(params)}){f' -> T.{self.result}' if self.result else ''}:",
            *indented(inside),
        ]

    def _matched(self, array):
        strides = [f"{array.name}_stride{axis}" for axis in range(len(array.shape))] * array.is_strided
        layout = f'{self.shape(array)}, "{array.dtype}"' + f", strides=[{', '.join(strides)}]" * bool(strides)
        return [
            *(f"{stride} = T.{self.index_dtype}()" for stride in strides),
            f"{array.name} = T.match_buffer({array.name.lower()}, {layout})",
        ]

    def arguments(self, arrays, scalars, sizes, style):
        """What to pass for each parameter, given the number for each symbolic size."""
        arguments = {}
        for array in arrays:
            shape = [eval(str(extent), dict(sizes)) for extent in array.shape]
            data = _numbers(self.generator, math.prod(shape), array.dtype, style).reshape(shape)
            arguments[array.name] = _scattered(self.generator, data) if array.is_strided else data
        for name, dtype in scalars:
            [number] = _numbers(self.generator, 1, dtype, style)
            arguments[name] = Value(dtype, float(number) if dtype in FLOATS else int(number))
        return arguments

    # Calls

    def store(self, scope, depth):
        """At times, a call of a function that stores."""
        if not (self.may_call and not scope.pinned and self.chance(0.06)):
            return super().store(scope, depth)
        return [self._call(scope, [self.pick(scope.arrays), self.pick(scope.writable)], None)], scope

    def leaf(self, scope, dtype, lanes):
        """At times, a call of a function that only reads."""
        whole = [each for each in scope.arrays if len(self.free_axes(scope, each)) == len(each.shape)]
        if not (self.may_call and lanes == 1 and whole and self.chance(0.02)):
            return super().leaf(scope, dtype, lanes)
        return self._call(scope, [self.pick(whole)], dtype)

    def _call(self, scope, arrays, result):
        """A call of a new function, which takes `arrays` and a scalar."""
        callee = Functions(self.random, self.generation, self.index_dtype, self.dtypes)
        callee.preamble, callee.result = self.preamble, result
        callee.has_noalias = self.has_noalias and len({each.storage for each in arrays}) == len(arrays)
        params = [self._parameter(name, each) for name, each in zip("XY", arrays, strict=False)]
        callee.extents = [*params[-1].shape[::-1], 3, 2][:2]
        name, scalars = self.name("callee"), [("q", self.pick(self.dtypes))]
        inner = Scope(tuple(params), tuple(params[1:]), tuple(scalars))
        body = callee._search(inner) if result else callee.body(inner, 0 if self.chance(0.3) else 1)
        self.callees[name] = [*callee.head(name, params, scalars), *indented(body)]
        scalar = super().leaf(scope, scalars[0][1], 1)
        return f"Module.{name}({', '.join(each.name for each in arrays)}, {scalar})"

    def _parameter(self, name, argument):
        """A parameter that takes `argument`. Its symbolic sizes are the callee's own."""
        shape = [
            extent if type(extent) is int and self.chance(0.5) else f"{name}_size{axis}"
            for axis, extent in enumerate(argument.shape)
        ]
        return Array(name, argument.dtype, tuple(shape), is_strided=argument.is_strided)

    def _search(self, scope):
        """A body that gathers its result in a scalar, and may return early."""
        if not self.chance(0.6):
            return self.returned(scope)
        lines = [f'found = T.local_scalar("{self.result}")', f"found = {self.leaf(scope, self.result, 1)}"]
        scope = scope.plus(scalars=[("found", self.result)])
        inner = replace(scope, jumps=("return", "break"), counters=(("i", self.extents[0]),))
        step = [*self.jump(inner, 0)[0] * self.chance(0.5), self.assignment("found", inner, self.result)]
        return [*lines, f"for i in range({self.size(self.extents[0])}):", *indented(step), "return found"]
