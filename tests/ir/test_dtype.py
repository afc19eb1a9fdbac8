import ml_dtypes
import numpy as np
import pytest

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import DType


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_constants_round_as_numpy_rounds(name):
    rng = np.random.default_rng(0)
    values = (rng.integers(-4096, 4096, 2000) * 2.0 ** rng.integers(-30, 10, 2000)).astype("float32")
    with np.errstate(over="ignore"):
        expected = values.astype(getattr(ml_dtypes, name, name)).astype("float64")
    np.testing.assert_array_equal([DType(name).round(float(value)) for value in values], expected)


def test_a_vector_dtype_knows_its_parts():
    dtype = DType("uint8x4")
    assert (dtype.element, dtype.lanes, dtype.bytes) == ("uint8", 4, 4)
    assert dtype.element.wrap(300) == 44


def test_a_misspelt_dtype_names_the_nearest():
    with pytest.raises(Mistake, match='did you mean "float32"'):
        DType("flaot32")
