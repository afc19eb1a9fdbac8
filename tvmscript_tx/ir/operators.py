"""Operators: the record that describes one, and the node that calls refer to it by."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.ir.expr import Call, Expr
from tvmscript_tx.ir.node import node, note
from tvmscript_tx.ir.types import MISSING_TYPE, Type


class Effect(IntEnum):
    """What a call may do besides giving its value."""

    PURE = 0
    READS = 1
    OPAQUE = 2


class Operator(Protocol):
    """What every table entry says about its operator. Each dialect's entries say more."""

    @property
    def spelling(self) -> str:
        """Its name in a script, after the namespace: `exp`, `nn.relu`."""

    @property
    def effect(self) -> Effect: ...

    @property
    def doc(self) -> str: ...


class Intrinsic(NamedTuple):
    """A TensorIR operator. With `lower` it runs on a CPU; without, it only builds and prints."""

    spelling: str
    doc: str
    infer: Callable[[Sequence[Expr]], Type] | None = None
    """Checks the arguments and gives the result's type. None where the script states that type."""
    effect: Effect = Effect.PURE
    lower: Callable[[Call], Expr] | None = None
    """The same value from simpler IR."""
    elementwise: bool = False
    """On vectors, it works on each lane by itself."""
    builtin: bool = False
    """`lower` changes only with this package, so code that it went into may be cached."""


class NativeIntrinsic(Intrinsic):
    """An intrinsic that the back end itself knows."""

    __slots__ = ()


def runs_on_cpu(definition: Operator) -> bool:
    """Whether it is an intrinsic that can be compiled."""
    return isinstance(definition, Intrinsic) and (
        type(definition) is NativeIntrinsic or bool(definition.lower)
    )


class _IntrinsicName(str):
    """`tirx.exp`, which a pass for classic TVM compares with `tir.exp`."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str.__eq__(self, _respell_classic(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _respell_classic(name: str) -> str:
    return "tirx." + name.removeprefix("tir.") if name.startswith("tir.") else name


@node
class Op(Expr):
    """A reference to an operator. There is one for each name, and it is a leaf."""

    HAS_IDENTITY = True

    name: str
    definition: Operator = note()

    @property
    def ty(self) -> Type:
        return MISSING_TYPE

    @property
    def is_defined(self) -> bool:
        """False for one of our own that is only declared so far, whose `definition` would need imports."""
        return self.name in _HOMES or self is not _OPERATORS.get(self.name)

    if not TYPE_CHECKING:

        def __getattr__(self, field):
            """One that is only declared gets its definition when that is first read."""
            if field != "definition":
                raise AttributeError(f"'Op' object has no attribute {field!r}", name=field, obj=self)
            return _find_definition(self)

    @staticmethod
    def get(name: str) -> Op:
        """The operator of this full name, such as `relax.add`, in a dialect that has been imported."""
        op = operator_named(_respell_classic(name))
        if op is None:
            guess = nearest(name, _OPERATORS)
            raise Mistake(
                "unknown-name", f"there is no operator {name!r}", guess and f"did you mean {guess!r}?"
            )
        return op

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        load = _LOADERS.get(self.name.partition(".")[0])
        module = _HOMES.get(self.name) or (load.__module__ if load else self.name.rpartition(".")[0])
        return _unpickle, (self.name, module)


_OPERATORS: dict[str, Op] = {}
_DECLARED: dict[str, Callable[[], object]] = {}
"""For each operator that was declared before its definition, the quickest way to give it one."""
_HOMES: dict[str, str | None] = {}
_LOADERS: dict[str, Callable[[], object]] = {}


def define_operator(name: str, definition: Operator, module: str | None = None) -> Op:
    """Add an operator under a full name that no other has.

    To unpickle it, another process imports `module`: by default the one that loads its namespace on demand,
    or else the one that its name starts with.
    """
    if name in _HOMES:
        raise ValueError(f"the operator {name!r} is already defined")
    op = _intern_operator(name)
    object.__setattr__(op, "definition", definition)
    _HOMES[name] = module
    return op


def declare_operator(name: str, define: Callable[[], object]) -> Op:
    """The operator `name`, which `define` or its namespace's loader defines once that is needed."""
    _DECLARED[name] = define
    return _intern_operator(name)


def _intern_operator(name: str) -> Op:
    op = object.__new__(Op)
    object.__setattr__(op, "name", _IntrinsicName(name) if name.startswith("tirx.") else name)
    object.__setattr__(op, "span", None)
    return _OPERATORS.setdefault(name, op)


def _find_definition(op: Op) -> Operator:
    for define in (_DECLARED.get(op.name), _LOADERS.get(op.name.partition(".")[0])):
        if define and op.name not in _HOMES:
            define()
    if op.name not in _HOMES:
        raise Mistake("unknown-name", f"there is no operator {op.name!r}")
    return op.definition


def define_on_demand(namespace: str, load: Callable[[], object]) -> None:
    """Have `load` define the operators named `namespace.*` once one of them is looked up in vain."""
    _LOADERS[namespace] = load


def operator_named(name: str) -> Op | None:
    if name not in _OPERATORS and (load := _LOADERS.get(name.partition(".")[0])):
        load()
    return _OPERATORS.get(name)


def _unpickle(name: str, module: str) -> Op:
    if name not in _OPERATORS:
        with suppress(ModuleNotFoundError, ValueError):  # `Op.get` then says what is missing.
            import_module(module)
    return Op.get(name)
