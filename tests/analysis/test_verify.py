import pytest

from tests.dialects.tir.support import build, refusal
from tvmscript_tx import ir

LOOP_VARIABLE_IN_BLOCK = """
    for i in range(4):
        with T.sblock():
            v = T.axis.spatial(4, i)
            M[v, i] = 0.0  # !
"""
ILL_FORMED = [
    ("n = T.int32()\nA[n] = 0.0  # !", "unbound-variable"),
    ("B = T.Buffer((4,))\nB[0] = 0.0  # !", "ill-formed"),
    ("x = T.int32()\nT.bind(1, var=x)\nT.bind(2, var=x)  # !", "ill-formed"),
    ("x = T.int32()\nif K[0] > 0:\n    T.bind(1, var=x)\nelse:\n    K[0] = x  # !", "unbound-variable"),
    ("x = T.int32()\nK[0] = T.Let(x, where={x: 1}) + x  # !", "unbound-variable"),
    (LOOP_VARIABLE_IN_BLOCK, "ill-formed"),
    ("A[0] = M[0, 6]  # !", "out-of-bounds"),
    ("A[-1] = 0.0  # !", "out-of-bounds"),
    ("A[6:10] = T.Broadcast(0.0, 4)  # !", "out-of-bounds"),
]


@pytest.mark.parametrize(("body", "code"), ILL_FORMED)
def test_an_ill_formed_function_is_refused_unless_it_opts_out(body, code):
    error, line = refusal(body)
    assert (error.code, line[-3:]) == (code, "# !")
    assert isinstance(build(body, options="check_well_formed=False"), ir.PrimFunc)


@pytest.mark.parametrize(
    "body",
    [
        "if A.shape[0] > 8:\n    A[8] = 0.0",
        "for i in range(0):\n    A[8] = 0.0",
        "A[0] = A[8] if A.shape[0] > 8 else 0.0",
        'T.call_extern("void", "f", T.address_of(A[8]))',
    ],
)
def test_an_index_that_is_never_reached_or_read_may_be_outside(body):
    assert any(isinstance(each, ir.IntImm) and each.value == 8 for each in ir.walk(build(body).body))


def test_a_classic_block_may_use_the_variable_of_a_loop():
    loop = build(LOOP_VARIABLE_IN_BLOCK, generation="classic").body.body
    assert loop.body.body.indices[1] is loop.var
