"""How a node class is declared. Traversal, rewriting, equality and hashing derive from its fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from itertools import count
from operator import getitem, is_
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

from tvmscript_tx.diagnostics import Span
from tvmscript_tx.ir.attrs import FrozenMap
from tvmscript_tx.ir.dtype import DType

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda decorator: decorator


class Role(Enum):
    """What the structural operations do with a field."""

    USE = "use"
    """Traversed and compared."""
    BINDER = "binder"
    """Defines its variables for the fields and statements that follow; compared up to renaming."""
    PATTERN = "pattern"
    """A binder that also defines each size in its types that is not yet defined."""
    ATTRIBUTE = "attribute"
    """Compared, but not traversed."""
    NOTE = "note"
    """Carried through rewrites; neither traversed nor compared."""


_REQUIRED: Any = object()


class Field(NamedTuple):
    name: str = ""
    role: Role = Role.USE
    default: object = _REQUIRED
    kw_only: bool = False
    init: bool = True
    annotation: str = ""


def binder(*, default: object = _REQUIRED) -> Any:
    return Field(role=Role.BINDER, default=default)


def pattern(*, default: object = _REQUIRED) -> Any:
    return Field(role=Role.PATTERN, default=default)


def attribute(*, default: object = _REQUIRED) -> Any:
    return Field(role=Role.ATTRIBUTE, default=default)


def note(*, default: object = _REQUIRED, kw_only: bool = False) -> Any:
    return Field(role=Role.NOTE, default=default, kw_only=kw_only)


def derived(*, init: Literal[False] = False) -> Any:
    """A note that `__post_init__` computes from the other fields, and that no caller passes."""
    return Field(role=Role.NOTE, init=init)


C = TypeVar("C", bound=type)
_LEAF_ANNOTATIONS = frozenset({"str", "int", "float", "bool", "bytes", "DType", "str | None", "DType | None"})
_KIND_NUMBERS = count()


@dataclass_transform(
    eq_default=False, frozen_default=True, field_specifiers=(binder, pattern, attribute, note, derived)
)
def node(cls: C) -> C:
    """Make a slotted, immutable class from annotated fields, which are traversed in their order.

    This is not `dataclasses`, which would take longer to declare the nodes than a small script takes
    to build. The class is made anew, so its methods cannot use `super()` without arguments.
    """
    namespace = {key: value for key, value in vars(cls).items() if key not in ("__dict__", "__weakref__")}
    inherited: dict[str, Field] = {field.name: field for field in getattr(cls, "FIELDS", ())}
    fields = dict(inherited)
    for name, annotation in cls.__annotations__.items():
        if not annotation.startswith("ClassVar"):
            given = namespace.pop(name, _REQUIRED)
            field = given if isinstance(given, Field) else Field(default=given)
            fields[name] = field._replace(name=name, annotation=annotation)
    compared = tuple(field for field in fields.values() if field.role is not Role.NOTE)
    traversed = tuple(
        (field.name, field.role)
        for field in compared
        if field.role is not Role.ATTRIBUTE and field.annotation not in _LEAF_ANNOTATIONS
    )
    slots = [name for name in fields if name not in inherited]
    kind = kinds = 1 << next(_KIND_NUMBERS)
    for base in cls.__bases__:
        kinds |= getattr(base, "KINDS", 0)
    if not traversed or getattr(cls, "HAS_IDENTITY", False):
        namespace.update(_below=(), _kinds_below=kinds)
    elif cls._below == ():  # type: ignore[attr-defined]
        slots += "_below", "_kinds_below"
    namespace.update(
        __slots__=tuple(slots),
        __qualname__=cls.__qualname__,
        __init__=_first_construction,
        FIELDS=tuple(fields.values()),
        GIVEN=tuple(field for field in fields.values() if field.init),
        COMPARED=compared,
        BINDERS=tuple(field.name for field in compared if field.role in (Role.BINDER, Role.PATTERN)),
        TRAVERSED=traversed,
        KIND=kind,
        KINDS=kinds,
    )
    return type(cls)(cls.__name__, cls.__bases__, namespace)


def _first_construction(self: Node, /, *args: object, **kwargs: object) -> None:
    """Compile a class's constructor only once it is needed: most scripts use few of the classes."""
    constructor = _compile_constructor(type(self))
    setattr(type(self), "__init__", constructor)  # noqa: B010
    constructor(self, *args, **kwargs)


def _compile_constructor(cls: type[Node]) -> Callable[..., None]:
    scope: dict[str, Any] = {"DType": DType, "FrozenMap": FrozenMap, "Span": Span}
    positional: list[str] = []
    keywords: list[str] = []
    lines = []
    for field in cls.GIVEN:
        name = field.name
        scope[f"set_{name}"], scope[f"default_{name}"] = getattr(cls, name).__set__, field.default
        parameter = name if field.default is _REQUIRED else f"{name}=default_{name}"
        if name != "span":
            (keywords if field.kw_only else positional).append(parameter)
        lines.append(f"set_{name}(self, {_coercion(field)})")
    if type(cls._kinds_below) is not int:
        scope["set_kinds_below"] = cls._kinds_below.__set__
        lines.append("set_kinds_below(self, 0)")
    # Passes written for TVM give the position last, and know nothing of a type that is inferred.
    if positional[-1:] == ["ty=default_ty"]:
        lines.insert(0, "ty, span = (None, ty) if type(ty) is Span else (ty, span)")
    positional.append("span=None")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")
    parameters = ", ".join(["self", *positional, *(["*", *keywords] if keywords else [])])
    exec(f"def __init__({parameters}): {'; '.join(lines)}", scope)
    constructor: Callable[..., None] = scope["__init__"]
    constructor.__qualname__ = cls.__name__
    return constructor


def _coercion(field: Field) -> str:
    """Code that turns the list, dict or name that a caller may pass into the field's immutable form."""
    if field.default == () or (field.annotation == "Type" and field.default is not _REQUIRED):
        given = f"tuple({field.name})" if field.default == () else field.name
        return f"default_{field.name} if {field.name} is None else {given}"  # As passes for TVM expect.
    for prefix, wanted in ("tuple[", "tuple"), ("DType", "DType"), (("Attrs", "FrozenMap["), "FrozenMap"):
        if field.annotation.startswith(prefix):
            optional = f" or {field.name} is None" if field.annotation.endswith("| None") else ""
            return f"{field.name} if type({field.name}) is {wanted}{optional} else {wanted}({field.name})"
    return field.name


@node
class Node:
    """A piece of IR. It never changes once built, and `==` compares identity, but on types and integers."""

    FIELDS: ClassVar[tuple[Field, ...]]
    GIVEN: ClassVar[tuple[Field, ...]]  # To the constructor.
    COMPARED: ClassVar[tuple[Field, ...]]
    BINDERS: ClassVar[tuple[str, ...]]
    TRAVERSED: ClassVar[tuple[tuple[str, Role], ...]]
    KIND: ClassVar[int]  # A bit of its own.
    KINDS: ClassVar[int]  # That, and the bits of its bases.
    HAS_IDENTITY: ClassVar[bool] = False  # Its uses are one object, also in a pickle.
    HAS_DIGEST: ClassVar[bool] = False  # Its `digest` and its `ty` stand for it in a hash.
    DEFINES: ClassVar[str | None] = None  # "function", "prim_func" or "module": whose sizes are their own.

    # What `traversal` remembers of a node: its children, last first, and the `KINDS` of all in its tree.
    _below: ClassVar[Any]
    _kinds_below: ClassVar[Any]  # Zero until both are known.

    span: Span | None = note(default=None, kw_only=True)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        for field in self.GIVEN:
            if (name := field[0]) not in changes:
                changes[name] = getattr(self, name)
        return type(self)(**changes)

    def same_as(self, other: object) -> bool:
        return self is other

    def script(self, generation: str | None = None, *, show_meta: bool = False) -> str:
        """This node as TVMScript. For a function or a module it is a file that `parse` reads back.

        Without `show_meta`, a model with many weights is printed without them.
        """
        from tvmscript_tx.printer import print_script

        return print_script(self, generation, show_meta=show_meta)

    def show(self, style: str | None = None, *, show_meta: bool = False, **options: object) -> None:
        """Print `script()`, with the elements of large constants only if `show_meta`.

        The other arguments, with which TVM's notebooks choose colours, change nothing.
        """
        from tvmscript_tx.printer import print_script

        print(print_script(self, show_meta=show_meta, most_listed=0))

    def __repr__(self) -> str:
        from tvmscript_tx.printer import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from tvmscript_tx.printer import highlight_html

        return highlight_html(self)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return getitem, (_list_parts(self), -1)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    if not TYPE_CHECKING:  # The type checker refuses every assignment by itself.

        def __setattr__(self, name, value):
            raise AttributeError(f"a {type(self).__name__} never changes; use `.replace({name}=...)`")


def nodes_in(value: object) -> Sequence[Node]:
    """The nodes that a field holds, itself or in tuples and maps."""
    if isinstance(value, Node):
        return (value,)
    if type(value) is FrozenMap:
        value = tuple(value.values())
    if type(value) is not tuple:
        return ()
    for item in value:
        if not isinstance(item, Node):
            return [each for item in value for each in nodes_in(item)]
    return value


def map_field(value: object, change: Callable[[Node], object]) -> object:
    """A field's value with each of its nodes changed; the same object if none is."""
    if isinstance(value, Node):
        return change(value)
    if type(value) is tuple:
        items = [change(item) if isinstance(item, Node) else map_field(item, change) for item in value]
        return value if all(map(is_, items, value)) else tuple(items)
    if type(value) is FrozenMap:
        entries = {key: map_field(item, change) for key, item in value.items()}
        return value if all(entries[key] is item for key, item in value.items()) else FrozenMap(entries)
    return value


SINGLETONS: dict[Node, Callable[[], Node]] = {}
"""The nodes that the compiler knows by identity, each with a function that unpickling finds it by."""


class _Part:
    """Stands for a node while it is pickled, and is unpickled as that node."""

    def __init__(self, make: Callable[..., Node], *arguments: object) -> None:
        self.reduction = make, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.reduction


def _list_parts(root: Node) -> list[object]:
    """`pickle` recurses into whatever it has not met yet, so it is given a node's parts leaves first."""
    parts: dict[Node, object] = {}
    pending = [root]
    while pending:
        if (last := pending[-1]) in parts:
            pending.pop()
        elif last in SINGLETONS:
            parts[last] = _Part(SINGLETONS[last])
        elif last.HAS_IDENTITY and last is not root:
            parts[last] = last
        else:
            fields = {field.name: getattr(last, field.name) for field in last.GIVEN}
            if new := [each for value in fields.values() for each in nodes_in(value) if each not in parts]:
                pending += new
            else:
                fields = {name: map_field(value, parts.__getitem__) for name, value in fields.items()}
                parts[last] = _Part(_construct, type(last), fields)
    return list(parts.values())


def _construct(kind: Callable[..., Node], fields: dict[str, object]) -> Node:
    return kind(**fields)
