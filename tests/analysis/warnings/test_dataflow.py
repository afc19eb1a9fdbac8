"""Reads of what is not written yet, and results, variables and parameters that nothing uses."""

import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, block, warnings_of

SCRATCH = 't = T.alloc_buffer((16,), "float32")\n'
COPY_OUT = "for i in range(16):\n    Y[i] = t[i]"
VIEW = 'v = T.decl_buffer((4, 4), "float32", data=t.data)\n'


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("never-written", SCRATCH + "Y[0] = t[0]  # here\nY[1] = t[1]"),
        ("never-written", SCRATCH + VIEW + "Y[0] = v[1, 1]  # here"),
        ("read-before-write", f"{SCRATCH}{COPY_OUT}  # here\nfor i in range(16):\n    t[i] = X[i]"),
        ("read-before-write", f"{SCRATCH}for i in range(16):\n    Y[i] = t[i]  # here\n    t[i] = X[i]"),
        ("read-before-write", f"{SCRATCH}for i in range(16):\n    t[i] = X[i]\n    Y[i] = t[15 - i]  # here"),
        ("read-before-write", f"{SCRATCH}for i in range(8):\n    t[i] = B[i]\n{COPY_OUT}  # here"),
        (
            "read-before-write",
            f"{SCRATCH}for i in range(1, 16):\n    t[i] = t[i - 1] + X[i]  # here\n{COPY_OUT}",
        ),
        (
            "read-before-write",
            f"{SCRATCH}for i in range(16):\n    if i > 0:\n        t[i] = X[i]\n{COPY_OUT}  # here",
        ),
        (
            "read-before-write",
            f"{SCRATCH}for k, i in T.grid(8, 16):\n    t[i] += A[k, i]  # here\n{COPY_OUT}",
        ),
        ("read-before-write", f"{SCRATCH}for i in range(16):\n    t[K[i]] += 1.0  # here\n{COPY_OUT}"),
        (
            "read-before-write",
            f"{SCRATCH}for k, i in T.grid(8, 16):\n    if k == 1:\n        t[i] = 0.0\n"
            f"    t[i] += A[k, i]  # here\n{COPY_OUT}",
        ),
        (
            "read-before-write",
            'best = T.alloc_buffer((1,), "float32")\nfor i in range(n):\n    if V[i] > best[0]:  # here\n'
            "        best[0] = V[i]\nS[0] = best[0]",
        ),
        (
            "read-before-write",
            't = T.alloc_buffer((n,), "float32")\nfor i in range(n - 1):\n    t[i] = V[i + 1] - V[i]\n'
            "for i in range(n):\n    V[i] = t[i]  # here",
        ),
        (
            "read-before-write",
            'for b in T.thread_binding(8, thread="blockIdx.x"):\n'
            '    t = T.alloc_buffer((1,), "float32", scope="local")\n'
            "    for k in range(16):\n        t[0] += A[b, k]  # here\n    B[b] = t[0]",
        ),
        ("unused-result", SCRATCH + "for i in range(16):\n    t[i] = X[i] * 2.0  # here\n    Y[i] = X[i]"),
        ("unused-result", "for i in range(16):\n    y = X[i] * 2.0  # here\n    Y[i] = X[i]"),
        ("unused-variable", "for i, j in T.grid(8, 8):  # here\n    P[i, i] = Q[i, i]"),
        ("unused-variable", "for i in range(16):  # here\n    Y[0] = X[0]"),
        ("unused-variable", "for i in range(8):  # here\n    for i in range(8):\n        P[i, i] = 1.0"),
        ("unused-variable", "for i, k in T.grid(8, 16):  # here\n    B[i] += A[i, 0]"),
        (
            "unused-variable",
            block(
                "i, k in T.grid(8, 8):  # here\n#",
                'vi, vk = T.axis.remap("SR", [i, k])',
                "B[vi] += Q[vi, vi]",
            ),
        ),
    ],
)
@pytest.mark.parametrize("generation", ["0.27", "classic"])
def test_a_break_in_the_flow_of_data_is_reported_once(code, body, generation):
    assert_warns(code, body, generation)


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("read-before-write", "t: T.float32\nfor i in range(16):\n    t += X[i]  # here\nS[0] = t"),
        ("unused-result", "t = 0.0\nfor i in range(16):\n    t += X[i]  # here"),
        (
            "unused-result",
            "at = 0\nfor i in range(16):\n    if X[i] > S[0]:\n        S[0] = X[i]\n        at = i  # here",
        ),
        ("unused-result", "for i in range(16):\n    x = X[i]\n    x = x * 2.0  # here"),
        ("unused-result", "t = 0.0\nfor i in range(16):\n    t += X[i]\nS[0] = t\nt = t / 16.0  # here"),
    ],
)
def test_so_is_one_in_a_mutable_scalar(code, body):
    assert_warns(code, body)


@pytest.mark.parametrize(
    "body",
    [
        f"{SCRATCH}{VIEW}v[1, 1] = 1.0\nY[0] = t[5]",
        f'{SCRATCH}T.call_extern("int32", "fill", T.address_of(t[0]))\n{COPY_OUT}',
        f'{SCRATCH}t[0] = X[0]\nT.call_extern("int32", "send", t.data)',
        f"{SCRATCH}t[0] = X[0]\nfor i in range(1, 16):\n    t[i] = t[i - 1] + X[i]\n{COPY_OUT}",
        f"{SCRATCH}for i in range(16):\n    t[i] = X[i] + (t[i - 1] if i > 0 else 0.0)\n{COPY_OUT}",
        f"{SCRATCH}for i in range(16):\n    t[15 - i] = X[i]\n{COPY_OUT}",
        f"{SCRATCH}for i in range(16):\n    t[K[i]] = X[i]\n{COPY_OUT}",
        f"{SCRATCH}for i in range(8):\n    t[2 * i] = B[i]\n    t[2 * i + 1] = 0.0\n{COPY_OUT}",
        f"{SCRATCH}for i in range(k):\n    t[i] = X[i]\n{COPY_OUT}",
        f"{SCRATCH}for i in range(8):\n    t[i] = B[i]\nfor i in range(8):\n    B[i] = t[7 - i]",
        f"{SCRATCH}for i in range(8):\n    t[i] = B[i]\n"
        "for i in range(16):\n    Y[i] = T.Select(i < 8, t[i], 0.0)",
        f"{SCRATCH}for k, i in T.grid(8, 16):\n    t[i] = (0.0 if k == 0 else t[i]) + A[k, i]\n{COPY_OUT}",
        f"{SCRATCH}for k, i in T.grid(8, 16):\n    if k > 0:\n        t[i] += A[k, i]\n    else:\n"
        f"        t[i] = A[k, i]\n{COPY_OUT}",
        "t: T.float32\nfor i in range(16):\n    if K[i] == 0:\n        t += X[i]\n"
        "    else:\n        t = X[i]\n    Y[i] = t",
        "t: T.float32\nfor i in range(16):\n    if i == 0 or X[i] > t:\n        t = X[i]\nS[0] = t",
        'for i in T.thread_binding(16, thread="threadIdx.x"):\n'
        '    t = T.alloc_buffer((16,), "float32", scope="shared")\n'
        '    t[i] = X[i]\n    T.tvm_storage_sync("shared")\n    Y[i] = t[15 - i]',
        "for i in range(16):\n    _y = X[i] * 2.0\n    Y[i] = X[i]",
        "for _ in range(16):\n    Y[0] = X[0]",
        "for step in range(16):\n    for i in range(16):\n        Y[i] = 0.5 * (Y[i] + X[i] / Y[i])",
        "for step in range(16):\n    for i in range(16):\n        Y[i] += X[i]",
        "for i in range(16):\n    Y[i] = 1.0\n    for power in range(16):\n        Y[i] *= X[i]",
        'for i in range(4):\n    S[0] = T.call_extern("float32", "tick")',
    ],
)
def test_data_that_may_flow_raises_no_alarm(body):
    assert_quiet(body)


@pytest.mark.parametrize(
    ("parameters", "statement", "unused"),
    [
        ("A B", "A[i] = A[i] * 2.0", ["B"]),
        ("A B", "B[i] = B[i] * 2.0", ["A"]),
        ("A B C", "C[i] = A[i] + A[i]", ["B"]),
        ("A _B", "A[i] = A[i] * 2.0", []),
        ("A B", "B[i] = 1.0", []),
        ("A B C", "C[i] = B[i]", []),
    ],
)
def test_a_parameter_is_missed_only_if_another_does_its_work(parameters, statement, unused):
    signature = ", ".join(f'{name}: T.Buffer((8,), "float32")' for name in parameters.split())
    found = warnings_of(f"@T.prim_func\ndef f({signature}):\n    for i in range(8):\n        {statement}\n")
    expected = [("unused-parameter", f"nothing reads or writes `{name}`") for name in unused]
    assert [(each.code, each.message) for each in found] == expected


def test_a_transposed_read_is_ahead_of_the_stores_of_its_own_nest():
    body = "t = T.alloc_buffer((8, 8))\nfor i, j in T.grid(8, 8):\n    t[i, j] = Q[i, j]\n    P[i, j] = t[{}]"
    assert_warns("read-before-write", body.format("j, i") + "  # here")
    assert_quiet(body.format("i, j"))


def test_an_unused_copy_matters_only_if_its_source_changes():
    copy = (
        "t = T.alloc_buffer((16,))\nfor i in range(16):\n    t[i] = X[i]  # here\nfor i in range(16):\n    "
    )
    assert_quiet(copy + "Y[i] = X[15 - i]")
    assert_warns("unused-result", copy + "X[i] = X[15 - i]")


def test_what_only_some_data_stores_needs_a_guard_to_be_read():
    head = "t = T.alloc_buffer((16,))\nfor i in range(16):\n    if X[i] > 0.0:\n        t[i] = X[i]\n"
    head += "for i in range(16):\n    Y[i] = "
    assert_warns("read-before-write", head + "t[i]  # here")
    assert_quiet(head + "t[i] if X[i] > 0.0 else 0.0")
    assert_quiet(head + "T.Select(X[i] > 0.0, t[i], 0.0)")
