"""Expressions that TensorIR and Relax share: variables, constants, arithmetic and calls.

Operands are evaluated from left to right, and both operands of a binary node have the same dtype.
Integer arithmetic wraps.
Floats follow IEEE 754, except that a multiplication may fuse with the addition that uses it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, cast

from tvmscript_tx.ir.attrs import NO_ATTRS, Attrs
from tvmscript_tx.ir.dtype import BOOL, HANDLE, VOID, DType
from tvmscript_tx.ir.node import Node, attribute, binder, derived, node, note
from tvmscript_tx.ir.overloading import Operators, build_operator
from tvmscript_tx.ir.types import MISSING_TYPE, PrimType, StringType, TupleType, Type, is_unit, type_of_dtype

if TYPE_CHECKING:
    from tvmscript_tx.ir.operators import Op


@node
class Expr(Node, Operators["Expr"]):
    """A value. Each subclass gives `ty` or `dtype`, and the other follows.

    Python's operators build nodes: by a script's rules from scalars, and Relax's calls from anything else.
    """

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

    @property
    def struct_info(self) -> Type:
        """Classic TVM's name for `ty`."""
        return self.ty

    checked_type = _checked_type_ = struct_info_ = struct_info

    @property
    def shape_(self) -> Expr | None:
        """The shape that a tensor's type states, by its name in the Relax of 2022."""
        shape = getattr(self.ty, "shape", None)
        return shape if isinstance(shape, Expr) else None

    def as_operand(self) -> Expr:
        return self

    def apply_operator(self, name: str, *operands: object) -> Expr:
        given = [
            each.as_operand() if isinstance(each, Expr | Equality) else as_number(each) for each in operands
        ]
        if given[0] is None or given[-1] is None:
            return cast(Expr, NotImplemented)  # A script's value takes over, and gives one of its own.
        are_scalars = all(isinstance(each.ty, PrimType) for each in given if isinstance(each, Expr))
        result = build_operator("scalar" if are_scalars else "relax", name, *given)
        # A comparison that is decided gives a bool, which Python's `if` can take.
        return cast(Expr, bool(result.value) if type(result) is IntImm and result.dtype.is_bool else result)

    def astype(self, dtype: object) -> Expr:
        is_scalar = isinstance(self.ty, PrimType)
        return cast(Expr, build_operator("scalar" if is_scalar else "relax", "astype", self, dtype))

    def __eq__(self, other: object) -> Any:
        """To Python this is identity. Between scalars, it is also an operand: see `Equality`."""
        if isinstance(other, Expr | Equality | int | float) or as_number(other) is not None:
            return Equality("equal", self, other) if type(self.ty) is PrimType else self is other
        return NotImplemented

    def __ne__(self, other: object) -> Any:
        result = self.__eq__(other)
        if type(result) is Equality:
            return Equality("not_equal", self, other)
        return result if result is NotImplemented else not result

    __hash__ = object.__hash__


class Equality(Operators[Expr]):
    """`a == b` or `a != b` on scalar nodes. Python's `if` sees whether they are one node, as in TVM."""

    __slots__ = ("a", "b", "name")

    def __init__(self, name: str, a: Expr, b: object) -> None:
        self.name, self.a, self.b = name, a, b

    def __bool__(self) -> bool:
        return (self.a is self.b) == (self.name == "equal")

    def as_operand(self) -> Expr:
        b = self.b.as_operand() if isinstance(self.b, Operators) else as_number(self.b)
        return cast(Expr, build_operator("scalar", self.name, self.a, b))

    def apply_operator(self, name: str, *operands: object) -> Expr:
        return self.a.apply_operator(name, *operands)

    def astype(self, dtype: object) -> Expr:
        return self.as_operand().astype(dtype)

    def __repr__(self) -> str:
        return repr(self.as_operand())


def as_number(value: object) -> int | float | None:
    """A Python number, from one of those or from an array with no axes. None for anything else."""
    if isinstance(value, int) or type(value) is float:
        return value
    if isinstance(value, float):
        return float(value)
    if not isinstance(value, Operators) and getattr(value, "shape", None) == ():
        number = getattr(value, "item", lambda: None)()
        return number if isinstance(number, int | float) else None
    return None


@node
class RelaxOperand(Expr):
    """An expression that may be a tuple or a function."""

    def __getitem__(self, index: Any) -> Expr:
        return cast(Expr, build_operator("relax", "getitem", self, index))

    def __iter__(self) -> Iterator[Expr]:
        if not isinstance(self.ty, TupleType):
            raise TypeError(f"only a tuple can be unpacked, and this is {self.ty!r}")
        return (self[index] for index in range(len(self.ty.fields)))

    def __call__(self, *args: object) -> Call:
        return cast(Call, build_operator("relax", "call", self, *args))


@node
class Var(RelaxOperand):
    """A name for one value. Two variables of the same name are different variables."""

    HAS_IDENTITY = True

    name: str = note()
    ty: Type = MISSING_TYPE

    @property
    def name_hint(self) -> str:
        return self.name

    @property
    def vid(self) -> Var:
        """What classic TVM's passes identify a variable by."""
        return self


@node
class GlobalVar(RelaxOperand):
    """The name of a function of the module. It is a leaf, whose type derives from that function."""

    HAS_IDENTITY = True

    name: str
    ty: Type = note(default=MISSING_TYPE)

    @property
    def name_hint(self) -> str:
        return self.name

    def __hash__(self) -> int:
        """So that it finds its function in `IRModule.functions`."""
        return hash(self.name)


@node
class IntImm(Expr):
    """An integer or a bool, within the range of its dtype."""

    dtype: DType
    value: int

    def __int__(self) -> int:
        return self.value

    def __index__(self) -> int:
        return self.value

    def __bool__(self) -> bool:
        return self.value != 0

    def __eq__(self, other: object) -> Any:
        """A pass also writes `shape[0] == 1`, and `a.shape[0] == b.shape[0]`."""
        if type(other) is IntImm:
            return other.value == self.value
        return other == self.value if type(other) is int else Expr.__eq__(self, other)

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


def _refuse_truth(condition: Expr) -> bool:
    raise ValueError(
        f"`{condition!r}` has no value until the function runs, so Python's `if`, `and`, `or`, `not` and "
        "`a < b < c` cannot use it; write `if_then_else(...)`, `a & b`, `a | b` or `~a`"
    )


@node
class And(Binary):
    """Evaluates `b` only where `a` is true."""

    SYMBOL = "and"
    __bool__ = _refuse_truth


@node
class Or(Binary):
    """Evaluates `b` only where `a` is false."""

    SYMBOL = "or"
    __bool__ = _refuse_truth


@node
class Comparison(Binary):
    """Gives a bool for each lane. With a NaN, only `NE` is true."""

    __bool__ = _refuse_truth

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

    __bool__ = _refuse_truth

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
class Call(RelaxOperand):
    """A call of an operator, of a function of the module, or of any other function value."""

    op: Op | Expr
    args: tuple[Expr, ...] = ()
    attrs: Attrs = attribute(default=NO_ATTRS)
    ty_args: tuple[Type, ...] = ()
    ty: Type = MISSING_TYPE

    @property
    def sinfo_args(self) -> tuple[Type, ...]:
        return self.ty_args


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
        return cast(Expr, build_operator("scalar", "extent", start, stop))
