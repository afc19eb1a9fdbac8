"""Which definition each name in a TensorIR function refers to, under one generation's rules.

The rules are the transpiler's `Scoping`. Its bindings cannot serve: it leaves kinds and dtypes to the
builder, and migration runs nothing, and rereads text that is half-way between two generations.
"""

from __future__ import annotations

import ast
from collections import ChainMap, defaultdict

from tvmscript_tx.dialects.tir.generations import GENERATIONS
from tvmscript_tx.ir.traversal import Steps, trampoline
from tvmscript_tx.tools.migrate.script import META_VARS, Script, assigned_in
from tvmscript_tx.tools.migrate.source import items_of, keyword_of, number_of
from tvmscript_tx.tools.migrate.values import (
    STATIC,
    UNKNOWN,
    Kind,
    Value,
    annotated_value,
    combine,
    dtype_named,
    value_of,
)

_SIZE_MAKERS = ("dynamic", "TypeVar", "Var", "SizeVar", "var", "size_var", "int32", "int64")
"""The last part of the name of whatever declares a symbolic size outside a function."""


class Binding:
    """One definition of a name."""

    def __init__(
        self, node: ast.Name | ast.arg, value: Value, scope: Suite, assigned: ast.expr | None
    ) -> None:
        self.node, self.value, self.scope, self.assigned = node, value, scope, assigned
        self.name = self.written = node.id if isinstance(node, ast.Name) else node.arg
        self.hides: Binding | None = scope.names.get(self.name)
        self.is_mutable = self.is_annotated = False
        self.reads: list[ast.Name] = []
        self.stores: list[ast.Name] = []
        self.twins: list[Binding] = []
        """The same name's definitions in the other branches of an `if` that it outlives."""


class Suite:
    """A suite. `owner` is the statement that it belongs to."""

    def __init__(self, owner: ast.stmt, parent: Suite | None) -> None:
        self.owner, self.parent = owner, parent
        self.own: dict[str, Binding] = {}
        # Only the scopes that define something are searched, so a long `elif` chain costs nothing.
        outer = [each for each in parent.names.maps if each] if parent else []
        self.names: ChainMap[str, Binding] = ChainMap(self.own, *outer)


class Scopes:
    """The bindings of a file's TensorIR functions, and the values of their expressions."""

    def __init__(self, script: Script, generation: str) -> None:
        self.script, self.rules = script, GENERATIONS[generation].scoping
        self.bindings: list[Binding] = []
        self.binding_of: dict[ast.AST, Binding] = {}
        self.values: dict[ast.AST, Value] = defaultdict(lambda: UNKNOWN)
        self._outside: dict[ast.AST, dict[str, list[ast.AST]]] = {}
        for function in script.tir_functions:
            trampoline(self._define_function(function, None))

    def constant(self, node: ast.expr) -> ast.expr:
        """What a name from outside the script is assigned, if that happens once; otherwise `node`."""
        if isinstance(node, ast.Name) and node not in self.binding_of:
            for owner in self.script.ancestors(node):
                if isinstance(owner, ast.FunctionDef | ast.Module) and not self.script.decorator(owner):
                    match [self.script.parents[each] for each in self._definitions(owner)[node.id]]:
                        case [ast.Assign([ast.Name()], value)]:
                            return value
                        case [_, *_]:
                            break
        return node

    def rename(self, binding: Binding) -> None:
        """Give a binding a name of its own."""
        binding.name = self.script.fresh(binding.name)
        for node in (*binding.reads, *binding.stores):
            self.script.replace(node, binding.name)
        for each in (binding, *binding.twins):
            start = self.script.start(each.node)
            self.script.edit(start, start + len(each.written), binding.name)
            each.name = binding.name

    def is_static(self, test: ast.expr) -> bool:
        return self.values[test].kind in STATIC

    def names_outlive(self, statement: ast.If) -> bool:
        """Whether what a branch defines is still defined after the `if`."""
        if not self.rules.host_conditions:
            return self.script.callee(statement.test) == "T.constexpr"
        return self.rules.host_branches_keep_names and self.is_static(statement.test)

    def _definitions(self, owner: ast.AST) -> dict[str, list[ast.AST]]:
        if owner not in self._outside:
            self._outside[owner] = defaultdict(list)
            for name, node in assigned_in(owner):
                self._outside[owner][name].append(node)
        return self._outside[owner]

    def _define_function(self, function: ast.FunctionDef, outer: Suite | None) -> Steps[None]:
        scope = Suite(function, outer)
        for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs):
            if each.annotation:
                self._read(each.annotation, scope)
            self._define(each, annotated_value(self.script, each.annotation, self.values), scope)
        yield self._suite(function.body, scope)

    def _suite(self, body: list[ast.stmt], scope: Suite) -> Steps[None]:
        for statement in body:
            match statement:
                case ast.FunctionDef():
                    yield self._define_function(statement, scope)
                case ast.If():
                    yield self._branches(statement, scope)
                case ast.For() | ast.While() | ast.With():
                    yield self._suite(statement.body, self._header(statement, scope))
                case _:
                    self._simple(statement, scope)

    def _branches(self, statement: ast.If, scope: Suite) -> Steps[None]:
        self._read(statement.test, scope)
        first, second = Suite(statement, scope), Suite(statement, scope)
        yield self._suite(statement.body, first)
        yield self._suite(statement.orelse, second)
        if self.names_outlive(statement):
            for name in first.own.keys() & second.own.keys():  # Later code sees them as one.
                kept, other = second.own[name], first.own[name]
                kept.reads += other.reads
                kept.stores += other.stores
                family = list(dict.fromkeys([kept, other, *kept.twins, *other.twins]))
                for each in family:
                    each.reads, each.stores, each.twins = kept.reads, kept.stores, family
            scope.own.update(first.own | second.own)

    def _header(self, statement: ast.For | ast.While | ast.With, scope: Suite) -> Suite:
        inner = Suite(statement, scope)
        if isinstance(statement, ast.While):
            self._read(statement.test, scope)
        elif isinstance(statement, ast.For):
            self._read(statement.iter, scope)
            bounds = {self.values[each].dtype for each in getattr(statement.iter, "args", ())}
            dtype = bounds.pop() if len(bounds) == 1 and not getattr(statement.iter, "keywords", ()) else None
            for name in names_in(statement.target):
                self._define(name, Value(Kind.SCALAR, dtype), inner)
        else:
            for item in statement.items:
                self._read(item.context_expr, inner)
                is_buffer = self.values[item.context_expr].kind is Kind.BUFFER
                value = self.values[item.context_expr] if is_buffer else Value(Kind.SCALAR)
                for name in names_in(item.optional_vars or let_variable(self.script, item.context_expr)):
                    if earlier := self.binding_of.get(name):
                        earlier.reads.remove(name)
                    self._define(name, value, inner, item.context_expr)
        return inner

    def _simple(self, statement: ast.stmt, scope: Suite) -> None:
        for child in ast.iter_child_nodes(statement):
            if isinstance(child, ast.expr):
                self._read(child, scope)
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    for name, part in pair_names(target, value):
                        self._assign(name, self._part_value(part, value), scope, part)
            case ast.AugAssign(ast.Name() as name, _, _):
                self._assign(name, self._update_value(name, statement.value, scope), scope, None)
            case ast.AnnAssign(ast.Name() as name, annotation, value):
                held = annotated_value(self.script, annotation, self.values)
                if self.script.name(annotation) == "T.let" and value:
                    held = Value(Kind.SCALAR, self.values[value].dtype)
                binding = self._define(name, held, scope, value)
                binding.is_annotated = True
                binding.is_mutable = self.rules.mutable_annotations and bool(
                    dtype_named(self.script.name(annotation))
                )

    def _update_value(self, name: ast.Name, operand: ast.expr, scope: Suite) -> Value:
        earlier = scope.names.get(name.id)
        return combine(Value(Kind.SCALAR, earlier.value.dtype if earlier else None), self.values[operand])

    def _part_value(self, part: ast.expr | None, whole: ast.expr) -> Value:
        if part is not None:
            return self.values[part]
        if (
            isinstance(whole, ast.Attribute)
            and whole.attr == "shape"
            and self.values[whole.value].kind is Kind.BUFFER
        ):
            return Value(Kind.SCALAR)
        return self.values[whole] if self.values[whole].kind is Kind.DECLARED else UNKNOWN

    def _assign(self, name: ast.Name, value: Value, scope: Suite, assigned: ast.expr | None) -> None:
        earlier = scope.names.get(name.id)
        if earlier and earlier.is_mutable and value.kind not in (Kind.BUFFER, Kind.DECLARED, Kind.STRUCTURE):
            earlier.stores.append(name)
            self.binding_of[name], self.values[name] = earlier, Value(Kind.SCALAR, earlier.value.dtype)
            return
        binding = self._define(name, value, scope, assigned)
        declares_scalar = (self.script.callee(assigned) or "").endswith("_scalar")
        may_be_scalar = value.kind in (Kind.SCALAR, Kind.UNKNOWN, *STATIC)
        binding.is_mutable = declares_scalar or (self.rules.mutable_bindings and may_be_scalar)

    def _define(
        self, node: ast.Name | ast.arg, value: Value, scope: Suite, assigned: ast.expr | None = None
    ) -> Binding:
        binding = Binding(node, value, scope, assigned)
        scope.own[binding.name] = self.binding_of[node] = binding
        self.values[node] = value
        self.bindings.append(binding)
        return binding

    def _read(self, root: ast.expr, scope: Suite) -> None:
        found: list[tuple[ast.AST, frozenset[str]]] = [(root, frozenset())]
        for node, hidden in found:
            inner = hidden | _bound_within(node)
            found += [(child, inner) for child in ast.iter_child_nodes(node)]
        for node, hidden in reversed(found):
            if not isinstance(node, ast.Name):
                if isinstance(node, ast.expr):
                    self.values[node] = value_of(self.script, node, self.values)
            elif isinstance(node.ctx, ast.Load) and node.id not in hidden:
                self.values[node] = self._value_of_name(node, scope)

    def _value_of_name(self, node: ast.Name, scope: Suite) -> Value:
        binding = scope.names.get(node.id)
        if binding is None:
            return self._value_from_outside(node)
        binding.reads.append(node)
        self.binding_of[node] = binding
        match binding.assigned:
            case ast.Call(_, [named]) if self.script.callee(binding.assigned) in META_VARS:
                return self.values[named]
        if binding.value.kind in (Kind.DECLARED, Kind.NUMBER):
            return Value(Kind.SCALAR, binding.value.dtype)
        return UNKNOWN if binding.value.kind is Kind.PYTHON and binding.assigned else binding.value

    def _value_from_outside(self, node: ast.Name) -> Value:
        if self.script.name(node):
            return Value(Kind.PYTHON)
        value = self.constant(node)
        if (number := number_of(value)) is not None:
            return Value(Kind.NUMBER, value_of(self.script, ast.Constant(abs(number)), {}).dtype)
        if isinstance(value, ast.Call) and (self.script.path(value.func) or "").endswith(_SIZE_MAKERS):
            return Value(Kind.SCALAR)
        declared = (self.script.original[start + 1 : end - 1] for start, end in self.script.type_parameters)
        is_size = any(node.id in each.replace(",", " ").split() for each in declared)
        return Value(Kind.SCALAR if is_size else Kind.PYTHON)


def is_let(script: Script, annotation: ast.expr) -> bool:
    return script.name(annotation.value if isinstance(annotation, ast.Subscript) else annotation) == "T.let"


def let_variable(script: Script, node: ast.expr) -> ast.expr | None:
    """The variable, declared earlier, that `T.LetStmt(value, var=x)` or `T.let(x, value)` binds."""
    if isinstance(node, ast.Call):
        if script.callee(node) == "T.let" and node.args:
            return node.args[0]
        if script.callee(node) == "T.LetStmt" and (keyword := keyword_of(node, "var")):
            return keyword.value
    return None


def names_in(target: ast.expr | None) -> list[ast.Name]:
    """The names that an assignment to `target` binds."""
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            return [name for each in parts for name in names_in(each)]
        case ast.Starred(value):
            return names_in(value)
    return [target] if isinstance(target, ast.Name) else []


def pair_names(target: ast.expr, value: ast.expr) -> list[tuple[ast.Name, ast.expr | None]]:
    """Each name of `target` with its own part of `value`, where that is written out."""
    if isinstance(target, ast.Name):
        return [(target, value)]
    targets, values = items_of(target), items_of(value)
    if targets and values and len(targets) == len(values):
        return [pair for each, part in zip(targets, values, strict=True) for pair in pair_names(each, part)]
    return [(name, None) for name in names_in(target)]


def _bound_within(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Lambda):
        return {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    return {name.id for each in getattr(node, "generators", ()) for name in names_in(each.target)}
