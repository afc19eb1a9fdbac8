"""A file that is being migrated: what its names refer to, and where its script definitions are."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

from tvmscript_tx.tools.migrate.source import Located, Source, inside_out

CLASSIC, CURRENT, TIRX = "classic", "0.27", "tirx"

TIR_DECORATORS = frozenset({"T.prim_func", "T.function", "T.jit", "T.macro", "T.inline"})
META_VARS = ("T.meta_var", "I.meta_var")

_NAMESPACE = re.compile(r"(?:tvm|tvm_tirx|tvmscript_tx)\.script(?:\.parser)?\.(\w+)(.*)")
_LETTERS = {
    **dict.fromkeys(["tir", "tirx", "s_tir", "tvm_tirx"], "T"),
    "relax": "R",
    "ir": "I",
    "ir_module": "I.ir_module",
}
_IMPLICIT = {"T": "tvm.script.tirx", "R": "tvm.script.relax", "I": "tvm.script.ir", "tvm": "tvm"}
_COMMENTED_IMPORT = re.compile(r"# *(from +tvm(?:_tirx)?\.script[\w.]* +import +\w+(?: +as +\w+)?) *")


class Finding(NamedTuple):
    """Something to tell the user about a stretch of the text."""

    start: int
    end: int
    message: str
    help: str | None
    severity: Literal["error", "warning"]


class Refusal(Exception):
    """Abandons the rewriting of one construct, which the target cannot express."""

    def __init__(self, node: Located, construct: str, help: str | None = None) -> None:
        self.node, self.construct, self.help = node, construct, help


class Script(Source):
    """One state of the text, on its way from the generation `source` to `target`."""

    def __init__(self, text: str, source: str, target: str) -> None:
        super().__init__(text)
        self.source, self.target = source, target
        self.findings: list[Finding] = []
        self._names: dict[ast.AST, str | None] = {}
        self._locals: dict[ast.AST, set[str]] = {}

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node, each after those within it, so that a rewrite can build on theirs."""
        return inside_out(self.tree)

    @cached_property
    def commented_imports(self) -> list[tuple[int, int]]:
        """Printed scripts have their imports as comments, which still select the generation."""
        matches = (_COMMENTED_IMPORT.fullmatch(self.original, *span) for span in self.comments)
        return [found.span(1) for found in matches if found]

    @cached_property
    def imported(self) -> dict[str, str]:
        """The dotted path that each imported name, or alias of one, stands for."""
        commented = [ast.parse(self.original[start:end]).body[0] for start, end in self.commented_imports]
        paths = dict(pair for node in [*commented, *self.nodes] for pair in imported_by(node))
        for statement in self.tree.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) if (parts := dotted_parts(value)) and parts[
                    0
                ] in paths:
                    paths.setdefault(name, ".".join([paths[parts[0]], *parts[1:]]))
        return paths

    def path(self, node: ast.AST) -> str | None:
        """The dotted path of an imported name, or of an attribute of one, unless a local hides it."""
        parts = dotted_parts(node)
        if not parts:
            return None
        root = self.imported.get(parts[0])
        if root is None and parts[0] not in self._assigned(self.tree):
            root = _IMPLICIT.get(parts[0])
        return None if root is None or self._is_hidden(parts[0], node) else ".".join([root, *parts[1:]])

    def name(self, node: ast.AST | None) -> str | None:
        """`T.grid`, `R.nn.relu` or `I.ir_module`, however the file spells the namespace."""
        if node is None:
            return None
        if node not in self._names:
            self._names[node] = script_name(self.path(node) or "")
        return self._names[node]

    def callee(self, node: ast.AST | None) -> str | None:
        return self.name(node.func) if isinstance(node, ast.Call) else None

    def decorator(self, node: ast.AST) -> str | None:
        """The script decorator of a function or a class."""
        decorators = getattr(node, "decorator_list", ())
        return next(filter(None, (self.callee(each) or self.name(each) for each in decorators)), None)

    def definition_of(self, node: ast.AST) -> ast.FunctionDef | None:
        """The nearest script function around `node`."""
        around = (each for each in self.ancestors(node) if isinstance(each, ast.FunctionDef))
        return next((each for each in around if self.decorator(each)), None)

    @cached_property
    def tir_functions(self) -> list[ast.FunctionDef]:
        """The TensorIR functions and macros that are not inside another."""
        found = [node for node in self.nodes if isinstance(node, ast.FunctionDef)]
        found = [node for node in found if self.decorator(node) in TIR_DECORATORS]
        outermost = (
            node
            for node in found
            if self.decorator(self.definition_of(node) or self.tree) not in TIR_DECORATORS
        )
        return sorted(outermost, key=self.start)

    @cached_property
    def tir_nodes(self) -> list[ast.AST]:
        """The nodes of the TensorIR functions, each after those within it."""
        return [node for function in self.tir_functions for node in inside_out(function)]

    def namespace(self, at: Located) -> str:
        """What `T` is called at a place in the file."""
        for name, path in self.imported.items():
            if script_name(path) == "T" and not self._is_hidden(name, at):
                return name
        if "T" in self.imported or "T" in self._assigned(self.tree) or self._is_hidden("T", at):
            raise Refusal(at, "this while another name hides `T`", "rename that variable")
        return "T"  # The last pass imports it.

    def respell(self, node: ast.expr, name: str) -> None:
        """Make a reference to a member of `T` one to its member `name`."""
        if isinstance(node, ast.Attribute) and self.name(node.value) == "T":
            self.edit(self.end(node) - len(node.attr), self.end(node), name)
        else:
            self.replace(node, f"{self.namespace(node)}.{name}")

    def arguments(self, call: ast.Call, parameters: str) -> dict[str, ast.expr]:
        """A call's arguments by name; `parameters` lists the names of those that may be positional."""
        names = parameters.split()
        unpacked = any(isinstance(each, ast.Starred) for each in call.args)
        if unpacked or len(call.args) > len(names) or any(each.arg is None for each in call.keywords):
            raise Refusal(call, "this call as it is written", "write out each argument, with its keyword")
        return dict(zip(names, call.args, strict=False)) | {
            str(each.arg): each.value for each in call.keywords
        }

    def require_argument(self, call: ast.Call, given: dict[str, ast.expr], name: str) -> ast.expr:
        if name not in given:
            raise Refusal(call, f"this call without its `{name}`")
        return given[name]

    def fresh(self, hint: str) -> str:
        """A name that the file does not have."""
        candidates = (f"{hint}_{number}" for number in range(1, len(self._words) + 2))
        name = next(each for each in candidates if each not in self._words)
        self._words.add(name)
        return name

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Record a refusal and go on, so that one run lists them all."""
        try:
            yield
        except Refusal as refusal:
            message = f"the {self.target} generation cannot express {refusal.construct}"
            self.report(refusal.node, message, refusal.help, "error")

    def report(
        self, node: Located, message: str, help: str | None, severity: Literal["error", "warning"]
    ) -> None:
        self.findings.append(Finding(self.start(node), self.end(node), message, help, severity))

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", self.original))

    def _is_hidden(self, name: str, node: ast.AST) -> bool:
        if not any(name in self._assigned(each) for each in self._functions):
            return False  # Saves climbing out of a deep expression for each of its names.
        for parent in self.ancestors(node):
            if isinstance(parent, ast.FunctionDef | ast.Lambda):
                in_body = isinstance(node, ast.stmt) or node is parent.body
                if in_body and name in self._assigned(parent):
                    return True
            node = parent
        return False

    @cached_property
    def _functions(self) -> list[ast.AST]:
        """Those that assign a name that is also imported."""
        names = {*self.imported, *_IMPLICIT}
        found = (node for node in self.nodes if isinstance(node, ast.FunctionDef | ast.Lambda))
        return [node for node in found if names & self._assigned(node)]

    def _assigned(self, scope: ast.AST) -> set[str]:
        if scope not in self._locals:
            self._locals[scope] = {name for name, _ in assigned_in(scope)}
        return self._locals[scope]


def assigned_in(scope: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each name that a module or a function itself binds, other than by importing it."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        match node := pending.pop():
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                yield name, node
            case ast.Name(name, ast.Store()):
                yield name, node
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                pending += ast.iter_child_nodes(node)


def dotted_parts(node: ast.AST) -> list[str]:
    """The parts of `a.b.c`; none for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


def imported_by(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The names that an import binds, with their paths."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            root = alias.name.partition(".")[0]
            yield alias.asname or root, alias.name if alias.asname else root
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module}.{alias.name}"


def members_of_t(words: str) -> frozenset[str]:
    """`T.a` and `T.b`, for "a b"."""
    return frozenset(f"T.{word}" for word in words.split())


def script_name(path: str) -> str | None:
    """`T.grid` for `tvm.script.tir.grid`; None for a path outside the script namespaces."""
    found = _NAMESPACE.fullmatch(path)
    return _LETTERS[found[1]] + found[2] if found and found[1] in _LETTERS else None
