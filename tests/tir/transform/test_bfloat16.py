"""Where bfloat16 is rounded, which no schedule may change."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.tir.transform.support import compiled

VALUES = np.linspace(1, 2, 64, dtype="float32")
SCHEDULES = pytest.mark.parametrize("schedule", [False, True])


def rounded(values):
    return values.astype(bfloat16).astype("float32")


@SCHEDULES
def test_a_cast_into_a_temporary_array_rounds_and_arithmetic_on_it_does_not(schedule):
    run = compiled(
        """
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((64,), "float32"), D: T.Buffer((64,), "float32")):
            T.func_attr({"tirx.noalias": True})
            B = T.sblock_alloc_buffer((64,), "bfloat16")
            C = T.sblock_alloc_buffer((64,), "bfloat16")
            for i in range(64):
                with T.sblock("B"):
                    v = T.axis.remap("S", [i])
                    B[v] = T.Cast("bfloat16", A[v])
            for i in range(64):
                with T.sblock("C"):
                    v = T.axis.remap("S", [i])
                    C[v] = B[v] * B[v]
            for i in range(64):
                with T.sblock("D"):
                    v = T.axis.remap("S", [i])
                    D[v] = T.Cast("float32", C[v])
        """,
        schedule=schedule,
    )
    found = np.zeros_like(VALUES)
    run(VALUES, found)
    assert found.tolist() == (rounded(VALUES) ** 2).tolist()


@SCHEDULES
def test_a_sum_is_rounded_at_each_step_only_unscheduled_and_in_a_parameter(schedule):
    run = compiled(
        """
        @T.prim_func(s_tir=True)
        def main(
            A: T.Buffer((512,), "bfloat16"), each: T.Buffer((), "bfloat16"), once: T.Buffer((), "bfloat16")
        ):
            T.func_attr({"tirx.noalias": True})
            total = T.sblock_alloc_buffer((), "bfloat16")
            for k in range(512):
                with T.sblock("each"):
                    v = T.axis.remap("R", [k])
                    with T.init():
                        each[()] = 0
                    each[()] += A[v]
            for k in range(512):
                with T.sblock("total"):
                    v = T.axis.remap("R", [k])
                    with T.init():
                        total[()] = 0
                    total[()] += A[v]
            once[()] = total[()]
        """,
        schedule=schedule,
    )
    each, once = np.zeros((), bfloat16), np.zeros((), bfloat16)
    run(np.ones(512, bfloat16), each, once)
    assert (each, once) == (512 if schedule else 256, 512)


def test_a_scalar_keeps_float32_and_memory_with_a_view_does_not():
    run = compiled("""
        @T.prim_func(s_tir=True)
        def main(x: T.float32, D: T.Buffer((2,), "float32")):
            B = T.sblock_alloc_buffer((2,), "bfloat16")
            kept: T.bfloat16 = x
            B[0] = kept * kept
            with T.sblock("view"):
                V = T.match_buffer(B[0:1], (1,), "bfloat16")
                D[0] = V[0]
            D[1] = kept
    """)
    found = np.zeros(2, "float32")
    run(VALUES[1], found)
    assert found.tolist() == [rounded(VALUES**2)[1], VALUES[1]]
