"""`exec` runs a program as `python` does. Each test needs a process, as it installs `tvm`."""

import json
import subprocess
import sys

from tests.cli.conftest import SCALE


def execute(folder, *words, **options):
    command = [sys.executable, "-m", "tvmscript_tx", "exec", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, **options)


def notebook(path, *cells):
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": text} for text in cells]}))


def test_a_program_has_its_arguments_its_siblings_and_its_status(tmp_path):
    (tmp_path / "lesson").mkdir()
    (tmp_path / "lesson/kernels.py").write_text(SCALE)
    (tmp_path / "lesson/main.py").write_text(
        "import sys, tvm, tvm_ffi, tvm_tirx.script, __main__\nfrom kernels import scale\n"
        "from tvm.ir.module import IRModule\n"
        "print(__name__, sys.argv, vars(__main__) is globals(), isinstance(scale, tvm.tir.PrimFunc))\n"
        "print(tvm_ffi.structural_equal(scale, scale), tvm_tirx.script.tirx.__name__)\nsys.exit(7)\n"
    )
    done = execute(tmp_path, "lesson/main.py", "--help", "-m", "x")
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout.splitlines() == [
        "__main__ ['lesson/main.py', '--help', '-m', 'x'] True True",
        "True tvmscript_tx.script.tvm_tirx",
    ]


def test_a_traceback_is_pythons(tmp_path):
    for text in ("def f():\n    return 1 / 0\nf()\n", "def f(:\n"):
        (tmp_path / "wrong.py").write_text(text)
        ours = execute(tmp_path, "wrong.py")
        pythons = subprocess.run([sys.executable, "wrong.py"], cwd=tmp_path, capture_output=True, text=True)
        assert (ours.returncode, ours.stderr) == (1, pythons.stderr)


def test_what_does_not_exist_is_named_without_a_traceback(tmp_path):
    file, module = execute(tmp_path, "nothing.py"), execute(tmp_path, "-m", "nothing")
    assert (file.returncode, module.returncode) == (2, 1)
    assert all("nothing" in each.stderr and "Traceback" not in each.stderr for each in (file, module))


def test_pytest_runs_tests_written_for_tvm_though_tvm_is_installed(tmp_path):
    (tmp_path / "tvm").mkdir()
    (tmp_path / "tvm/__init__.py").write_text("raise SystemExit('the other TVM')")
    (tmp_path / "test_it.py").write_text(
        "import tvm.testing\nsize = tvm.testing.parameter(1, 2)\n"
        "a, b = tvm.testing.parameters((1, 2), (3, 4))\n"
        "def test_sizes(size, a, b):\n    tvm.testing.assert_allclose([a + size], [b + size - 1])\n"
        "class TestInClass:\n    n = tvm.testing.parameter(5, 6)\n"
        "    p, q = tvm.testing.parameters((7, 8))\n"
        "    def test_it(self, n, p, q):\n        assert n in (5, 6) and (p, q) == (7, 8)\n"
        "@tvm.testing.requires_cuda\ndef test_gpu():\n    assert False\n"
        "@tvm.testing.parametrize_targets('llvm', 'cuda')\ndef test_targets(target, dev):\n"
        "    assert (target, dev) == ('llvm', tvm.cpu())\n"
    )
    done = execute(tmp_path, "-m", "pytest", "-q", "-p", "tvm.testing", "-p", "no:cacheprovider")
    assert "7 passed, 2 skipped in" in done.stdout, done.stdout + done.stderr


def test_a_notebook_stops_at_a_cell_that_fails_unless_told_to_go_on(tmp_path):
    cells = [
        "from tvm import meta_schedule as ms",
        SCALE,
        "x = 1\nms.tune_tir()",
        "%time n = 2",
        "scale.name",
    ]
    notebook(tmp_path / "a.ipynb", *cells)
    stopped, continued = execute(tmp_path, "a.ipynb"), execute(tmp_path, "--keep-going", "a.ipynb")
    assert (stopped.returncode, stopped.stdout, continued.returncode) == (1, "", 1)
    assert 'File "a.ipynb:cell 3", line 2' in stopped.stderr and "no MetaSchedule" in stopped.stderr
    assert "'scale'" in continued.stdout and "1 of 5 code cells failed: 3" in continued.stderr


def test_a_cells_value_is_rendered_only_as_text(tmp_path):
    rich = "class Rich:\n    _repr_html_ = lambda self: print('html')\n    __repr__ = lambda self: 'plain'"
    notebook(tmp_path / "a.ipynb", rich, "Rich()")
    assert execute(tmp_path, "a.ipynb").stdout.split() == ["Out[2]:", "plain"]


def test_the_ipython_extension_installs_and_removes_it(tmp_path):
    code = (
        "from IPython import InteractiveShell as Shell; import sys\n"
        f"shell = Shell.instance(ipython_dir={str(tmp_path)!r})\n"
        "shell.run_cell('%load_ext tvmscript_tx\\nimport tvm.ir\\nprint(tvm.IRModule.__module__)')\n"
        "shell.run_cell('%unload_ext tvmscript_tx'); print('tvm' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["tvmscript_tx.ir.function", "False"]
