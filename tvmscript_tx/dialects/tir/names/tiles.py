"""Layouts, and the tile primitives: operations on whole regions, which a device's compiler expands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace

from tvmscript_tx.builder.base import Frame, current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing, layout_syntax
from tvmscript_tx.dialects.tir.arguments import as_attribute, as_attributes, as_buffer, as_region, as_text
from tvmscript_tx.dialects.tir.frames import BodyFrame, add
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.names.buffers import alloc_buffer
from tvmscript_tx.dialects.tir.values import Value, as_expr, is_number, unwrap
from tvmscript_tx.ir import build
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.buffer import Buffer, BufferRegion
from tvmscript_tx.ir.stmt import Stmt, statements
from tvmscript_tx.ir.tir_extras import TilePrimitiveCall

for _name in "TileLayout", "ComposeLayout", "S", "R", "Axis", "wg_local_layout":
    register_name(_name)(getattr(layout_syntax, _name))


@register_name("wg_reg_tile")
def register_tile(elem_per_thread: object, dtype: object = "float32") -> Value:
    """A buffer with a row in the registers of each thread of a warp group."""
    return alloc_buffer(
        (128, elem_per_thread), dtype, scope="local", layout=layout_syntax.wg_local_layout(elem_per_thread)
    )


# A parameter in capitals is a region. One with `?` may be left out; a region is then the first one again.
_UNARY, _SCALED, _BINARY = "DST SRC?", "DST SRC? bias? scale?", "DST src1 src2"
_REDUCTION = "DST SRC axes? accum?"
_PRIMITIVES = {
    "zero": (_UNARY, "Fills a region with zero."),
    "fill": ("DST value", "Fills a region with a value."),
    "memset": ("DST value", "Fills a region with a value."),
    "copy": ("DST SRC", "Copies a region."),
    "copy_async": ("DST SRC", "Starts to copy a region."),
    "permute_layout": ("DST SRC", "Copies a region into another layout."),
    "cast": ("DST SRC", "Converts each element."),
    "reciprocal": (_UNARY, "1 / x of each element."),
    "silu": ("DST SRC", "x * sigmoid(x) of each element."),
    **{
        name: (_SCALED, f"{name}(x * scale + bias) of each element.")
        for name in ("sqrt", "exp", "exp2", "log2")
    },
    **{
        name: (_BINARY, f"`{name}` of two regions, or of a region and a scalar.")
        for name in ("add", "sub", "mul", "fdiv", "maximum", "minimum")
    },
    "fma": ("DST SRC scale bias", "x * scale + bias of each element."),
    "select": ("DST true_value false_value pred", "One of two values for each element, by its indices."),
    **{name: (_REDUCTION, f"The {name} along some axes.") for name in ("sum", "max", "min")},
    "gemm": ("D A B C transpose_A? transpose_B? alpha? beta?", "D = alpha * A @ B + beta * C."),
    "gemm_async": ("C A B sfa? sfb? transA? transB? accum?", "Starts C = A @ B, or C += A @ B."),
    "binary_reduce": (
        "BINARY_OUTPUT REDUCE_OUTPUT binary_input1 binary_input2 binary_op reduce_op reduce_axes?",
        "An operation on two regions, and a reduction of its result.",
    ),
    "unary_reduce": (
        "UNARY_OUTPUT REDUCE_OUTPUT UNARY_INPUT unary_op reduce_op bias? scale? reduce_axes?",
        "An operation on a region, and a reduction of its result.",
    ),
    "binary_chain": (
        "OUTPUT DATA operand0 operand1 op0 op1 reverse1?",
        "Two operations, one after the other.",
    ),
    "reduce_negate": ("OUTPUT INPUT reduce_op reduce_axes? accum?", "The negative of a reduction."),
}
_SCOPES = {name: name for name in ("thread", "warp", "warpgroup", "cta", "cluster")} | {"wg": "warpgroup"}


def _operand(value: object) -> object:
    if isinstance(unwrap(value), Buffer | BufferRegion):
        return as_region(value, "a tile primitive")
    if callable(value):
        from tvmscript_tx.dialects.tir.names.objects import index_predicate

        return index_predicate(value)
    return as_expr(value) if is_number(value) and not isinstance(value, int) else as_attribute(value)


def _operands(
    name: str, params: list[str], args: tuple[object, ...], keywords: dict[str, object]
) -> tuple[object, ...]:
    """The arguments by position. Those given by name are taken out of `keywords`."""
    if len(args) > len(params):
        raise Mistake(
            "wrong-arguments", f"`{name}` takes at most {len(params)} arguments by position, not {len(args)}"
        )
    operands: list[object] = []
    for index, param in enumerate(params):
        key = param.rstrip("?").lower()
        spelt = next((each for each in keywords if each.lower() == key), key)
        value = args[index] if index < len(args) else keywords.pop(spelt, None)
        if value is None and param[-1] != "?":
            raise Mistake("wrong-arguments", f"`{name}` needs the argument `{key}`")
        if param.isupper():
            operands.append(operands[0] if value is None else as_region(value, f"`{key}` of `{name}`"))
        else:
            operands.append(_operand(value))
    while operands[-1] is None:
        operands.pop()
    return tuple(operands)


def _check_copy(regions: tuple[object, ...]) -> None:
    boxes = [region.region for region in regions if isinstance(region, BufferRegion)]
    sizes = [build.constant(build.product(map(indexing.extent_of, box))) for box in boxes]
    if None not in sizes and sizes[0] != sizes[1]:
        raise Mistake("shape-mismatch", f"this copies {sizes[1]} elements to a region of {sizes[0]}")


def _call(
    name: str, operands: tuple[object, ...], scope: str, keywords: dict[str, object]
) -> TilePrimitiveCall:
    workspace, dispatch = keywords.pop("workspace", None) or {}, keywords.pop("dispatch", None)
    if not isinstance(workspace, Mapping):
        raise Mistake("type-mismatch", "`workspace` is a dict of buffers")
    return TilePrimitiveCall(
        name,
        operands,
        scope,
        FrozenMap({key: as_buffer(each, "`workspace`") for key, each in workspace.items()}),
        FrozenMap(as_attributes(keywords, "the configuration")),
        None if dispatch is None else as_text(dispatch, "`dispatch`"),
        span=current_span(),
    )


def _primitive(name: str, scope: str) -> Callable[..., None]:
    params, doc = _PRIMITIVES[name]

    def primitive(*args: object, **keywords: object) -> None:
        operands = _operands(name, params.split(), args, keywords)
        if name == "copy":
            _check_copy(operands)
        add(_call(name, operands, scope, keywords))

    return set_title(primitive, name, doc)


@register_name("compose_op")
def compose_op(**keywords: object) -> Frame:
    """The tile primitives of the frame, fused into one."""
    empty = _call("compose_op", (), "thread", keywords)

    def build_call(body: Stmt) -> Stmt:
        for stmt in statements(body):
            if not isinstance(stmt, TilePrimitiveCall):
                raise Mistake(
                    "misplaced", "`compose_op` can hold only tile primitives", "move this out", stmt.span
                )
        return empty.replace(args=statements(body))

    return BodyFrame(build_call)


_BY_SCOPE = {
    alias: register_name(alias)(SimpleNamespace(**{name: _primitive(name, scope) for name in _PRIMITIVES}))
    for alias, scope in _SCOPES.items()
}
register_name("tile")(SimpleNamespace(**vars(_BY_SCOPE["thread"]), **_BY_SCOPE, compose_op=compose_op))
