"""Import lines, which also say what generation a file is in."""

from __future__ import annotations

import ast
import re

from tvmscript_tx.api.migrate.script import (
    CLASSIC,
    CURRENT,
    TIRX,
    Refusal,
    Script,
    dotted,
    imported_by,
    script_name,
)
from tvmscript_tx.printer.vocabulary import name_in

_TIR_MODULE = re.compile(r"(\w+)\.script(?:\.parser|\.ir_builder)?\.(tirx?|s_tir|tvm_tirx)\b")
_OUR_MODULES = {CLASSIC: "tir", CURRENT: "tirx", TIRX: "tvm_tirx"}


def generations_in(script: Script) -> dict[str, ast.stmt | ast.expr | None]:
    """The generations that the file's imports select, each with a node that selects it, if one does."""
    found: dict[str, ast.stmt | ast.expr | None] = {}
    mentions: list[tuple[str, ast.stmt | ast.expr | None]] = [
        (path, None) for path in script.imported.values()
    ]
    for node in script.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            mentions += [(path, node) for _, path in imported_by(node)]
        elif isinstance(node, ast.Attribute) and node.attr in _OUR_MODULES.values():
            mentions.append((script.path(node) or "", node))
    for path, where in mentions:
        if generation := _generation_of(path):
            found[generation] = found.get(generation) or where
    return found


def _generation_of(path: str) -> str | None:
    found = _TIR_MODULE.match(path)
    if found is None or found[1] not in ("tvm", "tvm_tirx", "tvmscript_tx"):
        return None
    return TIRX if "tvm_tirx" in found.groups() else CLASSIC if found[2] == "tir" else CURRENT


def _moved(path: str, target: str) -> str:
    """Where the target keeps the module, or the member of one, that `path` names."""
    root, *rest = path.split(".")
    if root == "tvmscript_tx" and _generation_of(path):
        return ".".join([root, "script", _OUR_MODULES[target], *rest[2:]])
    if root not in ("tvm", "tvm_tirx"):
        return path
    depth = 0 if rest[:1] != ["script"] else 2 if rest[1:2] in (["parser"], ["ir_builder"]) else 1
    if rest[depth : depth + 1] in (["tir"], ["tirx"]) or (
        depth and target != CURRENT and rest[depth : depth + 1] == ["s_tir"]
    ):
        rest[depth] = "tir" if target == CLASSIC else "tirx"
    if target == TIRX and rest[:2] == ["script", "parser"] and len(rest) > 2:
        del rest[1]
    return ".".join(["tvm_tirx" if target == TIRX else "tvm", *rest])


def respell_imports(script: Script) -> None:
    """Import the target's modules under the names that the file has for them."""
    used = {node.id for node in script.nodes if isinstance(node, ast.Name)}
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                _from_import(script, node, node.module, used)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    script.edit(
                        script.start(alias),
                        script.start(alias) + len(alias.name),
                        _moved(alias.name, script.target),
                    )
            elif isinstance(node, ast.Attribute) and not isinstance(script.parents[node], ast.Attribute):
                _dotted_use(script, node)
    for start, end in script.commented_imports:
        line = Script(script.original[start:end], script.source, script.target)
        [statement] = line.tree.body
        assert isinstance(statement, ast.ImportFrom)
        _from_import(line, statement, statement.module or "", used)
        script.edit(start, end, line.finished())
    _import_missing(script)


def _from_import(script: Script, node: ast.ImportFrom, module: str, used: set[str]) -> None:
    target = script.target
    paths = [(alias, _moved(f"{module}.{alias.name}", target)) for alias in node.names]
    if (
        target != CURRENT
        and module.endswith(".tirx.layout")
        and not {a.asname or a.name for a in node.names} & used
    ):
        script.remove_statement(node)  # 0.27 prints it whether it is needed or not.
        return
    for alias, path in paths:
        member = re.fullmatch(r"T\.(\w+)", script_name(path) or "")
        if member and name_in(target, member[1]) != member[1]:
            raise Refusal(
                alias, f"an import of `{member[0]}`", "import the namespace, and use it through that"
            )
        name = path.rpartition(".")[2]
        if name != alias.name:
            script.replace(alias, name if alias.asname == name else f"{name} as {alias.asname or alias.name}")
    start = script.find(module, script.start(node) + len("from"))
    script.edit(start, start + len(module), paths[0][1].rpartition(".")[0])


def _dotted_use(script: Script, node: ast.Attribute) -> None:
    """Respell `tvm.script.tir.exp` and the like, beyond the part that an import gives."""
    path, parts = script.path(node), dotted(node)
    if path is None or _moved(path, script.target) == path:
        return
    imported = path.rsplit(".", len(parts) - 1)[0]
    kept = len(_moved(imported, script.target).split("."))
    moved = _moved(path, script.target).split(".")
    root = moved[0] if parts[0] == imported else parts[0]
    if [root, *moved[kept:]] != parts:
        script.replace(node, ".".join([root, *moved[kept:]]))


def _import_missing(script: Script) -> None:
    """Import `T` if it is used without that, unless the file imports nothing and so already means 0.27."""
    uses = (node for node in script.nodes if isinstance(node, ast.Name) and node.id == "T")
    implicit = "T" not in script.imported and any(map(script.name, uses))
    if not implicit or (script.target == CURRENT and not any(map(script_name, script.imported.values()))):
        return
    line = "from {} import {} as T".format(*_moved("tvm.script.tirx", script.target).rsplit(".", 1))
    for statement in script.tree.body:
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not is_docstring and getattr(statement, "module", None) != "__future__":
            script.insert_before(statement, line)
            return
