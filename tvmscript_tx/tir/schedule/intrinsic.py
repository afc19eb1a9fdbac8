"""Tensor intrinsics, and the proof that a block computes what one of them describes."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.analysis.queries import defined_in, is_pure, is_statement, trip_count
from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.ir import build
from tvmscript_tx.ir.equality import structural_equal
from tvmscript_tx.tir.schedule.blocks import axes_of, footprint
from tvmscript_tx.tir.schedule.errors import ScheduleError


class TensorIntrin:
    """A computation on small buffers, `desc`, and the code that its author says does the same, `impl`."""

    _registered: ClassVar[dict[str, TensorIntrin]] = {}

    def __init__(self, desc: ir.PrimFunc, impl: ir.PrimFunc) -> None:
        for function in desc, impl:
            if not isinstance(function, ir.PrimFunc) or not all(
                isinstance(p, ir.Buffer) for p in function.params
            ):
                raise ValueError("an intrinsic is two TensorIR functions whose parameters are all buffers")
        if len(desc.params) != len(impl.params):
            raise ValueError("the description and the implementation must have the same number of parameters")
        self.desc, self.impl = desc, impl

    @staticmethod
    def register(name: str, desc: ir.PrimFunc, impl: ir.PrimFunc, override: bool = False) -> None:
        """Make an intrinsic known to `tensorize` by this name."""
        if name in TensorIntrin._registered and not override:
            raise ValueError(
                f'the intrinsic "{name}" is already registered; pass `override=True` to replace it'
            )
        TensorIntrin._registered[name] = TensorIntrin(desc, impl)

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        if name not in TensorIntrin._registered and not allow_missing:
            guess = nearest(name, TensorIntrin._registered)
            advice = f'did you mean "{guess}"?' if guess else "use `TensorIntrin.register`"
            raise ValueError(f'no intrinsic "{name}" is registered; {advice}')
        return TensorIntrin._registered.get(name)


class Operand(NamedTuple):
    """The part of `buffer` that a parameter of the description stands for begins at `origin`."""

    buffer: ir.Buffer
    origin: list[Polynomial]


def match_description(block: ir.Block, description: ir.PrimFunc, facts: Facts) -> list[Operand]:
    """An operand for each parameter, with which the description is the body of `block`, step for step.

    What is executed is compared, so names, declared regions and loops of one iteration do not count.
    """
    matcher = _Matcher(block, description)
    matcher.match(_expand(block.body), _expand(description.body), facts)
    written = footprint(block.body).writes
    for param in description.params:
        if param not in matcher.operands:
            raise ScheduleError(f"the description does not access its parameter `{param.name}`", param)
    operands = [matcher.operands[each] for each in description.params]
    for buffer in written:
        if sum(each.buffer is buffer for each in operands) > 1:
            raise ScheduleError(
                f"`{buffer.name}` is written, and would be two operands of the intrinsic", block
            )
    return operands


def _expand(body: ir.Stmt) -> ir.Stmt:
    """`body` without blocks, and without loops of one iteration."""

    def expand_block(block: ir.Block) -> ir.Stmt:
        values = {
            axis.var: build.cast(axis.var if axis.value is None else axis.value, axis.var.dtype)
            for axis in block.axes
        }
        if block.match_buffers or not all(map(is_pure, values.values())):
            raise ScheduleError(
                "a block with `T.match_buffer`, or with axes that read memory, cannot be matched", block
            )
        is_first = build.all_of(
            build.eq(each.var, each.domain.start) for each in axes_of(block, ir.AxisKind.REDUCE)
        )
        init = block.init and build.when(is_first, block.init)
        inner = ir.sequence(*map(ir.AllocBuffer, block.alloc_buffers), init, block.body)
        return build.when(build.or_true(block.predicate), ir.substitute(inner, values))

    def expand_loop(loop: ir.For) -> ir.Stmt:
        return ir.substitute(loop.body, {loop.var: loop.start}) if trip_count(loop) == 1 else loop

    return ir.rewrite(body, {ir.Block: expand_block, ir.For: expand_loop}, enter=is_statement)


class _Matcher:
    def __init__(self, block: ir.Block, description: ir.PrimFunc) -> None:
        self._block, self._params, self._inner = block, description.params, defined_in(block.body)
        self._variables: dict[ir.Var, ir.Expr] = {}  # Ours, for each that the description defines.
        self.operands: dict[ir.Var, Operand] = {}

    def match(self, ours: object, theirs: object, facts: Facts) -> None:
        if isinstance(ours, tuple) and isinstance(theirs, tuple):
            self._require(len(ours) == len(theirs), f"{len(ours)} parts", f"{len(theirs)}")
            for pair in zip(ours, theirs, strict=True):
                self.match(*pair, facts)
        elif not isinstance(ours, ir.Node) or not isinstance(theirs, ir.Node):
            self._require(structural_equal(ours, theirs), ours, theirs)
        elif _is_arithmetic(ours) and _is_arithmetic(theirs):
            assert isinstance(ours, ir.Expr) and isinstance(theirs, ir.Expr)
            self._require(
                ours.dtype == theirs.dtype and self._distance(ours, theirs, facts) == 0, ours, theirs
            )
        else:
            self._require(type(ours) is type(theirs), ours, theirs)
            self._match_alike(ours, theirs, facts)

    def _match_alike(self, ours: ir.Node, theirs: ir.Node, facts: Facts) -> None:
        compared = [each.name for each in ours.COMPARED]
        if isinstance(ours, ir.For) and isinstance(theirs, ir.For):
            for a, b in (
                (ours.start, theirs.start),
                (ours.stop, theirs.stop),
                (1 if ours.step is None else ours.step, 1 if theirs.step is None else theirs.step),
            ):
                is_same = self._distance(build.as_expr(a), build.as_expr(b), facts) == 0
                self._require(is_same, f"a loop with the bound {a!r}", b)
            self._variables[theirs.var] = build.cast(ours.var, theirs.var.dtype)
            compared, facts = ["thread", "body"], facts.with_loop(ours)
        elif isinstance(ours, ir.BufferLoad | ir.BufferStore) and isinstance(
            theirs, ir.BufferLoad | ir.BufferStore
        ):
            if theirs.buffer in self._params:
                self._match_operand(ours, theirs, facts)
                compared = [each for each in compared if each not in ("buffer", "indices")]
        elif isinstance(theirs, ir.Var):
            self._require(self._variables.get(theirs) is ours, ours, theirs)
            compared = []
        elif isinstance(theirs, ir.Op | ir.GlobalVar):
            self._require(structural_equal(ours, theirs), ours, theirs)
            compared = []
        for name in compared:
            mine, other = getattr(ours, name), getattr(theirs, name)
            if name in ours.BINDERS and isinstance(other, ir.Var):
                self.match(mine.ty, other.ty, facts)
                self._variables[other] = mine
            else:
                self.match(mine, other, facts)

    def _match_operand(
        self, ours: ir.BufferLoad | ir.BufferStore, theirs: ir.BufferLoad | ir.BufferStore, facts: Facts
    ) -> None:
        buffer, param = ours.buffer, theirs.buffer
        mine, other = (f'`{each.name}` of {each.dtype} in "{each.ty.scope}"' for each in (buffer, param))
        self._require((buffer.dtype, buffer.ty.scope) == (param.dtype, param.ty.scope), mine, other)
        leading = len(ours.indices) - len(theirs.indices)
        element, wanted = (ir.BufferLoad(each.buffer, each.indices) for each in (ours, theirs))
        self._require(
            leading >= 0 and all(map(_is_arithmetic, (*ours.indices, *theirs.indices))), element, wanted
        )
        offsets = (*[build.as_expr(0)] * leading, *theirs.indices)
        origin = [self._distance(a, b, facts) for a, b in zip(ours.indices, offsets, strict=True)]
        is_fixed = buffer not in self._inner and all(
            self._inner.isdisjoint(each.variables) for each in origin
        )
        operand = Operand(buffer, origin)
        self._require(is_fixed and self.operands.setdefault(param, operand) == operand, element, wanted)

    def _distance(self, ours: ir.Expr, theirs: ir.Expr, facts: Facts) -> Polynomial:
        return facts.polynomial(ours) - facts.polynomial(ir.substitute(theirs, self._variables))

    def _require(self, holds: bool, ours: object, theirs: object) -> None:
        if not holds:
            mine, other = (
                each if isinstance(each, str) else f"`{each!r}`".splitlines()[0] for each in (ours, theirs)
            )
            at = ours if isinstance(ours, ir.Node) and ours.span else self._block
            raise ScheduleError(
                f'the block "{self._block.name}" has {mine} where the description has {other}', at
            )


def _is_arithmetic(node: ir.Node) -> bool:
    """Whether it is an integer that polynomials describe in full."""
    kinds = (ir.Var, ir.IntImm, ir.Cast, ir.Add, ir.Sub, ir.Mul, ir.FloorDiv, ir.FloorMod, ir.Min, ir.Max)
    return all(isinstance(each, kinds) and is_index(each) for each in ir.walk(node))
