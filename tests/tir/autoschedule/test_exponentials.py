"""The exponential of a softmax takes a shorter formula, with the same bits."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule.comparing import assert_same_values, parse
from tvmscript_tx.driver.compile import stage_text

BELOW_THE_PEAK = """
    for i, j in T.grid(n, m):
        with T.sblock("peak"):
            vi, vj = T.axis.remap("SR", [i, j])
            with T.init():
                P[vi] = T.min_value("float32")
            P[vi] = T.max(P[vi], X[vi, vj])
    {between}
    for i, j in T.grid(n, m):
        Y[i, j] = T.exp(X[i, j] - P[{row}])"""


@pytest.mark.parametrize(
    ("between", "row", "is_bounded"),
    [
        ("", "i", True),
        ("", "n - 1 - i", False),
        ("for i, j in T.grid(n, m):\n        X[i, j] += 200", "i", False),
    ],
)
def test_only_an_argument_that_is_never_positive_takes_it(between, row, is_bounded):
    x = np.linspace(-120, 0, 9 * 1003, dtype="float32").reshape(1003, 9).T.copy()
    x[0, 5], x[1, 5], x[2, 5], x[3], x[8] = np.nan, np.inf, -np.inf, -np.inf, x[8] - 300
    body = BELOW_THE_PEAK.format(between=between, row=row)
    arguments = {"X": x, "P": np.zeros(9, "float32"), "Y": np.zeros_like(x)}
    text = stage_text(parse(body, arguments), "scheduled")
    assert ("T.tx.exp_nonpositive(" in text) == is_bounded
    if is_bounded:
        assert "T.tx.exp_nonpositive(" in tx.parse(text).script()
        assert_same_values(body, **arguments)
