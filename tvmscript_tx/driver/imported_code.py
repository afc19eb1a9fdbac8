"""LLVM text that a function brings along under `pragma_import_llvm`, as for a tensor intrinsic."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tvmscript_tx.analysis.queries import inner_statements
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.function import IRModule, PrimFunc
from tvmscript_tx.ir.stmt import AttrStmt, Block, For
from tvmscript_tx.runtime import llvm

KEY = "pragma_import_llvm"


class ImportedCode(NamedTuple):
    texts: list[str]
    functions: set[str]
    """The names of those that the texts define."""


def find_imported_code(module: IRModule) -> ImportedCode:
    imported = ImportedCode([], set())
    kernels = (each for each in module.functions.values() if isinstance(each, PrimFunc))
    for stmt in (each for kernel in kernels for each in inner_statements(kernel)):
        if isinstance(stmt, AttrStmt):
            value = stmt.value if stmt.key == KEY else None
        else:
            value = stmt.annotations.get(KEY) if isinstance(stmt, For | Block) else None
        if value is not None and (text := str(getattr(value, "value", value))) not in imported.texts:
            try:
                imported.functions.update(llvm.defined_functions(text))
            except RuntimeError as error:
                message = f"`{KEY}` holds no valid LLVM text: {' '.join(str(error).split())[:300]}"
                raise Mistake(
                    "cannot-compile", message, "give the text itself, not a path", stmt.span
                ) from None
            imported.texts.append(text)
    return imported


def create_llvm(
    inputs: str, output: str | None = None, options: Sequence[str] | None = None, cc: str | None = None
) -> str:
    """The LLVM text that clang makes of C++ source, or of the file that `inputs` names."""
    if (compiler := shutil.which(cc or "clang")) is None:
        advice = "install it, or name it with `cc=`"
        raise Mistake(
            "needs-tvm", f"compiling C++ to LLVM needs `{cc or 'clang'}`, which was not found", advice
        )
    is_path = re.fullmatch(r"[^\n;{]+\.(c|cc|cpp)", inputs) is not None
    # Without a level, clang would mark each function as never to be optimised or inlined.
    command = [compiler, "-O2", *(options or ()), "-S", "-emit-llvm", "-o", "-"]
    command += [str(Path(inputs).absolute())] if is_path else ["-x", "c++", "-"]
    done = subprocess.run(command, input=inputs, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"clang failed:\n{done.stderr.strip()}")
    if output is not None:
        Path(output).write_text(done.stdout, encoding="utf-8")
    return done.stdout
