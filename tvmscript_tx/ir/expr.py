"""Expressions that TensorIR and Relax share: variables, constants, arithmetic and calls.

Operands are evaluated from left to right, and both operands of a binary node have the same dtype.
Unsigned arithmetic wraps. Signed overflow wraps in values, but indices are assumed not to overflow.
Floats follow IEEE 754, except that a multiplication may fuse with the addition that uses it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.dtype import BOOL, HANDLE, VOID, DType
from tvmscript_tx.ir.node import Node, attribute, binder, derived, node, note
from tvmscript_tx.ir.types import MISSING_TYPE, PrimType, StringType, Type, is_unit, type_of_dtype

if TYPE_CHECKING:
    from tvmscript_tx.ir.operators import Op


@node
class Expr(Node):
    """A value. Each subclass gives `ty` or `dtype`, and the other follows."""

    @property
    def ty(self) -> Type:
        return type_of_dtype(self.dtype)

    @property
    def dtype(self) -> DType:
        """The dtype of a scalar or a vector; `void` for no value, and `handle` for any other."""
        ty = self.ty
        if type(ty) is PrimType:
            return ty.dtype
        return VOID if is_unit(ty) else HANDLE


@node
class Var(Expr):
    """A name for one value. Two variables of the same name are different variables."""

    name: str = note()
    ty: Type = MISSING_TYPE

    @property
    def name_hint(self) -> str:
        return self.name


@node
class GlobalVar(Expr):
    """The name of a function of the module. It is a leaf, whose type derives from that function."""

    name: str
    ty: Type = note(default=MISSING_TYPE)

    @property
    def name_hint(self) -> str:
        return self.name


@node
class IntImm(Expr):
    """An integer or a bool, within the range of its dtype."""

    dtype: DType
    value: int

    def __int__(self) -> int:
        return self.value

    def __index__(self) -> int:
        return self.value

    def __eq__(self, other: object) -> bool:
        """Among nodes this is identity, as ever. A pass also writes `shape[0] == 1`."""
        return self is other or (type(other) is int and other == self.value)

    __hash__ = object.__hash__


@node
class FloatImm(Expr):
    """A float. The value given is rounded to the nearest that its dtype holds."""

    dtype: DType
    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", self.dtype.round(float(self.value)))

    def __float__(self) -> float:
        return self.value


@node
class StringImm(Expr):
    value: str

    @property
    def ty(self) -> Type:
        return StringType()


@node
class Binary(Expr):
    """An operation on two operands of one dtype. `dtype` is the result's."""

    SYMBOL: ClassVar[str]

    a: Expr
    b: Expr
    dtype: DType = derived()

    def __post_init__(self) -> None:
        # Stored, so that asking for it does not descend a long sum.
        object.__setattr__(self, "dtype", self.a.dtype)


@node
class Add(Binary):
    SYMBOL = "+"


@node
class Sub(Binary):
    SYMBOL = "-"


@node
class Mul(Binary):
    SYMBOL = "*"


@node
class Div(Binary):
    """Division of floats, or of integers toward zero."""

    SYMBOL = "/"


@node
class Mod(Binary):
    """The remainder of `Div`, with the sign of `a`."""

    SYMBOL = "truncmod"


@node
class FloorDiv(Binary):
    SYMBOL = "//"


@node
class FloorMod(Binary):
    """The remainder of `FloorDiv`, with the sign of `b`."""

    SYMBOL = "%"


@node
class Min(Binary):
    """The lesser operand, or NaN if either is NaN."""

    SYMBOL = "min"


@node
class Max(Binary):
    """The greater operand, or NaN if either is NaN."""

    SYMBOL = "max"


@node
class BitAnd(Binary):
    SYMBOL = "&"


@node
class BitOr(Binary):
    SYMBOL = "|"


@node
class BitXor(Binary):
    SYMBOL = "^"


@node
class ShiftLeft(Binary):
    SYMBOL = "<<"


@node
class ShiftRight(Binary):
    """Keeps the sign of a signed value, and fills an unsigned one with zeros."""

    SYMBOL = ">>"


@node
class And(Binary):
    """Evaluates `b` only where `a` is true."""

    SYMBOL = "and"


@node
class Or(Binary):
    """Evaluates `b` only where `a` is false."""

    SYMBOL = "or"


@node
class Comparison(Binary):
    """Gives a bool for each lane. With a NaN, only `NE` is true."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", BOOL.shaped_like(self.a.dtype))


@node
class EQ(Comparison):
    SYMBOL = "=="


@node
class NE(Comparison):
    SYMBOL = "!="


@node
class LT(Comparison):
    SYMBOL = "<"


@node
class LE(Comparison):
    SYMBOL = "<="


@node
class GT(Comparison):
    SYMBOL = ">"


@node
class GE(Comparison):
    SYMBOL = ">="


@node
class Not(Expr):
    a: Expr

    @property
    def dtype(self) -> DType:
        return self.a.dtype


@node
class Cast(Expr):
    """Converts each lane: a float to an integer toward zero, and anything but zero to true."""

    dtype: DType
    value: Expr


@node
class Choice(Expr):
    """One of two values of the same type. The condition is a scalar, or has as many lanes as they do."""

    condition: Expr
    true_value: Expr
    false_value: Expr
    ty: Type = derived()

    def __post_init__(self) -> None:
        object.__setattr__(self, "ty", self.true_value.ty)


@node
class Select(Choice):
    """May evaluate both values."""


@node
class Conditional(Choice):
    """Evaluates only the chosen value, so the condition may guard a load or a division."""


@node
class Let(Expr):
    value: Expr
    var: Var = binder()
    body: Expr

    @property
    def ty(self) -> Type:
        return self.body.ty


@node
class Ramp(Expr):
    """The vector `base, base + stride, ...`."""

    base: Expr
    stride: Expr
    lanes: int
    scalable: bool = False

    @property
    def dtype(self) -> DType:
        return self.base.dtype.with_lanes(self.lanes, self.scalable)


@node
class Broadcast(Expr):
    """A scalar in every lane."""

    value: Expr
    lanes: int
    scalable: bool = False

    @property
    def dtype(self) -> DType:
        return self.value.dtype.with_lanes(self.lanes, self.scalable)


@node
class Shuffle(Expr):
    """The lanes at `indices` of `vectors` joined end to end. One index gives a scalar."""

    vectors: tuple[Expr, ...]
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return self.vectors[0].dtype.with_lanes(len(self.indices))


@node
class Call(Expr):
    """A call of an operator, of a function of the module, or of any other function value."""

    op: Op | Expr
    args: tuple[Expr, ...] = ()
    attrs: Attrs = attribute(default=NO_ATTRS)
    ty_args: tuple[Type, ...] = ()
    ty: Type = MISSING_TYPE


@node
class Range(Node):
    """The indices from `start` up to but not including `stop`; `start` alone if `stop` is None."""

    start: Expr
    stop: Expr | None = None

    @property
    def min(self) -> Expr:
        return self.start

    @property
    def extent(self) -> Expr:
        start, stop = self.start, self.stop
        if stop is None:
            return IntImm(start.dtype, 1)
        if type(start) is IntImm and start.value == 0:
            return stop
        if type(stop) is Add and stop.a is start:
            return stop.b
        from tvmscript_tx.analysis.arithmetic import NO_FACTS
        from tvmscript_tx.ir.build import sub

        return NO_FACTS.simplify(sub(stop, start))
