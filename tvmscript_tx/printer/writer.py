"""The printer's state, and the tables that say how each class of node is written.

An `expression` rule gives a node's `Code`, and a `statement` rule writes its lines. A rule for a node
that can nest deeply is a generator, which recurses with `yield printer.code_steps(child)` or
`yield printer.write_steps(child)`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from tvmscript_tx.diagnostics import Mistake, Span
from tvmscript_tx.ir import relax
from tvmscript_tx.ir.expr import Call, Expr, IntImm, StringImm, Var
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.ir.operators import Intrinsic, Op
from tvmscript_tx.ir.traversal import Steps, trampoline, walk
from tvmscript_tx.ir.types import TupleType, Type
from tvmscript_tx.printer.code import Code, call, dict_of, list_of, number, quote, subscript
from tvmscript_tx.printer.constants import Constants, Elements
from tvmscript_tx.printer.names import Names
from tvmscript_tx.printer.spellings import Spelling

Dialect = Literal["T", "R"]
ExpressionRule = Callable[["Printer", Any], Code | Steps[Code]]
StatementRule = Callable[["Printer", Any], Steps[None] | None]
E = TypeVar("E", bound=ExpressionRule)
S = TypeVar("S", bound=StatementRule)
Rule = TypeVar("Rule")

_EXPRESSIONS: dict[tuple[type, Dialect | None], ExpressionRule] = {}
_STATEMENTS: dict[tuple[type, Dialect | None], StatementRule] = {}
_RELAX_NODES = (
    (relax.AnyType | relax.PackedFuncType | relax.ValuedPrimType | relax.ShapeType)
    | (relax.TensorType | relax.DTensorType | relax.VDevice | relax.DeviceMesh)
    | (relax.DataflowVar | relax.Constant | relax.DataTypeImm | relax.ShapeExpr | relax.Tuple)
    | (relax.TupleGetItem | relax.Binding | relax.BindingBlock | relax.SeqExpr | relax.If)
    | (relax.Function | relax.ExternFunc)
)
_INDENT = "    "
_DEEPEST_BRACKETS = 60  # Python reads 200, and a script's generated code needs some of those.


def expression(*classes: type, dialect: Dialect | None = None) -> Callable[[E], E]:
    """Register how these classes and their subclasses are spelled: everywhere, or within one dialect."""

    def register(rule: E) -> E:
        _EXPRESSIONS.update({(each, dialect): rule for each in classes})
        return rule

    return register


def statement(*classes: type, dialect: Dialect | None = None) -> Callable[[S], S]:
    """Register how these classes and their subclasses are written as lines."""

    def register(rule: S) -> S:
        _STATEMENTS.update({(each, dialect): rule for each in classes})
        return rule

    return register


def dialect_of(node: Node) -> Dialect:
    """The dialect that a function, or a fragment by itself, is written in."""
    op = node.op if isinstance(node, Call) else node
    if isinstance(op, Op) and not isinstance(op.definition, Intrinsic):
        return "R"
    if isinstance(node, TupleType):
        return "R"
    subject = node.ty if isinstance(node, Var | Call) else node
    parts = (node, *walk(subject)) if isinstance(subject, Type) else (node,)
    return "R" if any(isinstance(each, _RELAX_NODES) for each in parts) else "T"


class Printer:
    """One script being written.

    It is `exact` if the text must read back, and `translating` if it must also keep to a generation
    other than the one that the IR came in.
    """

    def __init__(self, spelling: Spelling, *, translating: bool, exact: bool) -> None:
        self.spelling, self.translating, self.exact = spelling, translating, exact
        self.constants = Constants(Elements.OMITTED)
        self.dialect: Dialect = "T"
        self.span: Span | None = None  # Of the latest node that had one.
        self.module: IRModule | None = None
        self.module_name: str | None = None
        self.names = Names()
        self.undefined: list[Var] = []
        """The variables that the current function has used outside any definition of them."""
        self.uses: Counter[Var] = Counter()
        """How often each variable occurs in the current TensorIR function."""
        self.scalars: set[Var] = set()
        """The buffers whose name stands for their one element."""
        self.pointers: set[Var] = set()
        """The buffers whose name stands for their data."""
        self.is_well_formed = True
        """False once a function has been written with `check_well_formed=False`; its module then is too."""
        self.loops: dict[Var, tuple[Expr, Expr]] = {}
        """The start and the stop of each loop so far that `T.axis.remap` can repeat."""
        self.quoted_sizes: set[Var] = set()
        """The variables that a Relax signature, while it is being written, can name only in strings."""
        self.imports: dict[str, None] = {}
        """Import lines other than those of `T`, `I` and `R`."""
        self.globals: dict[str, str] = {}
        """The code of each name that is assigned above the definition."""
        self.lines: list[str] = []
        self.indentation = ""
        self.can_hoist = False
        """Whether a line may be written before the one that is being put together."""

    def code(self, node: Node) -> Code:
        return trampoline(self.code_steps(node))

    def codes(self, nodes: Iterable[Node]) -> list[Code]:
        return [self.code(each) for each in nodes]

    def code_steps(self, node: Node) -> Steps[Code]:
        self.span = node.span or self.span
        rule = self._rule(_EXPRESSIONS, node)
        result = rule(self, node) if rule else self._unknown(node)
        code: Code = result if isinstance(result, Code) else (yield result)
        return self._hoist(code) if code.depth > _DEEPEST_BRACKETS and self.can_hoist else code

    def codes_steps(self, nodes: Iterable[Node]) -> Steps[list[Code]]:
        codes = []
        for each in nodes:
            codes.append((yield self.code_steps(each)))
        return codes

    def value(self, value: object) -> Code:
        """The value of an attribute or an annotation."""
        if isinstance(value, Node):
            code = self.code(value)
            # Written bare, these would read back as Python values.
            if isinstance(value, StringImm) and code[0] in "'\"":
                return call("T.StringImm", code)
            return call(f"T.{value.dtype}", code) if isinstance(value, IntImm) and code[-1] != ")" else code
        if isinstance(value, str):
            return quote(value)
        if value is None or isinstance(value, bool | bytes):
            return Code(repr(value))
        if isinstance(value, int | float):
            return number(value)
        if isinstance(value, tuple | list):
            return list_of([self.value(item) for item in value])
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return dict_of({quote(key): self.value(item) for key, item in value.items()})
        self.refuse(f"an attribute of type {type(value).__name__}")
        return Code(repr(value))

    def attributes(self, attrs: Mapping[str, object]) -> Code:
        """A dict of attributes, with the keys as this generation spells them."""
        return dict_of({quote(self.spelling.key(key)): self._attribute(key, attrs[key]) for key in attrs})

    def _attribute(self, key: str, value: object) -> Code:
        """TVM wants bare tensors in `params`."""
        is_params = key == "params" and self.constants.elements is Elements.IN_METADATA
        if is_params and isinstance(value, tuple) and all(type(each) is relax.Constant for each in value):
            return list_of([self.constants.refer(each, is_tensor=True) for each in value])
        return self.value(value)

    def name(self, var: Var) -> str:
        """The name of a variable that is used here. One that is not in scope joins `undefined`."""
        name = self.names.get(var)
        if name is None:
            name = self.names.define_throughout(var, self.globals)
            self.undefined.append(var)
        return name

    def define_globally(self, var: Var, declaration: Callable[[str], str]) -> str:
        """Assign `declaration(name)` to a name for `var` above the definition; functions may share it."""
        others = {name for name, code in self.globals.items() if code != declaration(name)}
        name = self.names.define_throughout(var, others)
        self.globals[name] = declaration(name)
        return name

    def write(self, node: Node) -> None:
        trampoline(self.write_steps(node))

    def write_steps(self, node: Node) -> Steps[None]:
        self.span = node.span or self.span
        rule = self._rule(_STATEMENTS, node)
        if rule is None:
            self.line((yield self.code_steps(node)))
        elif (steps := rule(self, node)) is not None:
            yield steps

    def write_root(self, node: Node) -> None:
        """Write a node that shares no names with what came before: a function, or all there is."""
        self.names = Names([self.module_name] if self.module_name else [])
        if self.constants.elements is Elements.IN_METADATA:
            self.names.reserve("metadata")
        self.undefined, self.loops = [], {}
        with self.use_dialect(dialect_of(node)):
            self.write(node)

    def line(self, text: str = "") -> None:
        self.lines.append(self.indentation + text if text else "")

    @contextmanager
    def indent(self) -> Iterator[None]:
        """The lines of a suite. Names defined in it end with it."""
        outer = self.indentation
        self.indentation += _INDENT
        with self.names.scope():
            yield
        self.indentation = outer

    @contextmanager
    def insert_at(self, position: int) -> Iterator[None]:
        """Write lines before `lines[position]`: declarations that only the later lines called for."""
        later = self.lines[position:]
        del self.lines[position:]
        yield
        self.lines += later

    @contextmanager
    def use_dialect(self, dialect: Dialect) -> Iterator[None]:
        outer, self.dialect = self.dialect, dialect
        yield
        self.dialect = outer

    @contextmanager
    def allow_hoisting(self, allowed: bool) -> Iterator[None]:
        outer, self.can_hoist = self.can_hoist, allowed and self.exact
        yield
        self.can_hoist = outer

    def refuse_in(self, construct: str, *spellings: Spelling, help: str | None = None) -> None:
        """Refuse to translate `construct` into one of `spellings`.

        A script of that generation can only have borrowed another's words for it, and does so again.
        """
        if self.translating and self.spelling in spellings:
            message = f"the {self.spelling.generation} generation cannot express {construct}"
            raise Mistake("not-in-generation", message, help or "print it in its own generation")

    def refuse(self, construct: str) -> None:
        """Refuse what no script can express, unless the text is only for reading."""
        if self.exact:
            raise Mistake("unprintable", f"no script can express {construct}", "`repr` shows any IR")

    def fragment(self) -> str:
        return "".join([*self.constants.define_metadata(), "\n".join([*self._assignments(), *self.lines])])

    def file(self) -> str:
        body = "\n\n\n".join(filter(None, ["\n".join(self._assignments()), "\n".join(self.lines)]))
        modules = {"I": "ir", "R": "relax", "T": self.spelling.tir_module}
        used = {*re.findall(r"(?<![\w.])([IRT])\.\w", body)}
        namespaces = [
            f"from {self.spelling.package} import {modules[each]} as {each}" for each in sorted(used)
        ]
        groups = [sorted(self.imports), namespaces]
        if self.constants.elements is Elements.IN_METADATA:  # TVM's `from_source` refuses imports.
            groups = [
                [re.sub(r"^(?=from (tvm|tvm_tirx|typing)\b)", "# ", line) for line in each] for each in groups
            ]
        header = "\n\n".join(filter(None, map("\n".join, groups)))
        gap = "\n\n" if self.globals else "\n\n\n"
        return "".join([*self.constants.define_metadata(), header, gap, body, "\n"])

    def _assignments(self) -> list[str]:
        return [f"{name} = {code}" for name, code in self.globals.items()]

    def _rule(self, table: Mapping[tuple[type, Dialect | None], Rule], node: Node) -> Rule | None:
        for base in type(node).__mro__:
            if rule := table.get((base, self.dialect)) or table.get((base, None)):
                return rule
        return None

    def _hoist(self, code: Code) -> Code:
        """Name a part of a deep expression. A list holds it unevaluated, in every generation."""
        name = self.names.fresh("part")
        self.line(f"{name} = {list_of([code])}")
        return subscript(name, ["0"])

    def _unknown(self, node: Node) -> Code:
        self.refuse(f"a {type(node).__name__} here")
        fields = {field.name: self.value(getattr(node, field.name)) for field in node.COMPARED}
        return call(type(node).__name__, **fields)
