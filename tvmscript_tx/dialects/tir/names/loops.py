"""The iterables of a `for`."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_attributes, as_int, as_text
from tvmscript_tx.dialects.tir.frames import ForFrame, Loop
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.values import as_dtype, operand
from tvmscript_tx.ir import build, promotion
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.stmt import ForKind

_BOUND = "the bound of a loop"

MAX_GRID_AXES = 256


def _loop(start: object, stop: object, step: object = None, dtype: object = None) -> Loop:
    """The bounds in the dtype of the loop's variable: `dtype`, or else the one that they have in common."""
    given = [operand(each) for each in (start, stop, step) if each is not None] or [operand(start)]
    if stop is None and step is not None:
        given.insert(0, 0)
    dtypes = [indexing.scalar_integer(each, _BOUND).dtype for each in given]
    common = dtypes[0] if dtype is None else as_dtype(dtype)
    if not common.is_integer or common.is_vector:
        raise Mistake("type-mismatch", f"a loop's variable must be an integer, not {common}")
    for each in dtypes[1:] if dtype is None else ():
        common = promotion.common_dtype(common, each)
    bounds = [promotion.convert(each, common) for each in given]
    if len(bounds) == 1:
        return Loop(build.const(0, common), bounds[0])
    stride = build.constant(bounds[2]) if len(bounds) == 3 else 1
    if stride == 0:
        raise Mistake("wrong-arguments", "the step of a loop cannot be zero")
    return Loop(bounds[0], bounds[1], None if stride == 1 else bounds[2])


def _unroll_annotations(unroll: object) -> dict[str, object]:
    if unroll is None or isinstance(unroll, bool):
        return {} if unroll is None else {"pragma_unroll" if unroll else "disable_unroll": True}
    if (factor := as_int(unroll, "`unroll`")) < 1:
        raise Mistake("wrong-arguments", f"`unroll` is a bool or a positive factor, not {factor}")
    return {"pragma_unroll": factor}


def _loop_of_kind(kind: ForKind, doc: str) -> Callable[..., ForFrame]:
    def loop(
        start: object,
        stop: object = None,
        *,
        step: object = None,
        annotations: object = None,
        unroll: object = None,
        dtype: object = None,
    ) -> ForFrame:
        notes = as_attributes(annotations, "`annotations`") | _unroll_annotations(unroll)
        return ForFrame([_loop(start, stop, step, dtype)], kind, None, FrozenMap(notes))

    return register_name(kind.value)(set_title(loop, kind.value, doc))


serial = _loop_of_kind(ForKind.SERIAL, "A loop whose iterations run in order.")
_loop_of_kind(ForKind.PARALLEL, "A loop whose iterations are spread over the cores.")
_loop_of_kind(ForKind.VECTORIZED, "A loop whose iterations are the lanes of vectors.")
_loop_of_kind(ForKind.UNROLLED, "A loop whose body is repeated in the code.")


@register_name("thread_binding")
def thread_binding(
    start: object, stop: object = None, thread: object = None, *, annotations: object = None
) -> ForFrame:
    """A loop whose iterations are GPU-style threads or blocks, such as `"threadIdx.x"`."""
    if thread is None:
        stop, thread = None, stop
    tag = as_text(thread, "the `thread` of `T.thread_binding`")
    notes = FrozenMap(as_attributes(annotations, "`annotations`"))
    return ForFrame([_loop(start, stop)], ForKind.THREAD_BINDING, tag, notes)


@register_name("grid")
def grid(*extents: object, dtype: object = None) -> ForFrame:
    """Nested serial loops, each given by its extent or by a pair `(start, extent)`."""
    if len(extents) > MAX_GRID_AXES:
        message = f"`T.grid` is given more than {MAX_GRID_AXES} extents"
        raise Mistake(
            "limit-exceeded", message, "run over their product in one loop, and divide its variable"
        )
    loops = []
    for extent in extents:
        if not isinstance(extent, tuple):
            loops.append(_loop(extent, None, None, dtype))
        elif len(extent) == 2:
            start, count, _ = _loop(extent[0], extent[1], None, dtype)
            loops.append(Loop(start, build.add(start, count)))
        else:
            raise Mistake("wrong-count", "`T.grid` takes its extents one by one", "write `T.grid(*shape)`")
    return ForFrame(loops)
