"""One pass over the Python around the scripts: its names, its imports, and the definitions that it holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from types import MappingProxyType
from typing import NamedTuple

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.transpiler.format import HOOKS
from tvmscript_tx.transpiler.host import (
    PLAIN,
    UNBOUND,
    CallerScoped,
    HostClass,
    HostScope,
    Imported,
    Policed,
    Resolver,
    SizeVariable,
    attribute,
    is_dialect,
)
from tvmscript_tx.transpiler.nodes import dotted_name, literal, parameters_of, target_names
from tvmscript_tx.transpiler.paths import UNKNOWN, by_letter, is_tvm, split_path
from tvmscript_tx.transpiler.syntax import Clause, Syntax, body_of, clauses, statements_of
from tvmscript_tx.transpiler.text import Place, normalize_name

_TYPE_VARS = ("typing.TypeVar", "typing_extensions.TypeVar")
_COMMENTED_IMPORT = re.compile(
    r"^[ \t]*#[ \t]*from[ \t]+([\w.]+)[ \t]+import[ \t]+([\w, \t]+)$", re.MULTILINE
)


class Found(NamedTuple):
    """A script definition among host code."""

    node: cst.FunctionDef | cst.ClassDef
    decorator: cst.Decorator
    value: object
    """What the decorator stands for."""

    scope: HostScope
    owner: str | None


def kind_of(decorator: object) -> str | None:
    """The kind of definition that a resolved decorator makes, if it is a script's."""
    if registry.is_module_decorator(decorator):
        return "module"
    if registry.macro_info(decorator) is not None:
        return "macro"
    if (info := registry.function_info(decorator)) is None:
        return None
    return "python" if info.python else "template" if registry.is_template(decorator) else "function"


def intended_decorator(
    node: cst.CSTNode, decorator: cst.Decorator, lookup: Callable[[str], object], resolve: Resolver
) -> object:
    """What a decorator such as `@T.prim_fun` or `@t.prim_func` was meant to be; otherwise `UNKNOWN`."""
    call = decorator.decorator
    first, *rest = dotted_name(call.func if isinstance(call, cst.Call) else call) or [""]
    value = lookup(first)
    if value is UNBOUND and first and (entry := by_letter("T", resolve.generation)):
        known = {"prim_func": f"{entry.path}.prim_func", "ir_module": f"{HOOKS}.ir_module"}
        return resolve(Imported(known[name])) if (name := [first, *rest][-1]) in known else UNKNOWN
    if not isinstance(value, Imported):
        return UNKNOWN
    path, _, name = ".".join([value.path, *rest]).rpartition(".")
    if (
        not rest
        or not is_dialect(Imported(path), resolve)
        or resolve(Imported(f"{path}.{name}")) is not UNKNOWN
    ):
        return UNKNOWN
    from tvmscript_tx.transpiler.advice import guess_decorator

    return guess_decorator(resolve(Imported(path)), name, is_class=isinstance(node, cst.ClassDef))


def is_hygienic(decorator: cst.Decorator) -> bool:
    call = decorator.decorator
    arguments = call.args if isinstance(call, cst.Call) else ()
    return all(literal(a.value) is True for a in arguments if a.keyword and a.keyword.value == "hygienic")


def imported_names(statement: cst.Import | cst.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the path that it stands for. A relative path starts with a dot."""
    prefix = ""
    if isinstance(statement, cst.ImportFrom):
        module = ".".join(dotted_name(statement.module) or ()) if statement.module else ""
        prefix = "." * len(statement.relative) + module + "."
    if isinstance(statement.names, cst.ImportStar):
        yield "*", prefix[:-1]
        return
    for alias in statement.names:
        parts = dotted_name(alias.name) or [""]
        if alias.asname is not None:
            yield next(target_names(alias.asname.name)), prefix + ".".join(parts)
        else:
            yield parts[0], prefix + parts[0]


class Prescan:
    """Walks a file's host code. `given` holds the names that the caller supplies."""

    def __init__(self, syntax: Syntax, resolve: Resolver, given: HostScope | None = None) -> None:
        self._syntax = syntax
        self._resolve = resolve
        self._implied = HostScope(given)
        self.top = HostScope(self._implied)
        self.scopes = [self.top]
        self.definitions: list[Found] = []
        self.imports: list[cst.Import | cst.ImportFrom] = []
        self.diagnostics: list[Diagnostic] = []
        self.statements: list[tuple[int, list[str]]] = []
        """The offset of each top-level statement, and the names that it binds."""
        self._bound: list[str] = []
        self._uses_registry = False
        self._pending: list[tuple[cst.FunctionDef, HostScope, str]] = []
        self.implied = self._implied_imports(given)
        """What the file may use without importing it: the namespaces, and what commented imports name."""
        for statement in syntax.tree.body:
            self._bound = []
            self.statements.append((syntax.start(statement), self._bound))
            self._walk([statement], self.top, None, True)
        # A function runs after the scope around it has bound its names, wherever it stands in that scope.
        for function, scope, owner in self._pending:
            self._walk(function.body.body, scope, owner, True)
        self.definitions.sort(key=lambda found: syntax.start(found.node))

    def _implied_imports(self, given: HostScope | None) -> dict[str, str]:
        implied = {}
        for letter in dict.fromkeys(entry.letter for entry in registry.namespaces().values()):
            if letter and (entry := by_letter(letter, self._resolve.generation)):
                implied[letter] = entry.path
        if "tvm.ir.load_json(" in self._syntax.text.content:  # As TVM prints a script's constants.
            implied["tvm"] = "tvm"
        for comment in reversed(list(_COMMENTED_IMPORT.finditer(self._syntax.text.content))):
            for alias in filter(None, map(str.split, comment[2].split(","))):
                path = f"{comment[1]}.{alias[0]}"
                if (path == _TYPE_VARS[0] or split_path(path, None)) and alias[-1].isidentifier():
                    implied[alias[-1]] = path
        implied = {name: path for name, path in implied.items() if not given or given.own(name, 0) is UNBOUND}
        for name, path in implied.items():
            self._implied.bind(name, Imported(path))
        return implied

    def is_implied(self, name: str, scope: HostScope) -> bool:
        """Whether `name` stands in `scope` for a namespace that the file does not import."""
        return name in self.implied and scope.lookup(name, None) is self._implied.own(name, None)

    def _bind(self, scope: HostScope, name: str, value: object, offset: int, is_certain: bool) -> None:
        scope.bind(name, value, offset, is_certain)
        if scope is self.top:
            self._bound.append(name)

    def _walk(self, body: Sequence[cst.CSTNode], scope: HostScope, owner: str | None, certain: bool) -> None:
        for statement in statements_of(body):
            if isinstance(statement, (cst.FunctionDef, cst.ClassDef)):
                value = self._definition(statement, scope, owner)
                self._bind(
                    scope, normalize_name(statement.name.value), value, self._syntax.end(statement), certain
                )
            elif isinstance(statement, cst.BaseCompoundStatement):
                for clause in clauses(statement):
                    self._clause(clause, scope, owner)
            else:
                self._small(statement, scope, certain)

    def _clause(self, clause: Clause, scope: HostScope, owner: str | None) -> None:
        place = self._syntax.place(clause)
        names = self._walrus_targets(place)
        if isinstance(clause, cst.For):
            names += target_names(clause.target)
        elif isinstance(clause, cst.With):
            names += [name for item in clause.items if item.asname for name in target_names(item.asname.name)]
        elif isinstance(clause, cst.MatchCase):
            names += re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w.(])", self._syntax.text[place])
        elif isinstance(clause, (cst.ExceptHandler, cst.ExceptStarHandler)):
            names += target_names(clause.name.name) if clause.name else ()
        for name in names:
            self._bind(scope, name, UNKNOWN, place.end, False)
        is_handler = isinstance(clause, cst.ExceptHandler)
        before = {name: len(each) for name, each in scope.bindings.items()} if is_handler else {}
        self._walk(body_of(clause), scope, owner, False)
        for name, count in before.items():
            # An import of TVM never fails here, so the fallback in its handler is never taken.
            value = scope.bindings[name][count - 1].value
            if isinstance(value, Imported) and is_tvm(value.path):
                del scope.bindings[name][count:]

    def _walrus_targets(self, place: Place) -> list[str]:
        code = self._syntax.text[place]
        return re.findall(r"(\w+)\s*:=", normalize_name(code)) if ":=" in code else []

    def _small(self, statement: cst.CSTNode, scope: HostScope, is_certain: bool) -> None:
        place = self._syntax.place(statement)
        bound: list[tuple[str, object]] = [(name, UNKNOWN) for name in self._walrus_targets(place)]
        if isinstance(statement, (cst.Import, cst.ImportFrom)):
            self.imports.append(statement)
            for name, path in imported_names(statement):
                self._uses_registry |= path.partition(".")[0] == "tvmscript_tx" or "protocol_registry" in path
                bound += self._star(path, scope) if name == "*" else [(name, Imported(path))]
        elif isinstance(statement, cst.Assign):
            for target in statement.targets:
                bound += self._assigned_names(target.target, statement.value, scope, place.start)
        elif isinstance(statement, cst.AnnAssign) and statement.value is not None:
            bound += self._assigned_names(statement.target, statement.value, scope, place.start)
        elif isinstance(statement, cst.AugAssign):
            bound += [(name, UNKNOWN) for name in target_names(statement.target)]
        elif isinstance(statement, cst.TypeAlias):
            bound.append((statement.name.value, UNKNOWN))
        elif isinstance(statement, cst.Global):
            for item in statement.names:
                self.top.bind(normalize_name(item.name.value))
        if self._uses_registry and not isinstance(statement, (cst.Import, cst.ImportFrom)):
            self._refuse_computed_policies(place, scope)
        for name, value in bound:
            self._bind(scope, name, value, place.end, is_certain)

    def _star(self, path: str, scope: HostScope) -> list[tuple[str, object]]:
        module = self._resolve(Imported(path))
        if module is UNKNOWN or module is PLAIN:
            scope.is_open = True
            return []
        names = getattr(module, "__all__", None) or [name for name in dir(module) if name[0] != "_"]
        return [(name, Imported(f"{path}.{name}")) for name in names]

    def _assigned_names(
        self, target: cst.BaseExpression, value: cst.BaseExpression, scope: HostScope, offset: int
    ) -> list[tuple[str, object]]:
        if isinstance(target, cst.Name):
            return [(normalize_name(target.value), self._value(value, scope, offset))]
        if isinstance(target, (cst.Tuple, cst.List)) and isinstance(value, (cst.Tuple, cst.List)):
            elements = (*target.elements, *value.elements)
            if len(target.elements) == len(value.elements) and all(type(e) is cst.Element for e in elements):
                pairs = zip(target.elements, value.elements, strict=True)
                return [
                    each for a, b in pairs for each in self._assigned_names(a.value, b.value, scope, offset)
                ]
        return [(name, UNKNOWN) for name in target_names(target)]

    def _value(self, node: cst.BaseExpression, scope: HostScope, offset: int) -> object:
        """What is known of the value of a host expression."""
        if not isinstance(node, cst.Call):
            return self._dotted_path(dotted_name(node), scope, offset)
        callee = self._dotted_path(dotted_name(node.func), scope, offset)
        if isinstance(callee, Imported) and callee.path in _TYPE_VARS and node.args:
            name = literal(node.args[0].value)
            return SizeVariable(name) if isinstance(name, str) else UNKNOWN
        if isinstance(callee, HostClass) and not callee.is_instance:
            return callee._replace(is_instance=True)
        is_configuring = all(argument.keyword or argument.star == "**" for argument in node.args)
        return callee if is_configuring and kind_of(self._resolve(callee)) else UNKNOWN

    def _dotted_path(self, parts: Sequence[str] | None, scope: HostScope, offset: int) -> object:
        value = scope.lookup(parts[0], offset) if parts else UNKNOWN
        for part in parts[1:] if parts else ():
            value = attribute(value, part)
        return UNKNOWN if value is UNBOUND else value

    def _definition(
        self, node: cst.FunctionDef | cst.ClassDef, scope: HostScope, owner: str | None
    ) -> object:
        """Look into a `def` or a `class`; returns what is known of its name."""
        start = self._syntax.start(node)
        known = UNKNOWN if node.decorators or self._uses_registry else PLAIN
        for decorator in reversed(node.decorators):
            value = self._resolve(self._value(decorator.decorator, scope, start))
            if value is UNKNOWN:
                value = intended_decorator(
                    node, decorator, lambda name: scope.lookup(name, start), self._resolve
                )
            if (kind := kind_of(value)) not in (None, "python"):
                self.definitions.append(Found(node, decorator, value, scope, owner))
                if kind == "macro" and not is_hygienic(decorator):
                    words = self._syntax.text.identifiers(Place(start, self._syntax.end(node)))
                    return CallerScoped(frozenset(words))
                return PLAIN if known is PLAIN or len(node.decorators) == 1 else UNKNOWN
            if self._uses_registry:
                known = self._policy(decorator, node, scope) or known
        inner = HostScope(scope, is_class=isinstance(node, cst.ClassDef))
        self.scopes.append(inner)
        for parameter in node.type_parameters.params if node.type_parameters else ():
            inner.bind(parameter.param.name.value, SizeVariable(parameter.param.name.value))
        if isinstance(node, cst.ClassDef):
            self._walk(node.body.body, inner, owner or node.name.value, True)
            return HostClass(inner)
        for _, each in parameters_of(node.params):
            inner.bind(normalize_name(each.name.value))
        self._pending.append((node, inner, owner or node.name.value))
        return known

    def _policy(self, decorator: cst.Decorator, node: cst.CSTNode, scope: HostScope) -> Policed | None:
        """The policy that a literal `@args_policy(...)` gives."""
        call, place = decorator.decorator, self._syntax.place(decorator)
        if not isinstance(call, cst.Call):
            return None
        if (
            self._resolve(self._dotted_path(dotted_name(call.func), scope, place.start))
            is not registry.args_policy
        ):
            return None
        given = {a.keyword.value if a.keyword else "fields": literal(a.value) for a in call.args}
        fields = given.get("fields")
        if UNKNOWN in given.values() or not isinstance(fields, dict) or not isinstance(node, cst.FunctionDef):
            self._refuse_policy(place)
            return None
        strings = tuple(name for name, kind in fields.items() if kind == "expr_str")
        expression = registry.ExprStrPolicy(
            strings, given.get("dtype"), bool(given.get("scalar_strings", True))
        )
        positions = [p.name.value for p in (*node.params.posonly_params, *node.params.params)]
        if isinstance(node.params.star_arg, cst.Param):
            positions.append("*" + node.params.star_arg.name.value)
        return Policed(registry.ArgsPolicy(MappingProxyType(fields), expression, tuple(positions)))

    def _refuse_computed_policies(self, place: Place, scope: HostScope) -> None:
        for callee in re.findall(r"([\w.]+)\s*\(", self._syntax.text.code(place)):
            if (
                self._resolve(self._dotted_path(callee.split("."), scope, place.start))
                is registry.args_policy
            ):
                self._refuse_policy(place)

    def _refuse_policy(self, place: Place) -> None:
        message = "an argument policy rewrites source text, so it must be known before the file runs"
        help = "write it as a function's decorator with literal arguments, or register it in a plugin"
        self.diagnostics.append(Diagnostic("not-constant", message, self._syntax.text.span(place), help))
