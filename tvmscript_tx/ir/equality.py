"""Equality of IR up to the renaming of variables, and a hash that agrees with it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from operator import attrgetter
from typing import Any, NamedTuple

from tvmscript_tx.ir.attrs import NO_ATTRS, FrozenMap
from tvmscript_tx.ir.expr import Add, Expr, IntImm, Range, Sub, Var
from tvmscript_tx.ir.node import Node, Role
from tvmscript_tx.ir.overloading import MEANINGS
from tvmscript_tx.ir.types import PrimType


class StructuralMismatch(AssertionError, ValueError):
    """It is a `ValueError` too, as in TVM."""


class _Place(NamedTuple):
    """A field or an item, reached from the root; `holders` are the nearest nodes around it."""

    parent: _Place | None
    step: str | int
    holders: tuple[Any, Any] | None = None


class _Sight(Enum):
    """What meeting a variable means."""

    USE = 0
    DEFINITION = 1
    PATTERN = 2  # The variables of a pattern field.
    IN_PATTERN = 3  # Those in their types: defined only if they are new.


_SIGHTS = {Role.BINDER: _Sight.DEFINITION, Role.PATTERN: _Sight.PATTERN}
_NEW_FUNCTION = object()


def _inside(sight: _Sight) -> _Sight:
    return _Sight.IN_PATTERN if sight in (_Sight.PATTERN, _Sight.IN_PATTERN) else _Sight.USE


def _redefines(var: Var, sight: _Sight) -> bool:
    # A scalar parameter may already have been met, as a size of an earlier parameter.
    return sight is _Sight.DEFINITION or (sight is _Sight.PATTERN and type(var.ty) is not PrimType)


def _leaf(value: object) -> object:
    """A form of a plain value that tells 1 from True and 0.0 from -0.0, and in which NaN equals NaN."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float):
        return ("float", value.hex())
    if isinstance(value, bool):
        return ("bool", value)
    return int(value) if isinstance(value, int) else value


def _end(axis: Range) -> object:
    """Its stop, or its extent if that is plain: as in TVM, `i - 1 : i - 1 + 2` is `i - 1 : i + 1`."""
    if axis.stop is None:
        return None
    (base, first), (other, stop) = _split_offset(axis.start), _split_offset(axis.stop)
    if base is not other and not structural_equal(base, other):
        return axis.stop
    return None if stop - first == 1 else axis.stop if base is None else f"{stop - first} past its start"


def _split_offset(index: Expr) -> tuple[Expr | None, int]:
    offset = 0
    while isinstance(index, Add | Sub) and type(index.b) is IntImm:
        offset += index.b.value if isinstance(index, Add) else -index.b.value
        index = index.a
    return (None, offset + index.value) if type(index) is IntImm else (index, offset)


class _Comparison:
    def __init__(self, map_free_vars: bool) -> None:
        self.map_free_vars = map_free_vars
        self.forward: dict[Node, Node] = {}
        self.backward: dict[Node, Node] = {}

    def first_difference(self, left: object, right: object) -> tuple[_Place, object, object] | None:
        stack: list[tuple[Any, Any, _Sight, Node | None, _Place]]
        stack = [(left, right, _Sight.USE, None, _Place(None, ""))]
        while stack:
            a, b, sight, owner, place = stack.pop()
            if isinstance(a, Node):
                if type(a) is not type(b):
                    return place, a, b
                if isinstance(a, Var):
                    known = a in self.forward or b in self.backward
                    if known and not _redefines(a, sight):
                        if self.forward.get(a) is not b or self.backward.get(b) is not a:
                            return place, a, b
                        continue
                    if sight is _Sight.USE and a is not b and not self._may_map(a, owner):
                        return place, a, b
                    self.forward[a], self.backward[b] = b, a
                elif a.DEFINES in ("function", "prim_func") and owner is None:
                    owner = a
                    if getattr(left, "DEFINES", None) == "module":  # Each of its functions has its own sizes.
                        self.forward, self.backward = {}, {}
                elif isinstance(a, Range) and isinstance(b, Range):
                    stack.append((_end(a), _end(b), _inside(sight), owner, _Place(place, "stop", (a, b))))
                    stack.append((a.start, b.start, _inside(sight), owner, _Place(place, "start", (a, b))))
                    continue
                inner, holders = _inside(sight), (a, b)
                for field in reversed(a.COMPARED):
                    name = field.name
                    where = _Place(place, name, holders)
                    stack.append(
                        (getattr(a, name), getattr(b, name), _SIGHTS.get(field.role, inner), owner, where)
                    )
            elif isinstance(a, tuple | list) and isinstance(b, tuple | list):
                if len(a) != len(b):  # Met last: a difference among the items says more.
                    stack.append((f"{len(a)} items", f"{len(b)} items", sight, owner, place))
                for index in reversed(range(min(len(a), len(b)))):
                    stack.append((a[index], b[index], sight, owner, _Place(place, index)))
            elif isinstance(a, FrozenMap | dict) and isinstance(b, FrozenMap | dict):
                if a.keys() != b.keys():
                    return place, sorted(a, key=str), sorted(b, key=str)
                for key in sorted(a, key=str, reverse=True):
                    stack.append((a[key], b[key], sight, owner, _Place(place, f"[{key!r}]")))
            elif isinstance(b, Node) or _leaf(a) != _leaf(b):
                return place, a, b
        return None

    def _may_map(self, free: Var, owner: Node | None) -> bool:
        """A closure's captured values belong to someone else; a function's other variables are its own."""
        return (
            self.map_free_vars
            or (owner is not None and owner.DEFINES == "prim_func")
            or (owner is not None and type(free.ty) is PrimType)
        )


def structural_equal(a: object, b: object, map_free_vars: bool = False) -> bool:
    """Whether two pieces of IR are the same but for names and positions.

    A variable that neither defines must be the same object in both, unless `map_free_vars` is set.
    """
    return _Comparison(map_free_vars).first_difference(a, b) is None


MEANINGS["type"] = lambda _, a, b: structural_equal(a, b)


def assert_structural_equal(a: object, b: object, map_free_vars: bool = False) -> None:
    """Raise `AssertionError`, with the path to the first difference and both sides, unless equal."""
    difference = _Comparison(map_free_vars).first_difference(a, b)
    if difference is None:
        return
    place, left, right = difference
    places = list(_outward(place))
    path = "".join(_spell(each.step) for each in reversed(places))
    lines = [f"the first difference is at <root>{path}", _side("left", left), _side("right", right)]
    holders = [each.holders for each in places if each.holders]
    if around := next(
        (pair for pair in holders if pair[0].span or pair[1].span), holders[0] if holders else None
    ):
        lines += [_side("left, within", around[0]), _side("right, within", around[1])]
    raise StructuralMismatch("\n".join(lines))


def _outward(place: _Place) -> Iterator[_Place]:
    while place.parent is not None:
        yield place
        place = place.parent


def _spell(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return step if step.startswith("[") else f".{step}"


def _side(label: str, value: object, most_lines: int = 12) -> str:
    if isinstance(value, bytes) and len(value) > 64:
        return f"{label}: {len(value):,} bytes"
    lines = repr(value).splitlines()
    shown = lines[:most_lines] + ["..."] * (len(lines) > most_lines)
    position = f" ({value.span})" if isinstance(value, Node) and value.span else ""
    return f"{label}{position}:\n" + "\n".join(f"    {line}" for line in shown)


def structural_hash(ir: object) -> int:
    """A hash that is equal for structurally equal IR, in every process."""
    return int.from_bytes(_digest(ir)[:8], "little")


def structural_key(root: Node) -> tuple[Hashable, list[Var]]:
    """A key that ignores which the free variables are, and all variables in an order that it fixes.

    It holds within this process, for a part of one function.
    """
    numbers: dict[Var, int] = {}
    tokens: list[object] = []
    stack: list[Any] = [root]
    while stack:
        if (value := stack.pop()) is None:
            tokens.append(None)
            continue
        tokens.append(kind := type(value))
        if kind is tuple:
            tokens.append(len(value))
            stack += value[::-1]
        elif (fields := _KEY_FIELDS[kind]) is not None:
            is_variable, get_plain, get_others = fields
            if is_variable:
                count = len(numbers)
                tokens.append(number := numbers.setdefault(value, count))
                if number == count:
                    stack.append(value.ty)
                continue
            if get_plain:
                tokens.append(get_plain(value))
            if get_others:
                stack += get_others(value)
        elif kind is FrozenMap:
            tokens.append(keys := tuple(sorted(value, key=str)) if value is not NO_ATTRS else ())
            stack += map(value.__getitem__, keys)
        else:
            tokens.append(_leaf(value) if isinstance(value, str | int | float | bytes) else id(value))
    return tuple(tokens), list(numbers)


_Getter = Callable[[Any], Any] | None


class _KeyFields(dict[type, tuple[bool, _Getter, _Getter] | None]):
    """Of a class of nodes: whether it is a variable's, and what gets its plain fields and the others."""

    def __missing__(self, kind: type) -> tuple[bool, _Getter, _Getter] | None:
        if not issubclass(kind, Node):
            self[kind] = None
        else:
            plain = [each.name for each in kind.COMPARED if each.annotation in ("str", "int", "DType")]
            others = [each.name for each in reversed(kind.COMPARED) if each.name not in plain]
            get = attrgetter(*others) if others else None
            get_others = (lambda node: (get(node),)) if get and len(others) == 1 else get
            self[kind] = issubclass(kind, Var), attrgetter(*plain) if plain else None, get_others
        return self[kind]


_KEY_FIELDS = _KeyFields()


def _digest(root: object) -> bytes:
    from hashlib import blake2b

    digest = blake2b(digest_size=20)
    numbers: dict[Var, int] = {}
    tokens: list[object] = []
    stack: list[tuple[Any, _Sight]] = [(root, _Sight.USE)]
    while stack:
        value, sight = stack.pop()
        if isinstance(value, Node):
            if isinstance(value, Var):
                if value in numbers and not _redefines(value, sight):
                    tokens.append(("var", numbers[value]))
                    continue
                numbers[value] = len(tokens)
            tokens.append(type(value).__name__)
            inner = _inside(sight)
            if type(value) is Range:
                stack += (_end(value), inner), (value.start, inner)
                continue
            if value.HAS_DIGEST:
                stack += [(getattr(value, name), inner) for name in ("ty", "digest")]
                continue
            stack += [
                (getattr(value, each.name), _SIGHTS.get(each.role, inner))
                for each in reversed(value.COMPARED)
            ]
        elif isinstance(value, tuple | list):
            tokens.append(("items", len(value)))
            stack += [(item, sight) for item in reversed(value)]
        elif isinstance(value, FrozenMap | dict):
            keys = sorted(value, key=str)
            tokens.append([str(key) for key in keys])
            for key in reversed(keys):
                stack.append((value[key], sight))
                if value is not None and value is getattr(root, "functions", None):
                    stack.append((_NEW_FUNCTION, sight))
        elif value is _NEW_FUNCTION:
            numbers = {}
        elif isinstance(value, bytes):
            tokens.append(("bytes", len(value)))
            digest.update(value)
        elif value is None or isinstance(value, str | int | float | Enum):
            tokens.append(_leaf(value))
        else:  # Its `repr` may hold an address, which another process would not share.
            tokens.append(type(value).__name__)
    digest.update(ascii(tokens).encode())
    return digest.digest()
