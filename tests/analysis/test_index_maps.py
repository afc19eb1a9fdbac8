from itertools import product

import pytest

from tvmscript_tx import ir
from tvmscript_tx.analysis.arithmetic import NO_FACTS
from tvmscript_tx.ir import build
from tvmscript_tx.ir.index_map import IndexMap

MAPS = [
    (lambda i, j: (j, i), (3, 5), [5, 3]),
    (lambda i: (i // 4, i % 4), (14,), [4, 4]),
    (lambda i: (i // 4, i % 4), (3,), [1, 4]),
    (lambda i: ((i + 1) // 4, (i + 1) % 4), (9,), [3, 4]),
    (lambda i, j: i * 4 + j, (2, 3), [8]),
    (lambda i, j: ((i * 6 + j) // 4, (i * 6 + j) % 4), (3, 6), [5, 4]),
    (lambda i: (i // 8, i % 8 // 2, i % 2), (16,), [2, 4, 2]),
    (lambda i: (0, 6 - i), (7,), [1, 7]),
]


def numbers(indices):
    return tuple(map(build.constant, indices))


@pytest.mark.parametrize(("function", "shape", "new_shape"), MAPS)
def test_the_inverse_undoes_a_map_and_all_else_is_padding(function, shape, new_shape):
    index_map = IndexMap.from_func(function)
    assert list(numbers(index_map.map_shape(shape))) == new_shape
    origins = {numbers(index_map.map_indices(point)): point for point in product(*map(range, shape))}
    inverse, is_padding = index_map.non_surjective_inverse(shape)
    for image in product(*map(range, new_shape)):
        values = dict(zip(inverse.initial_indices, map(build.as_expr, image), strict=True))
        assert build.constant(NO_FACTS.simplify(ir.substitute(is_padding, values))) == (image not in origins)
        assert image not in origins or numbers(inverse.map_indices(image)) == origins[image]


def test_only_a_bijection_has_an_inverse():
    split = IndexMap.from_func(lambda i: (i // 4, i % 4))
    assert split.inverse([16]).is_equivalent_to(
        IndexMap.from_func(lambda a, b: b + 4 * a, index_dtype="int32")
    )
    assert not split.inverse([16]).is_equivalent_to(IndexMap.from_func(lambda a, b: a + 4 * b))
    with pytest.raises(ValueError, match="leaves padding"):
        split.inverse([14])
    with pytest.raises(ValueError, match="keep all indices apart"):
        IndexMap.from_func(lambda i, j: i + j).inverse([4, 4])
