"""A kernel changes no value but those that an in-place call hands it."""

import numpy as np
import pytest

import tvmscript_tx as tx

MODULE = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def bump(A: T.Buffer((4,), "float32")):
        for i in range(4):
            A[i] = A[i] + 1.0

    @T.prim_func(private=True)
    def spoil(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
        V = T.decl_buffer((4,), "float32", data=A.data)
        Module.bump(V)
        for i in range(4):
            B[i] = A[i]

    @R.function
    def inner(x: R.Tensor((4,), "float32")):
        return R.call_tir(Module.spoil, (x,), R.Tensor((4,), "float32"))

    @R.function(pure=False)
    def main(x: R.Tensor((4,), "float32"), flag: R.Tensor((), "bool")):
        {}
"""
FOUR = 'R.Tensor((4,), "float32")'
ONES = 'R.const([1, 1, 1, 1], "float32")'


def compile_main(*lines):
    return tx.compile(tx.parse(MODULE.format("\n        ".join(lines))))["main"]


def test_call_tir_changes_no_argument_view_constant_or_later_value():
    main = compile_main(
        "a = R.multiply(x, x)",
        "view = R.reshape(R.reshape(x, (2, 2)), (4,))",
        f"c = {ONES}",
        *(f"{each}2 = R.call_tir(Module.spoil, ({each},), {FOUR})" for each in ("x", "a", "view", "c")),
        f"packed = R.call_dps_packed(Module.spoil, (x,), {FOUR})",
        "return (x2, a2, view2, c2, packed, Module.inner(x), a, view, c)",
    )
    x = np.ones(4, "float32")
    x.flags.writeable = False
    for _ in range(2):
        assert np.array(main(x, np.array(True))).tolist() == [[2] * 4] * 6 + [[1] * 4] * 3


@pytest.mark.parametrize("shared", ["a", ONES])
def test_an_in_place_call_takes_a_value_that_an_if_shares(shared):
    main = compile_main(
        "a = R.multiply(x, x)",
        "if flag:",
        f"    b = {shared}",
        "else:",
        "    b = R.add(x, x)",
        f"c = R.call_tir_inplace(Module.bump, (b,), [0], {FOUR})",
        "return R.add(a, c)",
    )
    x = np.ones(4, "float32")
    assert [main(x, np.array(flag))[0] for flag in (True, False, True)] == [3, 4, 3]
    assert x.tolist() == [1] * 4
