"""A script imports from its own project, and leaves the caller's modules alone."""

import importlib
import sys

import pytest

import tvmscript_tx as tx

MODULE = "\n@I.ir_module\nclass M:\n    I.module_attrs({'n': N})\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def own_modules(folder):
    return {
        name: module
        for name, module in sys.modules.items()
        if str(folder) in str(getattr(module, "__dict__", {}).get("__spec__"))
    }


PACKAGE = {"pkg/__init__.py": "", "pkg/sizes.py": "N = 7", "pkg/ops/__init__.py": ""}
IN_SRC = {f"src/{name}": text for name, text in PACKAGE.items()} | {"pyproject.toml": ""}


@pytest.mark.parametrize(
    ("files", "script", "text"),
    [
        (PACKAGE, "pkg/ops/k.py", "from ..sizes import N"),
        (PACKAGE, "pkg/ops/k.py", "import pkg.sizes\nN = pkg.sizes.N"),
        (PACKAGE, "pkg/k.py", "from . import sizes\nN = sizes.N"),
        (PACKAGE, "pkg/k.py", "from sizes import N"),
        (PACKAGE, "pkg/my-kernel.v2.py", "from .sizes import N"),
        (PACKAGE, "pkg/__init__.py", "from .sizes import *"),
        (PACKAGE, "pkg/bare/k.py", "from pkg.sizes import N"),
        (PACKAGE, "pkg/k.py", "import importlib\nN = importlib.import_module('.sizes', __package__).N"),
        ({"bare/sizes.py": "N = 7"}, "bare/ops/k.py", "from ..sizes import N"),
        (IN_SRC, "src/pkg/ops/k.py", "from pkg.sizes import N"),
        (IN_SRC, "examples/k.py", "from pkg.sizes import N"),
        (PACKAGE | {"pkg/json.py": "raise OSError"}, "pkg/k.py", "import json\nfrom .sizes import N"),
        (PACKAGE | {"pkg/__init__.py": "from .k import M"}, "pkg/k.py", "from .sizes import N"),
        (
            PACKAGE | {"pkg/__init__.py": "from . import sizes\nsizes.N = 7", "pkg/sizes.py": "N = 1"},
            "pkg/k.py",
            "from .sizes import N",
        ),
        (
            PACKAGE | {"pkg/__init__.py": "from not_installed import serve"},
            "pkg/k.py",
            "from .sizes import N",
        ),
        (
            PACKAGE | {"pkg/a.py": "from .sizes import N" + MODULE},
            "pkg/k.py",
            "from .a import M\nN = M.attrs.n",
        ),
        ({"numbers.py": "N = 7"}, "k.py", "from numbers import N"),
        (
            {"extra.py": "import not_installed"},
            "k.py",
            "try:\n    from extra import N\nexcept ImportError:\n    N = 7",
        ),
        (
            {"lib/sizes.py": "N = 7"},
            "a/k.py",
            "import sys\nsys.path.insert(0, __file__[:-6] + 'lib')\nfrom sizes import N",
        ),
    ],
)
def test_a_script_finds_its_projects_modules_and_leaves_no_trace(tmp_path, files, script, text):
    write(tmp_path, files | {script: text + MODULE})
    path = list(sys.path)
    assert tx.load(tmp_path / script).M.attrs.n == 7
    assert (own_modules(tmp_path), sys.path) == ({}, path)


@pytest.fixture
def callers(tmp_path, monkeypatch):
    """The caller has imported a `sizes` and a `pkg` of its own."""
    write(tmp_path / "caller", PACKAGE | {"sizes.py": "N = 1", "pkg/sizes.py": "N = 1"})
    monkeypatch.syspath_prepend(tmp_path / "caller")
    for name in ("sizes", "pkg.sizes"):
        importlib.import_module(name)
    yield own_modules(tmp_path)
    for name in own_modules(tmp_path):
        del sys.modules[name]


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("k.py", "def size():\n    from sizes import N\n    return N"),
        ("k.py", "import importlib\nN = importlib.import_module('sizes').N\nsize = lambda: N"),
        ("pkg/k.py", "def size():\n    from .sizes import N\n    return N"),
    ],
)
def test_the_callers_modules_never_stand_in_even_after_the_load(tmp_path, callers, script, text):
    write(tmp_path / "project", PACKAGE | {"sizes.py": "N = 7", script: text})
    assert tx.load(tmp_path / "project" / script).size() == 7
    assert own_modules(tmp_path) == callers


def test_a_package_that_the_caller_has_imported_is_shared_and_left_as_it_was(tmp_path, callers):
    write(tmp_path / "caller", {"pkg/k.py": "from . import sizes, ops"})
    assert tx.load(tmp_path / "caller/pkg/k.py").sizes is callers["pkg.sizes"]
    assert own_modules(tmp_path) == callers
    assert not hasattr(callers["pkg"], "ops")


def test_an_error_in_a_package_above_the_script_is_reported_there(tmp_path):
    write(tmp_path, PACKAGE | {"pkg/__init__.py": "# Needs tvm.\n1 // 0", "pkg/k.py": "from .sizes import N"})
    with pytest.raises(tx.ScriptError, match=r"__init__\.py:2"):
        tx.load(tmp_path / "pkg/k.py")
