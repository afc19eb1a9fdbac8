"""Random stages: nests that each compute a whole array, as operators are lowered and then scheduled."""

from dataclasses import replace
from typing import NamedTuple

from tests.fuzzing.expressions import Array
from tests.fuzzing.statements import Statements, indented


class Axis(NamedTuple):
    name: str
    extent: int | str
    kind: str = "spatial"


class Loop(NamedTuple):
    name: str
    size: str
    kind: str = "range"


def nest(loops, lines):
    if len(loops) > 1 and all(each.kind == "range" for each in loops):
        names, sizes, _ = zip(*loops, strict=True)
        return [f"for {', '.join(names)} in T.grid({', '.join(sizes)}):", *indented(lines)]
    for name, size, kind in reversed(loops):
        call = f"{kind}({size})" if "Idx" not in kind else f'T.thread_binding({size}, thread="{kind}")'
        lines = [f"for {name} in {call}:", *indented(lines)]
    return lines


class Pipelines(Statements):
    def array(self, name, least_rank=0):
        wide, narrow = self.extents
        shapes = [(wide,), (narrow, wide), (narrow, wide), (wide, narrow), (narrow,), (narrow, 2, wide), ()]
        shape = self.pick([each for each in shapes if len(each) >= least_rank])
        return Array(name, self.pick(self.dtypes), shape)

    def allocation(self, array, has_blocks):
        call = "sblock_alloc_buffer" if has_blocks and self.generation == "0.27" else "alloc_buffer"
        return f'{array.name} = T.{call}({self.shape(array)}, "{array.dtype}")'

    def pipeline(self, scope):
        """Stages one after the other. Each mostly reads what the last has made."""
        has_blocks = self.generation != "tirx" and not self.chance(0.25)
        temporaries = [self.array(self.name("L")) for _ in range(self.pick((0, 1, 1, 2)))]
        lines = [self.allocation(each, has_blocks) for each in temporaries]
        for array in [*temporaries, *scope.writable]:
            others = [each for each in scope.arrays if each != array]
            lines += self.stage(replace(scope, arrays=(*others, *others[-1:] * 2)), array, has_blocks)
            scope = replace(scope, arrays=(*others, array))
        return lines + self.returned(scope)

    def row_by_row(self, scope):
        """A producer and its consumer in one outer loop. A serial one may read rows that came before."""
        has_blocks, is_parallel = self.generation != "tirx" and not self.chance(0.25), self.chance(0.4)
        source, result = scope.arrays[0], scope.writable[0]
        rows, row = result.shape[0], self.name("i")
        width = self.extents[rows == self.extents[0]]
        temporary = Array(self.name("L"), self.pick(self.dtypes), (rows, width))
        read = self.pick(("{}", "T.max({} - 1, 0)", "{} // 2")) if not is_parallel else "{}"
        producer = self.stage(replace(scope, arrays=(source,)), temporary, has_blocks, row)
        reader = replace(scope, arrays=(source, temporary, temporary, temporary))
        consumer = self.stage(reader, result, has_blocks, row, {(temporary.name, 0): read})
        loop = Loop(row, self.size(rows), "T.parallel" if is_parallel else "range")
        return [
            self.allocation(temporary, has_blocks),
            *nest([loop], producer + consumer),
            *self.returned(scope),
        ]

    def stage(self, scope, array, is_block, row=None, rows_read=None):
        """Computes `array`, or only its `row`. `rows_read` pins other arrays by a formula of that row."""
        axes = [Axis(self.name("v"), extent) for extent in array.shape]
        if row and not is_block:
            axes[0] = axes[0]._replace(name=row)
        target = f"{array.name}[{', '.join(each.name for each in axes) or '()'}]"
        unused = [each for each in self.extents if each not in array.shape] or [self.pick((2, 3))]
        summed = [Axis(self.name("v"), each, "reduce") for each in unused[: self.pick((1, 1, 2))]]
        summed *= not axes or self.chance(0.4)
        pinned = {place: formula.format(axes[0].name) for place, formula in (rows_read or {}).items()}
        inner = replace(scope, pinned=pinned).plus(counters=[each[:2] for each in axes + summed])
        if summed:
            starts = " and ".join(f"{each.name} == 0" for each in summed)
            lines = [
                "with T.init():" if is_block else f"if {starts}:",
                *self._reduction(inner, target, array.dtype),
            ]
        else:
            lines = [f"{target} = {self.stored(inner, array.dtype)}"]
        outer, axes = axes[: bool(row)], axes[bool(row) :] + summed
        if self.chance(0.3):
            self.random.shuffle(axes)
        if is_block:
            return self._looped_block(axes, lines, dict.fromkeys(outer, row))
        return nest([Loop(each.name, self.size(each.extent)) for each in axes], lines)

    def _reduction(self, scope, target, dtype):
        first = self.literal(dtype) if self.chance(0.3) else f"T.{dtype}(0)"
        term = self.of(scope, dtype, self.pick((0, 1, 2)))
        if dtype == "bool":
            form = self.pick(("{} | {}", "{} & {}"))
        else:
            form = self.weighted({"{} + {}": 3, "T.max({}, {})": 1, "T.min({}, {})": 1})
            term = f"{self.load(scope, dtype)} * {self.load(scope, dtype)}" if self.chance(0.4) else term
        return [f"    {target} = {first}", f"{target} = {form.format(target, term)}"]

    def _looped_block(self, axes, lines, given):
        """A block around `lines`, in plain loops or as a schedule leaves them. `given` axes have a loop."""
        style = self.weighted({"plain": 6, "marked": 3, "threads": 0 if given else 1})
        loops, values, guards = [], dict(given), []
        for axis in axes:
            size, values[axis] = self.size(axis.extent), f"{axis.name}_0"
            is_marked = style == "marked" and axis.kind == "spatial"
            kinds = ("range", "range", "T.parallel", "T.vectorized") if is_marked else ("range",)
            if not self.chance(0.05 if style == "plain" else 0.5):
                loops.append(Loop(values[axis], size, self.pick(kinds)))
                continue
            factor, on_threads = self.pick((4, 2, 3, 8)), style == "threads" and not loops
            outer, inner = self.pick(kinds[:3]), self.pick((*kinds, "T.unroll"))
            if on_threads:
                outer, inner = "blockIdx.x" if axis.kind == "spatial" else "range", "threadIdx.x"
            loops.append(Loop(values[axis], f"({size} + {factor - 1}) // {factor}", outer))
            loops.append(Loop(f"{axis.name}_1", self.size(factor), inner))
            values[axis] += f" * {factor} + {axis.name}_1"
            guards.append(f"{values[axis]} < {size}")
        return nest(loops, self.block(values, lines, guards, may_remap=not guards))

    def block(self, values, lines, guards=(), may_remap=True):
        """A block around `lines`, whose axes have `values`."""
        head = [f"{a.name} = T.axis.{a.kind}({self.size(a.extent)}, {value})" for a, value in values.items()]
        if may_remap and self.chance(0.5):
            names, letters = ", ".join(a.name for a in values), "".join(a.kind[0].upper() for a in values)
            head = [f'{names} = T.axis.remap("{letters}", [{", ".join(values.values())}])']
        head += [f"T.where({' and '.join(guards)})"] * bool(guards)
        call = "block" if self.generation == "classic" else "sblock"
        return [f'with T.{call}("{self.name("b")}"):', *indented(head + lines)]
