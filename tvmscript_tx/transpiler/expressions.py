"""Expressions. They stay as written, but for what Python cannot overload and for argument policies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import libcst as cst

from tvmscript_tx import registry
from tvmscript_tx.registry import COMPARISON_HOOKS
from tvmscript_tx.transpiler.format import CHANGING_METHODS, SEARCHING_METHODS
from tvmscript_tx.transpiler.host import CallerScoped, Policed, is_opaque, policy_of
from tvmscript_tx.transpiler.names import Names
from tvmscript_tx.transpiler.nodes import (
    CONSTANTS,
    code_of,
    dotted_name,
    literal,
    parameters_of,
    string_value,
    target_names,
)
from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.scopes import Function, Kind, Unit
from tvmscript_tx.transpiler.syntax import MAX_BRANCHES
from tvmscript_tx.transpiler.text import MAX_BRACKETS, Place, normalize_name, quote
from tvmscript_tx.transpiler.writer import join_items

SYMBOLS: dict[type, str] = {
    cst.Add: "+",
    cst.Subtract: "-",
    cst.Multiply: "*",
    cst.Divide: "/",
    cst.FloorDivide: "//",
    cst.Modulo: "%",
    cst.Power: "**",
    cst.LeftShift: "<<",
    cst.RightShift: ">>",
    cst.MatrixMultiply: "@",
    cst.BitOr: "|",
    cst.BitAnd: "&",
    cst.BitXor: "^",
    cst.Plus: "+",
    cst.Minus: "-",
    cst.BitInvert: "~",
    cst.LessThan: "<",
    cst.LessThanEqual: "<=",
    cst.GreaterThan: ">",
    cst.GreaterThanEqual: ">=",
    cst.Equal: "==",
    cst.NotEqual: "!=",
    cst.Is: "is",
    cst.IsNot: "is not",
    cst.In: "in",
    cst.NotIn: "not in",
    cst.And: "and",
    cst.Or: "or",
}
_LONGEST_SIZE = 1000
"""In characters, of a number or of a string that holds an expression."""
_Key = tuple[Function, str, str]


class Expressions(Names):
    """Gives the generated code for an expression, on one line."""

    def __init__(self, unit: Unit, place: Place) -> None:
        super().__init__(unit, place)
        self._is_python = False
        """Inside `constexpr`, where `and`, `or`, `not` and `if` are Python's."""
        self._size_dtype: list[object] = []
        """Not empty inside an expression string."""
        self.python_calls = 0
        """How many calls have been read of what may be Python code with a state."""
        self._terms = 0
        """How many operators are open around this point, which is how deep Python's compiler goes."""
        self._callees: dict[_Key | None, tuple[str, Policed | None]] = {}
        """The code and the policy of each callee that has been resolved; see `_host_attribute`."""

    def expression(self, node: cst.BaseExpression) -> str:
        handler = self._HANDLERS.get(type(node))
        if handler is None:
            word = "`:=`" if isinstance(node, cst.NamedExpr) else f"`{type(node).__name__.lower()}`"
            self.error("unsupported-syntax", f"{word} has no meaning in a script")
            return "None"
        return handler(self, node)

    def python(self, node: cst.BaseExpression) -> str:
        """The code for an expression that Python evaluates by itself."""
        before, self._is_python = self._is_python, True
        try:
            return self.expression(node)
        finally:
            self._is_python = before

    def constant_condition(self, node: cst.BaseExpression) -> str | None:
        """The code for `c` in `constexpr(c)`; None for any other expression."""
        if not isinstance(node, cst.Call) or self.known(node.func) is not registry.constexpr:
            return None
        if len(node.args) != 1 or node.args[0].star or node.args[0].keyword:
            self.error("wrong-arguments", "`constexpr` takes one value")
            return "None"
        return self.python(node.args[0].value)

    # Atoms

    def _name(self, node: cst.Name) -> str:
        name = normalize_name(node.value)
        if not self._size_dtype or name in CONSTANTS:
            return self.read(name)
        binding = self.scope.lookup(name)
        if binding is None:
            symbol = self.type_variable(name)
            return self.size(name, symbol or name, "int64" if symbol else self._size_dtype[-1])
        if binding.kind in (Kind.PLAIN, Kind.UNDECIDED):
            return self.resolution(name, self._size_dtype[-1])
        return self.read(name)

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> str:
        if len(node.value) > _LONGEST_SIZE:
            self.error("literal-range", f"this number has more than {_LONGEST_SIZE:,} digits", "shorten it")
        return f"({node.value})" if node.lpar else node.value

    def _string(self, node: cst.SimpleString) -> str:
        if "\n" not in node.value and "\\" not in node.value:
            return node.value
        value = literal(node)
        if value is UNKNOWN:
            self.error("syntax-error", "this string has an invalid escape sequence", at=node.value)
        return quote(value) if isinstance(value, str) else repr(value)

    def _strings(self, node: cst.ConcatenatedString) -> str:
        parts = []
        rest: cst.BaseExpression = node
        while isinstance(rest, cst.ConcatenatedString):
            parts.append(self.expression(rest.left))
            rest = rest.right
        return f"({' + '.join([*parts, self.expression(rest)])})"

    def _format_string(self, node: cst.FormattedString) -> str:
        """As a call of `format`, since what may be inside the braces depends on Python's version."""
        values: list[str] = []

        def template(parts: Sequence[cst.BaseFormattedStringContent]) -> Iterator[str]:
            for part in parts:
                if isinstance(part, cst.FormattedStringText):
                    prefix = "r" if "r" in node.prefix else ""
                    plain = part.value.replace("{{", "{").replace("}}", "}")
                    text = literal(cst.SimpleString(f"{prefix}{node.quote}{plain} {node.quote}"))
                    yield _escape(text[:-1]) if isinstance(text, str) else part.value
                elif isinstance(part, cst.FormattedStringExpression):
                    values.append(self.expression(part.expression))
                    conversion = part.conversion or ("r" if part.equal and not part.format_spec else "")
                    label = code_of(part.expression) + code_of(part.equal) if part.equal else ""
                    spec = ":" + "".join(template(part.format_spec)) if part.format_spec else ""
                    yield f"{_escape(label)}{{{conversion and '!' + conversion}{spec}}}"

        return f"{quote(''.join(template(node.parts)))}.format({', '.join(values)})"

    def _sequence(
        self, node: cst.Tuple | cst.List | cst.Set, each: Callable[[cst.BaseExpression], str] | None = None
    ) -> str:
        each = each or self.expression
        items = [
            each(item.value) if type(item) is cst.Element else f"*{self.expression(item.value)}"
            for item in node.elements
        ]
        if isinstance(node, cst.Tuple):
            return f"({join_items(items)})"
        return f"[{', '.join(items)}]" if isinstance(node, cst.List) else f"{{{', '.join(items)}}}"

    def _dict(self, node: cst.Dict) -> str:
        keys = (
            f"{self.expression(e.key)}: " if isinstance(e, cst.DictElement) else "**" for e in node.elements
        )
        items = [key + self.expression(e.value) for key, e in zip(keys, node.elements, strict=True)]
        return f"{{{', '.join(items)}}}"

    # Operators

    def _binary(self, node: cst.BinaryOperation) -> str:
        spine = [node]
        while isinstance(spine[-1].left, cst.BinaryOperation):
            spine.append(spine[-1].left)
        self._terms += len(spine)
        if self._terms > MAX_BRANCHES:
            message = f"this expression chains more than {MAX_BRANCHES:,} operators"
            self.error("limit-exceeded", message, "split it into several statements")
        parts = ["(" * sum(bool(each.lpar) for each in spine), self.expression(spine[-1].left)]
        for each in reversed(spine):
            self._terms -= 1
            parts.append(f" {SYMBOLS[type(each.operator)]} {self.expression(each.right)}")
            if each.lpar:
                parts.append(")")
        return "".join(parts)

    def _unary(self, node: cst.UnaryOperation) -> str:
        operand = self.expression(node.expression)
        if not isinstance(node.operator, cst.Not):
            return _bracket(node, SYMBOLS[type(node.operator)] + operand)
        return _bracket(node, f"not {operand}") if self._is_python else f"{self.X}.negate_({operand})"

    def _boolean(self, node: cst.BooleanOperation) -> str:
        operator = type(node.operator)
        later = []
        first: cst.BaseExpression = node
        while isinstance(first, cst.BooleanOperation) and type(first.operator) is operator:
            later.append(first.right)
            first = first.left
        operands = [self.expression(first)]
        with self.uncertain(not self.is_runtime(first)):
            operands += [self.expression(each) for each in reversed(later)]
        if self._is_python:
            return _bracket(node, f" {SYMBOLS[operator]} ".join(operands))
        return f"{self.X}.{'all_' if operator is cst.And else 'any_'}({', lambda: '.join(operands)})"

    def _comparison(self, node: cst.Comparison) -> str:
        left = self.expression(node.left)
        links = [(SYMBOLS[type(e.operator)], self.expression(e.comparator)) for e in node.comparisons]
        symbol, right = links[0]
        if self._is_python or (len(links) == 1 and symbol in ("is", "is not")):
            return _bracket(node, " ".join([left, *(f"{symbol} {right}" for symbol, right in links)]))
        if len(links) == 1 and symbol in COMPARISON_HOOKS:
            return f"{self.X}.{COMPARISON_HOOKS[symbol]}({left}, {right})"
        chain = ", ".join(f'"{symbol}", lambda: {right}' for symbol, right in links)
        return f"{self.X}.compare_({left}, {chain})"

    def _conditional(self, node: cst.IfExp) -> str:
        parts: list[str] = []
        is_python = True
        is_certain = True
        rest: cst.BaseExpression = node
        while isinstance(rest, cst.IfExp):
            with self.uncertain(not is_certain):
                constant = self.constant_condition(rest.test)
                parts.append(self.expression(rest.test) if constant is None else f"({constant})")
            is_python &= self._is_python or constant is not None
            is_certain &= self.is_runtime(rest.test)
            with self.uncertain(not is_certain):
                parts.append(self.expression(rest.body))
            rest = rest.orelse
        with self.uncertain(not is_certain):
            last = self.expression(rest)
        if is_python:
            arms = "".join(
                f"{body} if {test} else " for test, body in zip(parts[::2], parts[1::2], strict=True)
            )
            return f"({arms}{last})"
        return f"{self.X}.choose_({', lambda: '.join([*parts, last])})"

    # Attributes, subscripts and calls

    def _attribute(self, node: cst.Attribute) -> str:
        self.check_attributes(node)
        path = ""
        owner: cst.BaseExpression = node
        while isinstance(owner, cst.Attribute):
            path, owner = f".{owner.attr.value}{path}", owner.value
        if isinstance(owner, cst.Integer):
            return f"({owner.value}){path}"
        return self._callee(owner) + path

    def _callee(self, node: cst.BaseExpression) -> str:
        """In an expression string, a name that is called or has attributes is no size."""
        return self.read(normalize_name(node.value)) if isinstance(node, cst.Name) else self.expression(node)

    def _subscript(self, node: cst.Subscript) -> str:
        return self._callee(node.value) + self.indices(node)

    def indices(self, node: cst.Subscript) -> str:
        """The brackets of a subscript."""
        keys = []
        has_star = False
        for element in node.slice:
            key = element.slice
            if isinstance(key, cst.Index):
                has_star |= bool(key.star)
                keys.append(f"{key.star or ''}{self.expression(key.value)}")
            elif isinstance(key, cst.Slice):
                bounds = (key.lower, key.upper, key.step)[: 3 if key.step else 2]
                keys.append(":".join([self.expression(bound) if bound else "" for bound in bounds]))
        if has_star:  # Python 3.10 allows a star only in a tuple with parentheses.
            return f"[({', '.join(map(self._slice_object, node.slice, keys))},)]"
        is_tuple = len(keys) == 1 and isinstance(node.slice[0].comma, cst.Comma)
        return f"[{', '.join(keys)}{',' * is_tuple}]"

    def _slice_object(self, element: cst.SubscriptElement, code: str) -> str:
        return f"{self.I}.key_[{code}]" if isinstance(element.slice, cst.Slice) else code

    def call(self, node: cst.Call, callee_variable: str | None = None) -> str:
        """The code for a call. `callee_variable` is assigned what is called."""
        key = self._host_attribute(node.func)
        if key in self._callees and callee_variable is None:
            code, policed = self._callees[key]
            return f"{code}({self.arguments(node.args, policed)})"
        callee = self.known(node.func)
        if callee is registry.constexpr:
            return f"({self.constant_condition(node)})"
        is_dialects = self.is_dialect_name(node.func)
        self.python_calls += not is_dialects
        code = (callee is UNKNOWN and self._watch_method(node.func)) or self._callee(node.func)
        if key is not None and not is_opaque(callee) and is_dialects:
            self._callees[key] = code, policy_of(callee)
        if callee_variable is not None:
            code = f"({callee_variable} := {code})"
        if callee is UNKNOWN and self._may_hide_policy(node):
            code = f"{self.I}.unrewritten_({code})"
        if isinstance(callee, CallerScoped):
            visible = [name for name in sorted(callee.names) if self.scope.lookup(name) is not None]
            names = ", ".join(f"{quote(name)}: {self.variable_of(name)}" for name in visible)
            code = f"{self.I}.seeing_({code}, {{{names}}})"
        return f"{code}({self.arguments(node.args, policy_of(callee))})"

    def _watch_method(self, node: cst.BaseExpression) -> str | None:
        """The code for a callee that may be a method of a Python container."""
        if not isinstance(node, cst.Attribute) or self.function.kind in ("host", "module"):
            return None
        if node.attr.value not in SEARCHING_METHODS | CHANGING_METHODS:
            return None
        self.check_attributes(node)
        return f'{self.X}.method_({self._callee(node.value)}, "{node.attr.value}")'

    def _host_attribute(self, node: cst.BaseExpression) -> _Key | None:
        """What identifies a callee such as `T.int64`, which printed scripts repeat many times over."""
        if not isinstance(node, cst.Attribute) or not isinstance(node.value, cst.Name):
            return None
        is_hosts = node.value.value.isascii() and self.scope.lookup(node.value.value) is None
        return (self.function, node.value.value, node.attr.value) if is_hosts else None

    def _may_hide_policy(self, node: cst.Call) -> bool:
        parts = dotted_name(node.func)
        is_hosts = parts is not None and self.scope.lookup(parts[0]) is None and self.function.kind != "host"
        return is_hosts and any(isinstance(argument.value, cst.SimpleString) for argument in node.args)

    def variable_of(self, name: str) -> str:
        """The variable of a visible name, which may hold `MISSING`."""
        binding = self.scope.lookup(name)
        return name if binding is None else binding.need()

    def arguments(self, arguments: Sequence[cst.Arg], policed: Policed | None = None) -> str:
        if len(arguments) == 1 and policed is None and not (arguments[0].keyword or arguments[0].star):
            return self.expression(arguments[0].value)
        parts = []
        keywords = set()
        is_counted = True
        for index, argument in enumerate(arguments):
            field = keyword = argument.keyword and normalize_name(argument.keyword.value)
            if keyword in keywords:
                self.error("syntax-error", f"the keyword argument `{keyword}` is repeated")
            elif keyword:
                keywords.add(keyword)
            is_counted &= not argument.star
            if policed is None or argument.star:
                code = self.expression(argument.value)
            else:
                if not keyword and is_counted:
                    field = policed.policy.field_at(index + policed.is_bound)
                code = self._apply_policy(
                    argument.value, policed.policy, policed.policy.fields.get(field or "")
                )
            parts.append(f"{keyword}={code}" if keyword else f"{argument.star}{code}")
        return ", ".join(parts)

    def _apply_policy(self, node: cst.BaseExpression, policy: registry.ArgsPolicy, kind: str | None) -> str:
        if kind == "global_info" and (selector := string_value(node)) is not None:
            return f"{self.I}.resolve_global_info_({quote(selector)})"
        has_sizes = kind == "expr_str" and self.function.kind not in ("host", "module")
        if has_sizes and (policy.expression.scalar_strings or isinstance(node, (cst.Tuple, cst.List))):
            return self._sizes(node, policy.expression.dtype)
        return self.expression(node)

    def _sizes(self, node: cst.BaseExpression, dtype: object) -> str:
        if isinstance(node, (cst.Tuple, cst.List)):
            return self._sequence(node, lambda item: self._sizes(item, dtype))
        if self._size_dtype or string_value(node) is None:
            return self.expression(node)
        self._size_dtype.append(dtype)
        try:
            return self.expression(self.unquote(node))
        finally:
            self._size_dtype.pop()

    def unquote(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """The expression that a string holds; any other expression as it is."""
        if (text := string_value(node)) is None:
            return node
        try:
            if len(text) <= _LONGEST_SIZE and sum(map(text.count, "([{")) <= MAX_BRACKETS // 2:
                return cst.parse_expression(f"({text.strip()})" if "\n" in text else text.strip())
        except (cst.ParserSyntaxError, cst.CSTValidationError, UnicodeError):
            pass
        at = node.value if isinstance(node, cst.SimpleString) else None
        self.error("syntax-error", "this string should hold an expression, such as `n + 1`", at=at)
        return cst.Name("None")

    # Expressions with names of their own

    @contextmanager
    def _local_names(self) -> Iterator[Callable[[str], None]]:
        with self.inner_scope() as scope:

            def bind(name: str) -> None:
                is_new = name not in self.function.variables
                scope.bind(name, Kind.CONSTANT, self.span, name)
                if is_new:  # Python gives it a scope too, so it hides nothing from the rest of the function.
                    self.function.variables.discard(name)

            yield bind

    def signature(self, parameters: cst.Parameters, *extra: str) -> str:
        """A parameter list without annotations, with the keyword-only parameters `extra` added."""

        def each(*group: cst.Param) -> list[str]:
            return [p.name.value + (f"={self.python(p.default)}" if p.default else "") for p in group]

        parts = each(*parameters.posonly_params) + ["/"] * bool(parameters.posonly_params)
        parts += each(*parameters.params)
        keyword_only = [*each(*parameters.kwonly_params), *extra]
        if isinstance(parameters.star_arg, cst.Param):
            parts.append(f"*{parameters.star_arg.name.value}")
        elif keyword_only:
            parts.append("*")
        parts += keyword_only
        return ", ".join(
            [*parts, f"**{parameters.star_kwarg.name.value}"] if parameters.star_kwarg else parts
        )

    def _lambda(self, node: cst.Lambda) -> str:
        parameters = self.signature(node.params)
        with self._local_names() as bind, self.uncertain():
            names = [normalize_name(parameter.name.value) for _, parameter in parameters_of(node.params)]
            for name in names:
                bind(name)
            if len(set(names)) < len(names):
                self.error("duplicate", "two parameters of this `lambda` have one name", "rename one of them")
            return _bracket(node, f"lambda{' ' * bool(parameters)}{parameters}: {self.expression(node.body)}")

    def _comprehension(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> str:
        clauses = []
        with self._local_names() as bind:
            loop: cst.CompFor | None = node.for_in
            while loop is not None:
                if loop.asynchronous:
                    self.error("unsupported-syntax", "`async` has no meaning in a script")
                iterable = self.expression(loop.iter)
                for name in target_names(loop.target):
                    bind(name)
                clauses.append(f" for {self.expression(loop.target)} in {iterable}")
                clauses += [f" if {self.expression(each.test)}" for each in loop.ifs]
                loop = loop.inner_for_in
            if isinstance(node, cst.DictComp):
                return f"{{{self.expression(node.key)}: {self.expression(node.value)}{''.join(clauses)}}}"
            brackets = {cst.ListComp: "[]", cst.SetComp: "{}"}.get(type(node), "()")
            return f"{brackets[0]}{self.expression(node.elt)}{''.join(clauses)}{brackets[1]}"

    _HANDLERS: ClassVar[dict[type, Callable[..., str]]] = {
        cst.Name: _name,
        **dict.fromkeys((cst.Integer, cst.Float, cst.Imaginary), _number),
        cst.SimpleString: _string,
        cst.ConcatenatedString: _strings,
        cst.FormattedString: _format_string,
        cst.Ellipsis: lambda self, node: "...",
        **dict.fromkeys((cst.Tuple, cst.List, cst.Set), _sequence),
        cst.Dict: _dict,
        cst.BinaryOperation: _binary,
        cst.UnaryOperation: _unary,
        cst.BooleanOperation: _boolean,
        cst.Comparison: _comparison,
        cst.IfExp: _conditional,
        cst.Attribute: _attribute,
        cst.Subscript: _subscript,
        cst.Call: call,
        cst.Lambda: _lambda,
        **dict.fromkeys((cst.ListComp, cst.SetComp, cst.GeneratorExp, cst.DictComp), _comprehension),
    }


def _escape(text: str) -> str:
    """`text` as part of a template for `format`."""
    return text.replace("{", "{{").replace("}", "}}")


def _bracket(node: cst.BaseExpression, code: str) -> str:
    return f"({code})" if node.lpar else code
