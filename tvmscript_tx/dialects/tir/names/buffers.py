"""Declaring, allocating and matching buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tvmscript_tx import registry
from tvmscript_tx.builder.base import IRBuilder, current_span
from tvmscript_tx.builder.failures import restate_in_header
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import declarations, indexing
from tvmscript_tx.dialects.tir.annotations import as_type
from tvmscript_tx.dialects.tir.arguments import (
    as_attributes,
    as_buffer,
    as_items,
    as_region,
    as_test,
    as_text,
)
from tvmscript_tx.dialects.tir.block_frames import BlockFrame
from tvmscript_tx.dialects.tir.buffer_values import BufferValue
from tvmscript_tx.dialects.tir.declarations import as_pointer, buffer_type
from tvmscript_tx.dialects.tir.frames import BodyFrame, Definition, add, check_directly_in
from tvmscript_tx.dialects.tir.function_frame import PrimFuncFrame, enclosing_function
from tvmscript_tx.dialects.tir.generations import ACTIVE
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.values import Cell, Value, as_dtype, operand, unwrap
from tvmscript_tx.ir import build, promotion
from tvmscript_tx.ir import stmt as s
from tvmscript_tx.ir.attrs import Attrs, FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferData, BufferLoad, BufferType
from tvmscript_tx.ir.expr import FloatImm, IntImm, Var

_C = TypeVar("_C")


def _makes_buffer(constructor: _C) -> _C:
    return registry.register_result_members(registry.register_binding_decl(constructor), BufferValue)


def _annotations(entries: object) -> Attrs:
    return FrozenMap(as_attributes(entries, "`annotations`"))


@register_name("Buffer", "Tensor", "buffer", "buffer_decl")
@_makes_buffer
@registry.args_policy({"shape": "expr_str"}, as_type=True)
def buffer(
    shape: object,
    dtype: object = "float32",
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    **options: object,
) -> BufferValue:
    """An array: as an annotation, a parameter's type; in a body, with `data`, a view of that memory."""
    builder = IRBuilder.active()
    function = builder.find(PrimFuncFrame) if builder else None
    if data is not None and function is not None and function.declaring:
        raise Mistake(
            "bad-annotation", "a parameter has data of its own", "make the view with `T.decl_buffer`"
        )
    if data is not None and builder is not None:
        return decl_buffer(shape, dtype, data, strides, elem_offset, **options)
    try:
        ty = buffer_type(shape, dtype, strides, elem_offset, options, is_matched=True)
    except Mistake as mistake:
        raise restate_in_header(mistake) from None
    made = Buffer(as_text(options.get("buffer_name", ""), "a name"), ty)
    if function is not None:
        function.described.add(made)
    return BufferValue(made)


@register_name("decl_buffer")
@_makes_buffer
def decl_buffer(
    shape: object,
    dtype: object = "float32",
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    **options: object,
) -> BufferValue:
    """A view of the memory at the pointer `data`; without one, new memory."""
    ty = buffer_type(shape, dtype, strides, elem_offset, options)
    return BufferValue(
        declarations.allocate(ty) if data is None else declarations.declare(ty, as_pointer(data, "`data`"))
    )


@register_name("sblock_alloc_buffer")
@_makes_buffer
def block_alloc_buffer(
    shape: object,
    dtype: object = "float32",
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    **options: object,
) -> BufferValue:
    """New memory that belongs to the nearest block, or to the function."""
    made = Buffer("", buffer_type(shape, dtype, strides, elem_offset, options), span=current_span())
    block = IRBuilder.current().find(BlockFrame)
    (block.alloc_buffers if block else enclosing_function("T.alloc_buffer").root_buffers).append(made)
    return _with_data_named(made, data)


def _with_data_named(made: Buffer, data: object) -> BufferValue:
    """For a buffer that has memory of its own, `data` is a variable that then stands for it."""
    if data is not None:
        pointer = as_pointer(data, "`data`")
        if not isinstance(pointer, Var):
            raise Mistake(
                "wrong-arguments", "this buffer has data of its own", "make a view with `T.decl_buffer`"
            )
        enclosing_function("data=").pointers[pointer] = made
    return BufferValue(made)


@register_name("alloc_buffer")
@_makes_buffer
def alloc_buffer(
    shape: object,
    dtype: object = "float32",
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    *,
    annotations: object = None,
    **options: object,
) -> BufferValue:
    """New memory, from this statement on. In the classic generation it is `T.sblock_alloc_buffer`."""
    if ACTIVE.get().allocates_at_block and annotations is None:
        return block_alloc_buffer(shape, dtype, data, strides, elem_offset, **options)
    ty = buffer_type(shape, dtype, strides, elem_offset, options)
    return _with_data_named(declarations.allocate(ty, _annotations(annotations)), data)


def _allocator(scope: str) -> Callable[..., BufferValue]:
    def allocate_in_scope(
        shape: object,
        dtype: object = "float32",
        *,
        strides: object = None,
        elem_offset: object = None,
        annotations: object = None,
        **options: object,
    ) -> BufferValue:
        ty = buffer_type(shape, dtype, strides, elem_offset, {"scope": scope, **options})
        return BufferValue(declarations.allocate(ty, _annotations(annotations)))

    set_title(
        allocate_in_scope, f"alloc_{scope}", f"New memory in the {scope} scope, from this statement on."
    )
    return registry.register_result_members(
        registry.register_mutable_var_decl(allocate_in_scope), BufferValue
    )


register_name("alloc_local")(_allocator("local"))
register_name("alloc_shared", "smem")(_allocator("shared"))
register_name("tmem")(_allocator("tmem"))


def _tensor_type(ty_args: object) -> BufferType:
    types = [as_type(each) for each in as_items(ty_args)]
    if len(types) != 1 or not isinstance(ty := types[0], BufferType):
        raise Mistake(
            "wrong-arguments", "`ty_args` is one tensor type", 'write `ty_args=[T.Tensor(shape, "float32")]`'
        )
    return ty


@register_name("alloc_tensor")
@_makes_buffer
def alloc_tensor(*, ty_args: object, annotations: object = None, attrs: object = None) -> BufferValue:
    """New memory of the tensor type in `ty_args`, from this statement on."""
    return BufferValue(declarations.allocate(_tensor_type(ty_args), _annotations(annotations or attrs)))


@register_name("decl_tensor")
@_makes_buffer
def decl_tensor(data: object, *, ty_args: object) -> BufferValue:
    """A view, of the tensor type in `ty_args`, of the memory at the pointer `data`."""
    return BufferValue(declarations.declare(_tensor_type(ty_args), as_pointer(data, "the data")))


@register_name("tensor_data_ptr", "buffer_data")
def data_pointer(tensor: object) -> Value:
    """`tensor.data`."""
    return Value(BufferData(as_buffer(tensor, "`T.tensor_data_ptr`")))


@register_name("match_buffer")
@_makes_buffer
@registry.args_policy({"shape": "expr_str"})
def match_buffer(
    param: object,
    shape: object = None,
    dtype: object = None,
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    **options: object,
) -> BufferValue:
    """The buffer that a handle parameter stands for; or, in a block, a view of a region of another buffer."""
    handle = unwrap(param)
    if type(handle) is Var:
        function = _owner_of(handle)
        if shape is None:
            raise Mistake("wrong-arguments", f"`T.match_buffer` needs the shape of `{handle.name}`")
        ty = buffer_type(shape, dtype, strides, elem_offset, options, is_matched=True)
        made = function.matched[handle] = function.pointers[handle] = Buffer("", ty, span=current_span())
        return _with_data_named(made, data)
    source = as_region(param, "`T.match_buffer`")
    shape = [indexing.extent_of(axis) for axis in source.region] if shape is None else shape
    dtype = source.buffer.dtype if dtype is None else dtype
    options["scope"] = options.get("scope") or source.buffer.ty.scope
    ty = buffer_type(shape, dtype, strides, elem_offset, options, is_matched=True)
    block = IRBuilder.current().find(BlockFrame)
    if block is None:
        raise Mistake(
            "misplaced", "a region can be matched only in a block", "outside one, write `A.sub[...]`"
        )
    made = Buffer("", ty, span=current_span())
    block.match(made, source)
    return _with_data_named(made, data)


def _owner_of(handle: Var) -> PrimFuncFrame:
    function = enclosing_function("T.match_buffer")
    if handle not in function.params or handle.dtype.kind != "handle":
        advice = "for another pointer, write `T.decl_buffer(shape, dtype, data=pointer)`"
        raise Mistake("type-mismatch", f"`{handle.name}` is not a `T.handle` parameter", advice)
    check_directly_in(function, "T.match_buffer", "its function")
    if handle in function.matched:
        raise Mistake("duplicate", f"`{handle.name}` is already matched to `{function.matched[handle].name}`")
    return function


@register_name("preflattened_buffer")
def preflattened_buffer(buffer: object, shape: object, dtype: object = None, **options: object) -> None:
    """States the shape that a flat parameter once had. Indices are unchanged by it, so it is only checked."""
    as_buffer(buffer, "`T.preflattened_buffer`")
    options.pop("data", None)
    buffer_type(shape, dtype, options.pop("strides", None), options.pop("elem_offset", None), options)


@register_name("allocate")
@registry.register_binding_decl
def allocate(
    extents: object,
    dtype: object,
    scope: object = "global",
    condition: object = None,
    annotations: object = None,
) -> Definition:
    """A pointer to new memory. `condition` says where it is needed; it is allocated regardless."""
    if condition is not None:
        as_test(condition, "`condition`")
    ty = buffer_type(extents, dtype, None, None, {"scope": scope})
    return Definition(BufferData(declarations.allocate(ty, _annotations(annotations))))


@register_name("allocate_const")
@registry.register_binding_decl
def allocate_const(data: object, dtype: object, extents: object, annotations: object = None) -> Definition:
    """A pointer to read-only memory that holds the numbers in `data`."""
    from tvmscript_tx.ir.elements import pack

    made = Buffer("", buffer_type(extents, dtype, None, None, {}), span=current_span())
    converted = [promotion.convert(operand(each), made.dtype.element) for each in _flatten(data)]
    numbers = [each.value for each in converted if isinstance(each, IntImm | FloatImm)]
    if len(numbers) != len(converted):
        raise Mistake("not-constant", "the data of a constant must be numbers")
    if len(numbers) != build.constant(build.product(made.shape)):
        raise Mistake("wrong-count", f"the extents of this constant do not hold its {len(numbers)} numbers")
    add(s.AllocConst(made, pack(numbers, made.dtype), _annotations(annotations), span=made.span))
    return Definition(BufferData(made))


def _flatten(data: object) -> list[object]:
    if callable(as_list := getattr(data, "tolist", None)):
        data = as_list()
    return [each for item in data for each in _flatten(item)] if isinstance(data, tuple | list) else [data]


@register_name("realize")
def realize(region: object, storage_scope: object = "", condition: object = True) -> BodyFrame:
    """Gives memory, for the whole of it, to a buffer that `T.Buffer` only described."""
    realized = as_region(region, "`T.realize`").buffer
    scope = as_text(storage_scope, "a scope") or realized.ty.scope
    as_test(condition, "`condition`")
    if not enclosing_function("T.realize").claim(realized, scope):
        return BodyFrame()
    return BodyFrame(lambda body: s.sequence(s.AllocBuffer(realized), body))


def _scalar_allocator(default_scope: str) -> Callable[..., Cell]:
    def allocate_scalar(
        dtype: object = "float32", init: object = None, *, name: str = "", annotations: object = None
    ) -> Cell:
        cell = declarations.mutable_scalar(as_dtype(dtype), name, default_scope, _annotations(annotations))
        if init is not None:
            add(indexing.store(cell.node, operand(init)))
        return cell

    set_title(allocate_scalar, f"{default_scope}_scalar", f"A mutable scalar in the {default_scope} scope.")
    return registry.register_mutable_var_decl(allocate_scalar)


register_name("local_scalar")(_scalar_allocator("local"))
register_name("shared_scalar")(_scalar_allocator("shared"))


@register_name("alloc_scalar")
@registry.register_mutable_var_decl
def alloc_scalar(dtype: object = "float32", scope: object = "global", *, annotations: object = None) -> Cell:
    """A mutable scalar in any scope."""
    return declarations.mutable_scalar(
        as_dtype(dtype), "", as_text(scope, "a scope"), _annotations(annotations)
    )


@register_name("decl_scalar")
@registry.register_mutable_var_decl
def decl_scalar(
    dtype: object,
    data: object,
    scope: object = "global",
    elem_offset: object = None,
    byte_offset: object = None,
) -> Cell:
    """A mutable scalar in the memory at the pointer `data`."""
    ty = buffer_type((), dtype, None, elem_offset, {"scope": scope, "byte_offset": byte_offset})
    return Cell(BufferLoad(declarations.declare(ty, as_pointer(data, "`data`")), ()))
