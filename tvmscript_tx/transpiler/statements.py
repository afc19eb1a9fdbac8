"""The statements of a script's body: loops, branches and blocks, and the names that outlive them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.transpiler.assignments import Assignments
from tvmscript_tx.transpiler.host import UNBOUND, Imported
from tvmscript_tx.transpiler.nodes import string_value, target_names
from tvmscript_tx.transpiler.prescan import imported_names
from tvmscript_tx.transpiler.scopes import Binding, Kind, LexicalScope, Unit
from tvmscript_tx.transpiler.syntax import Clause, body_of, clauses, statements_of
from tvmscript_tx.transpiler.text import Place, normalize_name, quote
from tvmscript_tx.transpiler.writer import Line, join_items

MAX_DEPTH = 90
"""CPython allows 99 levels of indentation."""
_FRAMES_PER_DEF = 17
"""CPython allows 20 nested `with` items in one function, and a generator may count one of its own."""

_WORDS = {"trystar": "try", "classdef": "class", "importfrom": "import", "typealias": "type"}
_INSTEAD = {
    "raise": 'write `assert condition, "message"`, which raises when the function runs',
    "del": "leave it out: a name ends with its block",
    "match": "write `if` and `elif`",
}


class _Merge(NamedTuple):
    """An `if` statement that Python may decide, in which case the chosen branch's names outlive it."""

    before: list[Line]
    after: list[Line]
    branches: list[LexicalScope]
    is_python: bool
    is_exhaustive: bool


class Statements(Assignments, ABC):
    """Writes the lines of a body."""

    def __init__(self, unit: Unit, place: Place) -> None:
        super().__init__(unit, place)
        self.frames = 0
        """The `with` items that are open in the current generated `def`."""

    @abstractmethod
    def inner_definition(self, node: cst.FunctionDef) -> None: ...

    def body(self, statements: Sequence[cst.CSTNode]) -> None:
        for index, statement in enumerate(statements):
            self.comments(statement, keep_blanks=index > 0)
            for each in statements_of([statement]):
                self.move_to(self.unit.syntax.place(each))
                self.statement(each)

    def comments(self, statement: cst.CSTNode, keep_blanks: bool) -> None:
        lines: Sequence[cst.EmptyLine] = getattr(statement, "leading_lines", ())
        for line in lines:
            if line.comment is not None or keep_blanks:
                self.block.items.append(Line(self.depth, line.comment.value if line.comment else "", None))

    def statement(self, node: cst.CSTNode) -> None:
        self.temporaries = count(1)
        match node:
            case cst.Assign():
                self.assign(node)
            case cst.Expr():
                if isinstance(node.value, cst.Ellipsis) or string_value(node.value) is not None:
                    self.write(self.expression(node.value))
                else:
                    self.evaluate(node.value)
            case cst.AnnAssign():
                self.annotated_assignment(node)
            case cst.AugAssign():
                self.augmented_assignment(node)
            case cst.For():
                self._for(node)
            case cst.With():
                self._with(node)
            case cst.If():
                self._if(node)
            case cst.While():
                self._while(node)
            case cst.Return():
                self._return(node)
            case cst.Assert():
                operands = [self.expression(each) for each in (node.test, node.msg) if each is not None]
                self.write(f"{self.X}.assert_({', '.join(operands)})")
            case cst.Break() | cst.Continue():
                self._jump(type(node).__name__.lower())
            case cst.FunctionDef():
                self.inner_definition(node)
            case cst.Pass():
                self.write("pass")
            case cst.Nonlocal() if self.function.kind == "macro":
                self.function.nonlocals.update(normalize_name(each.name.value) for each in node.names)
                self.write("pass")  # A macro stores to the mutable variables around it in any case.
            case _:
                word = type(node).__name__.lower()
                help = _INSTEAD.get(word, "move it out to the Python around the script")
                self.refuse(f"`{_WORDS.get(word, word)}`", help)
                self._read_refused(node)

    def refuse(self, what: str, help: str | None = None) -> None:
        self.error("unsupported-syntax", f"{what} has no meaning in a script", help)

    def bind_refused(self, name: str) -> None:
        """The builder passes over a statement that has an error, and over those that need what it binds."""
        self.write(f"{self.bind(name, Kind.UNDECIDED).variable} = {self.I}.MISSING")

    def _read_refused(self, node: cst.CSTNode) -> None:
        """Bind what a refused statement binds, so that it causes no further errors."""
        if isinstance(node, cst.ClassDef):
            self.bind_refused(normalize_name(node.name.value))
        elif isinstance(node, (cst.Import, cst.ImportFrom)):
            for name, _ in imported_names(node):
                if name.isidentifier():
                    self.bind_refused(name)
        elif isinstance(node, cst.BaseCompoundStatement):
            with self.uncertain():
                for clause in clauses(node):
                    self.body(body_of(clause))

    def _return(self, node: cst.Return) -> None:
        value = self.expression(node.value) if node.value else ""
        if not self.function.returns_value:
            self.write(f"{self.X}.return_({value})")
            return
        if any(scope.is_loop or scope.exports is not None for scope in self._own_scopes()):
            self.refuse("a macro's `return` inside a loop or a block", "return after it")
        self.write(f"return {value}".rstrip())

    def _jump(self, word: str) -> None:
        if self.function.kind != "macro" and not any(scope.is_loop for scope in self._own_scopes()):
            self.error("misplaced", f"`{word}` is not inside a loop", "use `return` to leave the function")
        self.write(f"{self.X}.{word}_()")

    def _own_scopes(self) -> Iterator[LexicalScope]:
        return (scope for scope in self.scope.outward() if scope.function is self.function)

    @contextmanager
    def indent(self) -> Iterator[None]:
        self.depth += 1
        if self.depth == MAX_DEPTH:
            message = "the statements are nested too deeply"
            self.error(
                "limit-exceeded", message, "move some of them into a macro, or merge loops into a grid"
            )
        try:
            yield
        finally:
            self.depth -= 1

    def _write_in_frame(self, clause: Clause, items: int) -> None:
        """The body of a generated `with`. Its names end with it, so it can move into a `def` of its own."""
        outer, span = self.frames, self.span
        self.frames += items
        with self.indent():
            if self.frames < _FRAMES_PER_DEF:
                self.body(body_of(clause))
            else:
                name, self.frames = self.function.fresh("_nested"), 0
                self.write(f"def {name}():")
                with self.indent():
                    self.body(body_of(clause))
                    exports = [self.variable_of(each) for each in self.scope.exports or ()]
                    self.span = span
                    self.write(f"return {', '.join(exports)}" if exports else None)
                self.write(f"{', '.join(exports)} = {name}()" if exports else f"{name}()")
        self.frames, self.span = outer, span

    # Loops and blocks

    def _for(self, node: cst.For) -> None:
        if isinstance(node.iter, cst.Call) and self._is_range(node.iter.func):
            iterable = f"{self.X}.range_({self.arguments(node.iter.args)})"
        else:
            iterable = self.expression(node.iter)
        with self.inner_scope() as scope:
            scope.is_loop = True
            names, variables = self._targets(node.target, is_runtime=True)
            strings = list(map(quote, names))
            spelled = strings[0] if isinstance(node.target, cst.Name) else f"({join_items(strings)})"
            self.write(f"with {self.X}.for_({iterable}, names={spelled}) as {variables}:")
            self._loop_body(node)
        self.end_scope(scope)

    def _is_range(self, callee: cst.BaseExpression) -> bool:
        value = self.symbolic(callee)
        return value is range or (isinstance(value, Imported) and value.path == "builtins.range")

    def _while(self, node: cst.While) -> None:
        with self.inner_scope() as scope:
            scope.is_loop = True
            calls, test = self.python_calls, self.expression(node.test)
            if self.python_calls > calls:
                test = f"{self.X}.choose_(True, lambda: {test})"
            self.write(f"with {self.X}.while_({test}):")
            self._loop_body(node)
        self.end_scope(scope)

    def _loop_body(self, node: cst.For | cst.While) -> None:
        if isinstance(node, cst.For) and node.asynchronous:
            self.refuse("`async`")
        self._write_in_frame(node, 1)
        if node.orelse is not None:
            self.move_to(self.unit.syntax.place(node.orelse))
            self.refuse("a loop's `else`", "test a flag after the loop")

    def _targets(self, target: cst.BaseExpression, is_runtime: bool) -> tuple[list[str], str]:
        """Bind the names after `for` or `as`. Returns them, with their stars, and the generated target."""
        is_sequence = isinstance(target, (cst.Tuple, cst.List))
        elements = target.elements if isinstance(target, (cst.Tuple, cst.List)) else [cst.Element(target)]
        names, variables = [], []
        for element in elements:
            if not isinstance(element.value, cst.Name):
                self.error(
                    "unsupported-syntax", "only names can be bound here", "list one name for each value"
                )
            star = "*" * isinstance(element, cst.StarredElement)
            for name in target_names(element.value):
                is_repeated = name in self.scope.bindings
                outer = self.scope.lookup(name)
                # One loop's variable may hide another's, as in TVM; it may not hide a parameter or a value.
                is_inner = outer is not None and outer.scope is not self.function.scope
                if name != "_" and not (outer and is_inner and outer.kind is Kind.CONSTANT):
                    self._watch_for_loss(name, may_store=False)
                binding = self.bind(name, Kind.CONSTANT)
                binding.is_runtime, binding.is_target = is_runtime and not star, True
                if is_repeated and name != "_":
                    self.error("duplicate", f"`{name}` is bound twice here", "rename one of them")
                names.append(star + name)
                variables.append(star + binding.variable)
        self._write_checks()
        return names or ["_"], f"({join_items(variables)})" if is_sequence else "".join(variables)

    def _with(self, node: cst.With) -> None:
        if node.asynchronous:
            self.refuse("`async`")
        items = []
        with self.inner_scope() as scope:
            scope.exports = []
            for item in node.items:
                code = self.expression(item.item)
                if item.asname is not None:
                    names, variables = self._targets(item.asname.name, is_runtime=False)
                    code = f"{self.X}.as_({code}, {', '.join(map(quote, names))}) as {variables}"
                items.append(code)
            if len(items) + self.frames > _FRAMES_PER_DEF + 2:
                self.error(
                    "limit-exceeded", "this `with` has too many items", "nest several `with` statements"
                )
            self.write(f"with {', '.join(items)}:")
            self._write_in_frame(node, len(items))
        exported = [
            scope.bindings.pop(name) for name in dict.fromkeys(scope.exports) if name in scope.bindings
        ]
        scope.lost = [each for each in scope.lost if each[0].name not in scope.exports]
        self.end_scope(scope)
        for inner in exported:
            code = f"{self.X}.export_({inner.need()})"
            self.write(f"{self.bind(inner.name, Kind.CONSTANT).variable} = {code}")

    # Branches

    def _if(self, node: cst.If) -> None:
        branches = list(clauses(node))
        tests = [branch.test for branch in branches if isinstance(branch, cst.If)]
        marked = [isinstance(t, cst.Call) and self.known(t.func) is registry.constexpr for t in tests]
        scoping, span = self.function.scoping, self.span
        may_be_python = marked[0] or (scoping.host_conditions and not self.is_runtime(tests[0]))
        keeps_names = may_be_python and (marked[0] or scoping.host_branches_keep_names)
        merge = _Merge([], [], [], all(marked), len(branches) > len(tests))
        shared: dict[str, str] | None = {} if keeps_names else None
        has_value = scoping.if_has_value and not any(marked)
        result = self._result_name(node) if has_value else None
        self.block.items.append(merge.before)
        is_uncertain = False
        for branch in branches:
            self.move_to(self.unit.syntax.place(branch))
            with self.uncertain(is_uncertain):
                self.write(self._branch_header(branch, branch is node, merge.is_python))
            if isinstance(branch, cst.If):
                is_uncertain |= any(marked) or (scoping.host_conditions and not self.is_runtime(branch.test))
            with self.inner_scope() as scope, self.indent(), self.uncertain(is_uncertain):
                scope.shared = shared
                self.body(body_of(branch))
            merge.branches.append(scope)
            for binding, report in (*scope.lost, *scope.after):  # The other branches do not follow it.
                binding.on_read = [each for each in binding.on_read if each is not report]
        self.span = span
        for scope in merge.branches:
            scope.lost = [each for each in scope.lost if each[0].name != result]
            self.end_scope(scope)
        if not merge.is_python:
            target = f"{self.bind(result, Kind.CONSTANT).variable} = " if result else ""
            self.write(f"{target}{self.X}.end_if_()")
        self.block.items.append(merge.after)
        for name, variable in (shared or {}).items():
            if name != result:
                self._merge(name, variable, merge)

    def _branch_header(self, branch: Clause, is_first: bool, is_python: bool) -> str:
        if not isinstance(branch, cst.If):
            return "else:" if is_python else f"if {self.X}.begin_else_():"
        constant = self.constant_condition(branch.test)
        if is_python:
            return f"{'if' if is_first else 'elif'} {constant}:"
        test = self.expression(branch.test) if constant is None else f"{constant}, constexpr=True"
        if is_first:
            return f"if {self.X}.begin_if_({test}):"
        return f"if {self.X}.begin_else_() and {self.X}.begin_elif_({test}):"

    def _result_name(self, node: cst.If) -> str | None:
        """The name that every branch ends by binding."""
        names: list[str | None] = []
        pending: list[cst.CSTNode] = [node]
        while pending:
            match last := pending.pop():
                case cst.If():
                    branches = list(clauses(last))
                    pending += [list(statements_of(body_of(each)))[-1] for each in reversed(branches)]
                    names += [None] * isinstance(branches[-1], cst.If)
                case cst.Assign(value=value) if registry.is_direct_call(self.producer(value)):
                    names.append(None)
                case (
                    cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)])
                    | cst.AnnAssign(target=cst.Name() as name)
                    | cst.AugAssign(target=cst.Name() as name)
                    | cst.FunctionDef(name=name)
                ):
                    names.append(normalize_name(name.value))
                case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple() | cst.List() as target)]):
                    names.append([None, *target_names(target)][-1])
                case cst.With():
                    pending.append(list(statements_of(body_of(last)))[-1])
                case cst.Expr(value=cst.Call(args=[*_, cst.Arg(value=cst.Name() as name)]) as call) if (
                    registry.is_export(self.known(call.func))
                ):
                    names.append(normalize_name(name.value))
                case cst.Expr():
                    names.append("_")
                case _:
                    names.append(None)
        found = list(dict.fromkeys(filter(None, names)))
        if None in names or len(found) > 1:
            message = (
                "this `if` is an expression: it needs an `else`, and each branch must end by binding a name"
            )
            if None not in names:
                message = f"the branches end by binding different names, `{found[0]}` and `{found[1]}`"
            self.error("branch-mismatch", message, "end every branch by assigning the same name")
        return next(iter(found), None)

    def _merge(self, name: str, inner: str, merge: _Merge) -> None:
        """Bind `name` to whatever the chosen branch made of it. The lines appear only if it is used."""
        sources = [scope.bindings[name] for scope in merge.branches if name in scope.bindings]
        outer = self.scope.lookup(name)
        is_host = outer is None and self.host_value(name) is not UNBOUND and not self.is_default(name)
        is_constant = all(
            each.kind not in (Kind.MUTABLE, Kind.UNDECIDED) for each in filter(None, [outer, *sources])
        )
        binding = self.bind(name, Kind.CONSTANT if is_constant else Kind.UNDECIDED)
        is_always_bound = merge.is_python and merge.is_exhaustive and len(sources) == len(merge.branches)
        binding.may_be_missing = any(each.may_be_missing for each in sources) or not (
            is_always_bound or is_host or (outer is not None and not outer.may_be_missing)
        )
        binding.is_scalar = all(each.is_scalar for each in sources)
        if (hidden := outer or self.host_binding(name)) is not None:
            binding.on_read, binding.last_read = hidden.on_read, hidden.last_read
        depth, span, function = self.depth, self.span, self.function

        def complete() -> list[Binding]:
            previous = outer.variable if outer else f"{self.I}.MISSING"
            if is_host:
                previous = self.read_host(name)
                function.host_reads.add(name)
            if not is_always_bound:
                merge.before.append(Line(depth, f"{inner} = {previous}", span))
            code = (
                inner if merge.is_python else f"{self.X}.after_if_({inner}, {previous}, name={quote(name)})"
            )
            if code != binding.variable:
                merge.after.append(Line(depth, f"{binding.variable} = {code}", span))
            return [*sources, *([outer] if outer else [])]

        binding.complete = complete
