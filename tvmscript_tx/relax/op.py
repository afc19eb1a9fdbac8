"""Each of Relax's operators as a function of nodes, by its name in a script: `op.add`, `op.nn.relu`."""

from __future__ import annotations

from tvmscript_tx.dialects.relax import ops
from tvmscript_tx.dialects.relax.namespace import Operators
from tvmscript_tx.dialects.relax.values import for_passes

_OPERATORS = Operators(__name__, "", for_passes)
ops.spellings()  # Defines every operator, so that `Op.get` finds it.


def __getattr__(name: str) -> object:
    return getattr(_OPERATORS, name)


def __dir__() -> list[str]:
    return dir(_OPERATORS)
