"""The intrinsics that the compiler itself knows. Dialects define the others in terms of these."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import BOOL, INT32, VOID, DType
from tvmscript_tx.ir.expr import Expr
from tvmscript_tx.ir.operators import Effect, NativeIntrinsic, Op, define_operator
from tvmscript_tx.ir.types import HANDLE_TYPE, Type, type_of_dtype

_KINDS = {"floats": ("float",), "integers": ("int", "uint", "bool"), "numbers": ("float", "int", "uint")}


def _native(
    name: str,
    doc: str,
    infer: Callable[[Sequence[Expr]], Type] | None = None,
    effect: Effect = Effect.PURE,
    elementwise: bool = False,
) -> Op:
    return define_operator(f"tirx.{name}", NativeIntrinsic(name, doc, infer, effect, None, elementwise))


def _elementwise(
    name: str, doc: str, arity: int = 1, takes: str = "floats", gives: DType | None = None
) -> Op:
    def infer(args: Sequence[Expr]) -> Type:
        if len(args) != arity:
            raise Mistake("wrong-arguments", f"`{name}` takes {arity} argument(s), not {len(args)}")
        dtype = args[0].dtype
        if dtype.kind not in _KINDS[takes] or any(arg.dtype != dtype for arg in args):
            found = ", ".join(arg.dtype for arg in args)
            message = f"`{name}` takes {takes} of one dtype, not {found}"
            raise Mistake("type-mismatch", message, "convert with `T.Cast(dtype, value)`")
        return type_of_dtype(gives.shaped_like(dtype) if gives else dtype)

    return _native(name, doc, infer, elementwise=True)


def _gives(ty: Type) -> Callable[[Sequence[Expr]], Type]:
    return lambda args: ty


EXP = _elementwise("exp", "e to the power of x.")
EXP_NONPOSITIVE = _elementwise("tx.exp_nonpositive", "e to the power of x, which must not be above zero.")
EXP2 = _elementwise("exp2", "2 to the power of x.")
EXP10 = _elementwise("exp10", "10 to the power of x.")
LOG = _elementwise("log", "The natural logarithm.")
LOG2 = _elementwise("log2", "The logarithm to base 2.")
LOG10 = _elementwise("log10", "The logarithm to base 10.")
LOG1P = _elementwise("log1p", "log(1 + x), accurate near zero.")
SQRT = _elementwise("sqrt", "The square root.")
RSQRT = _elementwise("rsqrt", "1 / sqrt(x).")
SIGMOID = _elementwise("sigmoid", "1 / (1 + exp(-x)).")
ERF = _elementwise("erf", "The error function.")
SIN = _elementwise("sin", "The sine.")
COS = _elementwise("cos", "The cosine.")
TAN = _elementwise("tan", "The tangent.")
ASIN = _elementwise("asin", "The inverse sine.")
ACOS = _elementwise("acos", "The inverse cosine.")
ATAN = _elementwise("atan", "The inverse tangent.")
SINH = _elementwise("sinh", "The hyperbolic sine.")
COSH = _elementwise("cosh", "The hyperbolic cosine.")
TANH = _elementwise("tanh", "The hyperbolic tangent.")
ASINH = _elementwise("asinh", "The inverse hyperbolic sine.")
ACOSH = _elementwise("acosh", "The inverse hyperbolic cosine.")
ATANH = _elementwise("atanh", "The inverse hyperbolic tangent.")
FLOOR = _elementwise("floor", "Rounds down.")
CEIL = _elementwise("ceil", "Rounds up.")
TRUNC = _elementwise("trunc", "Rounds toward zero.")
ROUND = _elementwise("round", "Rounds to the nearest whole number, ties to even.")
NEARBYINT = _elementwise("nearbyint", "Rounds to the nearest whole number, ties to even.")
ROUND_AWAY = _elementwise("round_away", "Rounds to the nearest whole number, ties away from zero.")
FABS = _elementwise("fabs", "The magnitude of a float.")
POW = _elementwise("pow", "x to the power of y.", 2)
ATAN2 = _elementwise("atan2", "The angle of the point whose height is the first argument.", 2)
HYPOT = _elementwise("hypot", "sqrt(x * x + y * y), without overflow on the way.", 2)
FMOD = _elementwise("fmod", "The remainder of x / y, with the sign of x.", 2)
COPYSIGN = _elementwise("copysign", "The magnitude of x with the sign of y.", 2)
NEXTAFTER = _elementwise("nextafter", "The next float after x in the direction of y.", 2)
FMA = _elementwise("fma", "x * y + z, rounded once.", 3)
ISNAN = _elementwise("isnan", "Whether x is NaN.", gives=BOOL)
BITWISE_NOT = _elementwise("bitwise_not", "Flips every bit.", takes="integers")
POPCOUNT = _elementwise("popcount", "The number of bits that are set.", takes="integers")
CLZ = _elementwise("clz", "The number of leading zero bits.", takes="integers", gives=INT32)
LIKELY = _elementwise("likely", "The condition itself, marked as usually true.", takes="integers")

REINTERPRET = _native("reinterpret", "The same bits as another type of the same size.", elementwise=True)
STREAM_ALIGNMENT = 16  # Bytes. NumPy promises no more.
STREAMED = _native(
    "tx.streamed",
    "The value itself. Stored as a whole vector at an aligned address, it passes by the caches.",
    lambda args: args[0].ty,
    elementwise=True,
)


def _dot_product(name: str, what: str) -> Op:
    doc = f"`total` plus the products of the {what} in the words `a` and `b`. The sum wraps."
    return _native(name, doc, lambda args: args[0].ty, elementwise=True)


DOT_I16 = _dot_product("tx.dot_i16", "two int16")
DOT_I8 = _dot_product("tx.dot_i8", "four int8")
DOT_U8 = _dot_product("tx.dot_u8", "four uint8")
DOT_U8_I8 = _dot_product("tx.dot_u8_i8", "four uint8 and the four int8")
DOT_U8_I8_SATURATING = _dot_product(
    "tx.dot_u8_i8_saturating", "four uint8 and the four int8, with each pair's sum clamped to int16,"
)
DOT_PRODUCTS = {
    DOT_I16: (DType("int16"), DType("int16")),
    DOT_I8: (DType("int8"), DType("int8")),
    DOT_U8: (DType("uint8"), DType("uint8")),
    DOT_U8_I8: (DType("uint8"), DType("int8")),
    DOT_U8_I8_SATURATING: (DType("uint8"), DType("int8")),
}
"""For each, the dtypes of the fields of its two words."""
WIDENING_MULTIPLY = _native(
    "tx.widening_multiply",
    "The int32 product of two int16.",
    lambda args: type_of_dtype(DType("int32").shaped_like(args[0].dtype)),
    elementwise=True,
)
ADDRESS_OF = _native("address_of", "The address of a buffer's element, which is not loaded.")
ISNULLPTR = _native("isnullptr", "Whether a pointer is null.", _gives(type_of_dtype(BOOL)))
ADD_BYTE_OFFSET = _native("handle_add_byte_offset", "A pointer moved by some bytes.", _gives(HANDLE_TYPE))
CALL_EXTERN = _native("call_extern", "Calls a C function by name.", effect=Effect.OPAQUE)
CALL_PURE_EXTERN = _native("call_pure_extern", "Calls a C function that has no side effect.")
ASSUME = _native("assume", "Promises that a condition holds.", _gives(type_of_dtype(BOOL)), Effect.OPAQUE)
PREFETCH = _native(
    "prefetch",
    "Asks for an address to be cached. It never faults.",
    _gives(type_of_dtype(VOID)),
    Effect.OPAQUE,
)
ATOMICS = ATOMIC_ADD, ATOMIC_CAS = [
    _native(name, doc, lambda args: args[1].ty, Effect.OPAQUE)
    for name, doc in (
        ("atomic_add", "Adds to memory at once, and gives the old value."),
        ("cuda.atomic_cas", "Replaces a value in memory if it is the expected one, and gives the old value."),
    )
]
STORAGE_SYNC = _native(
    "tvm_storage_sync", "Waits for every thread of the block.", _gives(type_of_dtype(INT32)), Effect.OPAQUE
)
THREAD_RETURN = _native(
    "thread_return", "Ends the running thread.", _gives(type_of_dtype(VOID)), Effect.OPAQUE
)
WARP_SHUFFLES = WARP_SHUFFLE, WARP_SHUFFLE_UP, WARP_SHUFFLE_DOWN, WARP_SHUFFLE_XOR = [
    _native(
        f"tvm_warp_shuffle{direction}",
        "The value that another thread of the warp holds.",
        lambda args: args[1].ty,
        Effect.OPAQUE,
    )
    for direction in ("", "_up", "_down", "_xor")
]
THREAD_ALLREDUCE = _native(
    "tvm_thread_allreduce", "Reduces values across threads.", _gives(type_of_dtype(VOID)), Effect.OPAQUE
)
