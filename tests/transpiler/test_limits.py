"""Scripts that would take the parser's stack, the machine's memory or for ever."""

import pytest

import tvmscript_tx as tx
from tvmscript_tx.builder import macros
from tvmscript_tx.transpiler import syntax

HEAD = '@T.prim_func\ndef main(A: T.Buffer((4,), "int32")):\n    '


def code_of(text):
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(text)
    return caught.value.diagnostics[0].code


@pytest.mark.parametrize(
    "value",
    [
        "1 == " * 30_000 + "1",
        "'a' " * 30_000,
        "f'{" + "(" * 30_000 + "1" + ")" * 30_000 + "}'",
        "A[0] in range(10**6)",
    ],
    ids=["comparisons", "strings", "f-string", "members"],
)
def test_a_long_chain_of_any_kind_is_refused(value):
    assert code_of(f"{HEAD}x = {value}\n") == "limit-exceeded"


def test_a_file_of_too_many_tokens_is_refused(monkeypatch):
    monkeypatch.setattr(syntax, "MAX_TOKENS", 100)
    assert tx.parse(f"{HEAD}A[0] = 1  # {'a b ' * 100}\n").params
    assert code_of(f"{HEAD}x = [{'1,' * 100}]\n") == "limit-exceeded"


def test_an_expression_that_python_keeps_doubling_is_refused():
    doubling = "def grow(x):\n    for _ in range(60):\n        x = T.max(x, x + 1)\n    return x\n"
    assert code_of(f"{doubling}{HEAD}A[0] = grow(A[0])\n") == "limit-exceeded"


def test_a_macro_that_keeps_doubling_is_refused(monkeypatch):
    monkeypatch.setattr(macros, "MAX_EXPANSIONS", 100)
    doubling = "@T.inline\ndef grow(n):\n    if n > 0:\n        grow(n - 1)\n        grow(n - 1)\n"
    assert code_of(f"{doubling}{HEAD}grow(40)\n") == "limit-exceeded"
