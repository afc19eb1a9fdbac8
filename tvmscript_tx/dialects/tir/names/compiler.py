"""`T.tx`: what this compiler's own passes write, so that their output reads back. TVM has none of these."""

from __future__ import annotations

from tvmscript_tx.analysis.sizes import COUNT_FITS, STEP_FITS
from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir.arguments import as_argument
from tvmscript_tx.dialects.tir.function_frame import enclosing_function
from tvmscript_tx.dialects.tir.names import named
from tvmscript_tx.dialects.tir.names.statements import CString
from tvmscript_tx.dialects.tir.signatures import offer
from tvmscript_tx.dialects.tir.values import Value, describe
from tvmscript_tx.ir.expr import Call, GlobalVar
from tvmscript_tx.ir.intrinsics import STREAMED
from tvmscript_tx.ir.packed import FIELD_GET, FIELD_SET, LONG_CALL
from tvmscript_tx.ir.types import FuncType
from tvmscript_tx.lower.intrinsics import FAIL

offer("tx.fail(exception:str, *message:any) -> ?", FAIL)
offer("tx.step_fits(size:int) -> bool", STEP_FITS)
offer("tx.count_fits(limit:int, extent:int, *extents:int) -> bool", COUNT_FITS)
offer("tx.streamed(value:number) -> value", STREAMED)
offer("tx.get_field(pointer:pointer, index:int, field:str) -> ?", FIELD_GET)
offer("tx.set_field(pointer:pointer, index:int, field:str, value:any) -> ?", FIELD_SET)
offer("tx.long_call() -> ?", LONG_CALL)


@named("tx.no_root_block")
def no_root_block() -> None:
    """Puts no root block around this function's body, whose first statements precede any allocation."""
    enclosing_function("T.tx.no_root_block").implies_root = False


@named("tx.c_string")
def c_string(pointer: object) -> CString:
    """A part of an assertion's message: the text that `pointer` points at."""
    argument = as_argument(pointer)
    if argument.dtype.kind != "handle":
        raise Mistake("type-mismatch", f"`T.tx.c_string` takes a pointer, not {describe(pointer)}")
    return CString(argument)


@named("tx.call")
def call(function: object, *args: object) -> Value:
    """A lowered call: a pointer for each buffer, and after the arguments the callee's symbolic sizes."""
    callee = as_argument(function)
    if not isinstance(callee, GlobalVar) or not isinstance(callee.ty, FuncType):
        message = "`T.tx.call` takes a function of the module, and then its arguments"
        raise Mistake("wrong-arguments", message, "write `T.tx.call(Module.f, A.data, n)`")
    return Value(Call(callee, tuple(map(as_argument, args)), ty=callee.ty.ret, span=current_span()))
