import pytest

import tvmscript_tx as tx
from tests.dialects.tir.support import script

HEAD = 'for i in range(2):\n    with T.sblock("b"):\n        v = T.axis.reduce(2, i)\n'


@pytest.mark.parametrize(
    ("body", "reads", "writes"),
    [
        ("A[v] = M[v, 1] + M[v, 3]", "M[v, 1:4]", "A[v]"),
        ("A[v] = M[v, 0] + M[1 - v, 0]", "M[0:4, 0]", "A[v]"),
        ("A[K[v]] = 0.0", "K[v]", "A[K[v]]"),
        ("for j in range(3):\n    A[v * 3 + j] = M[v, K[j]]", "M[v, 0:6], K[0:3]", "A[v * 3 : v * 3 + 3]"),
        ("j: T.let = v + 1\nA[j] = 0.0", "", "A[v + 1]"),
        ("j = v + 1\nA[j] = 0.0", "", "A[0:8]"),
        ("A[T.ramp(v, 2, 3)] = T.Broadcast(0.0, 3)", "", "A[v : v + 5]"),
        ("with T.init():\n    A[0] = 0.0\nA[0] += M[v, 0]", "M[v, 0]", "A[0]"),
        ("B = T.sblock_alloc_buffer((1,))\nB[0] = A[v]", "A[v]", ""),
        ("B = T.match_buffer(M[v, 2:4], (2,))\nB[0] = 1.0", "", "M[v, 2:4]"),
        ('T.call_extern("void", "f", T.address_of(A[v]))', "A[0:8]", "A[0:8]"),
        (
            'for j in range(3):\n    with T.sblock("c"):\n        w = T.axis.S(8, v + j)\n        A[w] = 0.0',
            "",
            "A[v : v + 3]",
        ),
    ],
)
def test_regions_that_a_block_leaves_out_are_inferred(body, reads, writes):
    def block(text):
        return tx.parse(script(HEAD + "".join(f"        {line}\n" for line in text.splitlines())))

    tx.assert_structural_equal(block(body), block(f"T.reads({reads})\nT.writes({writes})\n{body}"))
