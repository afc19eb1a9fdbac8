"""How an operator is declared. Its `R.` callable, its printing and its line in the reference follow.

    @operator("flip")
    class Flip(Entry):
        '''Reverses a tensor along one axis.'''

        op_pattern = OpPattern.INJECTIVE
        axis: int

        def infer(self, data: TensorInfo) -> Result: ...
        def lower(self, emit: Emitter, data: Tensor) -> Tensor: ...

The parameters of `infer` are the operands, and the annotated fields are the attributes, which a script
passes after them; `parameters` lists the annotations. `lower` appends TensorIR to an emitter. An operator
whose result has a size that depends on its data has `evaluate` instead, which takes and gives NumPy arrays.
`op_pattern` and `traits` tell passes what it does. The module needs `from __future__ import annotations`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.dtype import INT64
from tvmscript_tx.ir.expr import Call, Expr, IntImm
from tvmscript_tx.ir.operators import Effect, define_operator
from tvmscript_tx.ir.relax import AnyType, ShapeExpr, Tuple
from tvmscript_tx.ir.relax_operator import Arguments, Trait
from tvmscript_tx.ir.types import Type
from tvmscript_tx.relax.inference import attach_type
from tvmscript_tx.relax.op.entry import Entry
from tvmscript_tx.relax.op.operands import Result, result_type
from tvmscript_tx.relax.op.parameters import OPERAND_KINDS, Unsuitable, attribute_kind
from tvmscript_tx.relax.op.registry import CALLABLES
from tvmscript_tx.tir.te.term import Term

if TYPE_CHECKING:
    import inspect

E = TypeVar("E", bound=type[Entry])
F = TypeVar("F", bound=Callable[..., Expr])

REQUIRED = object()


class Parameter(NamedTuple):
    name: str
    annotation: str
    default: object = REQUIRED


def _parameters_of(function: object, skip: int = 0) -> list[Parameter]:
    assert isinstance(function, FunctionType)
    names = function.__code__.co_varnames[skip : function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    defaults = {name: value.value if isinstance(value, Term) else value for name, value in defaults.items()}
    return [Parameter(name, function.__annotations__[name], defaults.get(name, REQUIRED)) for name in names]


def _fields_of(cls: type[Entry], defaults: Mapping[str, object]) -> list[Parameter]:
    """The annotated fields, each in the place of its last declaration."""
    annotations: dict[str, str] = {}
    for base in reversed(cls.__mro__[:-1]):
        for name, annotation in base.__annotations__.items():
            annotations.pop(name, None)
            annotations[name] = annotation
    return [
        Parameter(name, annotation, defaults.get(name, getattr(cls, name, REQUIRED)))
        for name, annotation in annotations.items()
    ]


class Signature:
    """Something that a script calls, with its parameters."""

    def __init__(self, spelling: str, doc: str, parameters: Sequence[Parameter]) -> None:
        self.spelling, self.doc, self.parameters = spelling, doc, parameters
        self.__name__, self.__doc__ = spelling.rpartition(".")[2], doc

    @property
    def __signature__(self) -> inspect.Signature:
        """For editors and `help`."""
        import inspect

        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        listed = [
            inspect.Parameter(name, kind, default=empty if default is REQUIRED else default)
            for name, _, default in self.parameters
        ]
        # A required parameter may follow one with a default.
        return inspect.Signature(listed, __validate_parameters__=False)

    def __repr__(self) -> str:
        shown = [
            name if default is REQUIRED else f"{name}={default!r}".replace("'", '"')
            for name, _, default in self.parameters
        ]
        return f"R.{self.spelling}({', '.join(shown)})"

    def bind(self, args: Sequence[object], keywords: Mapping[str, object]) -> dict[str, object]:
        """A value for every parameter."""
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names):
            raise self._misuse(f"takes at most {len(names)} argument(s), and is given {len(args)}")
        given = dict(zip(names, args, strict=False))
        for name, value in keywords.items():
            if name in given:
                raise self._misuse(f"is given `{name}` twice")
            if name not in names:
                guess = nearest(name, names)
                raise self._misuse(f"has no parameter `{name}`", guess and f"did you mean `{guess}`?")
            given[name] = value
        for name, _, default in self.parameters:
            if given.setdefault(name, default) is REQUIRED:
                raise self._misuse(f"needs `{name}`")
        return given

    def _misuse(self, problem: str, help: str | None = None) -> Mistake:
        return Mistake("wrong-arguments", f"`R.{self.spelling}` {problem}", help or f"call it as `{self}`")


class Definition(Signature):
    """An operator of the table. Calling it makes a typed call."""

    effect = Effect.PURE

    def __init__(
        self,
        spelling: str,
        cls: type[Entry],
        doc: str,
        fixed: Mapping[str, object],
        defaults: Mapping[str, object],
    ) -> None:
        self.cls, self.fixed = cls, fixed
        self.traits, self.op_pattern = cls.traits | Trait.COMPUTES, cls.op_pattern
        if not self.method("lower"):
            by_numpy = Trait.DATA_DEPENDENT | Trait.INTERPRETED
            self.traits |= by_numpy if self.method("evaluate") else Trait.DISTRIBUTED
        self.operands = _parameters_of(self.method("infer"), skip=1)
        self.attributes = [field for field in _fields_of(cls, defaults) if field.name not in fixed]
        super().__init__(spelling, doc, [*self.operands, *self.attributes])
        self.op = define_operator(f"relax.{spelling}", self)

    def method(self, name: str) -> Callable[..., object] | None:
        """The entry's `infer`, `lower` or `evaluate`, whose parameters are the operator's own."""
        method: Callable[..., object] | None = getattr(self.cls, name, None)
        return method

    def __call__(self, *args: object, **keywords: object) -> Expr:
        positional = list(args)
        self.cls.respell(positional, keywords)
        given = self.bind(positional, keywords)
        entry = self.entry(given)
        entry.complete(given)
        operands = list(self.operands)
        while operands and operands[-1].default is None and given[operands[-1].name] is None:
            operands.pop()
        arguments = tuple(self._argument(operand, given[operand.name]) for operand in operands)
        attrs = FrozenMap({name: getattr(entry, name) for name, _, _ in self.attributes})
        return attach_type(Call(self.op, arguments, attrs))

    def entry(self, attributes: Mapping[str, object], *, lowering: bool = False) -> Entry:
        """The entry for a call with these attributes; those left out have their defaults."""
        fields = dict(self.fixed)
        for name, annotation, default in self.attributes:
            kind, value = attribute_kind(annotation), attributes.get(name, default)
            if value is REQUIRED:
                raise self._misuse(f"needs `{name}`")
            try:
                fields[name] = kind.convert(value)
            except Unsuitable:
                raise self._misuse(f"takes {kind.wanted} as `{name}`, and is given {value!r}") from None
        entry = self.cls(self.spelling, fields, lowering=lowering)
        entry.settle()
        return entry

    def _argument(self, operand: Parameter, value: object) -> Expr:
        kind = OPERAND_KINDS[operand.annotation.removesuffix(" | None")]
        if value is None:
            raise self._misuse(f"takes {kind.wanted} as `{operand.name}`, and is given None")
        return kind.convert(value)

    def views(self, args: Sequence[Expr]) -> list[object]:
        """What the type rule is given for each of a call's arguments."""
        self.bind(args, {name: None for name, _, _ in self.attributes})
        return [self._view(operand, arg) for operand, arg in zip(self.operands, args, strict=False)]

    def _view(self, operand: Parameter, arg: Expr) -> object:
        kind = OPERAND_KINDS[operand.annotation.removesuffix(" | None")]
        try:
            return kind.view(arg)
        except Unsuitable:
            message = f"`R.{self.spelling}` takes {kind.wanted} as `{operand.name}`, and is given {arg.ty!r}"
            advice = None
            if isinstance(arg.ty, AnyType):
                advice = "say what it is with `R.match_cast`"
            elif operand.annotation.startswith("TensorInfo") and arg.dtype.kind in ("int", "float"):
                advice = 'make a number a tensor with `R.const(value, "dtype")`'
            raise Mistake("type-mismatch", message, advice) from None

    def apply_rule(self, entry: Entry, args: Sequence[Expr]) -> Result:
        rule: Callable[..., Result] = getattr(entry, "infer")  # noqa: B009
        result = rule(*self.views(args))
        entry.conclude(result)
        return result

    def infer_call(self, call: Call) -> Type:
        entry = self.entry(call.attrs)
        entry.written = call.args
        return result_type(self.apply_rule(entry, call.args))

    def arguments(self, call: Call) -> Arguments:
        """The operands, and the attributes that a call without them would not get."""
        required = {
            name: call.attrs[name]
            for name, _, default in self.attributes
            if default is REQUIRED and name in call.attrs
        }
        keywords = {}
        for name, annotation, default in self.attributes:
            value = call.attrs.get(name, default)
            if name in required or not (
                _is_same(value, attribute_kind(annotation).convert(default))
                or self._is_implied(name, call.attrs)
            ):
                keywords[name] = list(value) if isinstance(value, tuple) else value
        positional = [_spell(operand, arg) for operand, arg in zip(self.operands, call.args, strict=False)]
        return Arguments(positional, keywords)

    def _is_implied(self, name: str, attrs: Mapping[str, object]) -> bool:
        """Whether settling the other attributes gives this one its value."""
        try:
            others = self.entry({key: value for key, value in attrs.items() if key != name})
        except Mistake:
            return False
        return _is_same(getattr(others, name), attrs.get(name))


def _is_same(a: object, b: object) -> bool:
    """`a == b`, except that the two zeros of floats differ."""
    return a == b and (not isinstance(a, float) or repr(a) == repr(b))


def _spell(operand: Parameter, arg: Expr) -> object:
    """An argument in the plainest form that its parameter converts back to it."""
    if isinstance(arg, Tuple) and operand.annotation.startswith("Sequence"):
        return [_plain_integer(field) for field in arg.fields]
    if isinstance(arg, ShapeExpr):
        return tuple(map(_plain_integer, arg.values))
    return _plain_integer(arg)


def _plain_integer(arg: Expr) -> object:
    return arg.value if type(arg) is IntImm and arg.dtype == INT64 else arg


def define(
    spelling: str, cls: type[Entry], doc: str, defaults: Mapping[str, object] | None = None, **fixed: object
) -> Definition:
    """Add one of the operators that share a class. The fields in `fixed` are not attributes of this one."""
    CALLABLES[spelling] = definition = Definition(spelling, cls, doc, fixed, defaults or {})
    return definition


def operator(spelling: str) -> Callable[[E], E]:
    """Add the operator that a class declares; the first line of its docstring goes in the reference."""

    def register(cls: E) -> E:
        define(spelling, cls, (cls.__doc__ or "").partition("\n")[0])
        return cls

    return register


class Shorthand(Signature):
    """A name that stands for calls of other operators."""

    def __init__(self, spelling: str, expand: Callable[..., Expr]) -> None:
        super().__init__(spelling, expand.__doc__ or "", _parameters_of(expand))
        self.expand = expand

    def __call__(self, *args: object, **keywords: object) -> Expr:
        return self.expand(**self.bind(args, keywords))


def shorthand(spelling: str) -> Callable[[F], F]:
    def register(expand: F) -> F:
        CALLABLES[spelling] = Shorthand(spelling, expand)
        return expand

    return register
