"""Compiling and calling in a process that forks, has signals, small stacks or unusual floating point."""

import ctypes
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmscript_tx as tx

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")


def test_the_environment_and_the_affinity_set_the_default_number_of_threads(python):
    program = """
        import os, numpy as np, tvmscript_tx as tx
        module = tx.load(KERNELS).Module
        usual, limited = (tx.compile(module, threads=n, schedule=False)["count"] for n in (None, 2))
        for count, settings in [
            (usual, {}),
            (usual, {"OMP_NUM_THREADS": "3,1"}),
            (usual, {"OMP_NUM_THREADS": "3", "TVM_NUM_THREADS": "4"}),
            (usual, {"OMP_NUM_THREADS": "3", "TVM_NUM_THREADS": "many"}),
            (usual, {"OMP_NUM_THREADS": "-2", "TVM_NUM_THREADS": ""}),
            (limited, {"TVM_NUM_THREADS": "1"}),
        ]:
            if (child := os.fork()) == 0:
                os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
                os.environ.clear()
                os.environ.update(settings)
                count(np.zeros((1000, 10), "int32"))
                os._exit(len(os.listdir("/proc/self/task")))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), end="")
    """
    assert python(program) == "134312"


def test_workers_take_no_signals_and_endless_loops_stay_endless(python):
    program = """
        import os, signal, time, numpy as np, tvmscript_tx as tx
        count = tx.compile(tx.load(KERNELS).Module, threads=3, schedule=False)["count"]
        header = "@T.prim_func\\ndef spin(x: T.int32):\\n    "
        loops = "while True:\\n        T.evaluate(0)", "y: T.int32 = x\\n    while y > 0:\\n        y = y | 1"
        spins = [tx.compile(tx.parse(header + loop)) for loop in loops]

        def await_signal():
            count(np.zeros((1000, 10), "int32"))
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.05)
            assert signal.sigwait([signal.SIGTERM])

        def spin_until_alarm(spin):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            spin(1)

        for work, *args in [[await_signal], *([spin_until_alarm, spin] for spin in spins)]:
            if (child := os.fork()) == 0:
                work(*args)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(program).split() == ["0", "-14", "-14"]


def test_a_fork_waits_for_the_imports_and_locks_of_a_first_compilation(python):
    program = """
        import os, signal, sys, threading, time, tvmscript_tx as tx
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        text = "@T.prim_func\\ndef main(x: T.int32) -> T.int32:\\n    return x + 1"
        function = tx.parse(text)
        first = threading.Thread(target=lambda: tx.compile(function))
        first.start()
        while "llvmlite.binding" not in sys.modules:
            time.sleep(0.0002)
        if os.fork() == 0:
            signal.alarm(60)
            print(tx.compile(function)(1), flush=True)
            os._exit(0)
        first.join()
    """
    assert python(program) == "2"


@pytest.mark.skipif((platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets MXCSR")
@pytest.mark.parametrize("mode", [0x8040, 0x4000], ids=["flush", "upward"])
def test_a_threads_float_mode_reaches_the_workers_and_not_the_compiler(mode):
    text = f"""
        @T.prim_func
        def main(A: T.Buffer((200_000,), "float32"), C: T.Buffer((2,), "float32")):
            C[0] = T.float32(1e-39)
            C[1] = T.float32(0.7)
            for i in T.parallel(200_000):
                A[i] = A[i] * T.float32(0.{mode})
    """
    data, constants = np.random.default_rng(0).random(200_000, "float32"), np.zeros(2, "float32")
    data[::2] = 1e-39

    def run_in_mode():
        maths, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        maths.fegetenv(state)
        state[7] |= mode
        maths.fesetenv(state)
        alone, together = (tx.compile(tx.parse(text), threads=threads) for threads in (1, 3))
        alone(expected := data.copy(), constants)
        for _ in range(50):
            together(result := data.copy(), constants)
            assert result.tobytes() == expected.tobytes()
        return alone, together, expected

    with ThreadPoolExecutor(1) as thread:
        alone, together, in_mode = thread.submit(run_in_mode).result()
    assert constants.tobytes() == np.float32([1e-39, 0.7]).tobytes()
    alone(expected := data.copy(), constants)
    together(result := data.copy(), constants)
    assert result.tobytes() == expected.tobytes() != in_mode.tobytes()


STACK_USERS = """
@I.ir_module
class Module:
    @T.prim_func
    def recurse(n: T.int32) -> T.int32:
        if n == 0:
            return 1
        return Module.recurse(n - 1) * 3 ^ n

    @T.prim_func
    def endless(n: T.int32):
        Module.endless(n)

    @T.prim_func
    def large(n: T.int32) -> T.int32:
        A = T.alloc_buffer((8000,), "int32")
        B = T.alloc_buffer((8000,), "int32")
        C = T.alloc_buffer((8000,), "int32")
        for i in range(8000):
            A[i] = i * 7 % 8000
            B[i] = i * 11 % 8000
            C[i] = i
        return C[B[A[n]]]

    @T.prim_func
    def in_task(Out: T.Buffer((1,), "int32")):
        for j in T.parallel(Out[0]):
            A = T.alloc_buffer((8000,), "int32")
            for i in range(8000):
                A[i] = i * 7 % 8000
            Out[j] = A[A[Out[j]]]
"""


def test_a_small_stack_gives_the_result_or_a_recursion_error(python):
    program = f"""
        import threading, numpy as np, tvmscript_tx as tx
        from concurrent.futures import ThreadPoolExecutor

        def on_stack(kilobytes, function, *args):
            threading.stack_size(kilobytes << 10)
            with ThreadPoolExecutor(1) as thread:
                try:
                    return thread.submit(function, *args).result()
                except RecursionError:
                    return "raises"

        library = tx.compile(on_stack(32, lambda: tx.parse({STACK_USERS!r})), schedule=False)
        recurse, endless, large, in_task = (on_stack(64, library.__getitem__, name) for name in library)
        print(on_stack(64, recurse, 2), on_stack(64, recurse, 10**6), on_stack(8192, endless, 0))
        print(on_stack(8192, recurse, 20_000) != "raises", on_stack(128, large, 1), on_stack(64, large, 1))
        print(on_stack(128, in_task, np.int32([1])), on_stack(48, in_task, np.int32([1])))
    """
    assert python(program).split() == ["4", "raises", "raises", "True", "77", "raises", "None", "raises"]
