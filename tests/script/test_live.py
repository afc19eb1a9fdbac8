from __future__ import annotations

import sys

import pytest

import tvmscript_tx as tx
from tests.transpiler import dummy as D
from tvmscript_tx.script import ir as I


@D.macro
def early():
    D.record(LATE)


LATE = "bound after the macro"


def test_a_live_function_sees_closures_names_only_in_annotations_and_later_globals():
    def outer(width):
        def inner(gain):
            @D.script(hidden=True)
            def main(A: D.tensor((width, "n"))):
                A[0] = A[0] * gain
                early()

            return main

        return inner(3)

    built = outer(5)
    assert built.lines == ("arg A: tensor((5, n:None), float32, None)", "A[0] = (A[0] * 3)", f"record {LATE}")
    assert built.options["private"]


def test_a_live_module_is_built_once_and_as_a_whole():
    @I.ir_module
    class Module:
        I.module_attrs({"n": 1})

        @D.script
        def first():
            Module.second()

        @D.script
        def second():
            pass

    assert (Module["first"].lines, Module.attrs.n) == (("emit second()",), 1)


def test_a_function_of_a_plain_class_is_built_at_once():
    class Plain:
        @D.script
        def main():
            return 1

    assert Plain.main.lines == ("return 1",)


def test_the_policy_of_a_bound_method_is_seen_live():
    owner = D.View("V")

    def main():
        owner.reshaped("n + 1")

    assert D.script(main).lines == ("emit V.reshaped(n:None + 1)",)


def test_a_macro_that_is_not_hygienic_sees_its_live_caller():
    @D.macro(hygienic=False)
    def leaky():
        D.record(x)  # noqa: F821

    @D.script
    def main():
        for x in range(2):  # noqa: B007
            leaky()

    assert main.lines[-1] == " record x"


def test_a_live_error_is_at_its_own_line():
    line = sys._getframe().f_lineno
    with pytest.raises(tx.ScriptError, match=r"did you mean `(D\.)?record`") as caught:

        @D.script
        def main():
            D.recrod()

    assert caught.value.diagnostics[0].span[:3] == (__file__, line + 5, 13)


def test_a_definition_without_source_is_refused():
    with pytest.raises(tx.ScriptError, match="cannot be read"):
        exec("@D.script\ndef main(): pass", {"D": D})
    with pytest.raises(tx.ScriptError, match="cannot be read"):
        D.script(lambda: None)


def test_a_decorator_of_what_is_no_definition_is_refused_at_its_line_in_the_script():
    with pytest.raises(tx.ScriptError, match="takes a `def` or a `class`, not a value of type") as caught:
        tx.parse("@T.prim_func\ndef f():\n    T.evaluate(0)\n    T.prim_func(35)\n")
    assert caught.value.diagnostics[0].span[:2] == ("<script>", 4)


def test_the_decorators_work_in_ipython(tmp_path, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(user_ns={"D": D, "I": I, "n": 2})
    shell.run_cell(
        "%pwd\n@I.ir_module\nclass M:\n    @D.script\n    def f():\n        return n\n"
    ).raise_error()
    assert shell.user_ns["M"]["f"].lines == ("return 2",)
