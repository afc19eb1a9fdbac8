"""Uses the example plugin: its intrinsic in a TensorIR function, and its own kind of function."""

import formulas as F
from tvm.script import tirx as T


@T.prim_func
def halfway(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), out: T.Buffer((8,), "float32")):
    for i in T.vectorized(8):
        out[i] = F.lerp(A[i], B[i], 0.5)


@F.formula(parallel=True)
def fade(a: float, b: float, t: float):
    eased = t * t * (3.0 - 2.0 * t)
    return F.lerp(a, b, eased) if t < 1.0 else b
