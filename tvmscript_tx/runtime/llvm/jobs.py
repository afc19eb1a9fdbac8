"""What is asked of LLVM and what it answers, as plain data that can cross to another process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from tvmscript_tx.codegen.target import Target

Form = Literal["object", "asm", "llvm"]


class Host(NamedTuple):
    """This machine, as LLVM sees it."""

    triple: str
    cpu: str
    features: tuple[str, ...]


class Job(NamedTuple):
    """Modules to verify, link and optimise. Only the functions named in `exports` stay visible."""

    texts: Sequence[str]
    target: Target
    exports: Sequence[str]
    level: int = 2
    form: Form = "object"
