"""Pointers, bits, and calls of C functions."""

from __future__ import annotations

from tvmscript_tx.builder.base import current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_argument, as_attributes, as_items, as_region, as_text
from tvmscript_tx.dialects.tir.buffer_values import address_of
from tvmscript_tx.dialects.tir.names import register_name
from tvmscript_tx.dialects.tir.signatures import dtype_named_by, intrinsic, offer, stated_type
from tvmscript_tx.dialects.tir.values import Value, as_expr, unwrap
from tvmscript_tx.ir import build
from tvmscript_tx.ir import intrinsics as native
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr, GlobalVar, Var
from tvmscript_tx.ir.operators import Intrinsic, Op, operator_named, runs_on_cpu
from tvmscript_tx.ir.promotion import an
from tvmscript_tx.ir.types import HANDLE_TYPE, PointerType, TensorMapType

offer("call_extern(func_name:str, *args:any) -> ?", native.CALL_EXTERN)
offer("call_pure_extern(func_name:str, *args:any) -> ?", native.CALL_PURE_EXTERN)
offer("isnullptr(x:pointer) -> bool", native.ISNULLPTR)
offer("handle_add_byte_offset(handle:pointer, offset:int) -> handle", native.ADD_BYTE_OFFSET)
offer("assume(cond:bool) -> bool", native.ASSUME)
offer("prefetch(address:pointer, rw:int = ..., locality:int = ..., cache:int = ...) -> void", native.PREFETCH)


@register_name("address_of")
def address(obj: object, *, dtype: object = None, ty: object = None) -> Value:
    """The address of an element, or of the first one of a buffer or a region."""
    node = unwrap(obj)
    if isinstance(node, BufferLoad):
        return address_of(node)
    if (
        type(node) is Var
        and isinstance(node.ty, PointerType)
        and isinstance(node.ty.element_type, TensorMapType)
    ):
        return Value(Call(native.ADDRESS_OF, (node,), ty=HANDLE_TYPE, span=current_span()))
    region = as_region(obj, "`T.address_of`")
    return address_of(indexing.load(region.buffer, [axis.start for axis in region.region]))


@register_name("reinterpret")
def reinterpret(*args: object, **keywords: object) -> Value:
    """`T.reinterpret(dtype, value)` or `T.reinterpret(value, ty=dtype)`: the same bits as another type."""
    ty, rest = stated_type("reinterpret", args, keywords)
    if len(rest) != 1 or keywords:
        raise Mistake("wrong-arguments", "`T.reinterpret` takes a dtype and one value")
    value = as_expr(rest[0])
    call = Call(native.REINTERPRET, (value,), ty=ty, span=current_span())
    source, target = value.dtype, call.dtype
    if source.bits * source.lanes != target.bits * target.lanes and "float4" not in source + target:
        raise Mistake(
            "type-mismatch",
            f"{an(source)} cannot be read as {an(target)}: their sizes differ",
            "convert with `T.Cast`",
        )
    return Value(call)


def _move_pointer(pointer: Expr, distance: Expr) -> Expr:
    return build.call(
        native.ADD_BYTE_OFFSET, BufferData(pointer) if isinstance(pointer, Buffer) else pointer, distance
    )


def _lower_access_pointer(call: Call) -> Expr:
    element, data, offset = dtype_named_by(call.args[0]), call.args[1], build.cast(call.args[2], INT64)
    return _move_pointer(data, build.floordiv(build.mul(offset, element.bits * element.lanes), 8))


intrinsic(
    "type_annotation() -> ?",
    "Stands for a dtype among a call's arguments.",
    pure=True,
    lower=lambda call: build.const(0, call.dtype),
)
intrinsic(
    "undef() -> int32",
    "A value that nothing may depend on.",
    pure=True,
    lower=lambda call: build.const(0, call.dtype),
)
intrinsic(
    "tvm_access_ptr(ptype:any, data:pointer, offset:int, extent:int, rw_mask:int) -> $ptype*",
    "A pointer `offset` elements past `data`, through which `extent` of them are read (1) or written (2).",
    pure=True,
    lower=_lower_access_pointer,
)
intrinsic(
    "ptr_byte_offset(data:pointer, byte_offset:int, dtype:any) -> $dtype*",
    "A pointer to `dtype`, some bytes past `data`.",
    pure=True,
    lower=lambda call: _move_pointer(call.args[0], call.args[1]),
)


def _intrinsic_named(name: str) -> Op:
    """An intrinsic by its full name. One of `T`'s may have classic's prefix, or none."""
    op = operator_named(name)
    if op is not None and isinstance(op.definition, Intrinsic):
        return op
    return Op.get("tirx." + name.removeprefix("tirx.").removeprefix("tir."))


@register_name("call_intrin")
def call_intrin(*args: object, attrs: object = None, **keywords: object) -> Value:
    """`T.call_intrin(dtype, name, *args)`: a call of an operator by its full name, such as "tirx.exp"."""
    ty, rest = stated_type("call_intrin", args, keywords)
    if not rest or keywords:
        raise Mistake(
            "wrong-arguments", "`T.call_intrin` takes a dtype, an operator's name, and its arguments"
        )
    callee = rest[0] if isinstance(rest[0], Op) else as_argument(rest[0])
    if not isinstance(callee, Op | GlobalVar):
        callee = _intrinsic_named(as_text(callee, "an operator's name"))
    call = Call(
        callee,
        tuple(map(as_argument, rest[1:])),
        FrozenMap(as_attributes(attrs, "`attrs`")),
        ty=ty,
        span=current_span(),
    )
    if isinstance(callee, Op) and isinstance(entry := callee.definition, Intrinsic) and entry.infer:
        inferred = call.replace(ty=entry.infer(call.args))
        if runs_on_cpu(entry) and inferred.dtype is not call.dtype:
            raise Mistake("type-mismatch", f"`{callee.name}` gives {inferred.dtype} here, not {call.dtype}")
    return Value(call)


@register_name("Call")
def call_node(
    op: object, args: object = (), attrs: object = None, *, ret_ty: object = "void", ty: object = None
) -> Value:
    """The node of a call of an operator, by its full name, or of a function of the module."""
    if isinstance(attrs, tuple | list):  # Classic's order: the dtype, the operator, the arguments.
        return call_intrin(op, args, *attrs)
    return call_intrin(op, *as_items(args), attrs=attrs, ty=ty or ret_ty)
