"""Reads a function that has failed a second time, a statement at a time, to find its other mistakes.

A statement that fails is passed over, and so is each one that needs a name which it should have bound. A
correct script never comes here.
"""

from __future__ import annotations

import ast
import linecache
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from operator import attrgetter
from types import FunctionType, ModuleType

from tvmscript_tx.builder.base import MISSING, Conditional, IRBuilder
from tvmscript_tx.builder.captures import Globals
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.failures import diagnose
from tvmscript_tx.builder.positions import SOURCE, Source
from tvmscript_tx.diagnostics import Diagnostic
from tvmscript_tx.ir.overloading import Operators

MAX_ERRORS = 50
"""In one function."""

_NEVER_CERTAIN = frozenset({"needs-tvm", "host-mutation", "limit-exceeded"})
_OF_A_WHOLE_BODY = frozenset({"missing-return", "branch-mismatch"})
"""The codes that any missing statement may cause."""
_OF_STRUCTURE = frozenset({"misplaced", "duplicate", "out-of-scope", "lost-assignment", "impure-call"})
"""Those that a missing loop, block or branch may cause."""
_CHANGING_HOOKS = frozenset({"method_", "target_", "setattr_"})
_RESULT, _STACK = "<result>", "<stack>"


class _Names(Globals):
    """The function's variables, over its globals."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__({SOURCE: function.__globals__[SOURCE]})
        code = function.__code__
        self.variables = {*code.co_varnames, *code.co_cellvars}
        self.globals = function.__globals__
        self["__builtins__"] = attrgetter("__builtins__")(function)  # Only some versions of mypy know it.
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                self[name] = cell.cell_contents
        self.update(zip(code.co_varnames[1:], function.__defaults__ or (), strict=False))
        self.update(function.__kwdefaults__ or {})

    def __missing__(self, name: str) -> object:
        if name in self.variables:
            raise KeyError(name)
        return self.globals[name]


class Recovery:
    """One more reading of a generated function. `run` stands in for the function itself."""

    def __init__(self, function: FunctionType, source: Source, dialect: Dialect) -> None:
        self.found: list[Diagnostic] = []
        self._function, self._source, self._dialect = function, source, dialect
        self._names = _Names(function)
        self._lacking: set[str] = set()
        """The names that have no value, or a wrong one, because of a failure."""
        self._has_failed = self._is_damaged = False

    def run(self, dialect: object, /, **constants: object) -> Generator[object, object, None]:
        code = self._function.__code__
        self._names.update({code.co_varnames[0]: dialect, **constants})
        text = self._source.generated or "".join(linecache.getlines(code.co_filename))
        for statement in _bodies(text).get(code.co_firstlineno, ()):
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield):
                yield None
            else:
                self._read([statement])

    def is_certain(self, diagnostic: Diagnostic) -> bool:
        """Whether the verifier would have found this even if nothing had been passed over."""
        is_local = diagnostic.code == "out-of-bounds" or (
            diagnostic.code == "ill-formed" and not self._lacking
        )
        return not self._has_failed or (is_local and not self._is_damaged)

    def _read(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            if len(self.found) >= MAX_ERRORS:
                self._is_damaged = True
            elif isinstance(statement, ast.With):
                self._read_with(statement)
            elif isinstance(statement, ast.If):
                self._read_if(statement)
            else:
                self._attempt(statement)

    def _read_with(self, statement: ast.With) -> None:
        stack = ExitStack()
        for item in statement.items:
            targets = [item.optional_vars or ast.Name(_RESULT, ast.Store())]
            self._names[_STACK] = stack.enter_context
            entry = ast.Call(ast.Name(_STACK, ast.Load()), [item.context_expr], [])
            if not self._attempt(_at(statement, ast.Assign(targets, entry))):
                self._is_damaged |= not self._open_any_loop(item, stack)
        self._read(statement.body)
        self._names[_STACK] = stack.close
        self._attempt(_at(statement, ast.Expr(ast.Call(ast.Name(_STACK, ast.Load()), [], []))), is_exit=True)

    def _open_any_loop(self, item: ast.withitem, stack: ExitStack) -> bool:
        """Stand in for a loop whose bounds are wrong. Its variables are integers, whatever those are."""
        match item.context_expr:
            case ast.Call(func=ast.Attribute(attr="for_"), args=[ast.Call(func=ast.Attribute()), *_]):
                with suppress(Exception):
                    for name in _names_in(item.optional_vars, ast.Store):
                        loop = self._dialect.for_(self._dialect.range_(2), names=name)
                        self._names[name] = stack.enter_context(loop)
                        self._lacking.discard(name)
                    return True
        return False

    def _read_if(self, statement: ast.If) -> None:
        conditionals = IRBuilder.current().conditionals
        depth = len(conditionals)
        was_lacking = not self._lacking.isdisjoint(_names_in(statement.test, ast.Load))
        if self._attempt(_at(statement, ast.Assign([ast.Name(_RESULT, ast.Store())], statement.test))):
            self._read(statement.body if self._names[_RESULT] else statement.orelse)
            return
        self._is_damaged = True
        test = ast.unparse(statement.test)
        if ".begin_if_(" in test:
            conditionals[depth:] = [Conditional()]
        # A branch that Python might not have chosen need not make sense.
        if ".begin_" in test and "constexpr=" not in test and not was_lacking:
            self._read(statement.body)
            return
        self._lacking.update(_names_in(statement, ast.Store))
        if ".begin_" in test and conditionals:
            conditionals[-1].decided = True

    def _attempt(self, statement: ast.stmt, *, is_exit: bool = False) -> bool:
        """Run a simple statement, unless it is known to be wrong; returns whether it has had its effect."""
        span = self._source.spans.get(statement.lineno)
        bound = (
            [statement.name]
            if isinstance(statement, ast.FunctionDef)
            else list(_names_in(statement, ast.Store))
        )
        is_wrong = span is not None and self._source.has_error_in(span)
        is_sound = is_exit or (not is_wrong and self._lacking.isdisjoint(_names_in(statement, ast.Load)))
        # A frame that lacks some of its statements may not end well.
        if is_sound and self._execute(statement, is_quiet=is_exit and self._has_failed):
            self._lacking.difference_update(bound)
            if self._is_damaged:
                self._lacking.update(name for name in bound if self._names.get(name) is MISSING)
            return True
        self._has_failed = True
        self._is_damaged |= is_exit
        self._lacking.update(name for name in bound if name != _RESULT and not name.startswith("_callee"))
        self._lacking.update(name for name in _changed_in(statement) if self._is_pythons(name))
        return False

    def _execute(self, statement: ast.stmt, *, is_quiet: bool) -> bool:
        frames = IRBuilder.current().frames
        depth = len(frames)
        code = compile(ast.Module([statement], []), self._function.__code__.co_filename, "exec")
        try:
            exec(code, self._names)
        except Exception as error:
            del frames[depth:]
            if isinstance(error, AttributeError):  # A variable that hides `T` would fail in every statement.
                self._lacking.update(filter(self._hides_module, _names_in(statement, ast.Load)))
            if not is_quiet and not (isinstance(error, NameError) and error.name in self._names.variables):
                self.found += filter(self._is_independent, diagnose(error, None, self._dialect))
            return False
        return True

    def _is_independent(self, diagnostic: Diagnostic) -> bool:
        code = diagnostic.code
        follows = (self._has_failed and code in _OF_A_WHOLE_BODY) or (
            self._is_damaged and code in _OF_STRUCTURE
        )
        return not follows and code not in _NEVER_CERTAIN

    def _hides_module(self, variable: str) -> bool:
        with suppress(KeyError):
            hidden = self._names.globals[re.sub(r"_\d*$", "", variable)]
            return variable in self._names.variables and isinstance(hidden, ModuleType)
        return False

    def _is_pythons(self, name: str) -> bool:
        try:
            return not isinstance(self._names[name], Operators)
        except KeyError:
            return False


@lru_cache(maxsize=1)
def _bodies(generated: str) -> Mapping[int, Sequence[ast.stmt]]:
    """Each function's statements, by the line at which its code starts."""
    functions = (each for each in ast.walk(ast.parse(generated)) if isinstance(each, ast.FunctionDef))
    return {min([each.lineno, *(it.lineno for it in each.decorator_list)]): each.body for each in functions}


def _at(place: ast.stmt, statement: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, place))


def _names_in(node: ast.AST | None, context: type[ast.expr_context]) -> Iterator[str]:
    names = (each for each in (ast.walk(node) if node else ()) if isinstance(each, ast.Name))
    return (each.id for each in names if isinstance(each.ctx, context))


def _changed_in(statement: ast.stmt) -> Iterator[str]:
    """The names of the containers and objects that it may have been about to change."""
    for call in (each for each in ast.walk(statement) if isinstance(each, ast.Call)):
        if isinstance(call.func, ast.Attribute) and call.func.attr in _CHANGING_HOOKS:
            owners = call.args[:1] or [each.value for each in call.keywords if each.arg == "target"]
            yield from _names_in(owners[0], ast.Load)
