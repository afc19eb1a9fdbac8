"""Stand-ins for TVM's names, so that a file which also drives TVM can be loaded without it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

import tvmscript_tx.dialects.paths  # noqa: F401 - Registers the paths that are ours.
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.transpiler.paths import UNKNOWN, resolve_path, split_path

NEEDS_TVM = "needs-tvm"
ADVICE = "run this part with TVM itself"

_USES = (
    "call getitem setitem delitem iter len contains bool int float index enter exit mro_entries "
    "instancecheck subclasscheck fspath neg pos invert abs eq ne lt le gt ge format"
)
_OPERATORS = "add sub mul truediv floordiv mod pow matmul lshift rshift and xor"


class Unusable:
    """A value that raises `failure()` when it is used. Only annotations may be made of it."""

    def __init__(self, failure: Callable[[], Exception], description: str) -> None:
        vars(self).update(_tx_failure=failure, _tx_description=description)

    def _tx_fail(self, *args: object, **keywords: object) -> NoReturn:
        raise vars(self)["_tx_failure"]()

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        self._tx_fail()

    def __setattr__(self, name: str, value: object) -> None:
        self._tx_fail()

    def __or__(self, other: object) -> Unusable:
        return self

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{vars(self)['_tx_description']}>"


for _name in (*_USES.split(), *_OPERATORS.split(), *(f"r{each}" for each in _OPERATORS.split())):
    setattr(Unusable, f"__{_name}__", Unusable._tx_fail)


def use(value: Unusable) -> NoReturn:
    """Raise the error that `value` stands for."""
    value._tx_fail()


class _TVMName(Unusable):
    """A dotted name of TVM's. Its attributes are ours where we have them."""

    def __init__(self, path: str, generation: str | None) -> None:
        message = f"`{path}` is part of TVM, not of its script language"
        super().__init__(lambda: Mistake(NEEDS_TVM, message, ADVICE), f"TVM's {path}")
        vars(self)["_tx_attribute"] = lambda name: import_(f"{path}.{name}", generation=generation)

    def __getattr__(self, name: str) -> object:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return vars(self)["_tx_attribute"](name)

    def __eq__(self, other: object) -> bool:  # `typing` compares the members of a union.
        return self is other

    __hash__ = object.__hash__


def import_(path: str, *, generation: str | None = None) -> object:
    """What the dotted name `path` of TVM's stands for: something of ours, or a placeholder."""
    found = split_path(path, generation)
    is_partly_ours = found is not None and not (found[1] or found[0].letter or ":" in found[0].target)
    value = UNKNOWN if is_partly_ours else resolve_path(path, generation)
    return _TVMName(path, generation) if value is UNKNOWN else value


def foreign_use(error: Exception) -> str | None:
    """What was asked of our IR that only TVM's objects offer, if that is why `error` was raised."""
    from tvmscript_tx.ir.node import Node

    if isinstance(error, AttributeError) and isinstance(error.obj, Node):
        return f"`{type(error.obj).__name__}.{error.name}`"
    if isinstance(error, TypeError) and re.match(
        r"'IRModule' object does(n't| not) support item", str(error)
    ):
        return "changing a module in place"
    if isinstance(error, TypeError) and re.match(r"Node\.script\(\) got an unexpected keyword", str(error)):
        return "this option of `script`"
    return None
