"""Assignments: which are declarations, bindings and stores, and which of them a scope loses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.diagnostics import NOWHERE, Diagnostic, Note, Span
from tvmscript_tx.transpiler.expressions import SYMBOLS, Expressions
from tvmscript_tx.transpiler.host import is_dialect, is_opaque
from tvmscript_tx.transpiler.nodes import dotted_name, plain_items
from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.scopes import Binding, Kind, Unit, unused
from tvmscript_tx.transpiler.text import Place, normalize_name, quote
from tvmscript_tx.transpiler.writer import Line, join_items

_ARITHMETIC = (cst.Integer, cst.Float, cst.BinaryOperation, cst.UnaryOperation, cst.Subscript, cst.Comparison)


class Value(NamedTuple):
    """The right side of an assignment."""

    code: str
    node: cst.BaseExpression | None = None
    producer: object = None
    """The callable that makes it, where that is known."""

    callee: str | None = None
    """Otherwise the code for what was called, so that the builder can ask the registry."""

    size: registry.DeclarationArguments | None = None
    """If it declares a symbolic size."""


class Assignments(Expressions):
    """Writes the line for each kind of assignment."""

    def __init__(self, unit: Unit, place: Place) -> None:
        super().__init__(unit, place)
        self._afterwards: list[Line] = []
        """Lines to follow the assignment that is being read."""

    def value(self, node: cst.BaseExpression, callee_variable: str = "_callee") -> Value:
        producer = self.producer(node)
        if not isinstance(node, cst.Call):
            return Value(self.expression(node), node, producer)
        if not is_opaque(producer):
            return Value(self.call(node), node, producer, size=self.size_declaration(node))
        if isinstance(node.func, cst.Name):
            return Value(self.call(node), node, callee=self.expression(node.func))
        variable = unused(callee_variable, self.unit.words)
        return Value(self.call(node, variable), node, callee=variable)

    def size_declaration(self, node: cst.BaseExpression) -> registry.DeclarationArguments | None:
        """What `T.int32()` declares."""
        if not isinstance(node, cst.Call) or not all(argument.keyword for argument in node.args):
            return None
        size = registry.get_type_var_decl(self.known(node.func))
        given = [argument.keyword.value for argument in node.args if argument.keyword]
        return None if size is None or size.value_parameter in given else size

    def assign(self, node: cst.Assign) -> None:
        targets = [each.target for each in node.targets]
        names, values = plain_items(targets[0]), plain_items(node.value)
        if len(targets) > 1:
            value = self.value(node.value)
            steps: list[str] = []
            if value.size is None:
                value = self._hold(value, any(map(self._may_store, targets)), steps)
            steps += [step for target in targets for step in self._store(target, value)]
        elif names and values and len(names) == len(values):
            steps = self._assign_pairs(names, values)
        else:
            steps = self._store(targets[0], self.value(node.value))
        self._write_steps(steps)

    def _write_steps(self, steps: Sequence[str]) -> None:
        self.write("; ".join(steps))
        self._write_checks()

    def _write_checks(self) -> None:
        self.block.items += self._afterwards
        self._afterwards = []

    def _hold(self, value: Value, is_snapshot: bool, steps: list[str]) -> Value:
        """`value` in a new variable, which a statement that is added to `steps` assigns."""
        is_snapshot &= not self._is_declaration(value)
        variable = self.temporary()
        code = f"{self.X}.hold_({value.code})" if is_snapshot else value.code
        steps.append(f"{variable} = {code}")
        return value._replace(code=variable)

    def _may_store(self, target: cst.BaseExpression) -> bool:
        if isinstance(target, (cst.Tuple, cst.List)):
            return any(self._may_store(each.value) for each in target.elements)
        if not isinstance(target, cst.Name):
            return True
        binding = self.scope.lookup(normalize_name(target.value))
        return binding is not None and binding.kind in (Kind.MUTABLE, Kind.UNDECIDED)

    def _assign_pairs(self, targets: list[cst.BaseExpression], nodes: list[cst.BaseExpression]) -> list[str]:
        """`a, b = c, d`, where every value is read before any target is assigned."""
        values = [self.value(node, f"_callee_{index}") for index, node in enumerate(nodes)]
        pairs = list(zip(targets, values, strict=True))
        stores = any(self._may_store(target) and not self._is_declaration(value) for target, value in pairs)
        names = [normalize_name(target.value) for target in targets if isinstance(target, cst.Name)]
        if not stores and len(set(names)) == len(targets):
            variables, codes = zip(*map(self._bind, names, values), strict=True)
            return [f"{join_items(variables)} = {join_items(codes)}"]
        steps: list[str] = []
        held = [self._hold(value, stores, steps) for value in values]
        for target, value in zip(targets, held, strict=True):
            steps += self._store(target, value)
        return steps

    def _store(self, target: cst.BaseExpression, value: Value) -> list[str]:
        """The statements that assign `value` to any target."""
        if isinstance(target, cst.Name):
            variable, code = self._bind(normalize_name(target.value), value)
            return [f"{variable} = {code}" if variable else code]
        if isinstance(target, cst.Subscript):
            return [f"{self._element(target)} = {value.code}"]
        if isinstance(target, cst.Attribute):
            owner, name = self.expression(target.value), quote(normalize_name(target.attr.value))
            return [f"{self.X}.setattr_(value={value.code}, target={owner}, name={name})"]
        if isinstance(target, (cst.Tuple, cst.List)):
            return self._unpack(target, value)
        self.error("syntax-error", "this cannot be assigned to")
        return ["pass"]

    def _element(self, target: cst.Subscript) -> str:
        container = self.expression(target.value)
        binding = (
            self.scope.lookup(normalize_name(target.value.value))
            if isinstance(target.value, cst.Name)
            else None
        )
        is_safe = binding is not None and binding.is_own
        return (container if is_safe else f"{self.X}.target_({container})") + self.indices(target)

    def _unpack(self, target: cst.Tuple | cst.List, value: Value) -> list[str]:
        items = plain_items(target) or []
        names = [normalize_name(item.value) for item in items if isinstance(item, cst.Name)]
        hook, kind = self._declaring_hook(value.producer)
        stores = hook is None and self._may_store(target)
        if names and len(names) == len(items) and not stores and value.callee is None:
            bindings = [
                self._bind_as(name, kind if hook is not None else self._plain(name)) for name in names
            ]
            for binding in bindings:
                binding.is_runtime = hook == "scope_var_query_or_decl_"
            code = value.code
            if hook != "":
                code = f"{self.X}.each_({self.X}.{hook or 'bind_'}, {code}, {', '.join(map(quote, names))})"
            return [f"{join_items([binding.variable for binding in bindings])} = {code}"]
        stars = ["*" * isinstance(each, cst.StarredElement) for each in target.elements]
        variables = [self.temporary() for _ in stars]
        code = f"{self.X}.unpack_({value.code}, {stars.count('')}{', True' * ('*' in stars)})"
        if stars.count("*") > 1:
            self.error("syntax-error", "only one target can be starred")
        left = join_items([star + variable for star, variable in zip(stars, variables, strict=True)])
        steps = [f"{left or '()'} = {f'map({self.X}.hold_, {code})' if stores else code}"]
        if stores:
            self.read_host("map")
        for element, variable in zip(target.elements, variables, strict=True):
            steps += self._store(element.value, Value(variable, None, value.producer, value.callee))
        return steps

    def _bind(self, name: str, value: Value) -> tuple[str, str]:
        """Assign a name. Returns the variable that the result goes to, empty for a store, and the code."""
        if value.size is not None:
            if isinstance(value.node, cst.Call) and value.node.args:
                self.write(value.code)  # Only the constructor can tell whether its options are right.
            return self._declare_size(name, value.size)
        hook, kind = self._declaring_hook(value.producer)
        previous = self.scope.lookup(name)
        options = f"name={quote(name)}"
        if hook is None:
            state = previous.kind if previous else None
            if previous is not None and state is Kind.MUTABLE and value.callee is None:
                return "", f"{self.X}.set_mutable_var_({previous.need()}, {value.code})"
            hook = "bind_"
            if previous is not None and state in (Kind.MUTABLE, Kind.UNDECIDED):
                hook, options = "assign_", f"{options}, previous={previous.need()}"
            if value.callee is not None:
                is_bare = isinstance(value.node, cst.Call) and not value.node.args
                hook, options = "assign_", f"{options}, callee={value.callee}{', bare=True' * is_bare}"
            kind = self._plain(name, may_declare=value.callee is not None)
            kind = Kind.UNDECIDED if hook == "assign_" else kind
        elif not hook:
            self._watch_for_loss(name, may_store=False)
        known = self.symbolic(value.node) if value.node is not None and dotted_name(value.node) else UNKNOWN
        is_runtime = isinstance(value.node, _ARITHMETIC) and self.is_runtime(value.node)
        binding = self._bind_as(name, kind)
        self._describe(binding, value.producer)
        binding.known = UNKNOWN if isinstance(known, property) else known
        binding.is_runtime |= is_runtime or hook == "scope_var_query_or_decl_"
        binding.is_scalar = _is_number(value.node, is_runtime) or bool(
            registry.get_type_var_decl(value.producer)
        )
        if hook == "assign_" and previous is not None:
            binding.is_scalar |= previous.is_scalar
        return binding.variable, f"{self.X}.{hook}({value.code}, {options})" if hook else value.code

    def _declaring_hook(self, producer: object) -> tuple[str | None, Kind]:
        """The hook for a call that takes precedence over a store, empty if it needs none; otherwise None."""
        if registry.is_direct_call(producer):
            return "", Kind.CONSTANT
        if registry.is_scope_var_query_or_decl(producer):
            return "scope_var_query_or_decl_", Kind.CONSTANT
        if self.function.declares_mutable(producer, "call"):
            return "decl_mutable_var_", Kind.MUTABLE
        return "bind_" if registry.is_binding_decl(producer) else None, Kind.CONSTANT

    def _is_declaration(self, value: Value) -> bool:
        return value.size is not None or self._declaring_hook(value.producer)[0] is not None

    def _bind_as(self, name: str, kind: Kind) -> Binding:
        binding = self.bind(name, kind)
        binding.is_runtime = kind is Kind.MUTABLE
        return binding

    def _describe(self, binding: Binding, producer: object) -> None:
        """Note what the registry says of the results of `producer`."""
        binding.members = registry.get_result_members(producer)
        binding.is_own = registry.is_binding_decl(producer) or self.function.declares_mutable(
            producer, "call"
        )
        binding.is_runtime |= binding.is_own

    def _declare_size(self, name: str, size: registry.DeclarationArguments) -> tuple[str, str]:
        previous = self.scope.lookup(name)
        state = previous.kind if previous else None
        is_fresh = self.function.scoping.fresh_symbols and state is not Kind.SIZE
        if is_fresh and state is None and self.scope is self.function.scope and self.function.kind != "macro":
            is_fresh = False  # Strings elsewhere in the function mean this one.
        binding = self.bind(name, Kind.DECLARED_SIZE)
        binding.is_runtime = True
        return binding.variable, self.resolution(
            name, size.dtype, "type_var_" if is_fresh else "resolve_type_var_"
        )

    def _plain(self, name: str, may_declare: bool = False) -> Kind:
        """Check a plain assignment against the name's earlier binding; returns the kind of the new one."""
        previous = self.scope.lookup(name)
        if previous is not None and not may_declare:
            self._check_rebinding(previous)
        self._watch_for_loss(name)
        return Kind.UNDECIDED if self.function.scoping.mutable_bindings else Kind.PLAIN

    def _check_rebinding(self, previous: Binding) -> None:
        name, first = previous.name, Note("bound here", previous.span)
        is_constant = previous.kind is Kind.PLAIN or (previous.kind is Kind.CONSTANT and previous.is_runtime)
        if previous.kind is Kind.DECLARED_SIZE and previous.scope.function is self.function:
            message = f"`{name}` is a symbolic size, which cannot be assigned"
            self.error("cannot-assign", message, "use another name", name, first)
        elif is_constant and previous.scope is self.scope and not self.function.scoping.rebinding:
            message = f"`{name}` is a constant, which this generation does not let its scope bind again"
            self.error("cannot-assign", message, self._assignment_help(previous), name, first)

    def _assignment_help(self, previous: Binding) -> str:
        """What to do about an assignment that cannot change `previous`."""
        name = previous.name
        if previous.members is not None and previous.is_own and previous.kind is Kind.CONSTANT:
            return f"to change an element, write `{name}[i] = ...`; otherwise use another name"
        if previous.is_target and previous.scope.is_loop:
            return "a loop sets its own variable: use another name, a step in `range`, or `while`"
        return self.function.scoping.lost_assignment_help.format(name=name)

    def _watch_for_loss(self, name: str, *, may_store: bool = True) -> None:
        """Refuse this assignment if it makes a new `name`, and Python would let a read of the old see it."""
        function = self.function
        outer = self.scope.lookup(name) or self.host_binding(name)
        if outer is None:
            return
        is_scalar = outer.kind is Kind.UNDECIDED and outer.is_scalar and function.scoping.mutable_bindings
        if may_store and (outer.kind is Kind.MUTABLE or is_scalar):
            return
        crossed = list(takewhile(lambda it: it not in (outer.scope, function.scope), self.scope.outward()))
        # The names of a branch that Python may choose outlive it; `after_if_` knows whether they did.
        ending = next((scope for scope in crossed if scope.shared is None), None)
        is_foreign = outer.scope.function is not function or outer is function.host_bindings.get(name)
        if is_foreign and name in function.nonlocals:
            self._loss_report(outer, may_store)()
            return
        losing = [ending] if ending else []
        if function.kind == "macro" and outer in function.outer_reads:  # As in `x = x + 1`.
            losing.append(function.scope)
        if losing:
            report = self._loss_report(outer, may_store)
            for scope in losing:
                scope.lost.append((outer, report))
        is_straight = all(scope.is_loop or scope.exports is not None for scope in crossed)
        if function.scoping.loops_end_names and is_straight and any(each.is_loop for each in crossed):
            loop = next(scope for scope in crossed if scope.is_loop)
            loop.after.append((outer, partial(self._refuse_after_loop, outer, self.span)))

    def _loss_report(self, outer: Binding, may_store: bool) -> Callable[[], None]:
        """What reports that the current assignment does not change `outer`."""
        name, place = outer.name, self.place
        help = self._assignment_help(outer)
        may_store &= outer.kind is Kind.UNDECIDED
        is_certain = not may_store and not self.uncertainty
        check = Line(self.depth, None, self.span)
        self._afterwards.append(check)

        def report() -> None:
            if not is_certain:  # Only the builder knows the old value, and whether this line is read.
                previous = outer.need() if may_store else None
                check.text = f"{self.X}.expect_store_({previous}, name={quote(name)})"
                return
            text = self.unit.syntax.text
            message = f"this makes a new `{name}` that ends with its block; the outer one keeps its value"
            notes = () if outer.span == NOWHERE else (Note("the outer one is bound here", outer.span),)
            span = text.span(text.find(place, name))
            self.unit.diagnostics[Diagnostic("lost-assignment", message, span, help, notes)] = None

        return report

    def _refuse_after_loop(self, outer: Binding, assignment: Span) -> None:
        if outer.kind is not Kind.UNDECIDED and not self.uncertainty:
            message = f"`{outer.name}` is used after a loop that binds it anew"
            help = self.function.scoping.lost_assignment_help.format(name=outer.name)
            self.error("out-of-scope", message, help, outer.name, Note("bound anew here", assignment))

    def annotated_assignment(self, node: cst.AnnAssign) -> None:
        if not isinstance(node.target, cst.Name):
            if node.value is None:
                self.error("unsupported-syntax", "only a name can be declared")
            self._write_steps(self._store(node.target, self.value(node.value or cst.Name("None"))))
            return
        name = normalize_name(node.target.value)
        annotation = self.unquote(node.annotation.annotation)
        constructor = self.annotation_constructor(annotation)
        value = self.value(node.value) if node.value else None
        if value is not None and (value.size or registry.is_scope_var_query_or_decl(value.producer)):
            self._write_steps(self._store(node.target, value))
            return
        if self.function.scoping.mutable_annotations and is_opaque(constructor):
            hook, kind = "declare_", Kind.UNDECIDED
        elif self.function.scoping.mutable_annotations and self.function.declares_mutable(
            constructor, "annotation"
        ):
            hook, kind = "decl_mutable_var_", Kind.MUTABLE
        else:
            hook, kind = "bind_", Kind.CONSTANT
        arguments = [
            *([value.code] if value else []),
            f"name={quote(name)}",
            f"ty={self.expression(annotation)}",
        ]
        previous = self.scope.lookup(name)
        if kind is Kind.CONSTANT and previous is not None and previous.kind is not Kind.DECLARED_SIZE:
            self._check_rebinding(previous)
        if value is not None:
            self._watch_for_loss(name, may_store=False)
        binding = self.bind(name, kind)
        binding.is_runtime = kind is not Kind.UNDECIDED
        binding.members = registry.get_result_members(constructor)
        binding.is_own = kind is Kind.MUTABLE
        self._write_steps([f"{binding.variable} = {self.X}.{hook}({', '.join(arguments)})"])

    def annotation_constructor(self, annotation: cst.BaseExpression) -> object:
        """`T.Buffer` of `T.Buffer(...)`, `T.Buffer[...]` and `T.Buffer`."""
        if isinstance(annotation, cst.Call):
            return self.known(annotation.func)
        return self.known(annotation.value if isinstance(annotation, cst.Subscript) else annotation)

    def augmented_assignment(self, node: cst.AugAssign) -> None:
        operator = getattr(cst, type(node.operator).__name__.removesuffix("Assign"))()
        if isinstance(node.target, cst.Subscript):
            self.write(
                f"{self._element(node.target)} {SYMBOLS[type(operator)]}= {self.expression(node.value)}"
            )
            return
        if isinstance(node.target, cst.Name) and self.function.kind == "macro":
            self.function.nonlocals.add(normalize_name(node.target.value))  # It can mean nothing else.
        left, right = self.expression(node.target), self.expression(node.value)
        is_atom = isinstance(node.value, (cst.Name, cst.BaseNumber, cst.Call, cst.Subscript, cst.Attribute))
        code = f"{left} {SYMBOLS[type(operator)]} {right if is_atom or node.value.lpar else f'({right})'}"
        whole = cst.BinaryOperation(node.target, operator, node.value)
        self._write_steps(self._store(node.target, Value(code, whole)))

    def evaluate(self, node: cst.BaseExpression) -> None:
        """An expression as a statement."""
        value = self.value(node)
        if isinstance(node, cst.Call) and (registry.is_export(value.producer) or self._is_misspelt(node)):
            self._export(node)
        if registry.is_direct_call(value.producer):
            self.write(value.code)
        elif value.callee is not None:
            self.write(f"{self.X}.emit_call_({value.code}, {value.callee})")
        else:
            self.write(f"{self.X}.emit_({value.code})")

    def _is_misspelt(self, call: cst.Call) -> bool:
        """Whether it has been reported. If `R.output` was meant, its names must cause no further errors."""
        parts = dotted_name(call.func) if self.unit.diagnostics and not self.uncertainty else None
        is_dialects = parts is not None and is_dialect(self.host_value(parts[0]), self.unit.resolve)
        return is_dialects and self.known(call.func) is UNKNOWN

    def _export(self, call: cst.Call) -> None:
        exports = next((scope.exports for scope in self.scope.outward() if scope.exports is not None), [])
        for argument in call.args:
            items = plain_items(argument.value) or [argument.value]
            exports += [normalize_name(item.value) for item in items if isinstance(item, cst.Name)]


def _is_number(node: cst.BaseExpression | None, is_runtime: bool) -> bool:
    """Whether an expression is sure to give a scalar, and no list, string or region."""
    if isinstance(node, cst.Subscript):
        return is_runtime and not any(isinstance(each.slice, cst.Slice) for each in node.slice)
    operand = node.expression if isinstance(node, cst.UnaryOperation) else node
    return is_runtime or isinstance(operand, (cst.Integer, cst.Float))
