import numpy as np
import pytest

import tvmscript_tx as tx
from tests.relax.op.harness import agrees, floats, ints


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 5)),
        ((4,), (2, 4, 5)),
        ((2, 3, 4), (4,)),
        ((4,), (4,)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul_follows_numpy(left, right):
    a, b = floats(*left), floats(*right, seed=1)
    agrees(a @ b, "matmul", a, b)


def test_matmul_multiplies_in_its_out_dtype():
    a, b = ints(3, 9, low=-128, high=128, dtype="int8"), ints(9, 2, low=0, high=256, dtype="uint8")
    agrees(a.astype("int32") @ b, "matmul", a, b, out_dtype="int32")


def test_float16_products_accumulate_in_float32():
    ones = np.ones(3000, "float16")
    agrees(np.float16(3000), "matmul", ones, ones)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij, jk -> ik", [(2, 3), (3, 4)]),
        ("ii", [(3, 3)]),
        ("ba", [(2, 3)]),
        ("...ij,...j->...i", [(2, 1, 3, 4), (5, 4)]),
        ("i,j,ij->", [(2,), (3,), (2, 1)]),
    ],
)
def test_einsum_follows_numpy(subscripts, shapes):
    operands = [floats(*shape) for shape in shapes]
    agrees(np.einsum(subscripts, *operands), "einsum", operands, subscripts)


def test_outer():
    agrees(np.outer(floats(2), floats(3)), "outer", floats(2), floats(3))


def test_a_symbolic_size_that_turns_out_to_be_one_is_stretched_or_summed_to():
    main = tx.compile(
        tx.parse("""
@R.function
def main(a: R.Tensor(("n", 2), "float32"), b: R.Tensor(("m", 2), "float32")):
    return R.einsum((b, a), subscripts="ij,ij->j"), R.collapse_sum_like(a, b)
""")
    )
    a = floats(3, 2)
    for b, collapsed in (floats(1, 2, seed=1), a.sum(0, keepdims=True)), (floats(3, 2, seed=1), a):
        product, sums = main(a, b)
        np.testing.assert_allclose(product, (a * b).sum(0), rtol=1e-5)
        np.testing.assert_allclose(sums, collapsed, rtol=1e-5)
    with pytest.raises(ValueError, match=r"broadcast|equal"):
        main(a, floats(2, 2))
