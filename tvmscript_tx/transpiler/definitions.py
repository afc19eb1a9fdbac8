"""Script definitions: functions, templates, macros and modules."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.transpiler.host import PLAIN, UNBOUND, CallerScoped
from tvmscript_tx.transpiler.nodes import dotted_name, parameters_of, plain_items, string_value
from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.prescan import intended_decorator, is_hygienic, kind_of
from tvmscript_tx.transpiler.scopes import Function, Kind, Unit
from tvmscript_tx.transpiler.statements import Statements
from tvmscript_tx.transpiler.syntax import body_of, statements_of
from tvmscript_tx.transpiler.text import Place, normalize_name, quote
from tvmscript_tx.transpiler.writer import Block, Line


class Decoration(NamedTuple):
    """How a definition is decorated."""

    value: object
    """The decorator itself."""

    node: cst.Decorator | None = None
    code: str = ""
    """Where there is no node: the code that stands for the decorator."""

    is_hygienic: bool = True


def translate_definition(unit: Unit, node: cst.FunctionDef | cst.ClassDef, decoration: Decoration) -> Block:
    """The generated code for an outermost definition. Its findings go to `unit.diagnostics`."""
    while True:
        unit.diagnostics.clear()
        unit.is_stale = False
        translator = _Definitions(unit, unit.syntax.place(node))
        try:
            translator.outermost(node, decoration)
        except RecursionError:
            translator.error(
                "limit-exceeded", "this is nested too deeply", "split it into several statements"
            )
            return translator.block
        if not unit.is_stale:
            return next(
                (item for item in translator.block.items if isinstance(item, Block)), translator.block
            )


class _Definitions(Statements):
    def outermost(self, node: cst.FunctionDef | cst.ClassDef, decoration: Decoration) -> None:
        kind, name = kind_of(decoration.value), normalize_name(node.name.value)
        if decoration.node is not None:
            self._refuse_decorators(node, decoration.node, is_outermost=True)
        if (kind == "module") != isinstance(node, cst.ClassDef):
            right = "a class" if kind == "module" else "a function"
            self.error("misplaced", f"this decorator belongs on {right}", at=name)
            self.write(f"{name} = {self.I}.require_defined({self.I}.MISSING, {quote(name)})")
        elif isinstance(node, cst.ClassDef):
            self._module(node, decoration)
        elif kind == "macro":
            self._macro(node, decoration, name)
        else:
            self._function(node, decoration, "template_" if kind == "template" else "function_", name)

    def inner_definition(self, node: cst.FunctionDef) -> None:
        """A `def` inside a function or a module."""
        name, in_module = normalize_name(node.name.value), self.function.kind == "module"
        found = [(each, self._intended_value(node, each)) for each in reversed(node.decorators)]
        decorator, value = next((each for each in found if kind_of(each[1])), (None, None))
        kind = kind_of(value)
        if not node.decorators and self.function.scoping.python_functions:
            self._helper(node, name)
            return
        if decorator is None or kind not in ("function", "macro", "python" if in_module else "macro"):
            what = "an undecorated function" if not node.decorators else "a function with this decorator"
            help = "decorate it, as with `@T.prim_func` or `@T.inline`, or move it out of the script"
            self.error("unsupported-syntax", f"{what} cannot be defined here", help, name)
            self.bind_refused(name)
            return
        decoration = Decoration(value, decorator, is_hygienic=is_hygienic(decorator))
        self._refuse_decorators(node, decorator, is_outermost=False)
        if kind == "macro":
            binding = self.bind(name, Kind.CONSTANT)
            binding.known = PLAIN if decoration.is_hygienic else CallerScoped(frozenset(self._words(node)))
            macro = self._macro(node, decoration, binding.variable)
            binding.captures = list(macro.outer_reads)
            for outer, report in macro.scope.lost:
                outer.on_read.append(report)
        elif not in_module:
            variable = self.function.fresh(name) if self.scope.lookup(name) else None
            binding = self.scope.bind(name, Kind.CONSTANT, self.span, variable)
            binding.known = PLAIN
            self._function(node, decoration, "local_function_", binding.variable)
        else:
            is_taken = self.function.avoids(name) or self.scope.lookup(name) is not None
            variable = self.function.fresh(name) if is_taken else name
            self.function.variables.add(variable)
            if kind == "python":
                self._python_function(node, variable)
            else:
                self._function(node, decoration, "member_", variable)

    def _intended_value(self, node: cst.FunctionDef, decorator: cst.Decorator) -> object:
        if (value := self._decorator_value(decorator)) is not UNKNOWN:
            return value
        return intended_decorator(node, decorator, self.host_value, self.unit.resolve)

    def _decorator_value(self, decorator: cst.Decorator) -> object:
        node = decorator.decorator
        return self.known(node.func if isinstance(node, cst.Call) else node)

    def _refuse_decorators(
        self, node: cst.FunctionDef | cst.ClassDef, own: cst.Decorator, is_outermost: bool
    ) -> None:
        """Only a Python decorator above an outermost definition's own is given a finished function."""
        header, is_above = self.place, True
        for other in node.decorators:
            is_above &= other is not own
            if other is own or dotted_name(other.decorator) == ["staticmethod"]:
                continue
            self.move_to(self.unit.syntax.place(other))
            if kind_of(self._decorator_value(other)) not in (None, "python"):
                self.error("misplaced", "this definition has a script decorator already", "keep only one")
            elif not (is_above and is_outermost):
                self.refuse("this decorator", "apply it to the finished function or module")
        self.move_to(header)

    def _words(self, node: cst.FunctionDef) -> set[str]:
        syntax = self.unit.syntax
        return syntax.text.identifiers(Place(syntax.place(node).start, syntax.end(node)))

    @contextmanager
    def _definition(
        self, node: cst.FunctionDef | cst.ClassDef, decoration: Decoration, hook: str, header: str
    ) -> Iterator[Function]:
        """Write a generated decorator and `def`; what is written inside goes to its body."""
        outer = (self.function, self.scope, self.block, self.frames)
        place = self.unit.syntax.place(node)
        self.move_to(place)
        self.block = Block(self.depth, self.span)
        outer[2].items.append(self.block)
        self._decorator(node, decoration, hook, header.partition("(")[0])
        # Python 3.10 applies a decorator at the `def` line and later versions at its own, so both lines have
        # the decorator's position. Defaults are evaluated at the `def` line too, so it then extends to them.
        if "=" in header:
            self.move_to(Place(self.place.start, place.end))
        self.write(f"def {header}:")
        self.move_to(place)
        if isinstance(node, cst.FunctionDef) and node.asynchronous:
            self.refuse("`async`")
        info = registry.macro_info(decoration.value) or registry.function_info(decoration.value)
        builder = info and info.builder
        scoping = registry.scoping_of(builder)
        function = Function(self.unit, str(kind_of(decoration.value)), scoping, self.scope, id(node))
        function.builder = builder
        function.depth = self.depth + 1
        function.has_mutable_variables = registry.supports_mutable_declarations(builder)
        if node.type_parameters is not None:
            function.type_parameters = {
                normalize_name(p.param.name.value) for p in node.type_parameters.params
            }
        self.block.items.append(function.prologue)
        self.function, self.scope, self.frames = function, function.scope, 0
        with self.indent():
            yield function
        function.finish()
        self.function, self.scope, self.block, self.frames = outer

    def _decorator(
        self, node: cst.FunctionDef | cst.ClassDef, decoration: Decoration, hook: str, variable: str
    ) -> None:
        name = normalize_name(node.name.value)
        arguments = [decoration.code]
        options: list[str] = []
        if decoration.node is not None:
            self.move_to(self.unit.syntax.place(decoration.node))
            call = decoration.node.decorator
            arguments = [self.python(call.func if isinstance(call, cst.Call) else call)]
            for argument in call.args if isinstance(call, cst.Call) else ():
                if argument.keyword is None and argument.star != "**":
                    self.error("wrong-arguments", "a script's decorator takes only keyword arguments")
                key = f"{argument.keyword.value}=" if argument.keyword else "**"
                options.append(key + self.python(argument.value))
        arguments += [quote(name)] * (variable != name)
        self.write(f"@{self.I}.{hook}({', '.join([*arguments, *options])})")

    # Functions

    def _function(self, node: cst.FunctionDef, decoration: Decoration, hook: str, variable: str) -> None:
        parameters = [parameter for _, parameter in parameters_of(node.params)]
        constants = [each for each in parameters if hook == "template_" and self._is_constexpr(each)]
        signature = self.signature(cst.Parameters(kwonly_params=constants)) if constants else ""
        carried = self._class_variables(node)
        defaults = [f"{parameter}={name}" for name, parameter in carried.items()]
        header = f"{variable}({', '.join(filter(None, [self.X, *defaults, signature]))})"
        with self._definition(node, decoration, hook, header) as function:
            function.class_variables = carried
            for parameter in constants:
                name = normalize_name(parameter.name.value)
                self.scope.bind(name, Kind.CONSTANT, self.span, name)
            self._find_size_dtypes(node)
            function.in_signature = True
            self._parameters(node, constants)
            function.in_signature = False
            if hook == "template_":
                names = [normalize_name(each.name.value) for each in parameters if each not in constants]
                self.write(f"yield [{', '.join(map(quote, names))}]")
            else:
                self.write(f"{variable} = yield" if hook == "local_function_" else "yield")
            self.body(body_of(node))

    def _class_variables(self, node: cst.FunctionDef) -> dict[str, str]:
        """Python evaluates annotations in the class around a function, and generated code in the function."""
        host, syntax = self.unit.host, self.unit.syntax
        if self.function.kind != "host" or not host.is_class:
            return {}
        header = normalize_name(" ".join(syntax.text.tokens(syntax.place(node)))).partition("(")[2]
        words = set(re.findall(r"\w+", re.sub(r"\.\s*\w+|\w+\s*[:=](?!=)", " ", header)))
        found = [word for word in sorted(words) if host.has(word, self.unit.offset)]
        return {name: self.function.fresh(name) for name in found}

    def _is_constexpr(self, parameter: cst.Param) -> bool:
        annotation = self.unquote(parameter.annotation.annotation) if parameter.annotation else None
        return annotation is not None and self.known(annotation) is registry.constexpr

    def _find_size_dtypes(self, node: cst.FunctionDef) -> None:
        dtypes = self.function.size_dtypes
        for statement in statements_of(body_of(node)):
            if isinstance(statement, cst.Assign):
                target, value = statement.targets[0].target, statement.value
                for name, call in zip(
                    plain_items(target) or [target], plain_items(value) or [value], strict=False
                ):
                    if isinstance(name, cst.Name) and (size := self.size_declaration(call)) is not None:
                        dtypes.setdefault(normalize_name(name.value), size.dtype)
        for _, parameter in parameters_of(node.params):
            annotation = parameter.annotation and self.known(parameter.annotation.annotation)
            size = registry.get_type_var_decl(annotation)
            dtypes[normalize_name(parameter.name.value)] = size and size.dtype

    def _parameters(self, node: cst.FunctionDef, constants: list[cst.Param]) -> None:
        header, text = self.place, self.unit.syntax.text
        places = self._parameter_places(node)
        seen: set[str] = set()
        for index, (star, parameter) in enumerate(parameters_of(node.params)):
            self.move_to(places[index] if index < len(places) else header)
            name = normalize_name(parameter.name.value)
            if name in seen:
                self.error("duplicate", f"there are two parameters `{name}`", "rename one of them", name)
            seen.add(name)
            if not any(parameter is each for each in constants):
                self._parameter(name, star, parameter)
        if node.returns is not None:
            arrow = text.content.rfind("->", places[-1].end if places else header.start, header.end)
            self.move_to(text.trim(arrow + 2, header.end) if arrow >= 0 else header)
            self.write(f"{self.X}.func_ret_type_({self._annotation('return', node.returns.annotation)})")
        self.move_to(header)

    def _parameter_places(self, node: cst.FunctionDef) -> list[Place]:
        text, header = self.unit.syntax.text, self.place
        start = header.start
        if node.type_parameters is not None:
            start = text.split(Place(text.content.index("[", start) + 1, header.end), ",")[-1].end
        pieces = text.split(Place(text.content.index("(", start) + 1, header.end), ",")
        return [piece for piece in pieces if text[piece] not in ("", "*", "/")]

    def _parameter(self, name: str, star: str, parameter: cst.Param) -> None:
        if star:
            self.refuse("a starred parameter", "list each parameter")
        elif parameter.annotation is None:
            message = f"the parameter `{name}` has no annotation"
            help = "give its type after a colon"
            if name in ("self", "cls"):
                help = f"a script function is no method: remove `{name}`"
            self.error("bad-annotation", message, help, name)
        elif self._is_constexpr(parameter):
            message = "only a function that is specialised can have a `constexpr` parameter"
            self.error(
                "bad-annotation", message, "make the function in a Python function that takes the value"
            )
        elif parameter.default is not None and self.function.kind != "template":
            self.refuse("a parameter's default value", "pass the value in every call")
        annotation = parameter.annotation.annotation if parameter.annotation else cst.Name("None")
        code = self._annotation(name, annotation)
        constructor = self.annotation_constructor(self.unquote(annotation))
        is_mutable = self.function.declares_mutable(constructor, "parameter")
        binding = self.bind(name, Kind.MUTABLE if is_mutable else Kind.CONSTANT)
        binding.members = registry.get_result_members(constructor)
        binding.is_own = True
        binding.is_runtime = self.function.kind != "template"
        self.write(f"{binding.variable} = {self.X}.arg_({quote(name)}, {code})")

    def _annotation(self, name: str, node: cst.BaseExpression) -> str:
        node = self.unquote(node)
        code = self.expression(node)
        is_captured = isinstance(node, cst.Name) and node.value != "None"
        return f"{self.I}.annotation_value_({quote(name)}, {code})" if is_captured else code

    def _macro(self, node: cst.FunctionDef, decoration: Decoration, variable: str) -> Function:
        header = f"{variable}({self.signature(node.params, self.X)})"
        hook = "macro_" if self.function.kind in ("host", "module") else "local_macro_"
        with self._definition(node, decoration, hook, header) as function:
            info = registry.macro_info(decoration.value)
            function.returns_value = info is not None and info.returns_value
            function.is_hygienic = decoration.is_hygienic
            kind = Kind.UNDECIDED if function.scoping.mutable_macro_parameters else Kind.CONSTANT
            for _, parameter in parameters_of(node.params):
                name = normalize_name(parameter.name.value)
                if name in self.scope.bindings:
                    self.error("duplicate", f"there are two parameters `{name}`", "rename one of them")
                self.scope.bind(name, kind, self.span, name)
            self.body(body_of(node))
        return function

    # Modules

    def _module(self, node: cst.ClassDef, decoration: Decoration) -> None:
        name = normalize_name(node.name.value)
        with self._definition(node, decoration, "module_", f"{name}({name})"):
            self.scope.bind(name, Kind.CONSTANT, self.span, name).known = PLAIN
            functions = (each for each in body_of(node) if isinstance(each, cst.FunctionDef))
            self.module = name, {normalize_name(each.name.value) for each in functions}
            for index, line in enumerate(body_of(node)):
                self.comments(line, keep_blanks=index > 0)
                for statement in statements_of([line]):
                    self.move_to(self.unit.syntax.place(statement))
                    self._member(statement)

    def _member(self, node: cst.CSTNode) -> None:
        match node:
            case cst.FunctionDef():
                self.inner_definition(node)
            case cst.Expr():
                is_text = string_value(node.value) is not None
                self.write(self.expression(node.value) if is_text else self.python(node.value))
            case cst.Pass():
                self.write("pass")
            case (
                cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as target)], value=value)
                | cst.AnnAssign(target=cst.Name() as target, value=cst.BaseExpression() as value)
            ):
                name = normalize_name(target.value)
                code = f"{self.I}.module_member_({quote(name)}, {self.python(value)})"
                self.write(f"{self.bind(name, Kind.CONSTANT).variable} = {code}")
            case _:
                message = "a module holds only functions, calls and assignments to a name"
                self.error("unsupported-syntax", message, "move this out to the Python around the module")

    def _helper(self, node: cst.FunctionDef, name: str) -> None:
        """A function that stays Python, inside a script whose names it may read."""
        binding = self.bind(name, Kind.CONSTANT)
        variable, aliases = binding.variable, []
        for word in sorted(self._words(node) - {each.name.value for _, each in parameters_of(node.params)}):
            if (outer := self.scope.lookup(word)) is not None:
                binding.captures.append(outer)
            if word in (self.X, self.I):
                self.unit.fix(word)
            if outer is None:
                if self.host_value(word) is not UNBOUND:
                    self.read_host(word)
            elif word != name and self.variable_of(word) != word:
                aliases.append(f"{word} = {self.variable_of(word)}")
        if variable == name and not aliases:
            self._copy(node, name)
            return
        # Its text stays as it is, so each call first gives the script's variables their own names again.
        arguments, keywords = self.function.fresh("_args"), self.function.fresh("_keywords")
        self.write(f"def {variable}(*{arguments}, **{keywords}):")
        with self.indent():
            self.write("; ".join(aliases) or None)
            self._copy(node, name)
            self.write(f"return {name}(*{arguments}, **{keywords})")

    def _python_function(self, node: cst.FunctionDef, variable: str) -> None:
        """A function of a module that stays Python."""
        for name in sorted(self._words(node) - {normalize_name(node.name.value)}):
            self.read_host(name)
        self.write(f"@{self.I}.python_member_({quote(normalize_name(node.name.value))})")
        self._copy(node, variable)

    def _copy(self, node: cst.FunctionDef, variable: str) -> None:
        """Write a function as it stands, but named `variable` and at the generated indentation."""
        syntax, text = self.unit.syntax, self.unit.syntax.text
        header = syntax.place(node)
        margin = len(text.indent_at(header.start).expandtabs())
        first = bisect_left(syntax.lines, (header.start,))
        for line in syntax.lines[first : bisect_left(syntax.lines, (syntax.end(node),))]:
            code = text.indent_at(line.start).expandtabs()[margin:] + text[line]
            if line.start == header.start:
                code = f"{'async ' * bool(node.asynchronous)}def {variable}{code[code.index('(') :]}"
            self.block.items.append(Line(self.depth, code, text.span(line)))
