"""Respells the imports that name TVM, so that generated code needs none."""

from __future__ import annotations

import libcst as cst

from tvmscript_tx.transpiler.nodes import code_of
from tvmscript_tx.transpiler.paths import UNKNOWN, is_tvm, resolve_path, split_path
from tvmscript_tx.transpiler.prescan import imported_names
from tvmscript_tx.transpiler.text import quote


def rewrite_import(statement: cst.Import | cst.ImportFrom, generation: str | None, hooks: str) -> str | None:
    """The statements that replace an import, on one line; None if it stays."""
    names = list(imported_names(statement))
    if not any(_is_redirected(path, generation) for _, path in names):
        return None
    parts = []
    for index, (name, path) in enumerate(names):
        if _is_redirected(path, generation):
            parts.append(import_as(name, path, generation, hooks))
        elif isinstance(statement, cst.Import):
            parts.append(
                f"import {code_of(statement.names[index].with_changes(comma=cst.MaybeSentinel.DEFAULT))}"
            )
        else:
            parts.append(_plain_import(path, name))
    return "; ".join(parts)


def _is_redirected(path: str, generation: str | None) -> bool:
    found = split_path(path, generation)
    return is_tvm(path) or (found is not None and ".".join([found[0].target, *found[1]]) != path)


def import_as(name: str, path: str, generation: str | None, hooks: str) -> str:
    """A statement that binds `name`, which may be `*`, to what `path` stands for."""
    found = split_path(path, generation)
    if found is None and not is_tvm(path):
        return _plain_import(path, name)
    # Any other namespace of TVM's is only partly ours, so it needs a stand-in for the rest of its names.
    if found is not None and (found[0].letter or not is_tvm(path) or ":" in found[0].target):
        module, _, attribute = found[0].target.partition(":")
        attributes = [*filter(None, [attribute]), *found[1]]
        if name == "*" and not attributes:
            return f"from {module} import *"
        if not attributes:
            return _plain_import(module, name)
        if name != "*" and len(attributes) == 1 and resolve_path(path, generation) is not UNKNOWN:
            return _plain_import(f"{module}.{attributes[0]}", name)
    option = f", generation={quote(generation)}" if generation else ""
    if name == "*":
        return f"{hooks}.import_({quote(f'{path}.*')}{option})"
    return f"{name} = {hooks}.import_({quote(path)}{option})"


def _plain_import(path: str, name: str) -> str:
    package, _, last = path.rpartition(".")
    return f"from {package} " * bool(package) + f"import {last}" + f" as {name}" * (name != last)
