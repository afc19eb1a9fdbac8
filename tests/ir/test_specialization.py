import numpy as np
import pytest

import tvmscript_tx as tx

SCRIPT = """
from tvm import tir
from tvm.script import tir as T

@T.prim_func
def f(a: T.handle, b: T.handle, m: T.int32, n: T.int32, s: T.float32):
    A = T.match_buffer(a, (m, n))
    B = T.match_buffer(b, (m, n * 2))
    for i, j in T.grid(m, n):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj + n] = A[vi, vj] * s

a, b, m, n, s = f.params
fixed = f.specialize({})
"""


def specialized(tmp_path, values):
    path = tmp_path / "script.py"
    path.write_text(SCRIPT.format(values))
    return tx.load(path).fixed


@pytest.mark.parametrize(
    "values", ["{a: tir.decl_buffer((2, 3)), s: 2}", "{m: 2, n: T.int32(3), s: 2.0, b: T.Buffer((2, 6))}"]
)
def test_fixed_parameters_leave_the_signature_and_fix_the_shapes(tmp_path, values):
    function = specialized(tmp_path, values)
    assert 'def f(A: T.Buffer((2, 3), "float32"), B: T.Buffer((2, 6), "float32")):' in function.script()
    tx.assert_structural_equal(function, tx.parse(function.script()))
    a, b = np.arange(6, dtype="float32").reshape(2, 3), np.zeros((2, 6), "float32")
    tx.compile(function, checked=True)["f"](a, b)
    assert b.tolist() == [[0, 0, 0, 0, 2, 4], [0, 0, 0, 6, 8, 10]]


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ("{'m': 2}", "wrong-arguments"),
        ("{m: 2.5}", "type-mismatch"),
        ("{m: 1 << 40}", "literal-range"),
        ("{a: 3}", "type-mismatch"),
        ("{a: T.Buffer((2, 3), 'int8')}", "type-mismatch"),
        ("{a: T.Buffer((2, 3)), m: 4}", "shape-mismatch"),
        ("{a: T.Buffer((2, 3)), b: T.Buffer((2, 7))}", "shape-mismatch"),
        ("{a: T.Buffer((2, 3), strides=(8, 1))}", "shape-mismatch"),
    ],
)
def test_values_that_do_not_fit_are_refused(tmp_path, values, code):
    with pytest.raises(tx.ScriptError, match=rf":15:\d+: error\[{code}\]"):
        specialized(tmp_path, values)
