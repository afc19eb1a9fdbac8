"""Results that are stored past the caches, on a machine whose last cache is said to be small."""

import platform

import numpy as np
import pytest

import tvmscript_tx as tx
from tests.tir.autoschedule.comparing import numbers, parse
from tvmscript_tx.driver.compile import stage_text
from tvmscript_tx.target import record

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 code streams")


@pytest.fixture(autouse=True)
def small_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(record, "cache_sizes", lambda: {3: 64 << 10})
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(tmp_path))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(("index", "view"), [("i, j", np.asarray), ("j, i", np.transpose)])
def test_a_large_result_is_right_at_every_alignment(dtype, index, view):
    body = f"\n    for i, j in T.grid(n, m):\n        B[{index}] = A[i, j] * 3"
    function = parse(body, {"A": numbers(5, 7, dtype=dtype), "B": view(numbers(5, 7, dtype=dtype))})
    assert "stored past the caches" in stage_text(function, "scheduled")
    assert "movnt" in stage_text(function, "asm")
    main = tx.compile(function, checked=True)
    for shape in (301, 523), (256, 512), (2, 1), (0, 9):
        a = numbers(*shape, dtype=dtype)
        for offset in range(1, 5):
            memory = np.full(a.size + 8, 7, dtype)
            main(a, b := memory[offset : offset + a.size].reshape(view(a).shape))
            np.testing.assert_array_equal(b, view(a) * 3)
            assert (np.delete(memory, slice(offset, offset + a.size)) == 7).all()


def test_a_result_that_is_also_read_is_stored_as_usual():
    function = parse("\n    for i, j in T.grid(n, m):\n        A[i, j] = A[i, j] * 3", {"A": numbers(5, 7)})
    assert "movnt" not in stage_text(function, "asm")


def test_a_batch_of_sequences_is_not_taken_to_be_large(monkeypatch):
    monkeypatch.setattr(record, "cache_sizes", lambda: {3: 32 << 20})
    body = "\n    for i, j, k in T.grid(n, m, 384):\n        B[i, j, k] = A[i, j, k] * 3"
    function = parse(body, {"A": numbers(5, 7, 384), "B": numbers(5, 7, 384)})
    assert "stored past the caches" not in stage_text(function, "scheduled")
