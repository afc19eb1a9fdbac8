"""A dialect whose IR is a list of lines, so that a test can see exactly which hooks ran."""

from __future__ import annotations

from contextlib import contextmanager

from tvmscript_tx import registry
from tvmscript_tx.builder import (
    MISSING,
    AlreadyEmitted,
    Dialect,
    Frame,
    FunctionFrame,
    IRBuilder,
    current_span,
    function_decorator,
    macro_decorator,
)
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir import BaseFunc, MissingType
from tvmscript_tx.ir.node import attribute, node
from tvmscript_tx.registry import constexpr  # noqa: F401


class Value:
    def __init__(self, text, mutable=False):
        self.text, self.mutable = text, mutable

    def __repr__(self):
        return self.text

    def __bool__(self):
        raise Mistake("not-constant", "this is only known at run time")

    def __getitem__(self, key):
        return Value(f"{self}[{key}]")

    def __setitem__(self, key, value):
        say(f"{self}[{key}] = {value}")

    def locate_(self, span):
        self.span = span

    __hash__ = object.__hash__


for _name, _symbol in {"add": "+", "sub": "-", "mul": "*", "lt": "<", "gt": ">", "eq": "=="}.items():
    setattr(Value, f"__{_name}__", lambda a, b, symbol=_symbol: Value(f"({a} {symbol} {b})"))
    setattr(Value, f"__r{_name}__", lambda a, b, symbol=_symbol: Value(f"({b} {symbol} {a})"))


@node
class Listing(BaseFunc):
    lines: tuple[str, ...] = attribute()
    spans: tuple[object, ...] = attribute()
    options: object = attribute()

    @property
    def ty(self):
        return MissingType()


class Function(FunctionFrame):
    def __init__(self, dialect, decl, options):
        super().__init__(dialect, decl=decl)
        self.lines, self.spans, self.options = [], [], options

    def signature(self):
        return MissingType()

    def finish(self):
        return Listing(tuple(self.lines), tuple(self.spans), self.options)


class Block(Frame):
    def __init__(self, header, values=None):
        super().__init__()
        self.header, self.values = header, values

    def enter(self):
        if self.header:
            say(self.header, outdent=1)
        return self.values

    def name_targets(self, names):
        self.values = Value(names[0])


def say(line, outdent=0):
    builder = IRBuilder.current()
    depth = sum(isinstance(frame, Block) and bool(frame.header) for frame in builder.frames) - outdent
    builder.find(Function).lines.append(" " * depth + line)
    builder.find(Function).spans.append(current_span())


class Builder(Dialect):
    def __init__(self, **rules):
        self.scoping = registry.Scoping(**rules)

    def function(self, *, decl=False, **options):
        return Function(self, decl, options)

    def arg_(self, name, annotation):
        say(f"arg {name}: {getattr(annotation, '__name__', annotation)}")
        return IRBuilder.current().find(Function).symbols.get(name, Value(name, annotation is Reference))

    def func_ret_type_(self, annotation):
        say(f"returns {annotation}")

    def check_well_formed_(self, function, module=None):
        if "emit ill" in function.lines:
            raise Mistake("ill-formed", "it is ill")

    def call_global_(self, callee, args):
        return Value(f"{callee.var.name}{args}")

    def type_var_(self, name, dtype=None):
        return Value(f"{name}:{dtype}")

    def bind_(self, value=MISSING, *, name, ty=None):
        value = super().bind_(value, name=name)
        if not isinstance(value, (Value, int)):
            return value
        mutable = self.scoping.mutable_bindings and ty is None
        say(f"{'var' if mutable else 'let'} {name} = {value}")
        return Value(name, mutable)

    def scope_var_query_or_decl_(self, value, *, name):
        say(f"name {value} as {name}")
        return value

    def decl_mutable_var_(self, value=MISSING, *, name, ty=None):
        say(f"var {name} = {value}")
        return Value(name, True)

    def set_mutable_var_(self, target, value):
        say(f"{target} := {value}")

    def is_mutable_(self, value):
        return isinstance(value, Value) and value.mutable

    def hold_(self, value):
        return Value(f"old {value}")

    def emit_(self, value):
        if value is not None and not isinstance(value, AlreadyEmitted):
            say(f"emit {value}")

    def return_(self, value=MISSING):
        say(f"return {value}")

    def assert_(self, condition, message=None):
        say(f"assert {condition}, {message}")

    def range_(self, *bounds):
        return bounds

    def for_(self, iterable, names):
        return Block(
            f"for {names} in {iterable}", Value(names) if isinstance(names, str) else map(Value, names)
        )

    def while_(self, condition):
        return Block(f"while {condition}")

    def break_(self):
        say("break")

    def is_runtime_(self, value):
        return isinstance(value, Value)

    def if_(self, condition):
        self.condition = condition
        return Block(None)

    def then_(self):
        return Block(f"if {self.condition}")

    def else_(self):
        return Block("else")

    def and_(self, left, right):
        return Value(f"({left} and {right})")

    def or_(self, left, right):
        return Value(f"({left} or {right})")

    def not_(self, value):
        return Value(f"(not {value})")

    def if_then_else_(self, condition, then, otherwise):
        return Value(f"({then} if {condition} else {otherwise})")


builder = Builder()
loose_builder = Builder(
    mutable_bindings=True, mutable_macro_parameters=True, host_conditions=True, host_branches_keep_names=True
)
script = function_decorator("script", builder, option_map={"hidden": "private"}, defaults={"level": 1})
loose = function_decorator("loose", loose_builder)
strict = function_decorator("strict", Builder(rebinding=False, host_conditions=True, captured_strings=True))
jit = function_decorator("jit", builder, template=True)
macro = macro_decorator("macro", builder)
loose_macro = macro_decorator("loose_macro", loose_builder)


def value(*operands):
    return Value(f"value{list(operands)}")


def record(*operands):
    say(f"record {', '.join(map(str, operands))}")


def emitted(operand):
    say(f"emitted {operand}")
    return AlreadyEmitted(operand)


def block(name):
    return Block(f"block {name}")


@registry.register_export
def output(*operands):
    pass


@registry.args_policy({"shape": "expr_str", "device": "global_info"}, scalar_strings=False)
def tensor(shape=None, dtype="float32", device=None):
    return Value(f"tensor({shape}, {dtype}, {device})")


@registry.args_policy({"sizes": "expr_str"}, dtype="int16", as_type=True)
def Shape(*sizes):
    return Value(f"shape{list(sizes)}")


def symbol(expr=None):
    return Value(f"symbol({expr})")


def cell(initial=0):
    return Value(f"cell({initial})")


def axes(count=1):
    return Value("axis") if count == 1 else [Value(f"axis{index}") for index in range(count)]


def fresh(count=1):
    return Value("fresh") if count == 1 else [Value(f"fresh{index}") for index in range(count)]


@registry.direct_call
def direct(operand):
    return operand


class Scalar:
    pass


class Reference:
    pass


class View(Value):
    @registry.direct_call
    def flipped(self):
        return View(f"{self}.flipped")

    def copied(self):
        return View(f"{self}.copied")

    @registry.args_policy({"shape": "expr_str"})
    def reshaped(self, shape):
        return View(f"{self}.reshaped{shape}")


@registry.direct_call
def view(name):
    return View(name)


registry.register_type_var_decl(symbol, dtype="int64")
registry.register_mutable_var_decl(cell)
registry.register_mutable_var_decl(Scalar, syntax="annotation")
registry.register_mutable_var_decl(Reference, syntax="parameter")
registry.register_scope_var_query_or_decl(axes)
registry.register_binding_decl(fresh)
registry.register_result_members(view, View)
registry.register_result_members(View.flipped, View)


@contextmanager
def by_hand():
    with IRBuilder() as current, builder.function():
        yield current
