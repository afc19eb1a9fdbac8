"""A Python name for each variable, which hides no other that is in scope."""

from __future__ import annotations

import keyword
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from tvmscript_tx.ir.expr import Var

RESERVED = frozenset({"T", "I", "R", "Axis", "TypeVar", "cls", "range", "int", "float", "__debug__"})


def identifier(hint: str) -> str:
    """The Python name that is nearest to `hint`."""
    if not hint.isascii():
        from unicodedata import normalize

        hint = normalize("NFKC", hint)  # As Python does, so that two names cannot become one.
    if not hint.isidentifier():
        hint = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in hint)
        hint = hint if hint.isidentifier() else f"v{hint}"
    if not hint.strip("_"):
        return "v"
    if hint.startswith("__") and not hint.endswith("__"):  # Inside a class, Python would rename it.
        hint = f"v{hint}"
    return f"{hint}_" if keyword.iskeyword(hint) else hint


class Names:
    """The names of one top-level function. A name is free again once its scope has ended."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._of: dict[Var, str] = {}
        self._visible = {*RESERVED, *reserved}
        self.throughout: dict[Var, str] = {}
        """The names that hold for the whole function, even while a later definition hides one."""
        self._ever: set[str] = set()
        self._next_suffix: dict[str, int] = {}
        self._undo: list[tuple[str, str, int, Var | None, str | None]] = []

    def get(self, var: Var) -> str | None:
        return self._of.get(var)

    def define(self, var: Var) -> str:
        """Name `var` until the current scope ends."""
        return self._take(var.name, var)

    def fresh(self, hint: str) -> str:
        """A name that stands for no variable, taken until the current scope ends."""
        return self._take(hint, None)

    def define_throughout(self, var: Var, avoiding: Container[str] = ()) -> str:
        """Name `var` for the whole function, the part already written included."""
        base = name = identifier(var.name)
        suffix = 0
        while name in self._visible or name in self._ever or name in avoiding:
            suffix += 1
            name = f"{base}_{suffix}"
        self._visible.add(name)
        self._of[var] = self.throughout[var] = name
        return name

    def reserve(self, name: str) -> bool:
        """Keep `name` from every variable from now on. False if one has had it."""
        if name in self._ever or name in RESERVED or name in self.throughout.values():
            return False
        self._visible.add(name)
        return True

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._undo)
        yield
        while len(self._undo) > mark:
            name, base, suffix, var, earlier = self._undo.pop()
            self._visible.discard(name)
            self._next_suffix[base] = suffix
            if var is not None:
                del self._of[var]
                if earlier is not None:
                    self._of[var] = earlier

    def _take(self, hint: str, var: Var | None) -> str:
        base = name = identifier(hint)
        suffix = first_suffix = self._next_suffix.get(base, 1)
        while name in self._visible:
            name, suffix = f"{base}_{suffix}", suffix + 1
        self._next_suffix[base] = suffix
        self._undo.append((name, base, first_suffix, var, None if var is None else self._of.get(var)))
        self._visible.add(name)
        self._ever.add(name)
        if var is not None:
            self._of[var] = name
        return name
