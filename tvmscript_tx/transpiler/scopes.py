"""The names inside a script definition, and the Python variables that stand for them.

A script's blocks are scopes and Python's are not, so a binding that hides another gets a variable of its own:
`x_1` for the inner `x`. One that would hide `X` or `I` is `X_` or `I_`. Blocks side by side use the same
variables, so an edit of one changes nothing in the others. A body is read once, so nothing needs
restoring when a block ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import chain, count

from tvmscript_tx.diagnostics import Diagnostic, Span
from tvmscript_tx.registry import Scoping, is_mutable_var_decl
from tvmscript_tx.transpiler.host import HostScope, Resolver
from tvmscript_tx.transpiler.paths import UNKNOWN
from tvmscript_tx.transpiler.syntax import Syntax
from tvmscript_tx.transpiler.writer import Line


class Kind(Enum):
    """What assigning a name again does."""

    CONSTANT = auto()  # Binds anew.
    PLAIN = auto()  # The same, but a generation may forbid it in the same scope.
    MUTABLE = auto()  # Stores.
    UNDECIDED = auto()  # The builder decides, by the value.
    SIZE = auto()  # A symbolic size that a string or a `TypeVar` brought in; binds anew.
    DECLARED_SIZE = auto()  # Is refused.


class Binding:
    """One binding of a name."""

    def __init__(self, name: str, variable: str, kind: Kind, span: Span, scope: LexicalScope) -> None:
        self.name = name
        self.variable = variable
        self.kind = kind
        self.span = span
        self.scope = scope
        self.known: object = UNKNOWN
        """What can be told of its value, where it is an alias or a macro."""
        self.members: object = None
        self.is_runtime = False
        """Whether it is sure not to be a Python value."""
        self.is_scalar = False
        """Whether it looks like a number, which a generation with mutable bindings makes mutable."""
        self.is_own = False
        """Whether the dialect is sure to have made its value, so that it is no Python container."""
        self.is_target = False
        """Whether a `for` or a `with` has bound it."""
        self.may_be_missing = False
        self.last_read = -1
        self.on_read: list[Callable[[], None]] = []
        """Each reports an assignment that is lost if it is read again."""
        self.captures: list[Binding] = []
        """For a macro or a Python function: the bindings around it that a call reads."""
        self.complete: Callable[[], list[Binding]] | None = None
        """Fills in the lines that give its variable a value; returns the bindings that those use."""

    def need(self) -> str:
        """Make sure that generated code gives the variable its value; returns the variable."""
        pending = [self]
        while pending:
            binding = pending.pop()
            if (complete := binding.complete) is not None:
                binding.complete = None
                pending += complete()
        return self.variable


class LexicalScope:
    """A function's body, a loop, a branch or a `with` block."""

    def __init__(self, parent: LexicalScope | None, function: Function, opened: int = 0) -> None:
        self.parent = parent
        self.function = function
        self.opened = opened
        """When it began, on the clock of `Binding.last_read`."""
        self.bindings: dict[str, Binding] = {}
        self.variables: set[str] = set()
        self.is_loop = False
        self.shared: dict[str, str] | None = None
        """In a branch whose names may outlive it: the variable that all the branches use for each."""
        self.exports: list[str] | None = None
        """In a `with` block: the names that outlive it."""
        self.lost: list[tuple[Binding, Callable[[], None]]] = []
        """The outer bindings that assignments inside failed to change, each with its report."""
        self.after: list[tuple[Binding, Callable[[], None]]] = []
        """In a loop: the outer bindings that may not be read after it, each with its report."""

    def outward(self) -> Iterator[LexicalScope]:
        scope: LexicalScope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def lookup(self, name: str) -> Binding | None:
        scope: LexicalScope | None = self
        while scope is not None:
            if name in scope.bindings:
                return scope.bindings[name]
            scope = scope.parent
        return None

    def bind(self, name: str, kind: Kind, span: Span, variable: str | None = None) -> Binding:
        """Bind `name` in this scope, to `variable` or else to the best one that is free."""
        if variable == name:
            self.function.unit.fix(name)
        variable = variable or self._variable(name)
        self.bindings[name] = binding = Binding(name, variable, kind, span, self)
        self.variables.add(variable)
        self.function.variables.add(variable)
        return binding

    def _variable(self, name: str) -> str:
        if name in self.bindings:
            return self.bindings[name].variable
        if self.shared is not None and name in self.shared:
            return self.shared[name]
        variable = next(each for each in self.function.spellings(name) if self._is_free(each, name))
        if self.shared is not None:
            # It outlives its branch, so no other block may use it for a binding of its own.
            if variable not in (name, f"{name}_"):
                variable = self.function.fresh(name)
            self.shared[name] = variable
        return variable

    def _is_free(self, variable: str, name: str) -> bool:
        function = self.function
        if variable in function.avoided or (variable != name and variable in function.unit.words):
            return False
        return not any(variable in it.variables or variable in it.function.unique for it in self.outward())


class Function:
    """A generated `def`: a script function, a macro or a module. The outermost stands for the host."""

    def __init__(
        self, unit: Unit, kind: str, scoping: Scoping, parent: LexicalScope | None, key: int = 0
    ) -> None:
        self.unit = unit
        self.kind = kind
        """`host`, or a kind of `Definition`."""
        self.scoping = scoping
        self.builder: object = None
        self.has_mutable_variables = True
        self.scope = LexicalScope(parent, self)
        self.avoided = unit.avoided.setdefault(key, set())
        """The host's names that it reads, and so must not use as variables."""
        self.variables: set[str] = set()
        self.unique: set[str] = set()
        """Those of its variables that `fresh` gave."""
        self.host_reads: set[str] = set()
        self.outer_reads: dict[Binding, None] = {}
        """The bindings of the functions around it that it reads."""
        self.host_bindings: dict[str, Binding] = {}
        """Stand-ins for the host's names, by which an assignment that hides one is found to be lost."""
        self.nonlocals: set[str] = set()
        self.ended: dict[str, Span] = {}
        """Where each name whose scope has ended was bound."""
        self.prologue: list[Line] = []
        self.depth = 0
        """The indentation of its body."""
        self.size_dtypes: dict[str, object] = {}
        """The dtypes that parameters and declarations give to sizes, which its signature may use earlier."""
        self.type_parameters: set[str] = set()
        self.class_variables: dict[str, str] = {}
        """The parameters that carry, for its annotations, the variables of the plain class that it is in."""
        self.in_signature = False
        self.is_hygienic = True
        self.returns_value = False
        self._numbers: dict[str, int] = {}

    def spellings(self, name: str) -> Iterator[str]:
        """The variables that could stand for `name`, from the best."""
        yield f"{name}_" if name in (self.unit.builder, self.unit.hooks) else name
        yield from (f"{name}_{number}" for number in count(1))

    def avoids(self, name: str) -> bool:
        return name in self.avoided or name in (self.unit.builder, self.unit.hooks)

    def fresh(self, stem: str) -> str:
        """A variable named after `stem` that hides nothing, and that nothing else will use."""
        outer = [scope.function for scope in self.scope.outward()]
        while True:
            self._numbers[stem] = number = self._numbers.get(stem, 0) + 1
            variable = f"{stem}_{number}"
            if variable not in self.unit.words and all(variable not in each.variables for each in outer):
                self.variables.add(variable)
                self.unique.add(variable)
                return variable

    def declares_mutable(self, constructor: object, syntax: str) -> bool:
        return self.has_mutable_variables and is_mutable_var_decl(constructor, syntax=syntax)

    def finish(self) -> None:
        """Note the variables that hide a name of the host's: the definition must then be translated again."""
        if hidden := (self.variables & self.host_reads) - self.avoided:
            self.avoided |= hidden
            self.unit.is_stale = True
        if self.scope.parent is not None:
            self.scope.parent.function.host_reads |= self.host_reads


class Unit:
    """What the translation of one outermost definition works with."""

    def __init__(
        self, syntax: Syntax, resolve: Resolver, host: HostScope, offset: int, words: set[str], hooks: str
    ) -> None:
        self.syntax = syntax
        self.resolve = resolve
        self.host = host
        self.offset = offset
        self.words = words
        """Every identifier in the definition."""
        self.hooks = hooks
        """The name of `I`."""
        self.builder = "X"
        """The name of `X`."""
        self.fixed_names: set[str] = set()
        """The author's names that generated code cannot respell, such as a macro's parameters."""
        self.avoided: dict[int, set[str]] = {}
        """Each function's `avoided`, kept from one attempt at the translation to the next."""
        self.is_stale = False
        """Whether this attempt chose a variable that hides a name of the host's."""
        self.diagnostics: dict[Diagnostic, None] = {}
        self.host_names: set[str] = set()
        """The names that it takes from the host."""
        for name in (self.builder, hooks):
            if {name, f"{name}_"} <= words:
                self.fix(name)

    def fix(self, name: str) -> None:
        """Note that generated code needs `name` as the author spelt it. The builder gives way to it."""
        self.fixed_names.add(name)
        if name == self.builder:
            self.builder = unused(name, {name, *self.words})
            self.is_stale = True


def unused(name: str, words: set[str]) -> str:
    """The first of `name`, `_name`, `_0_name`, `_1_name` and so on that is not in `words`."""
    candidates = chain((name, f"_{name}"), (f"_{number}_{name}" for number in count()))
    return next(candidate for candidate in candidates if candidate not in words)
