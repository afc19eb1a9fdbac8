"""Random well-typed TensorIR scripts, in each generation, with arguments to call them on."""

from dataclasses import replace

from tests.fuzzing.expressions import Scope
from tests.fuzzing.functions import IMPORTS, Functions, sizes_of
from tests.fuzzing.numerics import DTYPES

_SIZES = {"n": (1, 2, 7, 8, 9, 16, 19, 33), "m": (1, 2, 3, 4, 7)}


def large_program(random):
    """One function of nested statements, or a pipeline of stages. Every choice comes from `random`."""
    return _Writer(random, is_small=False).programs(1)


def small_programs(random, count=12):
    """`count` functions of a few statements each."""
    return _Writer(random, is_small=True).programs(count)


class _Writer(Functions):
    def __init__(self, random, is_small):
        common = ("int32", "float32", "int64", "float32", "int32")
        dtypes = [random.choice((*common, *DTYPES)) for _ in range(random.randint(1, 3))]
        super().__init__(random, random.choice(list(IMPORTS)), random.choice(("int32", "int64")), dtypes)
        self.is_small, self.may_call = is_small, True
        self.result = self.pick(dtypes) if not is_small and self.chance(0.2) else None
        # The scheduler takes a function with a symbolic size, or with much work.
        small = (4, 2, 3, 1, 5, 8)
        self.extents = [self.pick((*small, 9, 16, 17, 35, *["n"] * 7)), self.pick((*small, "m"))]
        if not is_small and self.chance(0.08):
            self.extents = [self.pick((64, 67, 80)), self.pick((24, 33))]

    def programs(self, count):
        arrays = [self.array("A", 1), self.array("B", 1), *[self.array("C")] * self.chance(0.25)]
        arrays = [self.strided(each, 0.15) for each in arrays]
        if may_overlap := self.chance(0.25):
            arrays[1] = arrays[0]._replace(name="B")
        self.has_noalias = not may_overlap and not self.chance(0.15)
        sizes = sizes_of(arrays)
        self.extents = [each if type(each) is int or each in sizes else 3 for each in self.extents]
        scalars = [("p", self.pick(self.dtypes))] * self.chance(0.3)
        scope = Scope(tuple(arrays), tuple(arrays[1:]), (*scalars, *((n, self.index_dtype) for n in sizes)))
        bodies = [self.small(scope) if self.is_small else self.large(scope) for _ in range(count)]
        calls = [self.arguments(arrays, scalars, self.sizes(), style) for style in ("small", "wild")]
        if may_overlap:
            calls.append(calls[0] | {"B": calls[0]["A"]})
        if sizes:
            calls.append(self.arguments(arrays, scalars, self.sizes() | {self.pick(sizes): 0}, "small"))
        return self.script(self.head("main", arrays, scalars), bodies, calls)

    def sizes(self):
        return {name: int(self.generator.choice(numbers)) for name, numbers in _SIZES.items()}

    def large(self, scope):
        kind = self.weighted({self.body: 4, self.pipeline: 4, self.row_by_row: 2})
        return self.body(scope, 2, outermost=True) if kind == self.body else kind(scope)

    def small(self, scope):
        kind = self.weighted({"loop": 6, "straight": 2, "stage": 2})
        if kind == "stage":
            inputs = replace(scope, arrays=scope.arrays[:1])
            return self.stage(inputs, scope.writable[0], is_block=self.generation != "tirx")
        if kind == "straight":
            first = self.weighted({self.vector_store: 2, self.declaration: 1, self.branch: 1})
            lines, scope = first(scope, 0)
            return lines + self.update(scope, 0)[0]
        lines, scope = self.pick((self.declaration, self.view))(scope, 0) if self.chance(0.3) else ([], scope)
        return lines + self.weighted({self.loop: 3, self.independent_loop: 2})(scope, 0)[0]
