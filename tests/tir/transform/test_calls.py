import numpy as np
import pytest

from tests.tir.transform.support import compiled, refused


def test_a_callee_gets_its_sizes_from_its_arguments_and_checks_them():
    run = compiled("""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def last_pair(a: T.handle) -> T.int32:
                n = T.int32()
                A = T.match_buffer(a, (2 * n + 1,), "int32")
                return A[2 * n] * 100 + n

            @T.prim_func
            def main(x: T.handle) -> T.int32:
                m = T.int32()
                X = T.match_buffer(x, (m,), "int32")
                return Module.last_pair(X)
    """)
    assert run(np.arange(7, dtype="int32")) == 603
    with pytest.raises(ValueError, match=r"Mismatched A.shape\[0\] when calling `last_pair`"):
        run(np.arange(8, dtype="int32"))


def test_endless_recursion_raises():
    run = compiled("""
        @I.ir_module
        class Module:
            @T.prim_func
            def main(n: T.int32) -> T.int32:
                if n == 0:
                    return 0
                return Module.main(n - 1) + 2
    """)
    assert run(1000) == 2000
    with pytest.raises(RecursionError):
        run(-1)


def test_a_missing_c_function_is_reported_at_its_call():
    error, line = refused("""
        @T.prim_func
        def main(A: T.Buffer((2,), "float32")):
            A[0] = 1.0
            A[1] = T.call_extern("float32", "no_such_function", A[0])
    """)
    assert (error.code, line[:4]) == ("unknown-symbol", "A[1]")


def test_what_only_a_device_can_do_is_refused_at_its_line():
    error, line = refused("""
        @T.prim_func
        def main(A: T.Buffer((32,), "float32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                A[t] = T.cuda.warp_sum(A[t])
    """)
    assert (error.code, line[:4]) == ("cannot-compile", "A[t]")
