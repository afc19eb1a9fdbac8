import libcst as cst
import pytest

from tvmscript_tx.transpiler.repeats import parse_with_shared_calls
from tvmscript_tx.transpiler.text import Text

MANY = "x = [" + "T.f(1), " * 510 + "]\n"


def parse(lines):
    return parse_with_shared_calls(Text(MANY + lines + "\n", "<script>"))


def test_the_tree_is_the_one_that_libcst_gives():
    lines = """@T.f(1)
def f(a: T.f(1)) -> T.f(1):
    y: R.g.h((1, T.f(1)), k="T.f(1) ") = R.g.h((1, T.f(1)), k="T.f(1) ")  # T.f(1)
    with T.f(1) as z: A[T.f(1):, -T.f(1)] = ( T.f(1) ) * T.f(1).a + a().T.f(1) < T.f(1)(2)
    return T.f(1) if T.f(1) else {1: T.f(1)}"""
    assert parse(lines).deep_equals(cst.parse_module(MANY + lines + "\n"))


@pytest.mark.parametrize(
    "lines",
    [
        "T.f(1) = 2",
        "a, [T.f(1)] = 2",
        "T.f(1) += 2",
        "for T.f(1) in a: pass",
        "with a as T.f(1): pass",
        "del T.f(1)",
        "f(T.f(1) = 2)",
        "def g(T.f(1)): pass",
        "import T.f(1)",
        "match a:\n    case T.f(1): pass",
        "from . import (a)\nfrom . import (a)",
        "_tx_repeat_0_ = 1",
    ],
)
def test_it_declines_where_a_name_would_mean_something_else(lines):
    assert parse(lines) is None
