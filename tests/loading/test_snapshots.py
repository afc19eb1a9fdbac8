"""A large script that only its text decides is built once."""

import subprocess
import sys

import pytest

import tvmscript_tx as tx
from tests.loading.printed_models import noise, script
from tvmscript_tx.ir.fingerprint import fingerprint
from tvmscript_tx.loading import loader
from tvmscript_tx.loading.transpiling import plugins

KERNEL = """
    @T.prim_func(s_tir=True)
    def exp(A: T.Buffer((n,), "float32"), B: T.Buffer((n,), "float32")):
        for i in range(n):
            with T.sblock("B"):
                vi = T.axis.remap("S", [i])
                B[vi] = T.exp(A[vi])

    @R.function
    def twice(x: R.Tensor((n,), "float32")):
        y = R.call_tir(Module.exp, (x,), out_ty=R.Tensor((n,), "float32"))
        return R.add(y, y)
"""


def model(seed=0, above=""):
    header = f'# from typing import TypeVar\n{above}\nn = TypeVar("n")\n@I.ir_module'
    return script([noise(4000, seed)]).replace("@I.ir_module", header) + KERNEL


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the module, and whether the script was run."""
    # Other tests load plugins in this process. That ties the cache to an environment that pytest changes.
    monkeypatch.setattr(plugins, "unexpected_namespaces", lambda _: [])
    monkeypatch.setattr(plugins, "_DEPENDENCIES", {})
    runs, run = [], loader.load_source
    monkeypatch.setattr(loader, "load_source", lambda *args: runs.append(args) or run(*args))

    def load(text):
        runs.clear()
        (tmp_path / "model.py").write_text(text)
        return tx.load(tmp_path / "model.py"), bool(runs)

    return load


def test_the_second_load_restores_the_same_module(load):
    (built, was_run), (restored, was_run_again) = load(model()), load(model())
    assert was_run and not was_run_again
    tx.assert_structural_equal(restored.Module, built.Module)
    assert restored.Module.script() == built.Module.script()
    copied = restored.Module.with_functions({"exp": restored.Module["exp"].replace()})
    assert fingerprint(restored.Module) == fingerprint(built.Module) == fingerprint(copied)
    assert restored.__file__ == built.__file__ and restored.n.__name__ == "n" and not hasattr(restored, "m")
    changed, was_run = load(model(seed=1))
    assert was_run and fingerprint(changed.Module) != fingerprint(built.Module)


@pytest.mark.parametrize(
    "above",
    [
        "import os",
        "if True: import os",
        "x = 1; from os import sep",
        "if '#': import os",
        "print()",
        "x = __file__",
        "x = tvm.target.Target('llvm')",
        "from tvm import te",
        "x = [hash(each) for each in 'ab']",
    ],
)
def test_a_script_that_can_see_beyond_its_text_is_always_run(load, above):
    assert load(model(above=above))[1] and load(model(above=above))[1]


def test_warnings_are_issued_again(load):
    text = model().replace("B[vi] = T", "B[vi + n] = T")
    for expected in (True, False):
        with pytest.warns(tx.ScriptWarning):
            assert load(text)[1] == expected


def test_another_process_needs_no_builder_and_can_still_use_the_module(load, tmp_path):
    built, _ = load(model())
    code = f"""if True:
        import sys, tvmscript_tx as tx
        from tvmscript_tx.ir.fingerprint import fingerprint
        module = tx.load({str(tmp_path / "model.py")!r}).Module
        assert fingerprint(module) == {fingerprint(built.Module)!r}
        assert not [name for name in sys.modules if ".builder" in name or ".relax.op" in name]
        x = module["twice"].params[0]
        assert (x * x).op is tx.ir.Op.get("relax.multiply") and tx.ir.Op.get("tirx.sin").definition
        import numpy as np
        assert tx.compile(module)["twice"](np.zeros(3, "float32")).tolist() == [2, 2, 2]
    """
    subprocess.run([sys.executable, "-c", code], check=True)
