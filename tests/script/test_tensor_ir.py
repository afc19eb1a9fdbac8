"""The front end with the real TensorIR dialect."""

import numpy as np
import pytest

import tvmscript_tx as tx
from tvmscript_tx.builder import IRBuilder
from tvmscript_tx.script import ir as I
from tvmscript_tx.script import tirx as T


def run(body, *values):
    function = tx.parse(f'@T.prim_func\ndef main(A: T.Buffer((2,), "int32")):\n{body}')
    array = np.array(values, "int32")
    tx.compile(function)["main"](array)
    return array[0]


def test_thirty_five_nested_blocks_run():
    headers = ("for i{} in range(1):", 'with T.sblock("b{}"):', "if A[1] > {}:")
    body = "".join(" " * level + headers[level % 3].format(level) + "\n" for level in range(1, 36))
    assert run(f" x = A[1]\n{body}{' ' * 36}A[0] = x + 1", 0, 99) == 100


def test_a_sum_of_1500_terms_runs():
    assert run(" A[0] = " + " + ".join(["A[1]"] * 1500), 0, 2) == 3000


def test_320_elifs_run():
    branches = "".join(f" elif A[1] == {n}:\n  A[0] = {n * 2}\n" for n in range(1, 321))
    assert run(f" if A[1] == 0:\n  A[0] = -1\n{branches}", 0, 320) == 640


def test_a_module_written_by_hand_equals_its_script():
    X = T.builder
    with IRBuilder() as builder, I.ir_module() as module:
        with (first := X.function(decl=True)):
            X.func_name_("first")
            n = X.resolve_type_var_("n", dtype="int32")
            A = X.arg_("A", T.Buffer((n,), "float32"))
        with (second := X.function(decl=True)):
            X.func_name_("second")
            x = X.arg_("x", T.float32)
            X.func_ret_type_(T.float32)
        with first, X.for_(X.range_(n), names="i") as i:
            A[i] = module.functions["second"](A[i])
        with second:
            X.return_(x * 2.0)
    script = """
        @I.ir_module
        class Module:
            @T.prim_func
            def first(A: T.Buffer(("n",), "float32")):
                n = T.int32()
                for i in range(n):
                    A[i] = Module.second(A[i])

            @T.prim_func
            def second(x: T.float32) -> T.float32:
                return x * 2.0
    """
    tx.assert_structural_equal(builder.get(), tx.parse(script))


def test_tvms_expression_helpers_are_ours_and_a_name_that_we_lack_is_skipped():
    header = "import tvm\nfrom tvm import tir\nbits = tvm.DataType('int16').bits\n"
    function = "@T.prim_func\ndef f() -> T.int32:\n    return {}\n"
    built = tx.parse(header + function.format("tvm.tir.const(bits, 'int32')"))
    tx.assert_structural_equal(built, tx.parse(function.format(16)))
    with pytest.warns(tx.ScriptWarning, match="`tvm.tir.usmp` is a part of TVM"):
        tx.parse(header + function.format(16) + "tir.usmp.plan(f)")


@pytest.mark.parametrize(
    "items",
    [
        "(1, 3)",
        "{3, 1}",
        "{1: 0, 3: 0}",
        "{1: 0, 3: 0}.keys()",
        "{0: 1, 2: 3}.values()",
        "range(1, 4, 2)",
        "iter([1, 3])",
        "np.array([1, 3], 'int32')",
    ],
)
def test_a_run_time_value_is_compared_with_each_member_of_any_collection(items):
    text = f"""
        import numpy as np

        @T.prim_func
        def main(A: T.Buffer((4,), "int32")):
            A[0] = 1 if A[1] in {items} else 0
    """
    assert "A[1] == 1 or A[1] == 3" in tx.parse(text).script()
