"""A standalone transpiler and JIT for TVMScript.

Each name loads on first use, so importing this package loads no libcst, NumPy or llvmlite.

PYTEST_DONT_REWRITE: under `exec -m pytest` it is imported before pytest, which would warn of that.
"""

from tvmscript_tx import forks  # noqa: F401  Its hooks must be there before the first lazy import.

TYPE_CHECKING = False  # Importing `typing` would add a fifth to the time of a cached build.
if TYPE_CHECKING:
    from tvmscript_tx.diagnostics import Diagnostic, ScriptError, ScriptWarning, Span
    from tvmscript_tx.driver.compile import compile
    from tvmscript_tx.ir.equality import assert_structural_equal, structural_equal, structural_hash
    from tvmscript_tx.ir.structural import DefRegion, WalkResult, structural_map, structural_walk
    from tvmscript_tx.loading.load import load
    from tvmscript_tx.loading.loader import parse
    from tvmscript_tx.loading.transpiling.translator import transpile

__version__ = "0.1.0"

__all__ = [
    "DefRegion",
    "Diagnostic",
    "ScriptError",
    "ScriptWarning",
    "Span",
    "WalkResult",
    "assert_structural_equal",
    "compile",
    "load",
    "parse",
    "structural_equal",
    "structural_hash",
    "structural_map",
    "structural_walk",
    "transpile",
]

_HOMES = {
    "driver.compile": ("compile",),
    "loading.load": ("load",),
    "loading.loader": ("parse",),
    "loading.transpiling.translator": ("transpile",),
    "diagnostics": ("Diagnostic", "ScriptError", "ScriptWarning", "Span"),
    "ir.equality": ("assert_structural_equal", "structural_equal", "structural_hash"),
    "ir.structural": ("DefRegion", "WalkResult", "structural_map", "structural_walk"),
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    for home, names in _HOMES.items():
        if name in names:
            from tvmscript_tx.threads import on_fit_thread  # Imports nest too deeply for a tiny stack.

            globals()[name] = value = getattr(on_fit_thread(import_module)(f"{__name__}.{home}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext tvmscript_tx` makes `import tvm` give ours, for this session."""
    from tvmscript_tx.tvm._importing import install

    install()


def unload_ipython_extension(shell: object) -> None:
    from tvmscript_tx.tvm._importing import uninstall

    uninstall()
