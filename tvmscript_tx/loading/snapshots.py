"""Keeps the IR of a large script that only its text decides, so that a second process need not build it.

A printed model is such a script. Restoring it imports neither the builder nor the definitions of operators.
"""

from __future__ import annotations

import builtins
import io
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from operator import attrgetter
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from tvmscript_tx.analysis.call_graph import list_references, remember_references
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir.fingerprint import fingerprint, remember_fingerprint
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.node import SINGLETONS, Node
from tvmscript_tx.ir.operators import Op, declare_operator, define_on_demand
from tvmscript_tx.loading.transpiling.cache import Entry

if TYPE_CHECKING:
    from tvmscript_tx.loading.programs import Program

_PURE_BUILTINS = frozenset({
    "abs", "all", "any", "bool", "divmod", "enumerate", "False", "float", "int", "len", "list", "max", "min",
    "None", "pow", "range", "reversed", "round", "slice", "str", "sum", "True", "tuple", "zip",
})  # fmt: skip
_IMPORTS = re.compile(
    r"from (typing import TypeVar|__future__ import \w+|tvmscript_tx\.script import \w+)( as \w+)?"
    r'|(?P<name>\w+) = \w+\.import_\("(?P<path>tvm|tvm\.tirx\.layout\.Axis)"\)'
    r"|from tvmscript_tx\.dialects\.tir\.layout_syntax import Axis"
)


def is_closed(program: Program) -> bool:
    """Whether generated code can reach nothing but the script namespaces, and `tvm` for its constants."""
    lines = re.findall(r"(?m)^(?! *#).*\bimport(?:_\(|\b).*", program.translation.code)
    imports = [_IMPORTS.fullmatch(line) for line in lines]
    if not (imports and all(imports)):
        return False
    roots = {each["name"] for each in imports if each and each["path"] == "tvm"}
    for statement, _ in program.statements:
        names = {name for each in _walk_code(statement) for name in each.co_names}
        if any(hasattr(builtins, name) or name.startswith("__") for name in names - _PURE_BUILTINS):
            return False
        reads_constants = statement.co_names[1:3] == ("ir", "load_json") and len(names) == 4
        if names & roots and not (reads_constants or "import_" in statement.co_names):
            return False
    return True


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def store(
    entry: Entry,
    names: Mapping[str, object],
    warnings: Iterable[Diagnostic],
    depends_on: Mapping[str, str | None],
) -> None:
    """Keep the definitions among a module's `names`. `depends_on` is as for `Entry.write`."""
    definitions = {name: value for name, value in names.items() if isinstance(value, IRModule | BaseFunc)}
    functions = [
        function
        for each in definitions.values()
        for function in (each.functions.values() if isinstance(each, IRModule) else [each])
    ]
    plain = {name: names[name] for name in ("__name__", "__doc__", "__file__", "__package__")}
    others = [name for name in names if name not in definitions and not name.startswith("__")]
    facts = [(function, fingerprint(function), list_references(function)) for function in functions]
    file = io.BytesIO()
    try:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump((plain | definitions, others, facts, [*warnings]))
    except (pickle.PicklingError, RecursionError, AttributeError, TypeError):
        return  # It is very deep, or holds a Python function.
    entry.write(file.getvalue(), depends_on)


def restore(entry: Entry, run: Callable[[], ModuleType]) -> tuple[ModuleType, list[Diagnostic]] | None:
    """The module and its warnings, if they are kept. `run` is called if another of its names is read."""
    if not isinstance(stored := entry.read(), bytes):
        return None
    import tvmscript_tx.relax  # noqa: F401  As a run would: it gives tensors their operators.

    names, others, facts, warnings = pickle.loads(stored)
    for function, digest, references in facts:
        remember_fingerprint(function, digest)
        remember_references(function, references)
    module = _RestoredModule(others, run)
    vars(module).update(names)
    return module, warnings


class _RestoredModule(ModuleType):
    __slots__ = ("_others", "_run")

    def __init__(self, others: list[str], run: Callable[[], ModuleType]) -> None:
        self._others, self._run = others, cache(run)

    def __getattr__(self, name: str) -> object:
        if name not in self._others:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}", name=name, obj=self)
        return getattr(self._run(), name)

    def __dir__(self) -> list[str]:
        return [*vars(self), *self._others]


class _Pickler(pickle.Pickler):
    """Several times quicker than a node's own way, at the price of recursion."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Node):
            return NotImplemented
        if type(value) is Op:
            return _declare, (str(value.name),)
        if value in SINGLETONS:
            return SINGLETONS[value], ()
        kind: Any = type(value)
        get_arguments, keywords = _find_arguments(kind)
        if keywords:
            return partial(kind, **{name: getattr(value, name) for name in keywords}), get_arguments(value)
        return kind, get_arguments(value)


@cache
def _find_arguments(kind: type[Node]) -> tuple[Callable[[Node], tuple[object, ...]], list[str]]:
    """What gives the positional arguments of a node's constructor, and the names of the others."""
    fields = [field for field in kind.GIVEN if field.name != "span"]
    positional = [field.name for field in fields if not field.kw_only]
    get_arguments = attrgetter(*positional, "span") if positional else lambda node: (node.span,)
    return get_arguments, [field.name for field in fields if field.kw_only]


def _declare(name: str) -> Op:
    return declare_operator(name, partial(_define, name))


def _define(name: str) -> None:
    if name.startswith("relax."):
        from tvmscript_tx.relax.op.registry import lookup

        lookup(name.removeprefix("relax."))


def _define_intrinsics() -> None:
    from tvmscript_tx.dialects.tir.names import all_names

    all_names()


define_on_demand("tirx", _define_intrinsics)  # As the dialect would, had the script been run.
