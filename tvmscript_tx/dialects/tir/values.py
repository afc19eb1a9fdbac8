"""The values that scripts see: IR nodes with Python's operators.

`wrap` and `unwrap` go between them and the IR. `as_expr` also gives a bare number its dtype.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import singledispatch
from itertools import islice
from typing import TYPE_CHECKING, NoReturn, cast

from tvmscript_tx.builder.active import enclosing_function
from tvmscript_tx.builder.base import IRBuilder
from tvmscript_tx.diagnostics import Mistake, Span, nearest
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.generations import ACTIVE
from tvmscript_tx.dialects.tir.indexing import Slice, Subscript
from tvmscript_tx.dialects.tir.warnings import check_printed
from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir import promotion
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferRegion
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm, as_number
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operands import DTypeName as DTypeName
from tvmscript_tx.ir.operands import as_dtype as as_dtype
from tvmscript_tx.ir.operands import as_expr as as_expr
from tvmscript_tx.ir.operands import describe as describe
from tvmscript_tx.ir.operands import operand as operand
from tvmscript_tx.ir.operations import OPERATIONS
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.ir.promotion import an
from tvmscript_tx.ir.traversal import free_vars, walk
from tvmscript_tx.ir.types import PrimType, Type

MAX_REPEATED_NODES = 50_000


class Value(Operators["Value"]):
    """An expression. The fields of its node, such as `name` or `indices`, are its attributes too."""

    __slots__ = ("_is_used", "node")
    may_be_tensor = False
    """Such a value decides what an operator means, on whichever side it stands."""

    def __init__(self, node: Expr) -> None:
        self.node = node
        self._is_used = False

    def as_operand(self) -> Expr:
        if self._is_used and type(self.node) is not e.Var:
            _check_size(self.node)
        self._is_used = True
        return self.node

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ty(self) -> Type:
        return self.node.ty

    def astype(self, dtype: object) -> Value:
        return Value(promotion.cast(self.as_operand(), as_dtype(dtype)))

    def apply_operator(self, name: str, *operands: object) -> Value:
        last = operands[-1]
        if isinstance(last, Value) and last.may_be_tensor and not self.may_be_tensor:
            return cast(Value, NotImplemented)
        given = [each.as_operand() if isinstance(each, Operators) else as_number(each) for each in operands]
        if given[0] is None or given[-1] is None:
            return cast(Value, NotImplemented)
        return Value(OPERATIONS[name](*given))

    def locate_(self, span: Span) -> None:
        """Take a position from `I.at_`. A variable keeps that of its definition."""
        if not isinstance(self.node, e.Var):
            self.node = self.node.replace(span=span)

    def locate_name_(self, name: str, span: Span) -> None:
        """Take a hook's `name_span`, unless `name` is only another name for this."""
        if (var := _variable_of(self.node)) is not None and var.name == name:
            object.__setattr__(var, "span", span)  # Like a name, a position is no part of the IR's meaning.

    def same_as(self, other: object) -> bool:
        return self.node is unwrap(other)

    if not TYPE_CHECKING:  # `object` declares these to give a bool. Typed code calls `equal`.

        def __eq__(self, other):
            return self.apply_operator("equal", self, other)

        def __ne__(self, other):
            return self.apply_operator("not_equal", self, other)

        def __getattr__(self, name):
            return self.field(name)

    def field(self, name: str) -> object:
        known = [field.name for field in self.node.FIELDS] if name != "node" else []
        wanted = "buffer" if name == "source" else name
        if wanted in known:
            return wrap(getattr(self.node, wanted))
        guess = None if name.startswith("_") else nearest(name, [*known, *dir(type(self))])
        raise AttributeError(
            f"this value has no attribute `{name}`" + (f"; did you mean `{guess}`?" if guess else "")
        )

    def __hash__(self) -> int:
        node = self.node
        if type(self) is Value and _reads_memory(node) and IRBuilder.active() is not None:
            message = "a Python dict or set finds this by its identity, not by its value at run time"
            raise Mistake("not-constant", message, "write `a if x == key else b`, or look it up in a buffer")
        return hash(node.value if type(node) is IntImm else node)

    def __pos__(self) -> Value:
        return self

    def __round__(self, digits: object = None) -> NoReturn:
        raise _not_constant("`round`", "write `T.round(x)`")

    def __index__(self) -> int:
        if type(self.node) is IntImm:
            return self.node.value
        advice = "to convert it, write `T.Cast(dtype, x)`; to name a Python number, write `k = T.meta_var(3)`"
        raise _not_constant("`int`, `range` or list index", advice)

    def __int__(self) -> int:
        return int(self.node.value) if type(self.node) is FloatImm else self.__index__()

    def __float__(self) -> float:
        if isinstance(self.node, IntImm | FloatImm):
            return float(self.node.value)
        raise _not_constant("`float` or `math`", "write `T.Cast(dtype, x)`, or use a function of `T`")

    def __bool__(self) -> bool:
        """A constant's truth. For sizes and indices, `==` says whether both sides are the same expression."""
        node = self.node
        if isinstance(node, IntImm | FloatImm):
            return bool(node.value)
        if isinstance(node, e.EQ | e.NE) and not _reads_memory(node):
            from tvmscript_tx.ir.equality import structural_equal

            is_same = structural_equal(node.a, node.b)
            if not is_same:
                _refuse_if_it_varies(node)
            return is_same == isinstance(node, e.EQ)
        advice = "use `T.max`, `T.min` or `T.if_then_else`, or make the Python function a `@T.inline`"
        raise _not_constant("`if`, `and`, `or`, `max` or `min`", advice)

    def __iter__(self) -> Iterator[Value]:
        raise Mistake("not-constant", "a run-time value cannot be iterated over or unpacked")

    def __getitem__(self, key: object) -> Value:
        advice = "give all of a buffer's indices in one pair of brackets, as in `A[i, j]`"
        if self.dtype.is_vector:
            advice = "take a lane with `T.Shuffle([vector], [lane])`"
        elif self.dtype.kind == "handle":
            advice = "annotate it as `T.Buffer(shape, dtype)`, or give it a shape with `T.match_buffer`"
        raise Mistake("wrong-indices", f"{an(self.dtype)} is not a buffer, and takes no index", advice)

    def __setitem__(self, key: object, value: object) -> None:
        self[key]  # Refuses it in the same words.

    def __repr__(self) -> str:
        return repr(self.node)

    def __str__(self) -> str:
        check_printed(self.node, sys._getframe(1), in_relax=self.may_be_tensor)
        return repr(self)

    def __format__(self, specification: str) -> str:
        is_printed = check_printed(self.node, sys._getframe(1), in_relax=self.may_be_tensor)
        return repr(self) if is_printed or not specification else super().__format__(specification)


def _reads_memory(node: Expr) -> bool:
    return any(isinstance(part, BufferLoad | e.Call) for part in walk(node))


def _refuse_if_it_varies(comparison: e.Binary) -> None:
    """Python cannot know whether a variable equals a number, except that a size is never negative."""
    function = enclosing_function()
    numbers = [side.value for side in (comparison.a, comparison.b) if isinstance(side, IntImm | FloatImm)]
    if function is None or not numbers:
        return
    if var := next(
        (each for each in free_vars(comparison) if numbers[0] >= 0 or function.varies(each)), None
    ):
        message = f"Python decides this comparison now, so it ignores what `{var.name}` is at run time"
        advice = (
            "use `T.if_then_else` or a `@T.inline`; to single out constants, ask `isinstance(x, int)` first"
        )
        raise Mistake("not-constant", message, advice)


def _check_size(node: Expr) -> None:
    """Each use is a copy, so Python that keeps using a result twice makes it grow exponentially."""
    builder = IRBuilder.active()
    if (builder is None or builder.checks) and any(islice(walk(node), MAX_REPEATED_NODES, None)):
        message = f"an expression of more than {MAX_REPEATED_NODES:,} operations is used more than once"
        advice = "Python copies it at each use; assign its steps to names in the script or in a `T.inline`"
        raise Mistake("limit-exceeded", message, advice)


def _not_constant(what: str, advice: str) -> Mistake:
    return Mistake(
        "not-constant", f"Python's {what} cannot use a value that is known only at run time", advice
    )


class Cell(Value):
    """A mutable scalar: each use loads it, and assigning to its name stores."""

    __slots__ = ()
    node: BufferLoad

    def as_operand(self) -> Expr:
        return BufferLoad(self.node.buffer, self.node.indices)


class RegionValue(Value):
    """A box of a buffer. As an operand, a slice of the last axis is a vector load."""

    __slots__ = ("subscript",)
    node: BufferRegion

    def __init__(self, buffer: Buffer, subscript: Subscript) -> None:
        if len(subscript) < len(buffer.shape) and ACTIVE.get().slices_are_vectors:
            raise indexing.wrong_count(buffer, len(subscript))
        super().__init__(indexing.region(buffer, subscript))
        self.subscript = subscript

    def as_operand(self) -> Expr:
        return indexing.load(self.node.buffer, self.subscript)

    def is_vector(self) -> bool:
        """Whether only the last axis is sliced."""
        whole = len(self.subscript) == len(self.node.region)
        return whole and not any(isinstance(each, Slice) for each in self.subscript[:-1])

    def __getitem__(self, key: object) -> Value:
        advice = f"write all of them in one pair of brackets, as in `{self.node.buffer.name}[i, j]`"
        raise Mistake("wrong-indices", f"{describe(self)} takes no further index", advice)

    @property
    def dtype(self) -> DType:
        return self.node.buffer.dtype


class NamedRegion(RegionValue):
    """A region that was assigned to a name, which loaded nothing."""

    __slots__ = ()

    def as_operand(self) -> Expr:
        super().as_operand()  # Too few indices are the likelier mistake.
        advice = f"to load a vector, assign `{self.node.buffer.name}[T.ramp(start, 1, lanes)]`"
        raise Mistake(
            "type-mismatch", "in this generation, a slice that is given a name is not a value", advice
        )


def subscript_of(key: object) -> Subscript:
    """What stands between a buffer's brackets."""
    items = key if isinstance(key, tuple | list) else (key,)
    return [_slice(item) if type(item) is slice else operand(item) for item in items]


def _slice(item: slice) -> Slice:
    return Slice(*(None if part is None else operand(part) for part in (item.start, item.stop, item.step)))


def require_one_dtype(symbol: str, lhs: object, rhs: object) -> None:
    """Refuse a comparison of scalars whose dtypes differ, or with a bare number that does not fit."""
    dtypes = [
        each.dtype for each in (lhs, rhs) if isinstance(each, Value) and isinstance(each.node.ty, PrimType)
    ]
    if len(dtypes) == 2 and dtypes[0].element is not dtypes[1].element:
        message = f"`{symbol}` compares {dtypes[0]} with {dtypes[1]}"
        raise Mistake("type-mismatch", message, promotion.CONVERT)
    for number in as_number(lhs), as_number(rhs):
        if dtypes and number is not None and promotion.literal_dtype(number) is not dtypes[0]:
            promotion.constant(number, dtypes[0].element)


def is_number(value: object) -> bool:
    """Whether `value` is a Python or a NumPy number."""
    return as_number(value) is not None


def name_variables(value: object, name: str) -> None:
    """Give a script's name to the variables in `value` that were made without one."""
    if type(value) is list or type(value) is tuple:
        for index, item in enumerate(value):
            name_variables(item, f"{name}_{index}")
    elif isinstance(value, Value) and (var := _variable_of(value.node)) is not None and not var.name:
        # The call that makes a variable cannot know its name, and a name is no part of the IR's meaning.
        object.__setattr__(var, "name", name)


def _variable_of(node: Expr) -> e.Var | None:
    var = node.buffer if isinstance(node, BufferData | BufferLoad) else node
    return var if isinstance(var, e.Var) else None


@singledispatch
def wrap(value: object) -> object:
    """Expressions, also in tuples and lists, as values. A buffer has a class of its own."""
    if isinstance(value, Expr):
        return Value(value)
    if type(value) is tuple or type(value) is list:
        return type(value)(map(wrap, value))
    return value


def unwrap(value: object) -> object:
    """Values, also in tuples, lists and dicts, as nodes. Anything else stays as it is."""
    if isinstance(value, Value):
        return value.node
    if isinstance(value, Node):
        return value
    if type(value) is tuple or type(value) is list:
        return type(value)(map(unwrap, value))
    if type(value) is dict:
        return {key: unwrap(item) for key, item in value.items()}
    return value
