"""Types, and the declaration, reading and writing of buffers."""

from __future__ import annotations

from tvmscript_tx.ir import build, types
from tvmscript_tx.ir.attrs import Attrs
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferRegion, BufferType
from tvmscript_tx.ir.dtype import INT32, VOID
from tvmscript_tx.ir.expr import Range, Var
from tvmscript_tx.ir.stmt import AllocBuffer, AllocConst, BufferStore, DeclBuffer, MatchBuffer
from tvmscript_tx.ir.traversal import Steps
from tvmscript_tx.printer.code import Code, call, list_of, number, quote, subscript, tuple_of
from tvmscript_tx.printer.expressions import bare_literal
from tvmscript_tx.printer.spellings import CLASSIC, CURRENT, TIRX
from tvmscript_tx.printer.writer import Printer, expression, statement

_LACKING = {
    **dict.fromkeys(["strides", "elem_offset", "offset_factor"], (TIRX,)),
    **dict.fromkeys(["layout", "allocated_addr"], (CLASSIC,)),
    "axis_separators": (CURRENT, TIRX),
}


@expression(types.PrimType)
def _scalar_type(printer: Printer, node: types.PrimType) -> Code:
    return Code(f"T.{node.dtype}")


@expression(types.PointerType)
def _pointer_type(printer: Printer, node: types.PointerType) -> Code:
    element = node.element_type
    scope = [] if node.storage_scope == "global" else [quote(node.storage_scope)]
    if isinstance(element, types.TensorMapType):
        return call("T.handle", quote("tensormap")) if printer.spelling is CLASSIC else call("T.TensorMap")
    if not isinstance(element, types.PrimType):
        return call("T.Ptr", printer.code(element), *scope)
    if element.dtype is VOID and not scope:
        return Code("T.handle")
    return call("T.handle", quote(element.dtype), *scope)


@expression(types.TupleType)
def _tuple_type(printer: Printer, node: types.TupleType) -> Code:
    return call("T.Tuple", *printer.codes(node.fields))


@expression(BufferType)
def _buffer_type(printer: Printer, node: BufferType) -> Code:
    return declaration(printer, printer.spelling.buffer, node, matched=True)


def declaration(
    printer: Printer,
    callee: str,
    ty: BufferType,
    *leading: str,
    matched: bool = False,
    scope: str = "global",
    data: str | None = None,
    annotations: str | None = None,
) -> Code:
    """A call that declares a buffer of type `ty`. `scope` is the one that `callee` implies.

    A buffer that is `matched` to an argument or a region takes any offset once it has an `offset_factor`.
    """
    shape = tuple_of(printer.codes(ty.shape))
    keywords = {
        "data": data,
        "strides": tuple_of(printer.codes(ty.strides)) if ty.strides else None,
        "elem_offset": None,
        "scope": None if ty.scope == scope else quote(ty.scope),
        "layout": printer.code(ty.layout) if ty.layout else None,
        **{key: printer.value(hint) for key, hint in ty.hints.items()},
    }
    if matched and takes_any_offset(printer, ty):
        keywords.setdefault("offset_factor", "1")
    elif ty.elem_offset is not None:
        keywords["elem_offset"] = printer.code(ty.elem_offset)
    elif matched and "offset_factor" in keywords:
        keywords["elem_offset"] = "0"
    if printer.spelling is TIRX and ty.strides and not _has_row_major_strides(ty):
        keywords["layout"] = f"T.TileLayout(T.S[{shape} : {keywords.pop('strides')}])"
    for key, code in keywords.items():
        if code is not None:
            printer.refuse_in(f"this buffer's `{key}`", *_LACKING.get(key, ()))
    return call(callee, *leading, shape, quote(ty.dtype), **keywords, annotations=annotations)


def takes_any_offset(printer: Printer, ty: BufferType) -> bool:
    """Whether the offset is a variable that nothing else mentions, as `offset_factor` would make it."""
    offset = ty.elem_offset
    return (
        type(offset) is Var
        and printer.uses[offset] == 1
        and offset.dtype is (ty.shape[0].dtype if ty.shape else INT32)
    )


def _has_row_major_strides(ty: BufferType) -> bool:
    from tvmscript_tx.analysis.arithmetic import SIZE_FACTS

    compact = build.strides_of(Buffer("", ty.replace(strides=())))
    return all(map(SIZE_FACTS.equal, compact, build.strides_of(Buffer("", ty))))


def annotations_of(printer: Printer, annotations: Attrs) -> Code | None:
    return printer.attributes(annotations) if annotations else None


def write_definition(printer: Printer, buffer: Buffer, code: str) -> None:
    printer.line(f"{printer.names.define(buffer)} = {code}")


@expression(BufferData)
def _data(printer: Printer, node: BufferData) -> Code:
    name = printer.name(node.buffer)
    if node.buffer in printer.pointers:
        return Code(name)
    return call("T.tensor_data_ptr", name) if printer.spelling is TIRX else Code(f"{name}.data")


@expression(BufferLoad)
def _load(printer: Printer, node: BufferLoad) -> Steps[Code]:
    name = printer.name(node.buffer)
    indices = yield printer.codes_steps(node.indices)
    if node.predicate is not None:
        printer.refuse_in("a predicate on a load or a store", TIRX)
        return call(f"{name}.vload", list_of(indices), predicate=printer.code(node.predicate))
    return Code(name) if node.buffer in printer.scalars else subscript(name, indices)


@expression(BufferRegion)
def _region(printer: Printer, node: BufferRegion) -> Code:
    return subscript(printer.name(node.buffer), [_slice(printer, each) for each in node.region])


def _slice(printer: Printer, axis: Range) -> str:
    start = printer.code(axis.start)
    return start if axis.stop is None else f"{start}:{printer.code(axis.stop)}"


@statement(BufferStore)
def _store(printer: Printer, node: BufferStore) -> None:
    if node.predicate is not None:
        printer.refuse_in("a predicate on a load or a store", TIRX)
        indices, value = list_of(printer.codes(node.indices)), printer.code(node.value)
        method = f"{printer.name(node.buffer)}.vstore"
        printer.line(call(method, indices, value, predicate=printer.code(node.predicate)))
    else:
        target = printer.code(BufferLoad(node.buffer, node.indices))
        printer.line(f"{target} = {stored_value(printer, node)}")


def stored_value(printer: Printer, node: BufferStore) -> Code:
    converted_back = node.value.dtype is node.buffer.dtype
    return (converted_back and bare_literal(node.value)) or printer.code(node.value)


@statement(AllocBuffer)
def _allocation(printer: Printer, node: AllocBuffer) -> None:
    buffer, ty = node.buffer, node.buffer.ty
    annotations = annotations_of(printer, node.annotations)
    if buffer in printer.pointers:
        shape = list_of(printer.codes(ty.shape))
        code = call("T.allocate", shape, quote(ty.dtype), quote(ty.scope), annotations=annotations)
    elif buffer in printer.scalars:
        code = call("T.local_scalar", quote(ty.dtype))
    elif printer.spelling is CLASSIC:
        if annotations:
            printer.refuse_in("annotations on a buffer's allocation", CLASSIC)
        code = declaration(
            printer, "T.alloc_buffer" if annotations else "T.decl_buffer", ty, annotations=annotations
        )
    elif ty.scope in ("local", "shared"):
        code = declaration(printer, f"T.alloc_{ty.scope}", ty, scope=ty.scope, annotations=annotations)
    elif printer.spelling is TIRX:
        code = call("T.alloc_tensor", ty_args=_tensor_argument(printer, ty), annotations=annotations)
    else:
        code = declaration(printer, "T.alloc_buffer", ty, annotations=annotations)
    write_definition(printer, buffer, code)


def _tensor_argument(printer: Printer, ty: BufferType) -> Code:
    return list_of([declaration(printer, "T.Tensor", ty)])


@statement(AllocConst)
def _constants(printer: Printer, node: AllocConst) -> None:
    from tvmscript_tx.ir.elements import unpack

    printer.refuse_in("a table of constants", CURRENT, TIRX)
    ty = node.buffer.ty
    elements = [number(each) for each in unpack(node.data, ty.dtype)]
    shape, annotations = list_of(printer.codes(ty.shape)), annotations_of(printer, node.annotations)
    code = call("T.allocate_const", list_of(elements), quote(ty.dtype), shape, annotations=annotations)
    if node.buffer not in printer.pointers:
        printer.refuse("a table of constants that is read other than through its pointer")
    write_definition(printer, node.buffer, code)


@statement(DeclBuffer)
def _view(printer: Printer, node: DeclBuffer) -> None:
    data, ty = printer.code(node.data), node.buffer.ty
    if printer.spelling is TIRX:
        code = call("T.decl_tensor", data, ty_args=_tensor_argument(printer, ty))
    else:
        code = declaration(printer, "T.decl_buffer", ty, data=data)
    write_definition(printer, node.buffer, code)


@statement(MatchBuffer)
def _match(printer: Printer, node: MatchBuffer) -> None:
    code = declaration(printer, "T.match_buffer", node.buffer.ty, printer.code(node.source), matched=True)
    write_definition(printer, node.buffer, code)
