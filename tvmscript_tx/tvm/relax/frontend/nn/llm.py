"""`tvm.relax.frontend.nn.llm`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(globals(), {"nn.paged_cache": "PagedKVCache RopeMode"}, merged="kv_cache")
