import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tvmscript_tx as tx
from tests.transpiler.scripts import IMPORT, function
from tvmscript_tx.loading.loader import load_source
from tvmscript_tx.loading.project.config import config_for


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout


DRIVER = (
    "import tvm\nfrom tvm import relax\nfrom typing import Optional\n"
    + function("pass")
    + """
def annotated(x: Optional[tvm.IRModule], y: relax.Expr | None): pass
kept = main
main = relax.transform.SomePass()(main)
later = main.lines
after = 1
"""
)


def test_a_statement_that_needs_tvm_is_skipped_and_its_names_raise(tmp_path):
    with pytest.warns(tx.ScriptWarning) as warnings:
        module = tx.load(write(tmp_path / "tutorial.py", DRIVER))
    assert [(each.message.diagnostic.code, each.lineno) for each in warnings] == [
        ("needs-tvm", 12),
        ("needs-tvm", 13),
    ]
    assert (module.kept.lines, module.after, "tvm" in sys.modules) == (("arg A: Scalar",), 1, False)
    with pytest.raises(ValueError, match="line 12 was skipped"):
        _ = module.main


def test_an_error_in_host_code_is_reported_at_the_scripts_line(tmp_path):
    path = write(tmp_path / "a.py", function("pass") + "def f():\n    return 1 // 0\nx = f()\ny = x + 1\n")
    with pytest.raises(tx.ScriptError) as caught:
        tx.load(path)
    [error] = caught.value.diagnostics
    assert (error.code, error.span.line, error.notes[0].span.line) == ("python-error", 7, 8)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_postponed_annotations_and_dataclasses_work_in_host_code(tmp_path):
    text = "from __future__ import annotations\nimport dataclasses\n"
    text += "@dataclasses.dataclass\nclass A:\n    x: No\n"
    assert tx.load(write(tmp_path / "a.py", text)).A(3).x == 3


def test_a_fallback_import_is_never_taken(tmp_path):
    text = "try:\n    from tvm.script import ir as M\nexcept ImportError:\n    M = None\n"
    text += "@M.ir_module\nclass A: pass"
    assert "M.ir_module)" in tx.transpile(text)
    assert tx.load(write(tmp_path / "a.py", text)).A.name == "A"


def macros(word):
    return f"{IMPORT}from constants import SUFFIX\n@D.macro\ndef say():\n    D.record({word!r} + SUFFIX)\n"


def test_each_load_imports_the_scripts_beside_its_own_file(tmp_path):
    for word in ("one", "two"):
        write(tmp_path / word / "constants.py", "SUFFIX = '!'")
        write(tmp_path / word / "macros.py", macros(word))
        path = write(tmp_path / word / "main.py", function("say()", before="from macros import say"))
        assert tx.load(path).main.lines[-1] == f"record {word}!"
    with pytest.raises(ImportError):
        __import__("macros")


def test_a_generated_module_imports_a_script_or_its_output_from_beside_it(tmp_path):
    write(tmp_path / "constants.py", "SUFFIX = '!'")
    write(tmp_path / "beside.py", macros("one"))
    write(tmp_path / "second_tx.py", tx.transpile(macros("two")))
    text = function("beside.say()\nsecond.say()", before="import beside, second")
    write(tmp_path / "main_tx.py", tx.transpile(text))
    script = f"import sys, tests.transpiler.scripts; sys.path.append({str(tmp_path)!r}); import main_tx"
    assert python(script + "; print(*main_tx.main.lines[1:])") == "record one! record two!\n"


def test_a_second_load_needs_no_libcst_and_sees_an_edit(tmp_path):
    text = "from tvm.script import ir as I\n@I.ir_module\nclass M:\n    I.module_attrs({'n': %d})\n"
    path = write(tmp_path / "a.py", text % 1)
    script = (
        f"import sys, tvmscript_tx as tx; print(tx.load({str(path)!r}).M.attrs.n, 'libcst' in sys.modules)"
    )
    assert [python(script), python(script)] == ["1 True\n", "1 False\n"]
    write(path, text % 2)
    assert tx.load(path).M.attrs.n == 2


def test_a_decorator_that_only_running_tells_still_builds_at_the_right_lines(tmp_path):
    text = IMPORT + "def make(decorator):\n    @decorator\n    def f():\n        D.record(1)\n    return f\n"
    built = tx.load(write(tmp_path / "a.py", text)).make(tx.load(tmp_path / "a.py").D.script)
    assert (built.lines, built.spans[0].line) == (("record 1",), 5)


def test_a_loaded_file_tells_what_was_not_built_and_evaluates_calls(tmp_path):
    text = IMPORT + "def make(n):\n    @D.script\n    def f():\n        D.record(6 // n)\n    return f\n"
    loaded = load_source(text.encode(), "a.py", config_for(tmp_path))
    assert [each.name for each in loaded.unbuilt()] == ["f"]
    assert (loaded.evaluate("make(2)").lines, loaded.unbuilt()) == (("record 3",), [])
    with pytest.raises(tx.ScriptError, match=r"a\.py:5"):
        loaded.evaluate("make(0)")


def test_a_notebook_loads_as_its_code_cells(tmp_path):
    cells = [{"cell_type": "code", "source": source} for source in ("%pip install tvm", function("pass"))]
    assert tx.load(write(tmp_path / "a.ipynb", json.dumps({"cells": cells}))).main.lines == ("arg A: Scalar",)


def test_a_path_for_text_and_a_name_for_a_list_are_refused(tmp_path):
    path = write(tmp_path / "a.py", function("pass"))
    for read in (tx.parse, tx.transpile):
        with pytest.raises(TypeError, match="only `load` takes a path"):
            read(path)
    with pytest.raises(TypeError, match=r"such as \['mine'\]"):
        tx.load(path, plugins="mine")


def test_parse_takes_indented_text_and_extra_names_and_needs_a_definition():
    module = tx.parse("\n    @I.ir_module\n    class M:\n        I.module_attrs({'n': n})\n", {"n": 4})
    assert module.attrs.n == 4
    with pytest.raises(tx.ScriptError, match="defines no script"):
        tx.parse("x = 1")


@pytest.mark.parametrize(
    "driver",
    [
        "Module.get_type_definitions()",
        "tvm.s_tir.Schedule(Module).no_such_primitive()",
        "print(Module.script(obj_to_underline=[]))",
        "tvm.build(Module, 'cuda')",
        "tvm.nd.empty((2,), 'int32', tvm.cuda())",
        "from tvm import meta_schedule as ms\nms.tune_tir(Module)",
        "out = numpy.zeros(1)\ntvm.rpc.call(out)\nassert out[0] == 1",
    ],
)
def test_what_fails_only_for_want_of_tvm_is_skipped(tmp_path, driver):
    path = tmp_path / "lesson.py"
    module = "@I.ir_module\nclass Module:\n    @T.prim_func\n    def main():\n        pass\n"
    path.write_text(f"import numpy, tvm\n{module}{driver}\nlast = 1\n")
    with pytest.warns(tx.ScriptWarning, match="was skipped"):
        assert tx.load(path).last == 1


def test_a_file_that_does_not_import_tvm_gets_no_such_allowance():
    with pytest.raises(tx.ScriptError, match="has no `parms`"):
        tx.parse("@T.prim_func\ndef main():\n    pass\nmain.parms")


def test_the_registry_answers_to_its_name_in_tvm():
    function = tx.parse("""
        from tvm.script.parser.protocol_registry import args_policy

        @args_policy({"shape": "expr_str"})
        def array(shape):
            return T.Buffer(shape)

        @T.prim_func
        def main(A: array(("n",))):
            A[n - 1] = 0
    """)
    assert function.params[0].shape[0].name == "n"


def test_loads_that_overlap_each_get_their_own_siblings(tmp_path):
    for name in "abcd":
        (tmp_path / name).mkdir()
        (tmp_path / name / "sizes.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "main.py").write_text("import time, sizes\ntime.sleep(0.05)")
    with ThreadPoolExecutor(4) as threads:
        assert list(
            threads.map(lambda name: tx.load(tmp_path / name / "main.py").sizes.NAME, "abcd")
        ) == list("abcd")
    (tmp_path / "a" / "outer.py").write_text(
        "import sizes, tvmscript_tx as tx\n"
        f"inner = tx.load({str(tmp_path / 'b' / 'main.py')!r})\n"
        "import sizes as again"
    )
    outer = tx.load(tmp_path / "a" / "outer.py")
    assert (outer.inner.sizes.NAME, outer.again) == ("b", outer.sizes)
