"""The operators that belong to Relax itself: calls, effects, memory and devices."""

from __future__ import annotations

from tvmscript_tx.relax.op.language import calls, devices, inspection, literals, memory, run_time  # noqa: F401
from tvmscript_tx.relax.op.language.table import CALLABLES as CALLABLES
