"""GPU-style threads: barriers and reductions, which run on a CPU too, and the hierarchy of a real device."""

from __future__ import annotations

from tvmscript_tx import registry
from tvmscript_tx.builder.base import Frame, current_span
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.dialects.tir import indexing
from tvmscript_tx.dialects.tir.arguments import as_integers
from tvmscript_tx.dialects.tir.frames import add
from tvmscript_tx.dialects.tir.names import register_name, set_title
from tvmscript_tx.dialects.tir.names.statements import attr
from tvmscript_tx.dialects.tir.signatures import intrinsic, offer
from tvmscript_tx.dialects.tir.values import Value, as_dtype
from tvmscript_tx.ir import build
from tvmscript_tx.ir import intrinsics as native
from tvmscript_tx.ir.tir_extras import ScopeIds

offer(
    "tvm_storage_sync(storage_scope:str, is_load:int = ..., num_blocks:int = ...) -> int32",
    native.STORAGE_SYNC,
)
thread_allreduce = offer(
    "tvm_thread_allreduce(count:int, value:number, *rest:any) -> void", native.THREAD_ALLREDUCE
)

for _op in native.WARP_SHUFFLES:
    offer(
        f"{_op.definition.spelling}(mask:int, value:number, lane:int, width:int, warp_size:int) -> value", _op
    )
intrinsic(
    "tvm_warp_activemask() -> uint32",
    "A bit for each running thread of the warp. On a CPU, all of them are set.",
    lower=lambda call: build.const(2**32 - 1, call.dtype),
)
intrinsic("tvm_global_barrier_kinit() -> void", "Prepares the barrier between blocks.")
offer("thread_return() -> void", native.THREAD_RETURN)
offer("atomic_add(address:pointer, value:number) -> value", native.ATOMIC_ADD)
intrinsic("filter(var:int, pred:bool) -> bool", "A condition that narrows the set of running threads.")
intrinsic("selector(var:int, pred:bool) -> var", "The number of the one thread where `pred` holds.")
intrinsic(
    "print_buffer(buffer_var:pointer, dtype:str, is_string:int, is_scalar:int, "
    "dim_num:int, *shape:any) -> void",
    "Prints a buffer from a device.",
)


@register_name("device_entry")
def device_entry() -> Frame:
    """The statements of the frame are a kernel on a device."""
    return attr(0, "tirx.device_entry", True)


def _scope_query(query: str, doc: str) -> None:
    def ids(extents: object = None, preferred: object = None, dtype: object = "int32") -> Value | list[Value]:
        counts = as_integers(() if extents is None else extents, "the number of threads")
        wished = as_integers(() if preferred is None else preferred, "the number of threads")
        if len(counts) > 3:
            raise Mistake("wrong-count", f"`T.{query}` has at most three dimensions, not {len(counts)}")
        variables = [build.variable("", as_dtype(dtype)) for _ in counts or [None]]
        indexing.scalar_integer(variables[0], "a thread's number")
        add(ScopeIds(query, counts, wished, tuple(variables), span=current_span()))
        return Value(variables[0]) if len(variables) == 1 else list(map(Value, variables))

    set_title(ids, query, f"The number of the running {doc}.")
    register_name(query)(registry.register_scope_var_query_or_decl(ids))


for _query, _doc in {
    "cluster_id": "cluster in the kernel",
    "cta_id": "block in the kernel",
    "cta_id_in_cluster": "block in its cluster",
    "cta_id_in_pair": "block in its pair",
    "warpgroup_id": "warp group in its block",
    "warp_id": "warp in its block",
    "warp_id_in_wg": "warp in its warp group",
    "thread_id": "thread in its block",
    "thread_id_in_wg": "thread in its warp group",
    "lane_id": "thread in its warp",
}.items():
    _scope_query(_query, _doc)
