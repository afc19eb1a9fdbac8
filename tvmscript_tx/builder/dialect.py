"""The base of a dialect's builder: the `X` of generated code.

A dialect plugin is three things.

1. A subclass of `Dialect`, with one instance for each generation (or see `plain.py`).
   It overrides the hooks below, which by
   default refuse their statement. Operators, calls, `A[i]`, `A[i] = v` and `with frame:` are plain Python on
   the dialect's own values, whose `__bool__` should raise a `Mistake`. `ControlFlow` and `Assignments` hold
   the hooks that are the same for every dialect, written in terms of these.
2. A namespace: a module whose attributes are the names that scripts use. `dir()` of it is what completion
   offers, and what `getattr` does not find is an unknown name, in sub-namespaces that are modules, classes or
   `SimpleNamespace`s too. Its decorators come from `function_decorator` and `macro_decorator`, and its
   callables are marked with `tvmscript_tx.registry`. The transpiler imports it, so keep that quick. Under the
   live decorators Python evaluates annotations itself, outside any builder: that must not raise.
3. `registry.register_namespace(path, module)` for each import path that stands for the namespace. A plugin's
   own module needs none.

A script function becomes a generator that is run inside `X.function(decl=True, ...)`, up to its `yield` for
the signature, and again inside that frame for the body:

    @I.function_(T.prim_func, private=True)
    def scale(X):
        n = X.resolve_type_var_("n", dtype="int32")
        A = X.arg_("A", T.Buffer((n,), "float32"))
        yield
        with X.for_(X.range_(n), names="i") as i:
            x = X.bind_(A[i] * 2, name="x")
            A[i] = x
            X.emit_(T.evaluate(0))

Generated code passes no positions: `current_span()` is the statement being built, and a `Mistake` raised
anywhere gets its position on the way out. The transpiler settles which names are visible where.

Code that builds by hand may pass more than the signatures below show; see `by_hand.py`. An override need not
know of that.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, MappingView, Sequence
from typing import TYPE_CHECKING

from tvmscript_tx.builder.assignments import Assignments
from tvmscript_tx.builder.base import MISSING, AlreadyEmitted, Frame, IRBuilder
from tvmscript_tx.builder.by_hand import complete_hooks
from tvmscript_tx.builder.control import ControlFlow
from tvmscript_tx.builder.frames import FunctionFrame, GlobalFunction, current_function
from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.registry import COMPARISON_HOOKS, Scoping, constexpr

if TYPE_CHECKING:
    from tvmscript_tx.transpiler.advice import Habits

_PYTHON_VALUES = (int, float, str, bytes, tuple, list, dict, set, frozenset, range, MappingView, Iterator)


class Dialect(ControlFlow, Assignments):
    """The hooks that generated code calls, each of which stands for one piece of syntax."""

    scoping = Scoping()
    generation: str | None = None
    """The spelling that a module of these functions prints in; None if the dialect does not care."""
    supports_mutable_declarations = True
    """If not, what the registry says of mutable declarations does not apply in its functions."""
    constexpr = staticmethod(constexpr)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        complete_hooks(cls)

    # Functions

    def function(self, *, decl: bool = False) -> FunctionFrame:
        """The frame of a new function. An override adds the keywords that the decorator's options map to.

        A dialect with local functions also takes `local=True`.
        """
        raise self.refusal("a function")

    def func_name_(self, name: str) -> None:
        """Name the current function."""
        frame = current_function()
        if frame.name is not None:
            raise Mistake("duplicate", f"the function is already named `{frame.name}`")
        frame.name = name

    def arg_(self, name: str, annotation: object) -> object:
        """Add a parameter, and return its value. `annotation` may be a bare constructor, or a variable.

        Where a size was used before the scalar parameter that gives it, `symbols[name]` of the function's
        frame is that size, and must become the parameter. See also `IRBuilder.absent_parameters`.
        """
        raise self.refusal("a parameter")

    def func_ret_type_(self, annotation: object) -> None:
        """`-> annotation`, which may be None."""
        raise self.refusal("a return annotation")

    def check_well_formed_(self, function: object, module: object = None) -> None:
        """Raise `Mistake` or `ScriptError` if a finished function, of `module` if given, is ill-formed."""

    def call_global_(self, callee: GlobalFunction, args: Sequence[object]) -> object:
        """`Module.function(*args)`."""
        raise self.refusal("a call of another function")

    def return_(self, value: object = MISSING) -> object:
        """`return value`."""
        raise self.refusal("`return`")

    # Symbolic sizes

    def type_var_(self, name: str, dtype: object = None) -> object:
        """A new symbolic variable; `dtype` None is the dialect's default."""
        raise self.refusal("a symbolic size")

    def resolve_type_var_(self, name: str, dtype: object = None) -> object:
        """The current function's symbolic variable `name`, which is made at its first mention."""
        own = current_function()
        for frame in reversed(IRBuilder.current().frames):
            if isinstance(frame, FunctionFrame) and name in frame.symbols:
                return frame.symbols[name]
        own.symbols[name] = symbol = self.type_var_(name, dtype)
        return symbol

    # Names and statements

    def bind_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        """`name = value` or `name: ty = value`, as a new binding. Returns what the name then stands for.

        Any Python value may arrive; return those that are none of the dialect's business as they are.
        """
        return value.value if isinstance(value, AlreadyEmitted) else value

    def scope_var_query_or_decl_(self, value: object, *, name: str) -> object:
        """`name = call()`, where the call owns the variable: name it, and bind nothing."""
        return value

    def decl_mutable_var_(self, value: object = MISSING, *, name: str, ty: object = None) -> object:
        """`name: ty = value`, `name: ty` or `name = call()`, registered as declaring a mutable variable."""
        raise self.refusal("a mutable variable")

    def set_mutable_var_(self, target: object, value: object) -> object:
        """Store to a mutable variable."""
        raise self.refusal("assigning a mutable variable")

    def is_mutable_(self, value: object) -> bool:
        """Whether assigning a name that stands for `value` stores to it."""
        return False

    def hold_(self, value: object) -> object:
        """`value` as it is now, whatever is stored later. Each value of `a, b = b, a` passes through it."""
        return value

    def export_(self, value: object) -> object:
        """What a name stands for after the `with` block that exported it (see `register_export`)."""
        return value

    def emit_(self, value: object) -> None:
        """An expression as a statement. An override ignores None and `AlreadyEmitted`, as this does.

        A frame that arrives here can be opened with `__enter__()`; it then lasts as long as its parent.
        """
        if value is not None and not isinstance(value, AlreadyEmitted):
            raise self.refusal("an expression as a statement")

    def assert_(self, condition: object, message: object = None) -> object:
        """`assert condition, message`."""
        raise self.refusal("`assert`")

    # Loops

    def range_(self, *bounds: object, **options: object) -> object:
        """Python's `range` as the iterable of a `for`."""
        raise self.refusal("`for`")

    def for_(self, iterable: object, names: str | Sequence[str]) -> Frame:
        """The frame of `for names in iterable`.

        Entering it gives one value if `names` is a string, and otherwise a sequence, for which the count must
        be checked. One of the names may be `*starred`; the sequence stays flat.
        """
        raise self.refusal("`for`")

    def while_(self, condition: object) -> Frame:
        """The frame of `while condition`."""
        raise self.refusal("`while`")

    def break_(self) -> object:
        """`break`."""
        raise self.refusal("`break`")

    def continue_(self) -> object:
        """`continue`."""
        raise self.refusal("`continue`")

    # Conditions

    def is_runtime_(self, value: object) -> bool:
        """Whether `value` is one of the dialect's own, whose truth Python cannot know."""
        return not (
            value is None or isinstance(value, _PYTHON_VALUES) or hasattr(type(value), "__array_interface__")
        )

    def if_(self, condition: object) -> Frame:
        """The frame around `then_` and `else_`. With `Scoping.if_has_value`, its `exit` sets `result`."""
        raise self.refusal("`if`")

    def then_(self) -> Frame:
        """The frame of the first branch."""
        raise self.refusal("`if`")

    def else_(self) -> Frame:
        """The frame of the second branch."""
        raise self.refusal("`else`")

    def and_(self, left: object, right: object) -> object:
        """`left and right`, where `left` is a run-time value. Callers may pass more; see `by_hand.py`."""
        raise self.refusal("`and`")

    def or_(self, left: object, right: object) -> object:
        """`left or right`, where `left` is a run-time value."""
        raise self.refusal("`or`")

    def not_(self, value: object) -> object:
        """`not value`, of a run-time value."""
        raise self.refusal("`not`")

    def if_then_else_(self, condition: object, then: object, otherwise: object) -> object:
        """`then if condition else otherwise`, where `condition` is a run-time value."""
        raise self.refusal("a conditional expression")

    # Comparisons

    def eq(self, lhs: object, rhs: object) -> object:
        """`lhs == rhs`."""
        return self._compare("==", lhs, rhs)

    def ne(self, lhs: object, rhs: object) -> object:
        """`lhs != rhs`."""
        return self._compare("!=", lhs, rhs)

    def lt(self, lhs: object, rhs: object) -> object:
        """`lhs < rhs`."""
        return self._compare("<", lhs, rhs)

    def le(self, lhs: object, rhs: object) -> object:
        """`lhs <= rhs`."""
        return self._compare("<=", lhs, rhs)

    def gt(self, lhs: object, rhs: object) -> object:
        """`lhs > rhs`."""
        return self._compare(">", lhs, rhs)

    def ge(self, lhs: object, rhs: object) -> object:
        """`lhs >= rhs`."""
        return self._compare(">=", lhs, rhs)

    def _compare(self, symbol: str, lhs: object, rhs: object) -> object:
        lhs, rhs = self.wrap(lhs), self.wrap(rhs)
        self.check_comparison(symbol, lhs, rhs)
        return getattr(operator, COMPARISON_HOOKS[symbol])(lhs, rhs)

    def check_comparison(self, symbol: str, lhs: object, rhs: object) -> None:
        """Refuse what a script may not compare, though a Python function that it calls may."""

    # For plugins

    def wrap(self, node: object) -> object:
        """The value that scripts see for a node of the IR."""
        return node

    def unwrap(self, value: object) -> object:
        """The node of the IR that a script's value stands for."""
        return value

    def describe_habits(self, operands: Sequence[object]) -> Habits:
        """What to write for the names of Python and NumPy, given the values of such operands as are known."""
        from tvmscript_tx.transpiler.advice import Habits

        return Habits()

    def refusal(self, what: str) -> Mistake:
        """The mistake for syntax that this dialect gives no meaning."""
        return Mistake("unsupported-syntax", f"{what} has no meaning in this kind of function")


complete_hooks(Dialect)
