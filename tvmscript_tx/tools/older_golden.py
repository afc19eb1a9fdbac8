"""Compares a golden file of an older format with today's text, without running either.

Both are brought to a form that leaves out what only the format decides. A release that changes what an
unchanged script gives raises the stage's version, and adds that change here.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable

from tvmscript_tx.registry import COMPARISON_HOOKS
from tvmscript_tx.transpiler.format import HOOKS
from tvmscript_tx.transpiler.literals import cut_literals, digest_literals

_COMPARISONS = {hook: symbol for symbol, hook in COMPARISON_HOOKS.items()}
_SECTION = re.compile(r"^# (---- .*)$", re.MULTILINE)
_RESPELT = re.compile(r"_(?:\d+_)?(?P<hook>[XI])|(?P<letter>[XI])_|_?(?P<held>_value)_\d+|(?P<stem>.+)_\d+")


def normalize(text: str, stage: str) -> str | None:
    """A golden file's code without its comments, its layout and its format. None if it is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if stage == "ir":
                tree = ast.parse(_SECTION.sub(lambda title: repr(title[1]), text))
                return ast.unparse(_PrintedScript().visit(tree))
            tree = ast.parse(digest_literals(*cut_literals(text)))
        _restore_names(tree)
        return ast.unparse(_BuilderCode().visit(tree))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _restore_names(tree: ast.Module) -> None:
    """Give each variable of a generated definition the name that it has in the script."""
    # The builder is told every name that the author bound.
    written = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    names: dict[str, str] = {}
    for definition in filter(_is_generated, ast.walk(tree)):
        for node in ast.walk(definition):
            match node:
                case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) if (
                    node is not definition
                ):
                    found = _RESPELT.fullmatch(name)
                case ast.arg(arg=name) | ast.Attribute(value=ast.Name(id=name)) if name.endswith(("X", "I")):
                    found = _RESPELT.fullmatch(name)
                case _:
                    continue
            if found and found.lastgroup and name not in written:
                names[name] = found[found.lastgroup]
    for node in ast.walk(tree):
        for field in ("id", "arg", "name", "asname"):
            if getattr(node, field, None) in names and not isinstance(node, ast.keyword):
                setattr(node, field, names[getattr(node, field)])


def _is_generated(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
    return any(re.match(r"\w*I\.\w+_\(", ast.unparse(each)) for each in decorators)


class _BuilderCode(ast.NodeTransformer):
    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        roots = [each.name.partition(".")[0] for each in node.names]
        pairs = zip(node.names, roots, strict=True)
        return _imports((each.asname, each.name) if each.asname else (root, root) for each, root in pairs)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        package = "." * node.level + (node.module or "")
        return _imports((each.asname or each.name, f"{package}.{each.name}") for each in node.names)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        match node.value:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="I" | "X"), attr="begin_" | "expect_store_")):
                return None
            case ast.Call(func=ast.Attribute(value=ast.Name(id="I"), attr="import_")):
                return ast.Pass()  # What format 1 made of `from tvm.x import *`.
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A respelt definition passes its own name to its decorator."""
        for call in node.decorator_list:
            match call:
                case ast.Call(args=[_, ast.Constant(value=node.name)]):
                    del call.args[1]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node.func, node.args:
            case ast.Attribute(value=ast.Name(id="X"), attr=hook), [left, right] if hook in _COMPARISONS:
                comparison = ast.parse(f"a {_COMPARISONS[hook]} b", mode="eval").body
                assert isinstance(comparison, ast.Compare)
                return ast.Compare(left, comparison.ops, [right])
            case ast.Attribute(value=ast.Name(id="X"), attr="choose_"), [
                ast.Constant(True),
                ast.Lambda() as test,
            ]:
                return test.body
            case ast.Attribute(value=ast.Name(id="X" | "I"), attr="method_" | "import_"), _:
                node.keywords = []
        return node


def _imports(names: Iterable[tuple[str, str]]) -> list[ast.stmt]:
    """Imports as if all went through `I.import_`, which takes more of them than it did.

    That of `I` is left out: the script's own is merged with the generated one only if they read the same.
    """
    return [
        ast.parse(f"{name} = " * (name != "*") + f"I.import_({path!r})").body[0]
        for name, path in names
        if (name, path) != ("I", HOOKS)
    ]


class _PrintedScript(ast.NodeTransformer):
    """Format 1 printed `T.ceildiv(a, b)` as `(a + b - 1) // b`, and listed the elements of every constant."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(ast.Name("R"), "const"), [ast.List() as items, ast.Constant(dtype)]):
                from tvmscript_tx.printer import print_script
                from tvmscript_tx.relax.convert import const

                printed = print_script(const(_read_elements(items), dtype), digests=True)
                return ast.parse(printed, mode="eval").body
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp(ast.BinOp(ast.BinOp(a, ast.Add(), b), ast.Sub(), one), ast.FloorDiv(), divisor):
                b, one, divisor = map(_bare, (b, one, divisor))
                if ast.unparse(one) == "1" and ast.dump(b) == ast.dump(divisor):
                    return ast.Call(ast.Attribute(ast.Name("T"), "ceildiv"), [a, b], [])
        return node


def _read_elements(node: ast.expr) -> object:
    match node:
        case ast.List(items):
            return [_read_elements(item) for item in items]
        case ast.Call(ast.Name("float"), [ast.Constant(str(name))]):
            return float(name)
    return ast.literal_eval(node)


def _bare(node: ast.expr) -> ast.expr:
    """`4` for `T.int64(4)`."""
    match node:
        case ast.Call(func=ast.Attribute(attr=dtype), args=[number]) if re.fullmatch(r"u?int\d+", dtype):
            return number if re.fullmatch(r"-?\d+", ast.unparse(number)) else node
    return node
