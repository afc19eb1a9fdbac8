"""The base of the translator: where it is, what it has written, and what each name means there."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Literal

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Mistake, Note, Span
from tvmscript_tx.transpiler import host
from tvmscript_tx.transpiler.excerpts import Excerpt
from tvmscript_tx.transpiler.host import UNBOUND, Imported, SizeVariable
from tvmscript_tx.transpiler.nodes import CONSTANTS, dotted_name
from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.scopes import Binding, Function, Kind, LexicalScope, Unit, unused
from tvmscript_tx.transpiler.text import Place, normalize_name, quote
from tvmscript_tx.transpiler.writer import Block, Line

_MAX_SUGGESTIONS = 100
"""In one definition. Each compares every visible name, so more would take quadratic time."""


class Names:
    """Resolves names as a definition is read from top to bottom."""

    def __init__(self, unit: Unit, place: Place) -> None:
        self.unit = unit
        self.X = unit.builder
        self.I = unit.hooks
        self.function = Function(unit, "host", registry.Scoping(), None)
        self.scope = self.function.scope
        self.place = place
        self.span = unit.syntax.text.span(place)
        self.block = Block(0, self.span)
        self.depth = 0
        self.clock = 0
        self.uncertainty = 0
        """How many of the branches and operands around this point Python may decide not to read."""
        self.temporaries = count(1)
        """Numbers the values that the current statement holds."""
        self.module: tuple[str, set[str]] | None = None
        """The name of the module that is being read, and those of its functions."""
        self._host_values: dict[tuple[str, bool], object] = {}
        self._checked: set[tuple[str, ...]] = set()

    # Position and output

    def move_to(self, place: Place) -> None:
        self.place, self.span = place, self.unit.syntax.text.span(place)

    def write(self, text: str | None) -> Line:
        line = Line(self.depth, text, self.span)
        self.block.items.append(line)
        return line

    def narrow(self, code: str | None) -> Span:
        """Where `code` is in the current statement."""
        text = self.unit.syntax.text
        return text.span(text.find(self.place, code)) if code else self.span

    def error(
        self, code: str, message: str, help: str | None = None, at: str | None = None, *notes: Note
    ) -> None:
        """Report a mistake in the current statement, at the piece of code `at` if that is given."""
        self.unit.diagnostics[Diagnostic(code, message, self.narrow(at), help, notes)] = None

    @contextmanager
    def uncertain(self, is_uncertain: bool = True) -> Iterator[None]:
        self.uncertainty += is_uncertain
        try:
            yield
        finally:
            self.uncertainty -= is_uncertain

    def temporary(self) -> str:
        """A variable that lives until the end of the current statement."""
        stem = unused("_value", self.unit.words)
        variables = (f"{stem}_{number}" for number in self.temporaries)
        return next(each for each in variables if each not in self.unit.words)

    # Reading names

    def host_value(self, name: str) -> object:
        function = self.function
        in_body = function.kind != "host" and not (function.in_signature and name in function.class_variables)
        if (name, in_body) not in self._host_values:
            self._host_values[name, in_body] = self.unit.host.lookup(name, self.unit.offset, in_body=in_body)
        return self._host_values[name, in_body]

    def read(self, name: str) -> str:
        """The code that reads `name` here."""
        binding = self.scope.lookup(name)
        if binding is None:
            return name if name in CONSTANTS else self._read_free(name)
        self._note_read(binding)
        if binding.complete is not None:
            binding.need()
        if binding.may_be_missing:
            return f"{self.I}.require_defined({binding.variable}, {quote(name)})"
        return binding.variable

    def _note_read(self, binding: Binding) -> None:
        """Report the assignments that Python would have let a read of `binding` see."""
        self.clock += 1
        pending = [binding]
        while pending:
            each = pending.pop()
            each.last_read = self.clock
            if each.scope.function is not self.function:
                self.function.outer_reads[each] = None
            while each.on_read:
                each.on_read.pop()()
            if each is not binding:  # A macro sees the outer binding even where an inner one hides it.
                for scope in self.scope.outward():
                    for report in [report for outer, report in scope.lost if outer is each]:
                        report()
            pending += [captured for captured in each.captures if captured.last_read != self.clock]

    def host_binding(self, name: str) -> Binding | None:
        """What stands for a variable of the Python around the script, if `name` is one."""
        function = self.function
        if name not in function.host_bindings:
            is_bound = self.host_value(name) is not UNBOUND and not self.is_default(name)
            if not is_bound and not self._may_be_callers(name):
                return None
            function.host_bindings[name] = Binding(name, name, Kind.CONSTANT, NOWHERE, function.scope)
        return function.host_bindings[name]

    def read_host(self, name: str) -> str:
        self.function.host_reads.add(name)
        self.unit.host_names.add(name)
        if name == self.X:  # The host's `I` is the one that generated code means.
            self.unit.fix(name)
        return name

    def type_variable(self, name: str) -> str | None:
        """The size that `name` stands for, if it is a type parameter or a `TypeVar`."""
        if any(name in scope.function.type_parameters for scope in self.scope.outward()):
            return name
        return value.name if isinstance(value := self.host_value(name), SizeVariable) else None

    def _read_free(self, name: str) -> str:
        function, value = self.function, self.host_value(name)
        if function.kind not in ("host", "module"):
            if symbol := self.type_variable(name):
                return self.size(name, symbol, "int64")
            if function.in_signature and name in function.class_variables:
                return function.class_variables[name]
            is_free = value is UNBOUND or self.is_default(name)
            if function.in_signature and is_free and name in function.size_dtypes:
                return self.size(name, name, None)
        if (stand_in := self.host_binding(name)) is not None:
            self._note_read(stand_in)
        if self._may_be_callers(name):
            return f"{self.I}.from_caller_({quote(name)}, lambda: {self.read_host(name)})"
        if value is not UNBOUND:
            return self.read_host(name)
        if self._implicit_import(name):
            return f"{self.X}.{name}"
        if name in function.ended:
            if not self.uncertainty:
                message = f"`{name}` is used after the block that defines it"
                help = function.scoping.out_of_scope_help
                self.error("out-of-scope", message, help, name, Note("defined here", function.ended[name]))
            return f"{self.I}.require_defined({self.I}.MISSING, {quote(name)})"
        if self._may_be_bound_later():
            self.unit.fix(name)
            return name
        if not self.uncertainty:
            self._report_undefined(name)
        return self.read_host(name)

    def _report_undefined(self, name: str) -> None:
        from tvmscript_tx.transpiler.advice import Advice, Context, advise_on_undefined

        function = self.function
        advice = Advice(dict(function.scoping.undefined_help).get(name))
        if advice.help is None and len(self.unit.diagnostics) < _MAX_SUGGESTIONS:
            context = Context(function.builder, self._aliases(), self._visible_names(), self.module)
            advice = advise_on_undefined(name, self._excerpt(), context, in_signature=function.in_signature)
        found = Diagnostic("undefined-name", f"`{name}` is not defined", self.narrow(name), advice.help)
        self.unit.diagnostics[found._replace(fix=advice.fix)] = None

    def _excerpt(self) -> Excerpt:
        return Excerpt(self.unit.syntax.text, self.span)

    def _aliases(self) -> dict[str, str]:
        from tvmscript_tx.transpiler.advice import find_aliases

        names = sorted(self.unit.words | self._visible_names())
        values = ((name, self.host_value(name)) for name in names if self.scope.lookup(name) is None)
        return find_aliases((name, self.unit.resolve(value)) for name, value in values)

    def _implicit_import(self, name: str) -> Imported | None:
        """What the dialect gives for `name`, if nothing else defines it."""
        path = dict(self.function.scoping.implicit_imports).get(name)
        is_free = path and name not in self.function.ended and self.host_value(name) is UNBOUND
        return Imported(path) if path and is_free else None

    def _may_be_callers(self, name: str) -> bool:
        """Whether a macro takes the free name `name` from its caller. Imports stay its own."""
        if self.function.is_hygienic:
            return False
        value = self.host_value(name)
        return self.is_default(name) or not (isinstance(value, Imported) or host.is_namespace(value))

    def is_default(self, name: str) -> bool:
        """Whether the host has `name` only as one of Python's built-ins."""
        value = self.host_value(name)
        return isinstance(value, Imported) and value.path == f"builtins.{name}"

    def _may_be_bound_later(self) -> bool:
        """A macro sees the names that the function around it, or a running file, binds before the call."""
        parent = self.function.scope.parent
        if self.function.kind == "macro" and parent is not None and parent.function.kind != "host":
            return True
        return self.function.kind in ("macro", "template") and isinstance(self.unit.host, host.LiveScope)

    def _visible_names(self) -> set[str]:
        names = {name for scope in self.scope.outward() for name in scope.bindings}
        outer: host.HostScope | None = self.unit.host
        while outer is not None:
            names.update(outer.bindings)
            outer = outer.parent
        return names | {name for name in dir(builtins) if name.islower()}

    def size(self, name: str, symbol: str, dtype: object) -> str:
        """Bring in the symbolic size `symbol` as `name`, for the whole function; returns its variable."""
        function = self.function
        is_taken = function.avoids(name) or name in function.variables
        is_taken |= any(name in scope.variables for scope in self.scope.outward())
        binding = function.scope.bind(name, Kind.SIZE, self.span, function.fresh(name) if is_taken else name)
        binding.is_runtime = True
        code = self.resolution(symbol, function.size_dtypes.get(name) or dtype)
        function.prologue.append(Line(function.depth, f"{binding.variable} = {code}", self.span))
        return binding.variable

    def resolution(self, symbol: str, dtype: object, hook: str = "resolve_type_var_") -> str:
        """The code that gets a symbolic size from the builder."""
        if dtype is None:
            return f"{self.X}.{hook}({quote(symbol)})"
        spelling = repr(dtype) if isinstance(dtype, (int, float)) else quote(str(dtype))
        return f"{self.X}.{hook}({quote(symbol)}, dtype={spelling})"

    # Scopes

    @contextmanager
    def inner_scope(self) -> Iterator[LexicalScope]:
        self.clock += 1
        outer = self.scope
        self.scope = scope = LexicalScope(outer, self.function, self.clock)
        try:
            yield scope
        finally:
            self.scope = outer

    def end_scope(self, scope: LexicalScope) -> None:
        """Call once the statement that `scope` is part of is over."""
        self.function.ended.update((name, binding.span) for name, binding in scope.bindings.items())
        for binding, report in scope.after:
            binding.on_read.append(report)
            self.scope.after.append((binding, report))
        for binding, report in scope.lost:
            if scope.is_loop and binding.last_read > scope.opened:
                report()  # The next iteration reads it.
            binding.on_read.append(report)
            if binding.scope is not self.scope:
                self.scope.lost.append((binding, report))

    def bind(self, name: str, kind: Kind) -> Binding:
        return self.scope.bind(name, kind, self.span)

    # What is known of values

    def known(self, node: cst.BaseExpression) -> object:
        """The object that an expression stands for, as far as names, imports and the registry tell."""
        return self.unit.resolve(self.symbolic(node))

    def symbolic(self, node: cst.BaseExpression) -> object:
        if isinstance(node, cst.Name):
            name = normalize_name(node.value)
            binding = self.scope.lookup(name)
            if binding is not None:
                return binding.known
            if self._may_be_callers(name) and name != "range":
                return UNKNOWN
            return self._implicit_import(name) or self.host_value(name)
        if not isinstance(node, cst.Attribute):
            return UNKNOWN
        owner = self.symbolic(node.value)
        if owner is UNKNOWN or isinstance(owner, property):
            members = self.members(node.value) if owner is UNKNOWN else registry.get_result_members(owner)
            return UNKNOWN if members is None else host.method(members, node.attr.value)
        return host.attribute(owner, normalize_name(node.attr.value))

    def producer(self, node: cst.BaseExpression) -> object:
        """The callable whose result an expression is; None if there is none."""
        if isinstance(node, cst.Call):
            return self.known(node.func)
        if isinstance(node, cst.Subscript) and (members := self.members(node.value)) is not None:
            indexer = host.method(members, "__getitem__")
            return None if indexer is UNKNOWN else indexer
        return None

    def members(self, node: cst.BaseExpression) -> object:
        """The namespace that has the methods of an expression's value; None if that is not known."""
        if isinstance(node, cst.Name):
            binding = self.scope.lookup(normalize_name(node.value))
            return binding and binding.members
        if isinstance(node, cst.Attribute):
            member = self.symbolic(node)
            return registry.get_result_members(member) if isinstance(member, property) else None
        return registry.get_result_members(self.producer(node))

    def check_attributes(self, node: cst.Attribute) -> None:
        """Report `T.name` where the dialect has no such name."""
        parts = dotted_name(node)
        if parts is None or tuple(parts) in self._checked or self.scope.lookup(parts[0]) is not None:
            return
        value = self.host_value(parts[0])
        for index, part in enumerate(parts[1:], 1):
            following = host.attribute(value, part)
            is_unknown = self.unit.resolve(following) is UNKNOWN
            if is_unknown and self._is_in_dialect(value, parts[0]):
                self._report_unknown(parts[: index + 1])
                return
            value = following
        self._checked.add(tuple(parts))

    def is_dialect_name(self, node: cst.BaseExpression) -> bool:
        """Whether `node` is something like `T.int32`, which is the builder's own."""
        parts = dotted_name(node)
        if parts is None or self.scope.lookup(parts[0]) is not None:
            return False
        value = self.host_value(parts[0])
        return isinstance(value, Imported) and host.is_dialect(value, self.unit.resolve)

    def _is_in_dialect(self, owner: object, root: str) -> bool:
        """Whether `owner`, which is the name `root` or an attribute of it, is a namespace of a dialect's."""
        resolve = self.unit.resolve
        is_dialects = host.is_dialect(
            owner if isinstance(owner, Imported) else self.host_value(root), resolve
        )
        return is_dialects and host.is_namespace(resolve(owner))

    def _report_unknown(self, parts: list[str]) -> None:
        from tvmscript_tx.transpiler.advice import explain_member

        code, root, depth = ".".join(parts), self.host_value(parts[0]), 1
        while depth < len(parts) - 1 and not host.is_dialect(root, self.unit.resolve):
            root, depth = host.attribute(root, parts[depth]), depth + 1  # As in `tvm.script.tirx.name`.
        mistake = Mistake("unknown-name", f"there is no `{code}`")
        if len(self.unit.diagnostics) < _MAX_SUGGESTIONS:
            mistake = explain_member(
                [".".join(parts[:depth]), *parts[depth:]],
                self.unit.resolve(root),
                self._excerpt(),
                self._aliases(),
            )
        severity: Literal["warning", "error"] = "warning" if self.uncertainty else "error"
        self.unit.diagnostics[mistake.at(self.narrow(code))._replace(severity=severity)] = None

    def is_runtime(self, node: cst.BaseExpression) -> bool:
        """Whether an expression is sure to be no Python value."""
        pending = [node]
        while pending:
            node = pending.pop()
            if isinstance(node, cst.BinaryOperation):
                pending += [node.left, node.right]
            elif isinstance(node, cst.BooleanOperation):
                pending.append(node.left)
            elif isinstance(node, cst.UnaryOperation):
                pending.append(node.expression)
            elif isinstance(node, cst.Subscript):
                pending.append(node.value)
            elif isinstance(node, cst.Comparison):
                if not isinstance(node.comparisons[0].operator, (cst.Is, cst.IsNot, cst.In, cst.NotIn)):
                    pending += [node.left, node.comparisons[0].comparator]
            elif isinstance(node, cst.Name):
                binding = self.scope.lookup(normalize_name(node.value))
                if binding is not None and binding.is_runtime:
                    return True
        return False
