"""Writes functions as a shared library or an object file with TVM-FFI's entries."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tvmscript_tx.backend.entry import define_exported_entry
from tvmscript_tx.backend.module import global_name
from tvmscript_tx.backend.support import services
from tvmscript_tx.driver.codegen import generate_code
from tvmscript_tx.driver.program import Options
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.packed import ERROR_HOOK
from tvmscript_tx.runtime import llvm
from tvmscript_tx.storage import write_atomically
from tvmscript_tx.target.record import Target, target_for

if TYPE_CHECKING:
    from tvmscript_tx.runtime.weights.weight import Weight

_LINKER_FLAGS = {
    # `nodelete`: the pool's threads run this code, so it must outlive `dlclose`.
    "linux": ("-shared", "-Wl,-z,nodelete", "-lm", "-pthread"),
    "darwin": ("-dynamiclib", "-Wl,-undefined,dynamic_lookup"),
}
_WITHOUT_LINKER = "export an object file with `-o NAME.o` and link it"


def export(
    module: IRModule,
    public: Mapping[str, str],
    weights: Mapping[str, Mapping[int, Weight]],
    path: Path,
    options: Options,
    threads: int,
) -> None:
    """Write an entry for each name in `public`: to an object file if `path` ends in `.o`.

    `weights` has those of each function's bound parameters, which go into the file as they are once prepared.
    """
    if not public:
        raise InputError("there is no public function to export")
    target = target_for(options.cpu)
    linker = None if path.suffix == ".o" else _linker(target)
    embedded = None
    if weights:
        from tvmscript_tx.driver.embedding import EmbeddedWeights

        embedded = EmbeddedWeights(public, weights, options)
    text, symbols, _, imported, _ = generate_code(
        module, public, options, target, embedded.define if embedded else None
    )
    entries = [define_exported_entry(text, name, global_name(symbols[name]), threads) for name in public]
    code = llvm.translate(
        llvm.Job([text.text(), *imported, *services(target)], target, [*entries, ERROR_HOOK])
    )
    if embedded is not None:
        code = embedded.fill_in(code)
    if linker is None:
        write_atomically(path, code)
    else:
        write_atomically(path, _link(linker, code, path.name, target), mode=0o777)


def _linker(target: Target) -> list[str]:
    """The command of the C compiler, which knows the system's linker and libraries."""
    if target.system not in _LINKER_FLAGS:
        raise InputError(f"shared libraries are linked only on Linux and macOS; {_WITHOUT_LINKER}")
    if chosen := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(chosen[0]):
            raise InputError(f"the linker `{chosen[0]}`, which CC names, was not found; or {_WITHOUT_LINKER}")
        return chosen
    if target.architecture != target_for(None).architecture:
        raise InputError(
            f"linking for {target.architecture} needs a cross linker in CC; or {_WITHOUT_LINKER}"
        )
    if found := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None):
        return [found]
    raise InputError(
        "a shared library needs a system linker, and none of cc, gcc and clang was found; "
        f"install one, or {_WITHOUT_LINKER} elsewhere"
    )


def _link(linker: list[str], code: bytes, name: str, target: Target) -> bytes:
    flags = list(_LINKER_FLAGS[target.system])
    if target.system == "darwin":  # It would otherwise record the temporary path.
        flags += ["-install_name", f"@rpath/{name}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "functions.o").write_bytes(code)
        command = [*linker, f"{folder}/functions.o", "-o", f"{folder}/library", *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode or not Path(folder, "library").exists():
            raise InputError(f"the linker `{linker[0]}` failed:\n{done.stderr.strip()}")
        return Path(folder, "library").read_bytes()
