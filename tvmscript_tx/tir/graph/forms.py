"""What a step of a graph does. Layers repeat, so steps that are alike share one answer."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum, auto
from functools import cached_property
from math import prod
from typing import NamedTuple

from tvmscript_tx import ir
from tvmscript_tx.analysis.accesses import ALLOCATE, READ, VIEW, WRITE, collect_accesses, is_in_bounds
from tvmscript_tx.analysis.arithmetic import SIZE_FACTS, has_effect
from tvmscript_tx.analysis.queries import defined_in, may_fail
from tvmscript_tx.analysis.reshapes import is_reshape
from tvmscript_tx.ir.equality import structural_key
from tvmscript_tx.tir.autoschedule.stage import estimate


class Kind(Enum):
    COPY = auto()
    """Each result is an element of one operand, or a constant."""
    MAP = auto()
    REDUCTION = auto()
    CONTRACTION = auto()
    """A reduction whose terms come from two tensors or more."""
    OPAQUE = auto()
    """Anything but a perfect nest of serial loops around stores."""


class Form:
    """The first step that was seen of its structure. It knows variables by their places in `variables`."""

    def __init__(self, stmt: ir.Stmt, variables: list[ir.Var]) -> None:
        self._stmt = stmt
        defined = defined_in(stmt)
        self.free = [place for place, var in enumerate(variables) if var not in defined]
        places = {variables[place]: place for place in self.free}
        self._accesses = [
            each
            for each in collect_accesses(stmt, SIZE_FACTS, once=True)
            if each.storage in places and each.kind not in (ALLOCATE, VIEW)
        ]
        self.writes = list({places[each.storage]: None for each in self._accesses if each.may_write})
        self.reads = list({places[each.storage]: None for each in self._accesses if each.may_read})
        self.kind = self._classify()

    def _classify(self) -> Kind:
        inner = self._stmt
        while isinstance(inner, ir.For) and inner.kind is ir.ForKind.SERIAL and not inner.annotations:
            inner = inner.body
        reduced: set[ir.Node] = set()
        if isinstance(inner, ir.Block) and not inner.alloc_buffers and not inner.match_buffers:
            reduced = {axis.var for axis in inner.axes if axis.kind is not ir.AxisKind.SPATIAL}
            inner = inner.body
        if not self.writes or any(each.kind not in (READ, WRITE) for each in self._accesses):
            return Kind.OPAQUE
        parts = ir.statements(inner)
        if not all(isinstance(each, ir.Bind | ir.BufferStore) and not has_effect(each) for each in parts):
            return Kind.OPAQUE
        if not set(self.reads).isdisjoint(self.writes):
            loads = ir.find(inner, ir.BufferLoad)
            operands = {load.buffer for load in loads if not reduced.isdisjoint(ir.walk(load))}
            return Kind.CONTRACTION if len(operands) > 1 else Kind.REDUCTION
        if not isinstance(inner, ir.BufferStore):
            return Kind.MAP
        is_copy = isinstance(inner.value, ir.BufferLoad | ir.IntImm | ir.FloatImm)
        return Kind.COPY if is_copy and len(self._accesses) <= 2 else Kind.MAP

    @cached_property
    def elements(self) -> int:
        """About how many results it gives."""
        return prod(map(estimate, self._result.shape))

    @property
    def result_bits(self) -> int:
        return self._result.dtype.bits

    @cached_property
    def _result(self) -> ir.Buffer:
        return next(each.buffer for each in self._accesses if each.may_write)

    @cached_property
    def is_reshape(self) -> bool:
        return self.kind is Kind.COPY and is_reshape(self._stmt)

    @cached_property
    def is_cheap(self) -> bool:
        """Whether it calls no mathematical function."""
        return next(ir.find(self._stmt, ir.Call), None) is None

    @cached_property
    def takes_maximum(self) -> bool:
        stores = ir.find(self._stmt, ir.BufferStore)
        return self.kind is Kind.REDUCTION and any(isinstance(each.value, ir.Max) for each in stores)

    @cached_property
    def takes_sum(self) -> bool:
        stores = ir.find(self._stmt, ir.BufferStore)
        return self.kind is Kind.REDUCTION and any(isinstance(each.value, ir.Add) for each in stores)

    @property
    def gives_integers(self) -> bool:
        return self._result.dtype.is_integer

    @cached_property
    def widens_integers(self) -> bool:
        """Whether it makes wider integers of 8-bit or 16-bit ones."""
        dtypes = {each.buffer.dtype for each in self._accesses if each.may_read}
        is_narrow = bool(dtypes) and all(each.is_integer and each.bits <= 16 for each in dtypes)
        return self.kind is Kind.MAP and is_narrow and self.gives_integers and self.result_bits > 16

    @cached_property
    def is_indirect(self) -> bool:
        """Whether data decides where it reads or writes."""
        elements = (each.node for each in self._accesses if each.kind in (READ, WRITE))
        return any(
            any(ir.find(index, ir.BufferLoad))
            for each in elements
            if isinstance(each, ir.BufferLoad | ir.BufferStore)
            for index in each.indices
        )

    @cached_property
    def cannot_fail(self) -> bool:
        if self.kind is Kind.OPAQUE:
            return False
        return self.is_reshape or not (
            may_fail(self._stmt)
            or any(not is_in_bounds(each.element, each.path.facts) for each in self._accesses)
        )


class Step(NamedTuple):
    stmt: ir.Stmt
    form: Form
    variables: list[ir.Var]

    @property
    def free(self) -> list[ir.Var]:
        """The buffers and scalars that it uses, with the sizes of those buffers."""
        return [self.variables[place] for place in self.form.free]

    @property
    def reads(self) -> list[ir.Buffer]:
        return self._buffers(self.form.reads)

    @property
    def writes(self) -> list[ir.Buffer]:
        return self._buffers(self.form.writes)

    def _buffers(self, places: list[int]) -> list[ir.Buffer]:
        return [var for place in places if isinstance(var := self.variables[place], ir.Buffer)]


class Forms:
    def __init__(self) -> None:
        self._forms: dict[Hashable, Form] = {}
        self._steps: dict[ir.Stmt, Step] = {}

    def describe(self, stmt: ir.Stmt) -> Step:
        if stmt not in self._steps:
            key, variables = structural_key(stmt)
            if (form := self._forms.get(key)) is None:
                form = self._forms[key] = Form(stmt, variables)
            self._steps[stmt] = Step(stmt, form, variables)
        return self._steps[stmt]
