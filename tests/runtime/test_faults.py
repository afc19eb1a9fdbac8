"""Threads, forks, errors and memory: nothing hangs, is lost or leaks."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmscript_tx as tx

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.parametrize("threads", [1, 2, 5, None])
def test_nested_parallel_loops_run_each_turn_once(kernels, threads):
    count = tx.compile(kernels, threads=threads, schedule=False)["count"]
    for shape in (0, 3), (1, 1000), (2, 1), (7, 13), (100_003, 2):
        counts = np.zeros(shape, "int32")
        for _ in range(20):
            count(counts)
        assert (counts == 20).all()


def test_a_parallel_loop_uses_several_threads_unless_limited(kernels):
    seen = np.zeros(2, "int32")
    for _ in range(2):  # The second time, the worker has gone to sleep.
        tx.compile(kernels, threads=2, schedule=False)["meet"](seen, 20_000)
        assert seen.tolist() == [1, 1]
        time.sleep(0.05)
    tx.compile(kernels, threads=1, schedule=False)["meet"](seen, 20)
    assert seen.tolist() == [0, 1]


def test_an_error_in_any_turn_is_raised_and_leaves_the_pool_usable(kernels):
    divide = tx.compile(kernels, threads=3, schedule=False)["divide"]
    for position in range(0, 50_000, 7001):
        values = np.ones(50_000, "int32")
        values[position] = 0
        with pytest.raises(ZeroDivisionError):
            divide(values)
    with pytest.raises(OverflowError, match=r"^100% négative$"):
        divide(np.full(50_000, -1, "int32"))
    values = np.full(50_000, 10, "int32")
    divide(values)
    assert (values == 100).all()


def test_many_threads_compile_and_call_at_once(kernels):
    def work(number):
        library, counts = tx.compile(kernels, threads=3, schedule=False), np.zeros((300, 100), "int32")
        for _ in range(30):
            library["count"](counts)
            assert library["scratch"](20_000 + number, 12, 4) == 3
            with pytest.raises(ZeroDivisionError if number % 2 else OverflowError):
                library["divide"](np.full(30_000, number % 2 - 1, "int32"))
        return (counts == 30).all()

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(8)))


def test_python_runs_during_a_long_call(kernels):
    flags = np.zeros(2, "int32")

    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    wait = tx.compile(kernels)["wait"]
    threading.Thread(target=answer, daemon=True).start()
    assert wait(flags) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_the_child_of_a_fork_gets_a_pool_of_its_own(python):
    program = """
        import os, threading, numpy as np, tvmscript_tx as tx
        library = tx.compile(tx.load(KERNELS).Module, threads=2, schedule=False)
        count, meet = library["count"], library["meet"]

        def keep_the_pool_busy():
            counts = np.zeros((2000, 500), "int32")
            while True:
                count(counts)

        threading.Thread(target=keep_the_pool_busy, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                seen = np.zeros(2, "int32")
                meet(seen, 20_000)
                os._exit(0 if seen.all() and library["twice"](2) == 4 else 1)
            print(os.waitpid(child, 0)[1], end="")
    """
    assert python(program) == "0" * 10


def test_an_allocation_that_fails_raises(kernels):
    scratch = tx.compile(kernels)["scratch"]
    for size in 2**55, 2**61:
        with pytest.raises(MemoryError):
            scratch(size, 0, 1)
    assert scratch(10, 8, 2) == 4


@linux_only
def test_a_large_temporary_is_not_mapped_again_for_each_call(kernels):
    import resource

    scratch = tx.compile(kernels)["scratch"]
    scratch(5_000_000, 0, 1)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(10):
        scratch(5_000_000, 0, 1)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 50


@linux_only
def test_calls_leak_nothing_whether_they_succeed_or_fail(kernels):
    scratch = tx.compile(kernels)["scratch"]
    before = resident_megabytes()
    for _ in range(1_000_000):
        scratch(8, 7, 1)
    for _ in range(20_000):
        with pytest.raises(ZeroDivisionError):
            scratch(np.int64(1000), 0, 0)
    assert resident_megabytes() - before < 5


@linux_only
def test_code_is_unmapped_with_its_last_reference(kernels):
    tx.compile(kernels)["twice"]
    before = resident_megabytes()
    for _ in range(200):
        tx.compile(kernels)["twice"]
    assert resident_megabytes() - before < 1.5


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_the_child_of_a_fork_reads_scripts_although_other_threads_were(python):
    program = """
        import gc, os, signal, threading, time, tvmscript_tx as tx
        text = "@T.prim_func\\ndef main():\\n    T.evaluate(0)"
        tx.parse(text)

        def keep_reading():
            while True:
                tx.parse(text)

        for _ in range(6):
            threading.Thread(target=keep_reading, daemon=True).start()
        for _ in range(5):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                tx.parse(text)
                os._exit(not gc.isenabled())
            print(os.waitpid(child, 0)[1], end="", flush=True)
        os._exit(0)
    """
    assert python(program) == "0" * 5
