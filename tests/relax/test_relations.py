"""Laws of Relax's types, over a sample of every kind."""

from itertools import product

import pytest

from tvmscript_tx import relax
from tvmscript_tx.relax.relations import Fit, fit, join, size_fit
from tvmscript_tx.relax.types import erase_variables, find_variables
from tvmscript_tx.script import relax as R

n, m = (relax.Var(name, relax.PrimType("int64")) for name in "nm")
held = relax.Var("held", R.Shape([n, 2]))
SIMPLE = [
    R.Any(),
    R.Tensor(),
    R.Tensor(ndim=2),
    R.Tensor("int8"),
    R.Tensor((n, 2), "int8"),
    R.Tensor((m, 2), "float32"),
    R.Tensor((n * 2,), "int8"),
    R.Tensor(held, "int8"),
    R.Shape(),
    R.Shape([n]),
    R.Shape([3]),
    R.Prim("int64"),
    R.Prim("bool"),
]
TYPES = [*SIMPLE, *map(R.Tuple, SIMPLE), *(R.Callable([], each) for each in SIMPLE), R.Callable(), R.Tuple()]


def test_both_types_always_fit_their_join():
    for a, b in product(TYPES, repeat=2):
        assert fit(join(a, b), a) is fit(join(a, b), b) is Fit.ALWAYS, (a, b)


def test_a_type_always_fits_its_erasure_which_lacks_the_variable():
    for ty, gone in product(TYPES, [n, m, held]):
        weaker = erase_variables(ty, gone.same_as)
        assert fit(weaker, ty) is Fit.ALWAYS and gone not in list(find_variables(weaker)), (ty, gone)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (n * 2, n + n, Fit.ALWAYS),
        (n + 1, n, Fit.NEVER),
        (n, m, Fit.SOMETIMES),
        (n // 2 * 2, n, Fit.SOMETIMES),
    ],
)
def test_sizes_are_compared_by_value(a, b, expected):
    assert size_fit(a, b) is expected


def test_an_impure_function_is_no_pure_one():
    pure, impure = (R.Callable([R.Any], R.Any, purity) for purity in (True, False))
    assert (fit(impure, pure), fit(pure, impure)) == (Fit.ALWAYS, Fit.NEVER)
