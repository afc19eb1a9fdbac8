"""What a definition takes from the Python around it, and when."""

import runpy
from textwrap import dedent

import pytest

import tvmscript_tx as tx

MODULES = {"classic": "tir", "0.27": "tirx", "tirx": "tvm_tirx"}


@pytest.fixture(params=["file", "live"])
def main(request, tmp_path):
    """The function `main` of a script, in both modes."""

    def build(text, generation="0.27"):
        path = tmp_path / "script.py"
        path.write_text(f"from tvmscript_tx.script import {MODULES[generation]} as T\n{dedent(text)}")
        return tx.load(path).main if request.param == "file" else runpy.run_path(str(path))["main"]

    return build


@pytest.mark.parametrize("generation", MODULES)
def test_a_macro_keeps_the_globals_that_it_was_defined_with(main, generation):
    text = """
        macros = []
        for k in range(3):
            @T.macro
            def put(A):
                finish(A, k)
            macros.append(put)

        @T.macro
        def finish(A, value):
            A[0] = value

        @T.prim_func
        def main(A: T.Buffer((1,), "int32")):
            macros[1](A)
    """
    assert main(text, generation).body.value.value == 1


@pytest.mark.parametrize(("generation", "value"), [("0.27", 1), ("tirx", 2)])
def test_only_an_inline_of_tirx_reads_its_closure_late(main, generation, value):
    text = """
        def make():
            k = 1
            @T.inline
            def put(A):
                A[0] = k
            k = 2
            @T.prim_func
            def main(A: T.Buffer((1,), "int32")):
                put(A)
            return main
        main = make()
    """
    assert main(text, generation).body.value.value == value


def test_a_template_keeps_the_globals_that_it_was_defined_with(main):
    text = """
        k = 1
        @T.jit
        def put(A: T.Buffer((1,), "int32"), *, N: T.constexpr):
            A[0] = k + N
        k = 2
        main = put.specialize(N=10)
    """
    assert main(text).body.value.value == 11


def test_the_variables_of_a_plain_class_reach_annotations_but_not_the_body(main):
    text = """
        N = 1
        class Kernels:
            N = 4
            @T.prim_func
            def main(A: T.Buffer((N,), "int32")):
                A[0] = N
        main = Kernels.main
    """
    function = main(text)
    assert (function.params[0].shape[0].value, function.body.value.value) == (4, 1)


def test_printed_text_may_leave_the_import_of_type_var_a_comment():
    function = tx.parse("""
        # from typing import TypeVar
        # from tvm.script import tirx as T
        n = TypeVar("n")
        @T.prim_func
        def main(A: T.Buffer((n,), "int32")):
            A[n - 1] = 0
    """)
    assert function.params[0].shape[0].dtype == "int64"


@pytest.mark.parametrize(
    "line", ["return 1", "break", "nonlocal x", "print(end=1, end=2)", "def f(a, a): pass"]
)
def test_python_that_only_its_compiler_refuses_is_not_let_through(line):
    with pytest.raises(tx.ScriptError) as caught:
        tx.transpile(f"@T.prim_func\ndef main():\n    pass\n\n{line}\n")
    assert [(each.code, each.span.line) for each in caught.value.diagnostics] == [("syntax-error", 5)]


def test_a_python_decorator_may_take_the_finished_function(main):
    text = """
        def make():
            @(lambda function: function.with_attr("tag", 1))
            @T.prim_func
            def kernel():
                pass
            def replace():
                nonlocal kernel
            return kernel
        main = make()
    """
    assert main(text).attrs["tag"] == 1
