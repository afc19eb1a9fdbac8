"""Random well-typed TensorIR scripts, in each generation, with arguments to call them on."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.fuzzing.expressions import CORNERS, Array, Expressions, Scope
from tests.fuzzing.numerics import DTYPES, FLOATS, NUMPY, UNSIGNED, Value

IMPORTS = {
    "0.27": "from tvm.script import tirx as T",
    "classic": "from tvm.script import tir as T",
    "tirx": "from tvm_tirx.script import tirx as T",
}


class Call(NamedTuple):
    arguments: dict[str, np.ndarray | Value]
    sizes: dict[str, Value]


class Script(NamedTuple):
    """Programs with one signature. Several share a module, as a signature is slow to compile."""

    generation: str
    preamble: list[str]
    head: list[str]
    """The `def main`, and the statements that declare its parameters."""
    bodies: list[list[str]]
    calls: list[Call]

    def text(self):
        decorator = "@T.function" if self.generation == "tirx" else "@T.prim_func"
        if len(self.bodies) == 1:
            return "\n".join([*self.preamble, decorator, *self.head, *_indented(self.bodies[0]), ""])
        (signature, *declarations), members, cases = self.head, [], []
        for number, body in enumerate(self.bodies):
            members += [f"{decorator}(private=True)", signature.replace("main", f"program{number}")]
            members += [*declarations, *_indented(body)]
            cases += [
                f"if which == {number}:",
                f"    Module.program{number}({', '.join(self.calls[0].arguments)})",
            ]
        members += [
            decorator,
            signature.replace("):", ", which: T.int32):"),
            *declarations,
            *_indented(cases),
        ]
        return "\n".join([*self.preamble, "@I.ir_module", "class Module:", *_indented(members), ""])

    def alone(self, number):
        return self._replace(bodies=[self.bodies[number]])


def large_program(random):
    """One function of nested statements, or a pipeline of stages. Every choice comes from `random`."""
    return _Writer(random, is_small=False).script(1)


def small_programs(random, count):
    """`count` functions of a few statements each."""
    return _Writer(random, is_small=True).script(count)


def _indented(lines):
    return [f"    {line}" for line in lines]


def _data(generator, shape, dtype, is_wild):
    """Small numbers, on which float arithmetic is exact; or corner values and random bits."""
    count, numpy = math.prod(shape), NUMPY[dtype]
    if dtype == "bool":
        return generator.integers(0, 2, shape).astype(numpy).reshape(shape)
    data = generator.integers(0 if dtype in UNSIGNED else -4, 6, count)
    data = (data / 2 if dtype in FLOATS else data).astype(numpy)
    if is_wild:
        kinds = generator.integers(0, 4, count)
        data[kinds < 2] = generator.choice(np.array(CORNERS[dtype], numpy), count)[kinds < 2]
        data[kinds == 2] = np.frombuffer(generator.bytes(count * numpy.itemsize), numpy)[kinds == 2]
    return data.reshape(shape)


class _Writer(Expressions):
    def __init__(self, random, is_small):
        common = ("int32", "float32", "int64", "float32", "int32")
        dtypes = [random.choice((*common, *DTYPES)) for _ in range(random.randint(1, 3))]
        super().__init__(random, random.choice(list(IMPORTS)), random.choice(("int32", "int64")), dtypes)
        self.numbers, self.is_small = itertools.count(), is_small
        self.result = self.pick(dtypes) if not is_small and self.chance(0.2) else None
        # The scheduler takes a function with a symbolic size, or with much work.
        small = (4, 2, 3, 1, 5, 8)
        self.extents = [self.pick((*small, 9, 16, 17, 35, "n", "n", "n")), self.pick((*small, "m"))]
        if not is_small and self.chance(0.03):
            self.extents = [self.pick((64, 67, 80)), self.pick((24, 33))]

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def array(self, name, least_rank=0):
        wide, narrow = self.extents
        shapes = [(wide,), (narrow, wide), (narrow, wide), (wide, narrow), (narrow,), (narrow, 2, wide), ()]
        return Array(
            name, self.pick(self.dtypes), self.pick([each for each in shapes if len(each) >= least_rank])
        )

    def shape(self, array):
        return f"({''.join(f'{self.size(extent)}, ' for extent in array.shape).strip()})"

    def script(self, count):
        arrays = [self.array("A", 1), self.array("B", 1), *[self.array("C")] * self.chance(0.25)]
        sizes = sorted({extent for each in arrays for extent in each.shape if type(extent) is str})
        self.extents = [each if type(each) is int or each in sizes else 3 for each in self.extents]
        scalars = [("p", self.pick(self.dtypes))] * self.chance(0.3)
        scope = Scope(tuple(arrays), tuple(arrays[1:]), (*scalars, *((n, self.index_dtype) for n in sizes)))
        bodies = [self.program(scope) for _ in range(count)]
        generator = np.random.default_rng(self.random.randrange(2**16))
        calls = [self.call(generator, arrays, scalars, sizes, is_wild) for is_wild in (False, True)]
        return Script(self.generation, *self.head(arrays, scalars, sizes), bodies, calls)

    def program(self, scope):
        if not self.is_small:
            return self.pipeline(scope) if self.chance(0.5) else self.body(scope, 2, outermost=True)
        kind = self.pick(
            ("loop", "loop", "loop", "independent", "independent", "straight", "straight", "stage")
        )
        if kind == "stage":
            return self.stage(
                replace(scope, arrays=scope.arrays[:1]), scope.writable[0], self.generation != "tirx"
            )
        if kind == "straight":
            lines, scope = self.pick((self.vector_store, self.vector_store, self.declaration, self.branch))(
                scope, 0
            )
            return lines + self.update(scope, 0)[0]
        return (self.loop if kind == "loop" else self.independent_loop)(scope, 0)[0]

    def call(self, generator, arrays, scalars, sizes, is_wild):
        choices = {"n": (1, 2, 7, 8, 9, 16, 19, 33), "m": (1, 2, 3, 4, 7)}
        values = {name: int(generator.choice(choices[name])) for name in sizes}
        arguments = {
            name: _data(generator, tuple(values.get(each, each) for each in shape), dtype, is_wild)
            for name, dtype, shape in arrays
        }
        for name, dtype in scalars:
            number = _data(generator, (), dtype, is_wild)
            arguments[name] = Value(dtype, float(number) if dtype in FLOATS else int(number))
        return Call(arguments, {name: Value(self.index_dtype, value) for name, value in values.items()})

    def head(self, arrays, scalars, sizes):
        is_tirx, outside, inside = self.generation == "tirx", [], []
        if sizes and not is_tirx:
            params = [f"{each.name.lower()}: T.handle" for each in arrays]
            inside = [f"{name} = T.{self.index_dtype}()" for name in sizes] + [
                f'{each.name} = T.match_buffer({each.name.lower()}, {self.shape(each)}, "{each.dtype}")'
                for each in arrays
            ]
        else:
            kind = "Tensor" if is_tirx else "Buffer"
            params = [f'{each.name}: T.{kind}({self.shape(each)}, "{each.dtype}")' for each in arrays]
            outside = [f'{name} = T.dynamic("{name}", "{self.index_dtype}")' for name in sizes]
        params += [f"{name}: T.{dtype}" for name, dtype in scalars]
        inside += ['T.func_attr({"tirx.noalias": True})'] * (not self.chance(0.3))
        signature = f"def main({', '.join(params)}){f' -> T.{self.result}' if self.result else ''}:"
        return [IMPORTS[self.generation], *outside], [signature, *_indented(inside)]

    # Statements. Each kind gives its lines and the scope after it.

    def body(self, scope, depth, outermost=False):
        lines = []
        simple = [
            self.store,
            self.store,
            self.declaration,
            self.declaration,
            self.update,
            self.update,
            self.vector_store,
        ]
        nested = [
            self.loop,
            self.loop,
            self.loop,
            self.independent_loop,
            self.independent_loop,
            self.independent_loop,
        ]
        nested += [self.branch, self.branch, self.while_loop, self.temporary]
        for _ in range(self.pick((0, 0, 1) if depth == 0 else (1, 2))):
            kinds = [*simple, *nested[: len(nested) * (depth > 0)], *[self.jump] * 2 * bool(scope.jumps)]
            more, scope = self.pick(kinds)(scope, depth - 1)
            lines += more
        last = nested[:6] if outermost else [self.store, self.store, self.update, *nested[2:7] * (depth > 0)]
        lines += self.pick(last)(scope, depth - 1)[0]
        return lines + self.returned(scope) * outermost

    def returned(self, scope):
        return [f"return {self.of(scope, self.result, 1)}"] if self.result else []

    def stored(self, scope, dtype, lanes=1):
        """A value to assign, at times of a dtype that the assignment must convert."""
        return self.of(
            scope, self.pick(self.dtypes) if self.chance(0.15) else dtype, self.pick((1, 2, 2, 3)), lanes
        )

    def assignment(self, target, scope, dtype):
        if dtype != "bool" and self.chance(0.3):
            return f"{target} {self.pick('++-*')}= {self.of(scope, dtype, 1)}"
        return f"{target} = {self.stored(scope, dtype)}"

    def store(self, scope, depth):
        array = self.pick(scope.writable)
        if scope.counters and array.name == "B" and not scope.pinned and self.chance(0.03):
            # For checked mode: it may be outside.
            target = self.element(scope, array, {0: f"{self.pick(scope.counters)[0]} + 1"})
            return [f"{target} = {self.stored(scope, array.dtype)}"], scope
        return [self.assignment(self.element(scope, array), scope, array.dtype)], scope

    def vector_store(self, scope, depth):
        array, lanes = self.pick(scope.writable), self.pick((4, 2, 3, 8))
        axis = len(array.shape) - 1
        if (
            axis not in self.free_axes(scope, array)
            or type(array.shape[-1]) is str
            or array.shape[-1] < lanes
        ):
            return self.store(scope, depth)
        start = self.random.randint(0, array.shape[-1] - lanes)
        index = self.pick((self.ramp(scope, array.shape[-1], lanes), f"{start}:{start + lanes}"))
        return [
            f"{self.element(scope, array, {axis: index})} = {self.stored(scope, array.dtype, lanes)}"
        ], scope

    def declaration(self, scope, depth):
        name, dtype, is_mutable = self.name("x"), self.pick(self.dtypes), self.chance(0.65)
        value = self.of(scope, dtype, 1)
        plain, typed = f"{name} = {value}", f"{name}: T.{dtype} = {value}"
        local, let = f'{name} = T.local_scalar("{dtype}")\n{plain}', f"{name}: T.let = {value}"
        constants, mutables = {
            "classic": ([plain, typed], [local]),
            "0.27": ([let], [plain, typed, local]),
            "tirx": ([plain, let], [typed, local]),
        }[self.generation]
        lines = self.pick(mutables if is_mutable else constants).split("\n")
        return lines, scope.plus(scalars=[(name, dtype)], mutable=[(name, dtype)] * is_mutable)

    def update(self, scope, depth):
        if not scope.mutable:
            return self.store(scope, depth)
        (a, dtype), (b, _) = self.pick(scope.mutable), self.pick(scope.mutable)
        if a != b and self.chance(0.3):
            return [f"{a}, {b} = {b}, {a}"], scope
        array = self.pick(scope.writable)
        return [self.assignment(a, scope, dtype), f"{self.element(scope, array)} = {a}"], scope

    def jump(self, scope, depth):
        jump = self.pick(scope.jumps)
        [line] = self.returned(scope) if jump == "return" else [jump]
        return [f"if {self.of(scope, 'bool', 1)}:", f"    {line}"], scope

    def jumping(self, scope):
        """The scope in a serial loop."""
        return replace(
            scope, jumps=("break", "continue", *["return"] * bool(self.result and not scope.pinned))
        )

    def branch(self, scope, depth):
        lines = []
        for word in self.pick((["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"])):
            test = "" if word == "else" else f" {self.of(scope, 'bool', self.pick((1, 1, 2)))}"
            lines += [f"{word}{test}:", *_indented(self.body(scope, depth if word == "if" else 0))]
        return lines, scope

    def loop(self, scope, depth):
        counter, extent = self.name("i"), self.pick(self.extents)
        if any(limit == self.extents[0] for _, limit in scope.counters):
            extent = self.extents[1]
        size = self.size(extent)
        forms = [
            f"range({size})",
            f"range({size})",
            f"T.serial({self.size(1)}, {size})",
            f"range({size} - 1, -1, -1)",
        ]
        forms += [f"range({self.size(0)}, {size}, {self.pick('23')})", f"range({size} - 1, 0, -2)"]
        forms += [f"range(T.{self.index_dtype}({self.index(scope, extent)}) + 1)"]
        forms += [f"T.unroll({size})"] * 2 * (type(extent) is int and extent <= 5)
        inner = self.jumping(scope).plus(counters=[(counter, extent)])
        return [f"for {counter} in {self.pick(forms)}:", *_indented(self.body(inner, depth))], scope

    def independent_loop(self, scope, depth):
        """A loop whose iterations each write their own slice of one array, and read no other part of it."""
        array = self.pick(scope.writable)
        if not (axes := self.free_axes(scope, array)):
            return self.loop(scope, depth)
        counter, axis = self.name("i"), self.pick(axes)
        size = self.size(array.shape[axis])
        inner = replace(
            scope,
            writable=(array,),
            mutable=(),
            jumps=(),
            pinned={**scope.pinned, (array.name, axis): counter},
        )
        kind = self.pick(("range", "T.vectorized", "T.vectorized", "T.parallel"))
        start = f"{self.size(1)}, " * self.chance(0.15)
        body = self.body(inner.plus(counters=[(counter, array.shape[axis])]), depth)
        return [f"for {counter} in {kind}({start}{size}):", *_indented(body)], scope

    def while_loop(self, scope, depth):
        counter, limit = self.name("w"), self.random.randint(1, 4)
        test = f"{counter} < {limit}{f' and {self.of(scope, DTYPES[0], 1)}' * self.chance(0.4)}"
        body = self.body(self.jumping(scope).plus(scalars=[(counter, "int32")]), depth)
        start = [f'{counter} = T.local_scalar("int32")', f"{counter} = 0"]
        return [*start, f"while {test}:", *_indented([f"{counter} += 1", *body])], scope

    def temporary(self, scope, depth):
        if self.generation == "classic" and scope.counters:  # There it would belong to the whole function.
            return self.declaration(scope, depth)
        extent = self.pick((2, 3, 4, self.extents[1]))
        array, counter = Array(self.name("L"), self.pick(self.dtypes), (extent,)), self.name("i")
        value = self.of(scope.plus(counters=[(counter, extent)]), array.dtype, 1)
        lines = [f'{array.name} = T.alloc_buffer({self.shape(array)}, "{array.dtype}")']
        lines += [f"for {counter} in range({self.size(extent)}):", f"    {array.name}[{counter}] = {value}"]
        return lines, scope.plus(arrays=[array], writable=[array])

    # Pipelines: nests that each compute a whole array, as operators are lowered.

    def pipeline(self, scope):
        has_blocks = self.generation != "tirx" and not self.chance(0.25)
        temporaries = [self.array(self.name("L")) for _ in range(self.pick((0, 1, 1, 2)))]
        alloc = "sblock_alloc_buffer" if has_blocks and self.generation == "0.27" else "alloc_buffer"
        lines = [f'{each.name} = T.{alloc}({self.shape(each)}, "{each.dtype}")' for each in temporaries]
        for array in [*temporaries, *scope.writable]:
            others = [each for each in scope.arrays if each != array]
            lines += self.stage(replace(scope, arrays=(*others, *others[-1:] * 2)), array, has_blocks)
            scope = replace(scope, arrays=(*others, array))
        return lines + self.returned(scope)

    def stage(self, scope, array, is_block):
        axes = [("S", self.name("v"), extent) for extent in array.shape]
        target = f"{array.name}[{', '.join(name for _, name, _ in axes) or '()'}]"
        unused = [each for each in self.extents if each not in array.shape] or [self.pick((2, 3))]
        if not axes or self.chance(0.4):
            axes += [("R", self.name("v"), each) for each in unused[: self.pick((1, 1, 2))]]
        inner = scope.plus(counters=[(name, extent) for _, name, extent in axes])
        lines, summed = (
            [f"{target} = {self.stored(inner, array.dtype)}"],
            [name for kind, name, _ in axes if kind == "R"],
        )
        if summed:
            forms = (
                ["{} | {}", "{} & {}"]
                if array.dtype == "bool"
                else ["{} + {}"] * 3 + ["T.max({}, {})", "T.min({}, {})"]
            )
            term = self.of(inner, array.dtype, self.pick((0, 1, 2)))
            if array.dtype != "bool" and self.chance(0.4):
                term = f"{self.load(inner, array.dtype)} * {self.load(inner, array.dtype)}"
            first = f"{target} = {self.literal(array.dtype) if self.chance(0.3) else f'T.{array.dtype}(0)'}"
            opening = (
                "with T.init():" if is_block else f"if {' and '.join(f'{name} == 0' for name in summed)}:"
            )
            lines = [opening, f"    {first}", f"{target} = {self.pick(forms).format(target, term)}"]
        if self.chance(0.3):
            self.random.shuffle(axes)
        if is_block:
            return self.block(axes, lines)
        return self.nest([(name, self.size(extent), "range") for _, name, extent in axes], lines)

    def block(self, axes, lines):
        """The loops and the block around `lines`: plain, or split and marked as by a schedule."""
        loops, head, guards, is_scheduled = [], [], [], self.chance(0.3)
        for kind, name, extent in axes:
            size, value = self.size(extent), f"{name}_0"
            marks = (
                ("range", "range", "T.parallel", "T.vectorized")
                if is_scheduled and kind == "S"
                else ("range",)
            )
            if self.chance(0.5 if is_scheduled else 0.05):
                factor = self.pick((4, 2, 3, 8))
                loops.append((value, f"({size} + {factor - 1}) // {factor}", self.pick(marks[:3])))
                loops.append((f"{name}_1", self.size(factor), self.pick((*marks, "T.unroll"))))
                value = f"{name}_0 * {factor} + {name}_1"
                guards.append(f"{value} < {size}")
            else:
                loops.append((value, size, self.pick(marks)))
            head.append(f"{name} = T.axis.{'spatial' if kind == 'S' else 'reduce'}({size}, {value})")
        if not guards and self.chance(0.5):
            kinds, names, _ = zip(*axes, strict=True)
            values = ", ".join(f"{name}_0" for name in names)
            head = [f'{", ".join(names)} = T.axis.remap("{"".join(kinds)}", [{values}])']
        head += [f"T.where({' and '.join(guards)})"] * bool(guards)
        opening = f'with T.{"block" if self.generation == "classic" else "sblock"}("{self.name("b")}"):'
        return self.nest(loops, [opening, *_indented(head + lines)])

    def nest(self, loops, lines):
        names, sizes, kinds = zip(*loops, strict=True)
        if set(kinds) == {"range"} and len(loops) > 1:
            return [f"for {', '.join(names)} in T.grid({', '.join(sizes)}):", *_indented(lines)]
        for name, size, kind in reversed(loops):
            lines = [f"for {name} in {kind}({size}):", *_indented(lines)]
        return lines
