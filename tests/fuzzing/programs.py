"""Random well-typed TensorIR scripts, in each generation, with arguments to call them on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.fuzzing.expressions import CORNERS, Scope
from tests.fuzzing.numerics import DTYPES, FLOATS, NUMPY, UNSIGNED, Value
from tests.fuzzing.pipelines import Pipelines
from tests.fuzzing.statements import indented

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
            return "\n".join([*self.preamble, decorator, *self.head, *indented(self.bodies[0]), ""])
        (signature, *declarations), members, cases = self.head, [], []
        for number, body in enumerate(self.bodies):
            members += [f"{decorator}(private=True)", signature.replace("main", f"program{number}")]
            members += [*declarations, *indented(body)]
            cases += [
                f"if which == {number}:",
                f"    Module.program{number}({', '.join(self.calls[0].arguments)})",
            ]
        members += [
            decorator,
            signature.replace("):", ", which: T.int32):"),
            *declarations,
            *indented(cases),
        ]
        return "\n".join([*self.preamble, "@I.ir_module", "class Module:", *indented(members), ""])

    def alone(self, number):
        return self._replace(bodies=[self.bodies[number]])


def large_program(random):
    """One function of nested statements, or a pipeline of stages. Every choice comes from `random`."""
    return _Writer(random, is_small=False).script(1)


def small_programs(random, count):
    """`count` functions of a few statements each."""
    return _Writer(random, is_small=True).script(count)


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


class _Writer(Pipelines):
    def __init__(self, random, is_small):
        common = ("int32", "float32", "int64", "float32", "int32")
        dtypes = [random.choice((*common, *DTYPES)) for _ in range(random.randint(1, 3))]
        super().__init__(random, random.choice(list(IMPORTS)), random.choice(("int32", "int64")), dtypes)
        self.is_small = is_small
        self.result = self.pick(dtypes) if not is_small and self.chance(0.2) else None
        # The scheduler takes a function with a symbolic size, or with much work.
        small = (4, 2, 3, 1, 5, 8)
        self.extents = [self.pick((*small, 9, 16, 17, 35, "n", "n", "n", "n")), self.pick((*small, "m"))]
        if not is_small and self.chance(0.08):
            self.extents = [self.pick((64, 67, 80)), self.pick((24, 33))]

    def script(self, count):
        arrays = [self.array("A", 1), self.array("B", 1), *[self.array("C")] * self.chance(0.25)]
        if may_overlap := self.chance(0.25):
            arrays[1] = arrays[0]._replace(name="B")
        sizes = sorted({extent for each in arrays for extent in each.shape if type(extent) is str})
        self.extents = [each if type(each) is int or each in sizes else 3 for each in self.extents]
        scalars = [("p", self.pick(self.dtypes))] * self.chance(0.3)
        scope = Scope(tuple(arrays), tuple(arrays[1:]), (*scalars, *((n, self.index_dtype) for n in sizes)))
        bodies = [self.small(scope) if self.is_small else self.large(scope) for _ in range(count)]
        generator = np.random.default_rng(self.random.randrange(2**16))
        calls = [self.call(generator, arrays, scalars, sizes, is_wild) for is_wild in (False, True)]
        if may_overlap:
            calls.append(calls[0]._replace(arguments={**calls[0].arguments, "B": calls[0].arguments["A"]}))
        has_noalias = not may_overlap and not self.chance(0.15)
        return Script(self.generation, *self.head(arrays, scalars, sizes, has_noalias), bodies, calls)

    def large(self, scope):
        kind = self.weighted({self.body: 4, self.pipeline: 4, self.row_by_row: 2})
        return self.body(scope, 2, outermost=True) if kind == self.body else kind(scope)

    def small(self, scope):
        kind = self.weighted({"loop": 6, "straight": 2, "stage": 1})
        if kind == "stage":
            inputs = replace(scope, arrays=scope.arrays[:1])
            return self.stage(inputs, scope.writable[0], is_block=self.generation != "tirx")
        if kind == "straight":
            lines, scope = self.weighted({self.vector_store: 2, self.declaration: 1, self.branch: 1})(
                scope, 0
            )
            return lines + self.update(scope, 0)[0]
        lines, scope = self.pick((self.declaration, self.view))(scope, 0) if self.chance(0.3) else ([], scope)
        return lines + self.weighted({self.loop: 3, self.independent_loop: 2})(scope, 0)[0]

    def call(self, generator, arrays, scalars, sizes, is_wild):
        choices = {"n": (1, 2, 7, 8, 9, 16, 19, 33), "m": (1, 2, 3, 4, 7)}
        values = {name: int(generator.choice(choices[name])) for name in sizes}
        arguments = {
            name: _data(generator, tuple(values.get(each, each) for each in shape), dtype, is_wild)
            for name, dtype, shape, _ in arrays
        }
        for name, dtype in scalars:
            number = _data(generator, (), dtype, is_wild)
            arguments[name] = Value(dtype, float(number) if dtype in FLOATS else int(number))
        return Call(arguments, {name: Value(self.index_dtype, value) for name, value in values.items()})

    def head(self, arrays, scalars, sizes, has_noalias):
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
        inside += ['T.func_attr({"tirx.noalias": True})'] * has_noalias
        signature = f"def main({', '.join(params)}){f' -> T.{self.result}' if self.result else ''}:"
        return [IMPORTS[self.generation], *outside], [signature, *indented(inside)]
