"""`tvm.script`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "loading.loader": "from_source=parse parse",
        "registry": "protocol_registry=.",
        "script": "ir relax s_tir=tirx tir tirx",
        "script.ir": "ir_module",
    },
    merged="parser",
)
