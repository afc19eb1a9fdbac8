"""A notebook gives what IPython would, or nothing."""

import asyncio
import json
import os

import pytest

import tvmscript_tx as tx
from tvmscript_tx.diagnostics import Mistake

pytestmark = pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sizes.py").write_text("K = 4")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "sizes.py").write_text("K = 8")

    def load(*sources):
        sources = ("N = 4", *sources, "@I.ir_module\nclass M:\n    I.module_attrs({'n': N})")
        cells = [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in sources]
        (tmp_path / "A.IPYNB").write_text(json.dumps({"cells": cells}))
        return tx.load("A.IPYNB")

    return load


@pytest.mark.parametrize(
    "cells",
    [
        ["%time N = 8"],
        ["N = %time 2 * N"],
        ["for _ in range(4):\n    %time N += 1"],
        ["\n%%time\n  N = 8"],
        ["%%capture out\n%%time\nN = 8"],
        ["N = 8", "%%timeit -n1 -r 1 N = 1\nN = 99", "%timeit -o N + 1"],
        ["    N = 8"],
        [">>> if N:\n...     N = 8"],
        ["In [1]: N = 8"],
        ["from __future__ import annotations", "def f(x: Unknown): pass\nN = 8"],
        ["import asyncio", "N = await asyncio.sleep(0, 8)"],
        ["display(N)\nif __name__ == '__main__' and get_ipython():\n    N = 8"],
        ["from IPython import get_ipython\nN = 8 if get_ipython() else 4"],
        [
            "%matplotlib inline\n!exit 1\nfiles = !ls\nN?\nN = 8",
            "%%bash\nN=1",
            "%%html\n<p>",
            "pip install tvm",
        ],
        ["%env TX_N=8", "import os\nN = int(os.environ['TX_N'])"],
        ["%cd inner", "from sizes import K as N"],
        ["%%writefile sizes.py\nK = 2", "%%writefile -a sizes.py\nK *= 4", "from sizes import K as N"],
        ["%%writefile sizes.py\nK = 2", "%%writefile sizes.py\nK = 8", "from sizes import K as N"],
        ["from tvm.script import tirx as T", "%run other.py", "import math\nN = math.isqrt(64)"],
        ["!cat sizes.py", "from sizes import K\nN = 2 * K"],
    ],
)
def test_ipythons_syntax_is_honoured_and_changes_nothing_outside(load, tmp_path, cells):
    assert load(*cells).M.attrs.n == 8
    assert (os.getcwd(), "TX_N" in os.environ) == (str(tmp_path), False)
    assert (tmp_path / "sizes.py").read_text() == "K = 4"


@pytest.mark.parametrize(
    "cells",
    [
        ["lines = !echo 8\nN = 8 if lines else 4"],
        ["%run other.py"],
        ["%store -r N"],
        ["import math as m", "%run other.py", "N = int(m.pi)"],
        ["import sizes", "%run other.py", "from sizes import K as N"],
        ["@T.prim_func\ndef f():\n    T.evaluate(0)", "%run other.py", "N = len(f.params)"],
        ["get_ipython().run_line_magic('time', 'N = 8')"],
        ["get_ipython().user_ns['N'] = 8"],
        ["a = [4]", "%timeit a.append(8)", "N = a[-1]"],
        ["%%bash --out N\necho 8"],
        ["%%capture N\nprint(8)"],
        ["!echo 'K = 8' > sizes.py", "from sizes import K as N"],
        ["%%writefile sizes.py\n8", "N = len(open('sizes.py').read())"],
    ],
)
def test_what_is_not_run_takes_away_the_definitions_that_could_depend_on_it(load, cells):
    module = load(*cells)
    with pytest.raises(Mistake, match="was skipped"):
        _ = module.M


def test_await_works_inside_the_callers_event_loop(load):
    async def caller():
        return load("import asyncio\nN = await asyncio.sleep(0.001, 8)").M.attrs.n

    assert asyncio.run(caller()) == 8
