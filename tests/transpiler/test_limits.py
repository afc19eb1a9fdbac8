"""Scripts that would take the parser's stack, the machine's memory or for ever."""

import cProfile

import pytest

import tvmscript_tx as tx
from tvmscript_tx.builder import macros
from tvmscript_tx.transpiler import files, syntax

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
    monkeypatch.setattr("tvmscript_tx.transpiler.text.MAX_TOKENS", 100)
    assert tx.parse(f"{HEAD}A[0] = 1  # {'a b ' * 100}\n").params
    assert code_of(f"{HEAD}x = [{'1,' * 100}]\n") == "limit-exceeded"


@pytest.mark.parametrize("statement", ["pass\n    ", "pass; "])
def test_a_file_of_too_many_statements_is_refused(statement):
    assert code_of(HEAD + statement * syntax.MAX_LINES) == "limit-exceeded"


@pytest.mark.parametrize(
    ("statement", "limit", "code"),
    [
        (lambda n: "A[0] = " + "(" * n + "1" + ")" * n, 190, "limit-exceeded"),
        (lambda n: "A[0] = 1" + " + 1" * n, 2_500, "limit-exceeded"),
        (lambda n: f"A[0] = A[1] in range({n})", 2_500, "limit-exceeded"),
        (lambda n: "A[0] = " + "0.".ljust(n, "1"), 1_000, "literal-range"),
        (lambda n: f"x = T.Broadcast(A[0], {n})", 4_096, "vector-lanes"),
    ],
    ids=["brackets", "chain", "members", "digits", "lanes"],
)
def test_a_limit_is_where_the_manual_says(statement, limit, code):
    assert tx.parse(HEAD + statement(limit)).params
    assert code_of(HEAD + statement(limit + 1)) == code


def test_a_vector_too_wide_to_compile_is_refused_at_its_line():
    with pytest.raises(tx.ScriptError, match=r":3:.*1025 lanes is wider than the limit of 1024"):
        tx.compile(tx.parse(f"{HEAD.replace('4,', '2000,')}A[T.ramp(0, 1, 1025)] = T.Broadcast(1, 1025)"))


def test_every_undefined_name_is_reported_but_only_the_first_get_a_suggestion():
    with pytest.raises(tx.ScriptError) as caught:
        tx.parse(HEAD + "total = A[0]" + "\n    A[0] = totl" * 150)
    helps = [each.help for each in caught.value.diagnostics]
    assert (len(helps), helps[0], helps[-1]) == (150, "did you mean `total`?", None)


def model(layers):
    """A module as TVM prints it after legalising: a kernel for each layer, and one long Relax function."""
    kernel = """
    @T.prim_func(private=True)
    def layer{n}(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            with T.sblock("B"):
                v = T.axis.remap("S", [i])
                B[v] = A[v] + {n}
"""
    tensor = 'R.Tensor((4,), "int32")'
    calls = (f"        x{n + 1} = R.call_tir(Module.layer{n}, (x{n},), {tensor})\n" for n in range(layers))
    main = f"    @R.function\n    def main(x0: {tensor}):\n{''.join(calls)}        return x{layers}\n"
    return "@I.ir_module\nclass Module:" + "".join(kernel.format(n=n) for n in range(layers)) + main


def test_ten_times_the_script_takes_at_most_twelve_times_the_work(monkeypatch):
    monkeypatch.setattr(files, "on_deep_stack", lambda work: work())  # Where the profiler sees it.

    def calls_made(text):
        with cProfile.Profile() as profile:
            tx.parse(text).script()
        return sum(entry.callcount for entry in profile.getstats())

    tx.parse(model(1)).script()
    assert calls_made(model(150)) < 12 * calls_made(model(15))


def test_an_expression_that_python_keeps_doubling_is_refused():
    doubling = "def grow(x):\n    for _ in range(60):\n        x = T.max(x, x + 1)\n    return x\n"
    assert code_of(f"{doubling}{HEAD}A[0] = grow(A[0])\n") == "limit-exceeded"


def test_a_macro_that_keeps_doubling_is_refused(monkeypatch):
    monkeypatch.setattr(macros, "MAX_EXPANSIONS", 100)
    doubling = "@T.inline\ndef grow(n):\n    if n > 0:\n        grow(n - 1)\n        grow(n - 1)\n"
    assert code_of(f"{doubling}{HEAD}grow(40)\n") == "limit-exceeded"


def test_a_grid_has_at_most_256_axes():
    loop = HEAD + "for index in T.grid(*[1] * {}):\n        A[0] = 1"
    assert "A[0] = 1" in tx.parse(loop.format(256)).script()
    assert code_of(loop.format(257)) == "limit-exceeded"
