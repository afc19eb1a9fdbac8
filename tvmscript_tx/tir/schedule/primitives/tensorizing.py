"""The step that replaces a tile's computation by a tensor intrinsic."""

from __future__ import annotations

from functools import reduce

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import Facts, is_index
from tvmscript_tx.ir import build
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.index_map import substitute_indices
from tvmscript_tx.ir.intrinsics import CALL_EXTERN
from tvmscript_tx.ir.traversal import with_fresh_definitions
from tvmscript_tx.tir.schedule.cursor import BlockCursor, Edit, LoopCursor
from tvmscript_tx.tir.schedule.errors import ScheduleError
from tvmscript_tx.tir.schedule.instruction import instruction
from tvmscript_tx.tir.schedule.intrinsic import Operand, TensorIntrin, match_description
from tvmscript_tx.tir.schedule.inverses import axis_loops
from tvmscript_tx.tir.schedule.primitives.blockizing import blockize_loop


@instruction("Tensorize", "block_or_loop")
def tensorize(
    block_or_loop: BlockCursor | LoopCursor, tensor_intrin: str, preserve_unit_iters: bool = True
) -> Edit:
    """Put an intrinsic's implementation in the place of a loop, or a block's body, that it describes."""
    if not isinstance(tensor_intrin, str):
        raise TypeError(f"`tensor_intrin` is the name of a registered intrinsic, not {tensor_intrin!r}")
    intrinsic = TensorIntrin.get(tensor_intrin)
    assert intrinsic is not None
    if isinstance(block_or_loop, LoopCursor):
        block = blockize_loop(block_or_loop, preserve_unit_iters)
    else:
        block = block_or_loop.stmt
    facts = reduce(Facts.with_loop, axis_loops(block), block_or_loop.facts)
    operands = match_description(block, intrinsic.desc, facts)
    is_wide = any(size.dtype == INT64 for each in operands for size in each.buffer.shape)
    views, root = _instantiate(intrinsic.impl, INT64 if is_wide else None)
    matches = [
        _match_view(view, param, operand, block, facts)
        for view, param, operand in zip(views, intrinsic.desc.params, operands, strict=True)
    ]
    new = block.replace(body=root, match_buffers=(*block.match_buffers, *matches))
    if isinstance(root, ir.Block) and not (root.axes or root.init or root.predicate is not None):
        new = new.replace(
            body=root.body,
            alloc_buffers=(*new.alloc_buffers, *root.alloc_buffers),
            match_buffers=(*new.match_buffers, *root.match_buffers),
            annotations={**root.annotations, **block.annotations},
        )
    return Edit(block_or_loop.replace(new))


def _instantiate(implementation: ir.PrimFunc, dtype: ir.DType | None) -> tuple[list[ir.Buffer], ir.Stmt]:
    """A copy of its parameters and its body. Their sizes, strides and offsets get `dtype`, if given."""
    params = [each for each in implementation.params if isinstance(each, ir.Buffer)]
    sizes: dict[ir.Var, ir.Expr] = {
        var: build.variable(var.name, dtype or var.dtype) for each in params for var in ir.free_vars(each.ty)
    }

    def resize(size: ir.Expr) -> ir.Expr:
        return build.cast(substitute_indices(size, sizes), dtype or size.dtype)

    views = {}
    for param in params:
        ty = param.ty
        shape, strides = (tuple(map(resize, each)) for each in (ty.shape, ty.strides))
        offset = None if ty.elem_offset is None else resize(ty.elem_offset)
        views[param] = param.replace(ty=ty.replace(shape=shape, strides=strides, elem_offset=offset))
    changes: dict[ir.Expr, ir.Expr] = {var: build.cast(new, var.dtype) for var, new in sizes.items()}
    for call in ir.find(implementation.body, ir.Call) if dtype else ():
        if call.op is not CALL_EXTERN:  # A C function takes the integers that it was written for.
            offsets = (
                each for each in call.args if not isinstance(each, ir.Var) and _is_made_of(each, sizes)
            )
            changes |= {each: resize(each) for each in offsets if call.dtype.kind in ("void", "handle")}
    body = with_fresh_definitions(implementation.body, {**changes, **views})
    return list(views.values()), ir.rewrite(body, {ir.Block: lambda each: each.replace(identity=None)})


def _is_made_of(value: ir.Expr, sizes: dict[ir.Var, ir.Expr]) -> bool:
    used = ir.free_vars(value)
    return is_index(value) and bool(used) and all(each in sizes for each in used)


def _match_view(
    view: ir.Buffer, param: ir.Var, operand: Operand, block: ir.Block, facts: Facts
) -> ir.MatchBuffer:
    assert isinstance(param, ir.Buffer)
    buffer, leading = operand.buffer, len(operand.origin) - len(param.shape)
    shapes = [[build.constant(size) for size in each.shape] for each in (view, param)]
    if view.dtype != param.dtype or shapes[0] != shapes[1] or None in shapes[0]:
        raise ScheduleError(
            f"`{view.name}` must have the dtype and the constant shape that the description gives it",
            view,
        )
    for wanted, stride, size in zip(
        view.strides, build.strides_of(buffer)[leading:], view.shape, strict=False
    ):
        if not isinstance(wanted, ir.Var) and build.constant(size) != 1 and not facts.equal(wanted, stride):
            raise ScheduleError(
                f"the implementation needs a stride of {wanted!r} where `{buffer.name}` has {stride!r}", block
            )
    ranges, extents = [], [1] * leading + [each or 0 for each in shapes[0]]
    for origin, size, extent in zip(operand.origin, buffer.shape, extents, strict=True):
        dtype = max((each.dtype for each in (size, *origin.variables)), key=lambda each: each.bits)
        ranges.append(
            ir.Range(origin.to_expr(dtype), None if extent == 1 else (origin + extent).to_expr(dtype))
        )
    return ir.MatchBuffer(ir.BufferRegion(buffer, tuple(ranges)), view, span=block.span)
