import pytest

from tests.analysis.warnings.kernels import assert_quiet, assert_warns, block

THREADS = 'T.thread_binding(16, thread="threadIdx.x")'


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.parallel(16):\n    S[0] = S[0] + X[i]  # here",
        "for i in T.parallel(n):\n    for j in range(8):\n        B[j] = V[i]  # here",
        "for i in T.parallel(16):\n    j = 3\n    Y[j] = X[i]  # here",
        "for i in T.parallel(16):\n    if K[i] > 0:\n        H[0] += 1  # here",
        "for i in T.parallel(16):\n    if X[i] > S[0]:\n        S[0] = X[i]  # here",
        "for i in T.parallel(1, n):\n    V[i] += V[i - 1]  # here",
        "for i in T.parallel(n):\n    if i > 0:\n        V[i] += V[i - 1]  # here",
        "for i in T.parallel(11):\n    X[i] = X[i + 5]  # here",
        "for i in T.parallel(n):\n    V[i] = V[n - 1 - i]  # here",
        "for i in T.parallel(16):\n    X[i] = X[i] / X[0]  # here",
        "for i in T.parallel(16):\n    B[i // 2] += X[i]  # here",
        "for i in T.parallel(16):\n    B[i % 8] += X[i]  # here",
        "for i in T.parallel(3):\n    for j in range(8):\n        Y[i * 4 + j] += B[j]  # here",
        "for i in T.parallel(16):\n    H[K[i]] += 1  # here",
        "for i in T.parallel(8):\n    for j in range(8):\n        P[i, j] = P[j, i]  # here",
        "for i in T.parallel(8):\n    for j in range(9):\n        Y[i + j] += B[i]  # here",
        "for i in range(8):\n    for k in T.parallel(16):\n        B[i] += A[i, k]  # here",
        "t = 0.0\nfor i in T.parallel(16):\n    t = X[i] + 1.0  # here\n    Y[i] = t * t",
        'row = T.alloc_buffer((16,), "float32")\nfor i in T.parallel(8):\n    for j in range(16):\n'
        "        row[j] = A[i, j]  # here\n    for j in range(16):\n        D[i, j] = row[15 - j]",
        block("k in T.parallel(16)", "vk = T.axis.reduce(16, k)", "S[0] += X[vk]  # here", "S[0] = 0.0"),
        f"for t in {THREADS}:\n    S[0] += X[t]  # here",
        't = T.launch_thread("threadIdx.x", 16)\nB[t // 2] += X[t]  # here',
    ],
)
def test_iterations_that_meet_are_reported(body):
    assert_warns("parallel-race", body)


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.vectorized(16):\n    S[0] += X[i]  # here",
        "for i in T.vectorized(15):\n    X[i + 1] = X[i + 1] + X[i]  # here",
        "t = 0.0\nfor i in T.vectorized(16):\n    t = T.max(t, X[i])  # here\nS[0] = t",
    ],
)
def test_lanes_that_depend_on_each_other_are_reported(body):
    assert_warns("vector-race", body)


@pytest.mark.parametrize(
    "body",
    [
        "for i in T.parallel(16):\n    j = 15 - i\n    Y[j] = X[i]",
        "for i in T.parallel(16):\n    if i == 0:\n        H[0] += 1",
        "for i in T.parallel(16):\n    if i == K[0]:\n        H[0] += 1",
        "for i in T.parallel(16):\n    if X[i] > 0.0:\n        H[0] = 1",
        "for i in T.parallel(16):\n    if K[i] == k:\n        H[0] = i",
        "for i in T.parallel(4):\n    for j in range(4 * i, 4 * i + 4):\n        Y[j] = 0.0",
        "for i in T.parallel(1):\n    S[0] += X[i]",
        "for i in T.parallel(8):\n    X[i] += X[i + 8]",
        "for i in T.parallel(n // 2):\n    t = V[i]\n    V[i] = V[n - 1 - i]\n    V[n - 1 - i] = t",
        "for i in T.parallel(1, 16):\n    X[i] = X[i] / X[0]",
        "for i in T.parallel(16):\n    Y[K[i]] += X[i]",
        "for i in T.parallel(8):\n    for j in range(16):\n        D[i, K[j]] += 1.0",
        "for i in T.parallel(16):\n    T.evaluate(T.atomic_add(T.address_of(H[K[i]]), 1))",
        "for i in T.parallel(8):\n    for j in range(i):\n        P[i, j] = P[j, i]",
        "for i in T.parallel(1, 15):\n    if i % 2 == 1:\n        X[i] = X[i - 1] + X[i + 1]",
        "for i in range(1, 8):\n    for j in T.parallel(1, 15):\n"
        "        D[i, j] = D[i - 1, j - 1] + D[i - 1, j + 1]",
        "for p in range(8):\n    for i in T.parallel(8):\n        if i != p:\n            B[i] -= B[p]",
        "for p in range(8):\n    for i in T.parallel(p + 1, 8):\n        B[i] -= B[p] * Q[i, p]",
        "for i in T.vectorized(15):\n    X[i] = X[i + 1] - X[i]",
        "for k in range(8):\n    for j in T.vectorized(16):\n        Y[j] += A[k, j]",
        block(f"k in {THREADS}", "vk = T.axis.reduce(16, k)", "S[0] += X[vk]", "S[0] = 0.0"),
        f"for t in {THREADS}:\n    if t == 0:\n        S[0] += X[t]",
        f'for t in {THREADS}:\n    Y[t] = X[t]\n    T.tvm_storage_sync("shared")\n    D[0, t] = Y[15 - t]',
    ],
)
def test_iterations_that_may_keep_apart_raise_no_alarm(body):
    assert_quiet(body)
