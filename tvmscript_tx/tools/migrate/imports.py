"""Import lines, which also say what generation a file is in."""

from __future__ import annotations

import ast
import re

from tvmscript_tx.printer.vocabulary import name_in
from tvmscript_tx.tools.migrate.paths import OUR_MODULES, PACKAGES, generation_of, translate_path
from tvmscript_tx.tools.migrate.script import CURRENT, Refusal, Script, dotted_parts, imported_by, script_name
from tvmscript_tx.tools.migrate.source import Located


def generations_in(script: Script) -> dict[str, ast.stmt | ast.expr | None]:
    """The generations that the file's imports select, each with a node that selects it, if one does."""
    found: dict[str, ast.stmt | ast.expr | None] = {}
    mentions: list[tuple[str, ast.stmt | ast.expr | None]] = [
        (path, None) for path in script.imported.values()
    ]
    for node in script.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            mentions += [(path, node) for _, path in imported_by(node)]
        elif isinstance(node, ast.Attribute) and node.attr in OUR_MODULES.values():
            mentions.append((script.path(node) or "", node))
    for path, where in mentions:
        if generation := generation_of(path):
            found[generation] = found.get(generation) or where
    return found


def respell_imports(script: Script) -> None:
    """Import the target's modules under the names that the file has for them."""
    used = {node.id for node in script.nodes if isinstance(node, ast.Name)}
    needs_package: set[ast.stmt] = set()
    for node in script.nodes:
        with script.attempt():
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                _respell_from_import(script, node, node.module, used)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    start = script.start(alias)
                    script.edit(start, start + len(alias.name), _require_path(script, alias, alias.name))
            elif isinstance(node, ast.Attribute | ast.Name):
                is_whole = not isinstance(script.parents[node], ast.Attribute)
                if is_whole and (isinstance(node, ast.Attribute) or node.id in PACKAGES.values()):
                    _respell_use(script, node, needs_package)
    for statement in needs_package:
        script.insert_before(statement, f"import {PACKAGES[script.target]}")
    for start, end in script.commented_imports:
        line = Script(script.original[start:end], script.source, script.target)
        [statement] = line.tree.body
        assert isinstance(statement, ast.ImportFrom)
        if all(translate_path(path, script.target) for _, path in imported_by(statement)):
            _respell_from_import(line, statement, statement.module or "", used)
            script.edit(start, end, line.apply_edits())
    _import_missing(script)


def _require_path(script: Script, node: Located, path: str) -> str:
    """The target's spelling of `path`. A file that is in the target already may keep what the table lacks."""
    translated = translate_path(path, script.target)
    if translated is None and script.source != script.target:
        raise Refusal(node, f"`{path}`", "rewrite this line for that version of TVM, then migrate again")
    return translated or path


def _respell_from_import(script: Script, node: ast.ImportFrom, module: str, used: set[str]) -> None:
    target = script.target
    if target != CURRENT and not {alias.asname or alias.name for alias in node.names} & used:
        paths = [path for _, path in imported_by(node)]
        is_lacking = all(script_name(path) and not translate_path(path, target) for path in paths)
        if is_lacking or module.endswith(".tirx.layout"):
            script.remove_statement(node)  # TVM prints these whether they are needed or not.
            return
    by_module: dict[str, list[str]] = {}
    for alias in node.names:
        if alias.name == "*":
            path = f"{_require_path(script, alias, module)}.*"
            if not generation_of(module) and path != f"{module}.*":
                raise Refusal(alias, f"all of `{module}`", "import each name that the file uses")
        else:
            path = _require_path(script, alias, f"{module}.{alias.name}")
        member = re.fullmatch(r"T\.(\w+)", script_name(path) or "")
        if member and name_in(target, member[1]) != member[1]:
            raise Refusal(
                alias, f"an import of `{member[0]}`", "import the namespace, and use it through that"
            )
        home, _, name = path.rpartition(".")
        if name != alias.name:
            script.replace(alias, name if alias.asname == name else f"{name} as {alias.asname or alias.name}")
        by_module.setdefault(home, []).append(script.text(alias))
    if len(by_module) > 1:
        lines = [f"from {home} import {', '.join(names)}" for home, names in by_module.items()]
        script.replace_statement(node, lines)
    else:
        start = script.find(module, script.start(node) + len("from"))
        script.edit(start, start + len(module), *by_module)


def _respell_use(script: Script, node: ast.Attribute | ast.Name, needs_package: set[ast.stmt]) -> None:
    """Respell `tvm.script.tir.exp` and the like, beyond the part that an import gives."""
    path, parts = script.path(node), dotted_parts(node)
    if path is None:
        return
    imported = path.rsplit(".", len(parts) - 1)[0]
    prefix = translate_path(imported, script.target)
    if prefix is None:
        return  # Its import is refused, and once is enough.
    new = _require_path(script, node, path)
    if f"{new}.".startswith(f"{prefix}."):
        new = new if parts[0] == imported else parts[0] + new.removeprefix(prefix)
    else:  # It has left the module that the file imports, as `tir.Schedule` has.
        imports = [each for each in script.nodes if isinstance(each, ast.Import | ast.ImportFrom)]
        binders = [each for each in imports if parts[0] in dict(imported_by(each))]
        if not binders:
            raise Refusal(node, f"`{path}` through `{parts[0]}`", f"write `{new}`")
        for binder in binders:
            earlier = (each for each in script.tree.body if each.lineno < node.lineno)
            if not any(
                name == root in PACKAGES.values() for each in earlier for name, root in imported_by(each)
            ):
                needs_package.add(binder)
    if new != ".".join(parts):
        script.replace(node, new)


def _import_missing(script: Script) -> None:
    """Import `T` if it is used without that, unless the file imports nothing and so already means 0.27."""
    uses = (node for node in script.nodes if isinstance(node, ast.Name) and node.id == "T")
    implicit = "T" not in script.imported and any(map(script.name, uses))
    if not implicit or (script.target == CURRENT and not any(map(script_name, script.imported.values()))):
        return
    module, _, name = _require_path(script, script.tree.body[0], "tvm.script.tirx").rpartition(".")
    for statement in script.tree.body:  # Not simply the first, which in a notebook may be a cell's magic.
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        uses_it = any(isinstance(node, ast.Name) and node.id == "T" for node in ast.walk(statement))
        if (is_import or uses_it) and getattr(statement, "module", None) != "__future__":
            script.insert_before(statement, f"from {module} import {name} as T")
            return
