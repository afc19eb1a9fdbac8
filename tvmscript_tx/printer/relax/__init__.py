"""How Relax is written. Importing this registers its rules with the printer."""

from tvmscript_tx.printer.relax import expressions, functions, types  # noqa: F401
