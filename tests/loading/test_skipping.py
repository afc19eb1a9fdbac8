"""A missing part of TVM takes away every definition that could depend on it, and no other."""

import importlib.util

import pytest

import tvmscript_tx as tx
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.loading.project.config import config_for
from tvmscript_tx.loading.project.files import SourceFile
from tvmscript_tx.loading.scripts import Script

pytestmark = pytest.mark.filterwarnings("ignore::tvmscript_tx.ScriptWarning")

TOP = "import tvm\nfrom tvm import absent\nfrom tvm.script import ir as I\nN = 4\n"
MODULE = "\n@I.ir_module\nclass M:\n    I.module_attrs({'n': N})\n"


def write(folder, setup):
    (folder / "sizes.py").write_text("SIZES = [4]\nK = 4\ndef last():\n    return SIZES[-1]\n")
    (folder / "partly.py").write_text("from tvm import absent\nGOOD = 4\nBAD = absent.size()\n")
    (folder / "k.py").write_text(TOP + setup + MODULE)
    return folder / "k.py"


@pytest.mark.parametrize(
    "setup",
    [
        "try:\n    N = absent.size()\nexcept:\n    pass",
        "try:\n    from tvm import other\n    N = 8\nexcept ImportError:\n    pass",
        "def f():\n    try:\n        import tvm.other as o\n"
        "    except ImportError:\n        return 1\n    return 2\nN = f()",
        "def f():\n    try:\n        return absent.size()\n    finally:\n        return 1\nN = f()",
        "N = hasattr(tvm, 'other')",
        "N = getattr(tvm.tirx, 'other', None) is None",
        "N = absent is None",
        "N = callable(absent)",
        "N = len(str(tvm.__git_version__))",
        "def f():\n    from tvm import other\n    return isinstance(other, int)\nN = f()",
        "def f():\n    from tvm import other\n    return {1: 2}.get(other, 3)\nN = f()",
        "def f():\n    from tvm import other\n    return len('%s' % other)\nN = f()",
        "K = absent.size()\nN = globals().get('K', 4)",
        "K = absent.size()\nN = 'K' in dir()",
        "max = absent.max\nN = max(1, 2)",
        "a = [4]\nb = {'a': a}\na.append(absent.size())\nN = b['a'][-1]",
        "a = [4]\npush = a.append\npush(absent.size())\nN = a[-1]",
        "a = [4]\nb = a\nb += absent.sizes()\nN = a[-1]",
        "a = [4, 5]\ndel a[absent.index()]\nN = a[0]",
        "class C:\n    n = 4\nc = C()\nC.n = absent.size()\nN = c.n",
        "class C:\n    n = 4\n    def tune(self):\n        self.n = absent.size()\n"
        "c = C()\nc.tune()\nN = c.n",
        "def tune():\n    global N\n    N = absent.size()\ntune()",
        "def f():\n    pass\nf.n = 4\nf.n = absent.size()\nN = f.n",
        "def pair():\n    n = 4\n    def put():\n        nonlocal n\n        n = absent.size()\n"
        "    return put, lambda: n\nput, get = pair()\nput()\nN = get()",
        "if True:\n    N = 5\n    absent.f()\n    N = 6",
        "for N in range(3):\n    absent.f()",
        "if absent.f():\n    del N",
        "numbers = iter([1, 2])\nabsent.f(next(numbers))\nN = next(numbers)",
        "import numpy\na = numpy.zeros(2)\nview = a[:1]\nabsent.f(view)\nN = int(a[0])",
        "import heapq\na = [4]\nheapq.heappush(a, absent.size())\nN = a[0]",
        "import os\nos.environ['TX_N'] = absent.text()\nN = int(os.getenv('TX_N', 4))",
        "import numpy\nnumpy.random.seed(absent.size())\nN = numpy.random.randint(9)",
        "import sizes\nsizes.K = absent.size()\nN = sizes.K",
        "from sizes import SIZES, last\nSIZES.append(absent.size())\nN = last()",
        "def tune():\n    import sizes as s\n    s.K = absent.size()\ntune()\nfrom sizes import K as N",
        "import sizes\nif absent.f():\n    from sizes import SIZES\n    SIZES.pop()\nN = sizes.last()",
        "from sizes import SIZES\nif absent.f():\n    import partly\nN = SIZES[0]",
        "def f():\n    try:\n        return absent.size()\n    except Exception:\n        return 1\n"
        "from concurrent.futures import ThreadPoolExecutor\nN = ThreadPoolExecutor(1).submit(f).result()",
        "import contextlib\nwith contextlib.suppress(Exception):\n    N = absent.size()",
        "N = 8 if tvm.DataType('int3').bits else 4",
        "a = tvm.nd.array([4])\nabsent.f(a)\nN = int(a.numpy()[0])",
        "import numpy\na = numpy.ones(1)\nb = tvm.nd.from_dlpack(a)\nb.copyfrom(absent.f())\nN = int(a[0])",
        "sch = tvm.s_tir.Schedule(tvm.IRModule())\ntvm.meta_schedule.tune(sch)\nN = len(sch.trace.insts)",
        "from partly import BAD as N",
        "import partly\nN = getattr(partly, 'BAD', 4)",
        "@I.ir_module\nclass A:\n    pass\nA['f'] = absent.f()\nN = len(list(A))",
    ],
)
def test_a_definition_that_could_depend_on_it_has_no_value(tmp_path, setup):
    module = tx.load(write(tmp_path, setup))
    with pytest.raises(Mistake, match="was skipped"):
        _ = module.M


@pytest.mark.parametrize(
    "setup",
    [
        "library = absent.build(N)",
        "N = absent.size()\nN = 4",
        "x = absent.f()\ndel x",
        "def size(x: absent.Module, y: tvm.Other | None = None):\n    return 4\nN = size(1)",
        "def size():\n    from tvm import other\n    return 4\nabsent.f(size())\nN = size()",
        "a = [4]\nprint(absent.f(a, len(a)))\nN = a[0]",
        "a, b = [4], []\nb.append(absent.f(a[0]))\nN = a[0]",
        "import sizes\nout = {}\nout['k'] = absent.f(sizes.K)\nN = sizes.last()",
        "import numpy\nabsent.f(numpy.random.rand(2))\nN = int(numpy.sqrt(16))",
        "from partly import BAD, GOOD as N",
        "from partly import *\nN = GOOD",
        "from tvm.runtime import *\nN = empty((4,)).shape[0]",
        "import tvm_ffi\nN = 4 * tvm_ffi.structural_equal(tvm.IRModule(), tvm.IRModule())",
        "target = tvm.target.Target('llvm')\nabsent.f(target)\nN = len(target.kind.name)",
        "if __name__ == '__main__':\n    N = absent.size()",
        "try:\n    from tvm import other\n    from tvm.script import tirx as T\n"
        "except ImportError:\n    T = None\nT.int32",
        "try:\n    import tvm.script\nexcept ImportError:\n    N = 5",
    ],
)
def test_a_definition_that_cannot_depend_on_it_loads(tmp_path, setup):
    assert tx.load(write(tmp_path, setup)).M.attrs.n == 4


def test_a_factory_that_catches_the_error_builds_nothing(tmp_path):
    body = "try:\n    n = absent.size() if asks else 1\nexcept Exception:\n    n = 2"
    body += MODULE.replace(": N", ": n") + "return M"
    module = tx.load(write(tmp_path, "def make(asks):\n    " + body.replace("\n", "\n    ")))
    with pytest.raises((Mistake, tx.ScriptError), match="part of TVM"):
        module.make(True)
    assert module.make(False).attrs.n == 1


def test_checking_reports_a_skipped_definition_as_an_error(tmp_path):
    script = Script(SourceFile(write(tmp_path, "N = absent.size()"), config_for(tmp_path)))
    assert [(each.code, each.severity, each.span.line) for each in script.unbuilt()] == [
        ("needs-tvm", "error", 6)
    ]


@pytest.mark.parametrize(
    ("setup", "is_refused"),
    [
        ("from typing import Optional\ndef f(x: Optional[absent.Module]): pass", False),
        ("N = hasattr(absent, 'f')", True),
        ("N = absent.size == 4", True),
        ("try:\n    N = absent.size()\nexcept Exception:\n    pass", True),
    ],
)
def test_a_generated_module_that_python_imports_is_as_strict(tmp_path, setup, is_refused):
    (tmp_path / "k_tx.py").write_text(tx.transpile(TOP + setup + MODULE))
    spec = importlib.util.spec_from_file_location("k_tx", tmp_path / "k_tx.py")
    module = importlib.util.module_from_spec(spec)
    if is_refused:
        with pytest.raises(Mistake, match="part of TVM"):
            spec.loader.exec_module(module)
    else:
        spec.loader.exec_module(module)
        assert module.M.attrs.n == 4


@pytest.mark.parametrize(
    "setup",
    [
        "absent.save('n.txt')\nN = int(open('n.txt').read())",
        "absent.save('size')\nN = int(open('size').read())",
        "import os\nabsent.save('new.log')\nN = 8 if os.path.exists('./new.log') else 4",
        "from pathlib import Path\nF = Path('n.txt')\nF.write_text(absent.text())\nN = int(F.read_text())",
        "from numpy import loadtxt\ndef tune():\n    absent.save('n.txt')\ntune()\nN = int(loadtxt('n.txt'))",
        "absent.save('sizes.py')\nfrom sizes import K as N",
    ],
)
def test_a_file_that_a_skipped_statement_names_is_not_read(tmp_path, monkeypatch, setup):
    monkeypatch.chdir(tmp_path)
    for name in ("n.txt", "size"):
        (tmp_path / name).write_text("4")
    module = tx.load(write(tmp_path, setup))
    with pytest.raises(Mistake, match="was skipped"):
        _ = module.M


@pytest.mark.parametrize(
    "setup",
    [
        "absent.save('other.txt', 'r')\nN = int(open('n.txt', 'r').read())",
        "absent.f('tir.noalias')\nN = len({'tir.noalias': 1}) * 8",
        "import os\nabsent.f(__file__)\nN = 8 * os.path.isfile(__file__)",
    ],
)
def test_other_files_and_strings_stay_usable(tmp_path, monkeypatch, setup):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "n.txt").write_text("8")
    assert tx.load(write(tmp_path, setup)).M.attrs.n == 8


def test_a_dotted_name_in_a_definition_is_no_file(tmp_path):
    setup = """from tvm.script import relax as R
@tvm.register_func("env.relu")
def relu(x, out):
    pass
@R.function
def f(x: R.Tensor((N,), "float32")):
    return R.call_dps_packed("env.relu", (x,), R.Tensor((N,), "float32"))"""
    assert "env.relu" in tx.load(write(tmp_path, setup)).f.script()
