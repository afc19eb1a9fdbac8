"""The warnings that the builder gives, as it alone sees how a statement is written."""

import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, script_of, warnings_of

LOOP = "for i in range(16):\n    "


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("truncated-float", f"t = 0\n{LOOP}t = t + X[i]  # here\nS[0] = t"),
        ("truncated-float", f"t: T.int64 = 0\n{LOOP}t += X[i] * X[i]  # here\nS[0] = t"),
        ("truncated-float", f"t = K[0]\n{LOOP}t = T.max(t, X[i])  # here\nS[0] = t"),
        ("truncated-float", f"{LOOP}t = 1\n    if X[i] > 0.0:\n        t = 0.5  # here\n    Y[i] = t"),
        ("truncated-float", f"{LOOP}H[0] += X[i]  # here"),
        ("unused-value", f"{LOOP}Y[i] == X[i]  # here"),
        ("unused-value", f"{LOOP}Y[i] + X[i]  # here"),
        ("unused-value", f"{LOOP}T.exp(X[i])  # here"),
        ("unused-value", f"{LOOP}T.max(X[i], 0.0)  # here"),
        ("print-while-building", f"{LOOP}print(X[i])  # here\n    Y[i] = X[i]"),
        ("print-while-building", f'{LOOP}print("at", i, X[i])  # here\n    Y[i] = X[i]'),
        ("print-while-building", f'{LOOP}x = X[i]\n    print(f"x is {{x:.3f}}")  # here\n    Y[i] = x'),
        ("print-while-building", "Y[0] = 1.0\nprint(Y)  # here"),
    ],
)
def test_a_statement_that_misleads_is_reported(code, body):
    assert_warns(code, body)


@pytest.mark.parametrize(
    "body",
    [
        f't = 0\n{LOOP}t += T.Cast("int32", X[i])\nS[0] = t',
        f't = 0\n{LOOP}t = T.Cast("int32", t + X[i])\nS[0] = t',
        f"t = 0.0\n{LOOP}t += K[i]\nS[0] = t",
        f"{LOOP}K[i] = X[i] * 2.0",
        f"{LOOP}K[i] = T.min(T.round(K[i] * X[i]), 127.0)",
        f"{LOOP}cell: T.int32 = X[i] * 4.0\n    H[cell] += 1",
        f"{LOOP}T.evaluate(X[i] + 1.0)",
        'T.call_extern("float32", "tick", X[0])',
        'print("building", X.shape, X.shape[0], X.dtype)\nX[0] = 1.0',
        f'{LOOP}with T.sblock(f"copy_{{i}}"):\n        Y[i] = X[i]',
    ],
)
def test_one_that_says_what_it_does_raises_no_alarm(body):
    assert_quiet(body)


def test_a_function_that_is_not_checked_gets_no_warning():
    text = script_of(f"t = 0\n{LOOP}print(i)\n    t += X[i + 1]\n    K[i] == t")
    assert len(warnings_of(text)) >= 4
    assert warnings_of(text.replace("s_tir=True", "check_well_formed=False")) == []


def test_print_in_a_relax_function_points_to_its_own():
    [found] = warnings_of('@R.function\ndef f(x: R.Tensor((4,), "float32")):\n    print(x)\n    return x\n')
    assert (found.code, found.span.line) == ("print-while-building", 3) and "`R.print(" in found.help


@pytest.mark.parametrize(
    ("body", "at_fault"),
    [
        (f"{LOOP}Y[i] = X[i] - X[i+1] * X[0]", "X[i+1]"),
        ("for i, k in T.grid(8, 16):\n    B[i] = A[i, k]", "B[i]"),
        ("for i, j in T.grid(8, 8):\n    P[i, i] = 1.0", "j"),
        ("for i, j in T.grid(8, 16):\n    D[i, j] = A[i, j] + X[i]", "X[i]"),
    ],
)
def test_a_warning_points_at_the_expression(body, at_fault):
    text = script_of(body)
    [span] = [each.span for each in warnings_of(text)]
    assert text.split("\n")[span.line - 1][span.column - 1 : span.end_column - 1] == at_fault
