"""What every explanation works with: the exception, and the expression that raised it."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from tvmscript_tx.builder.sites import Site
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.transpiler.advice import (
    Advice,
    Habits,
    advise_on_habit,
    find_aliases,
    habits_of,
)
from tvmscript_tx.transpiler.excerpts import shorten


def restate(error: Exception) -> Mistake:
    """What can be said of an exception without its place."""
    if isinstance(error, Mistake):
        return error
    if isinstance(error, RecursionError):
        return Mistake("limit-exceeded", "the calls are nested too deeply", "check that the recursion ends")
    if isinstance(error, TypeError):
        message = re.sub(
            r"'(?:Cell|\w*Value|NamedRegion)'|\w*Value\.__format__", "a run-time value", str(error)
        )
        return Mistake("wrong-arguments" if "argument" in message else "type-mismatch", message)
    return Mistake("python-error", f"{type(error).__name__}: {error}".removesuffix(": "))


class Explainer:
    """Each method that is named after a kind of mistake returns None unless the error is of that kind."""

    def __init__(self, error: Exception, site: Site, dialect: object) -> None:
        self.error, self.site, self.dialect = error, site, dialect
        self.excerpt, self.node = site.excerpt, site.node
        self.plain = restate(error)
        self.aliases = find_aliases(site.visible())

    def quote(self, node: ast.expr) -> str:
        return f"`{shorten(self.excerpt.code_of(node))}`"

    def advise(self, name: str, node: ast.expr, operands: Sequence[ast.expr]) -> tuple[Advice | None, Habits]:
        habits = habits_of(self.dialect, [self.site.evaluate(each) for each in operands])
        return advise_on_habit(habits, name, self.excerpt, node, operands, self.aliases), habits

    def is_runtime(self, node: ast.AST) -> bool:
        """Whether it mentions a value of the script."""
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        return any(isinstance(self.site.evaluate(each), Operators) for each in names)
