"""`T.tx`: what this compiler's own passes write, so that their output reads back. TVM has none of these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps

from tvmscript_tx.analysis.sizes import COUNT_FITS, STEP_FITS
from tvmscript_tx.backend.abi import FIELDS
from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.arguments import LaneMask, as_argument, as_text
from tvmscript_tx.dialects.tir.function_frame import enclosing_function
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.names.statements import CString
from tvmscript_tx.dialects.tir.signatures import Signature, caller, offer
from tvmscript_tx.dialects.tir.values import Value, describe
from tvmscript_tx.ir.dtype import INT32
from tvmscript_tx.ir.expr import Add, Call, Cast, Expr, GlobalVar, Mul, Sub
from tvmscript_tx.ir.intrinsics import DOT_PRODUCTS, EXP_NONPOSITIVE, STREAMED, WIDENING_MULTIPLY
from tvmscript_tx.ir.operators import Op
from tvmscript_tx.ir.packed import FIELD_GET, FIELD_SET, LINKED_DATA, LONG_CALL
from tvmscript_tx.ir.types import FuncType
from tvmscript_tx.tir.transform.intrinsics import FAIL


def _offer_checked(text: str, op: Op, check: Callable[[Sequence[Expr]], None]) -> None:
    """`offer`, for an operator that asks more of its arguments than their kinds."""
    signature = Signature(text)
    make_call = caller(signature, op)

    @wraps(make_call)
    def checked_call(*args: object, **keywords: object) -> Value:
        value = make_call(*args, **keywords)
        assert isinstance(value.node, Call)
        check(value.node.args)
        return value

    register_name(signature.name)(checked_call)


def _check_step(args: Sequence[Expr]) -> None:
    if not isinstance(args[0], Add | Sub | Mul | Cast):
        raise Mistake("wrong-arguments", "`T.tx.step_fits` takes a sum, a difference, a product or a cast")


def _check_field(args: Sequence[Expr]) -> None:
    if args[1].dtype is not INT32:
        raise Mistake("type-mismatch", f"the index of a packed structure is an int32, not {args[1].dtype}")
    if (name := as_text(args[2], "a field's name")) not in FIELDS:
        raise Mistake("unknown-name", f"there is no field {name!r}", f"choose one of {', '.join(FIELDS)}")


def _check_words(args: Sequence[Expr]) -> None:
    if args[0].dtype.element is not INT32 or len({arg.dtype for arg in args}) > 1:
        raise Mistake("type-mismatch", "a dot product of words takes three int32 values with the same lanes")


def _check_halves(args: Sequence[Expr]) -> None:
    if args[0].dtype.element != "int16" or args[0].dtype is not args[1].dtype:
        raise Mistake("type-mismatch", "a widening multiplication takes two int16 values with the same lanes")


_offer_checked("tx.step_fits(size:int) -> bool", STEP_FITS, _check_step)
_offer_checked("tx.get_field(pointer:pointer, index:int, field:str) -> ?", FIELD_GET, _check_field)
_offer_checked("tx.set_field(pointer:pointer, index:int, field:str, value:any) -> ?", FIELD_SET, _check_field)
offer("tx.fail(exception:str, *message:any) -> ?", FAIL)
offer("tx.count_fits(limit:int, extent:int, *extents:int) -> bool", COUNT_FITS)
offer("tx.exp_nonpositive(value:number) -> value", EXP_NONPOSITIVE)
offer("tx.streamed(value:number) -> value", STREAMED)
offer("tx.linked_data(name:str) -> ?", LINKED_DATA)
offer("tx.long_call() -> ?", LONG_CALL)
_offer_checked("tx.widening_multiply(a:int, b:int) -> int32@a", WIDENING_MULTIPLY, _check_halves)
for _op in DOT_PRODUCTS:
    _offer_checked(f"{_op.definition.spelling}(total:int, a:int, b:int) -> total", _op, _check_words)


@register_name("tx.no_root_block")
def no_root_block() -> None:
    """Puts no root block around this function's body, whose first statements precede any allocation."""
    enclosing_function("T.tx.no_root_block").implies_root = False


@register_name("tx.mask")
def mask(condition: object) -> LaneMask:
    """As the condition of an `if`: each branch runs on the lanes that take it."""
    lanes = as_argument(condition)
    if not (lanes.dtype.is_vector and lanes.dtype.is_bool):
        raise Mistake("type-mismatch", f"`T.tx.mask` takes a vector of bools, not {describe(condition)}")
    return LaneMask(lanes)


@register_name("tx.c_string")
def c_string(pointer: object) -> CString:
    """A part of an assertion's message: the text that `pointer` points at."""
    argument = as_argument(pointer)
    if argument.dtype.kind != "handle":
        raise Mistake("type-mismatch", f"`T.tx.c_string` takes a pointer, not {describe(pointer)}")
    return CString(argument)


@register_name("tx.call")
def call(function: object, *args: object) -> Value:
    """A lowered call: a pointer for each buffer, and after the arguments the callee's symbolic sizes."""
    callee = as_argument(function)
    if not isinstance(callee, GlobalVar) or not isinstance(callee.ty, FuncType):
        message = "`T.tx.call` takes a function of the module, and then its arguments"
        raise Mistake("wrong-arguments", message, "write `T.tx.call(Module.f, A.data, n)`")
    return Value(Call(callee, tuple(map(as_argument, args)), ty=callee.ty.ret, span=current_span()))
