"""The errors of compiling and calling that are not mistakes in a script."""

from __future__ import annotations

import builtins


class UnknownFunction(KeyError):
    """A library has no public function of the name asked for."""

    def __str__(self) -> str:
        return str(self.args[0])


def native_exception(kind: bytes, message: bytes) -> Exception:
    """What native code recorded: the built-in class named `kind` if there is one, or RuntimeError."""
    name, text = kind.decode(errors="replace"), message.decode(errors="replace")
    found = getattr(builtins, name, None)
    if isinstance(found, type) and issubclass(found, Exception):
        try:
            return found(text)
        except TypeError:  # A few classes, such as UnicodeDecodeError, need more than a message.
            pass
    return RuntimeError(f"{name}: {text}")
