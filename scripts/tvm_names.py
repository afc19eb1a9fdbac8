"""Record which names each generation of TVM has, for `migrate`. TVM's sources are read, and not run.

python scripts/tvm_names.py CLASSIC/python/tvm CURRENT/tvm NEWEST/tvm_tirx
"""

import ast
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

TABLE = Path(__file__).parents[1] / "tvmscript_tx/tools/migrate/tvm_names.txt"
GENERATIONS = ("classic", "0.27", "tirx")
HEADER = """\
# Written by scripts/tvm_names.py from TVM 0.21, apache-tvm 0.27 and apache-tvm-tirx 0.1.0a4.
# Each entry is a module, some generations, and the names that it has in just those.
"""
# The modules that `migrate` may respell: those that moved, and those that tvm_tirx shares with tvm.
RECORDED = re.compile(
    r"tvm(\.(tirx?|s_tir|ir)(\.(?!script|backend|meta_schedule|dlight|tensor_intrin|operator|bench|tile|type_relation)\w+)?"
    r"|\.(runtime|target|testing|te|topi|relax(\.(analysis|transform|op|dpl))?)|\.script(\.parser|\.ir_builder)?)?"
)


def source_of(path: Path) -> Path | None:
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


def list_submodules(path: Path) -> set[str]:
    return {each.stem for each in path.glob("[!_]*") if each.suffix in ("", ".py") and source_of(each)}


def list_names(path: Path, top: Path) -> set[str]:
    """What a module defines, and what a package imports from TVM or a module imports with `*`."""
    source = source_of(path)
    if source is None:
        return set()
    names, pending = list_submodules(path), ast.parse(source.read_bytes()).body
    for statement in pending:
        match statement:
            case ast.FunctionDef(name="__getattr__"):
                tests = (node for node in ast.walk(statement) if isinstance(node, ast.Compare))
                names.update(word for test in tests for word in re.findall(r"'(\w+)'", ast.unparse(test)))
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
                names.add(name)
            case ast.If(test, body) if ast.unparse(test) != "TYPE_CHECKING":
                pending += body
            case ast.Try(body):
                pending += body
            case ast.ImportFrom(module, aliases, level) if level or module.startswith("tvm"):
                parts = module.split(".") if module else []
                origin = source.parents[level - 1].joinpath(*parts) if level else top.joinpath(*parts[1:])
                for alias in aliases:
                    names |= list_names(origin, top) if alias.name == "*" else {alias.asname or alias.name}
    return {name for name in names if not name.startswith("_")}


def list_dialects(top: Path) -> set[str]:
    """The members of `tvm.script` that packages register as they are imported."""
    texts = (each.read_text("utf-8") for each in top.glob("*/__init__.py") if each.parent.name != "script")
    return {name for text in texts for name in re.findall(r'register_dialect\(\s*"(\w+)"', text)}


def main() -> None:
    generations_of = defaultdict(list)
    for generation, top in zip(GENERATIONS, map(Path, sys.argv[1:]), strict=True):
        modules = [("tvm", top)]
        for module, path in modules:
            dialects = list_dialects(top) if module.startswith("tvm.script") else set()
            for name in list_names(path, top) | dialects:
                generations_of[module, name].append(generation)
            inner = ((f"{module}.{name}", path / name) for name in list_submodules(path))
            modules += [each for each in inner if RECORDED.fullmatch(each[0])]
    entries = defaultdict(list)
    for (module, name), generations in sorted(generations_of.items()):
        entries[module, ",".join(generations)].append(name)
    lines = (" ".join([*key, *names]) for key, names in sorted(entries.items()))
    TABLE.write_text(
        HEADER + "".join(textwrap.fill(line, 110, subsequent_indent="  ") + "\n" for line in lines)
    )


if __name__ == "__main__":
    main()
