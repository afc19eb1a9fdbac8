import pytest

import tvmscript_tx as tx

SCRIPT = """
from types import SimpleNamespace
state = SimpleNamespace(size=1)

@T.prim_func
def f(A: T.Buffer((4,), "int32")):
    {}
    for i in range(state.size):
        with T.sblock("b"):
            v = T.axis.spatial(4, i)
            A[v] = 0
"""


@pytest.mark.parametrize("target", ["T.Buffer", "T.new", "T.axis.spatial", "T.prim_func.options"])
def test_a_script_cannot_change_the_language_for_later_ones(target):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(SCRIPT.format(f"{target} = 0"))
    assert [(each.code, each.span.line) for each in caught.value.diagnostics] == [("host-mutation", 7)]
    assert "range(3)" in tx.parse(SCRIPT.format("state.size = 3")).script()
