"""Constants, variables and arithmetic, spelled so that reading them folds and converts nothing."""

from __future__ import annotations

import math

from tvmscript_tx.ir import expr as e
from tvmscript_tx.ir.buffer import BufferLoad
from tvmscript_tx.ir.build import ceiling_operands
from tvmscript_tx.ir.dtype import FLOAT32, FLOAT_FORMATS, INT32, INT64, DType
from tvmscript_tx.ir.expr import Expr, FloatImm, IntImm
from tvmscript_tx.ir.stmt import CommReducer
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.printer.code import (
    Code,
    Precedence,
    call,
    dict_of,
    infix,
    lambda_of,
    list_of,
    number,
    operand,
    prefix,
    quote,
)
from tvmscript_tx.printer.writer import Printer, expression

_PRECEDENCE = {
    **dict.fromkeys(["+", "-"], Precedence.SUM),
    **dict.fromkeys(["*", "/", "//", "%"], Precedence.PRODUCT),
    **dict.fromkeys(["<<", ">>"], Precedence.SHIFT),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], Precedence.COMPARISON),
    "&": Precedence.BIT_AND,
    "^": Precedence.BIT_XOR,
    "|": Precedence.BIT_OR,
    "and": Precedence.AND,
    "or": Precedence.OR,
}
_CONSTRUCTORS: dict[type[e.Binary], str] = {
    e.BitAnd: "BitwiseAnd",
    e.BitOr: "BitwiseOr",
    e.BitXor: "BitwiseXor",
    e.ShiftLeft: "LShift",
    e.ShiftRight: "RShift",
}
# The constants, on the left and on the right, with which an operator gives something simpler.
_FOLDED_WITH: dict[type[e.Binary], tuple[tuple[int, ...], tuple[int, ...]]] = {
    e.Add: ((0,), (0,)),
    e.Sub: ((), (0,)),
    **dict.fromkeys([e.Mul, e.And, e.Or], ((0, 1), (0, 1))),
    **dict.fromkeys([e.Div, e.Mod, e.FloorDiv, e.FloorMod], ((0,), (0, 1))),
    **dict.fromkeys([e.ShiftLeft, e.ShiftRight], ((), (0,))),
}


def shortest_float(value: float, dtype: DType) -> float:
    """The float with the fewest digits that `dtype` rounds to `value`."""
    if len(repr(value)) > 8:
        largest = FLOAT_FORMATS[dtype].largest
        for digits in range(1, 17):
            candidate = float(f"{value:.{digits}g}")
            if abs(candidate) <= largest and dtype.round(candidate) == value:
                return candidate
    return value


def bare_literal(node: Expr) -> Code | None:
    """A constant as a Python number, if a value of its own dtype beside it would give it that dtype."""
    if type(node) is IntImm and node.dtype in (INT32, INT64):
        return number(node.value)
    if type(node) is FloatImm and node.dtype is FLOAT32 and math.isfinite(node.value):
        return number(shortest_float(node.value, FLOAT32))
    return None


def is_zero(node: Expr | None) -> bool:
    return type(node) is IntImm and node.value == 0


@expression(IntImm)
def _integer(printer: Printer, node: IntImm) -> Code:
    literal = number(bool(node.value) if node.dtype.is_bool else node.value)
    if node.value > INT64.limits[1]:  # TVM's `T.uint64` takes only what an int64 holds.
        return call("T.IntImm", quote(node.dtype), literal)
    return literal if node.dtype is INT32 else call(f"T.{node.dtype}", literal)


@expression(FloatImm)
def _float(printer: Printer, node: FloatImm) -> Code:
    finite = math.isfinite(node.value)
    literal = number(shortest_float(node.value, node.dtype)) if finite else quote(repr(node.value))
    return call(f"T.{node.dtype}", literal)


@expression(e.StringImm)
def _string(printer: Printer, node: e.StringImm) -> Code:
    return quote(node.value)


@expression(e.Var)
def _variable(printer: Printer, node: e.Var) -> Code:
    return Code(printer.name(node))


def _constant(node: Expr) -> float | None:
    return node.value if isinstance(node, IntImm | FloatImm) else None


def _operator_folds(node: e.Binary) -> bool:
    """Whether the operator would give something other than this node, or refuse its constant."""
    left, right = _constant(node.a), _constant(node.b)
    if (
        isinstance(node, e.ShiftLeft | e.ShiftRight)
        and right is not None
        and not 0 <= right < node.dtype.bits
    ):
        return True
    folding_left, folding_right = _FOLDED_WITH.get(type(node), ((), ()))
    return (left is not None and right is not None) or left in folding_left or right in folding_right


def _operator_mirrors(printer: Printer, node: e.Binary) -> bool:
    """Whether Python would ask the right operand first, as it does a mutable scalar, and so swap the two."""
    left, right = (
        isinstance(each, BufferLoad) and each.buffer in printer.scalars for each in (node.a, node.b)
    )
    return isinstance(node, e.Comparison) and right and not left


def _has_effect(*operands: Expr) -> bool:
    """`T.ceildiv` would bind such operands, to evaluate them once."""
    from tvmscript_tx.analysis.arithmetic import has_effect

    return any(map(has_effect, operands))


@expression(e.Binary)
def _binary(printer: Printer, node: e.Binary) -> Steps[Code]:
    kind, dtype = type(node), node.a.dtype
    if (operands := ceiling_operands(node)) and not _has_effect(*operands):
        a, b = yield printer.codes_steps(operands)
        return call("T.ceildiv", a, bare_literal(operands[1]) or b)
    a, b = yield printer.codes_steps((node.a, node.b))
    lacks_operator = (dtype.is_vector and kind in (e.And, e.Or)) or (
        dtype.is_float and kind in (e.FloorDiv, e.FloorMod)
    )
    if lacks_operator or _operator_folds(node) or _operator_mirrors(printer, node):
        return call(f"T.{_CONSTRUCTORS.get(kind, kind.__name__)}", a, b)
    if isinstance(node, e.Comparison) and _constant(node.a) is not None:
        a = printer.value(node.a)  # Python would turn `2 <= x` into `x >= 2`.
    elif dtype is node.b.dtype:
        a, b = bare_literal(node.a) or a, bare_literal(node.b) or b
    symbol = "truncdiv" if kind is e.Div and not dtype.is_float else node.SYMBOL
    if symbol not in _PRECEDENCE:
        return call(f"T.{symbol}", a, b)
    precedence = _PRECEDENCE[symbol]
    return infix(
        _parenthesize_bitwise(a, precedence), symbol, _parenthesize_bitwise(b, precedence), precedence
    )


def _parenthesize_bitwise(code: Code, around: Precedence) -> str:
    """Few readers know how the bit operators rank, so one within another operator gets parentheses."""
    is_bitwise = Precedence.BIT_OR <= code.precedence <= Precedence.SHIFT
    return operand(code) if is_bitwise and code.precedence is not around else code


@expression(e.Not)
def _not(printer: Printer, node: e.Not) -> Steps[Code]:
    value = yield printer.code_steps(node.a)
    if isinstance(node.a, IntImm | e.Not) or node.a.dtype.is_vector:
        return call("T.Not", value)
    return prefix("not ", value, Precedence.NOT)


@expression(e.Cast)
def _cast(printer: Printer, node: e.Cast) -> Steps[Code]:
    return call("T.Cast", quote(node.dtype), (yield printer.code_steps(node.value)))


@expression(e.Choice)
def _choice(printer: Printer, node: e.Choice) -> Steps[Code]:
    parts = yield printer.codes_steps((node.condition, node.true_value, node.false_value))
    return call("T.Select" if isinstance(node, e.Select) else "T.if_then_else", *parts)


@expression(e.Let)
def _let(printer: Printer, node: e.Let) -> Steps[Code]:
    # No expression can define a name, so the variable is declared with the function's sizes.
    value, var, body = yield printer.codes_steps((node.value, node.var, node.body))
    return call("T.Let", body, where=dict_of({var: value}))


def _lanes(node: e.Ramp | e.Broadcast) -> str:
    return f"T.vscale() * {node.lanes}" if node.scalable else str(node.lanes)


@expression(e.Ramp)
def _ramp(printer: Printer, node: e.Ramp) -> Steps[Code]:
    return call("T.Ramp", *(yield printer.codes_steps((node.base, node.stride))), _lanes(node))


@expression(e.Broadcast)
def _broadcast(printer: Printer, node: e.Broadcast) -> Steps[Code]:
    return call("T.Broadcast", (yield printer.code_steps(node.value)), _lanes(node))


@expression(e.Shuffle)
def _shuffle(printer: Printer, node: e.Shuffle) -> Steps[Code]:
    vectors = yield printer.codes_steps(node.vectors)
    return call("T.Shuffle", list_of(vectors), list_of(printer.codes(node.indices)))


@expression(e.Range)
def _range(printer: Printer, node: e.Range) -> Code:
    if node.stop is None:
        return printer.code(node.start)
    return call("T.Range", printer.code(node.start), printer.code(node.stop))


@expression(CommReducer)
def _reducer(printer: Printer, node: CommReducer) -> Code:
    with printer.names.scope(), printer.allow_hoisting(False):
        parameters = [printer.names.define(var) for var in (*node.lhs, *node.rhs)]
        combiner = lambda_of(parameters, printer.codes(node.result))
    return call("T.comm_reducer", combiner, list_of([printer.value(each) for each in node.identity]))
