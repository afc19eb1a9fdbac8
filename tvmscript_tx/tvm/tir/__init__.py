"""`tvm.tir`, and the two packages that it later became, `tvm.tirx` and `tvm.s_tir`."""

from tvmscript_tx.tvm._names import Names

__getattr__ = Names(
    globals(),
    {
        "ir": "AllocBuffer Allocate=AllocBuffer Break BufferType CommReducer "
        "Continue DeclBuffer ForKind Return Stmt",
        "driver.executable": "build",
        "script": "script=tirx",
        "tir.stmt_functor": "renew_defs",
        "tir.te.tensor": "ProducerLoad=load_element Reduce",
        "tvm.tir.schedule": "Schedule ScheduleError TensorIntrin Trace",
        "dialects.tir.constructors": "* SBlock=Block SBlockRealize=BlockRealize",
        "dialects.tir.layout_syntax": "layout=.",
    },
    merged="buffer expr function generic op stmt",
)
