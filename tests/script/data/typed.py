# pyright: reportInvalidTypeForm=false
# mypy: disable-error-code=valid-type
"""A correct script, which Pyright and mypy must accept."""

import numpy as np

import tvmscript_tx as tx
from tvmscript_tx.script import ir as I
from tvmscript_tx.script import relax as R
from tvmscript_tx.script import tirx as T


@T.inline
def halve(value):
    return value * 0.5


@I.ir_module
class Module:
    @T.prim_func(private=True)
    def clamp(x: T.float32) -> T.float32:
        if x < 0.0:
            return 0.0
        return x

    @T.prim_func
    def add_up(a: T.handle, B: T.Buffer((1,), "float32")):
        n = T.int64()
        A = T.match_buffer(a, (n,), "float32")
        total: T.float32 = 0.0
        for i in range(n):
            term: T.let[T.float32] = Module.clamp(A[i])
            total = total + halve(term) + 1.0
        B[0] = total

    @R.function(private=True)
    def same(x: R.Tensor):
        return x

    @R.function
    def main(x: R.Tensor((4,), "float32")) -> R.Tensor((1,), "float32"):
        cls = Module
        with R.dataflow():
            y = R.nn.relu(x) + x
            total = R.call_tir(cls.add_up, (y,), out_sinfo=R.Tensor((1,), "float32"))
            R.output(total)
        return total


RESULT = tx.compile(Module)["main"](np.ones(4, "float32")).tolist()
