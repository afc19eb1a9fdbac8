"""The mistakes in a call: a callee that is foreign or not compiled, and arguments that do not fit."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType

from tvmscript_tx.builder.base import MISSING
from tvmscript_tx.builder.explanations.explainer import Explainer
from tvmscript_tx.diagnostics import Edit, Fix, Mistake
from tvmscript_tx.ir.function import NotCompiled
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.transpiler.advice import (
    Advice,
    find_misspelt,
)
from tvmscript_tx.transpiler.excerpts import shorten

_LIBRARIES = frozenset({"builtins", "cmath", "math", "numba", "numpy", "scipy", "statistics", "torch"})
_KEYWORDS = {"dim": "axis", "dims": "axes", "axis": "axes", "size": "shape"}
_SEQUENCES = ("shape", "tensors", "axes", "bindings")
_ARITY = re.compile(r"[\w.<>]+\(\) ((?:missing|takes|got) .*)")


class Calls(Explainer):
    def calls(self) -> Iterator[ast.Call]:
        """The call that failed; where Python does not tell which one that is, any of them."""
        nodes = [self.node] if self.site.knows_columns else reversed(self.excerpt.nodes)
        return (each for each in nodes if isinstance(each, ast.Call))

    def uncompiled_call(self) -> Mistake | None:
        if not isinstance(self.error, NotCompiled) or not self.site.is_script:
            return None
        message = f"`{self.error.name}` is a finished function, which another script cannot call"
        advice = "put both in one module and call it as `Module.name(...)`, or make it a macro"
        return Mistake("misplaced", message, advice)

    def foreign_call(self) -> Mistake | None:
        """A function of Python or NumPy that is given a value of the script."""
        for call in self.calls():
            callee = self.site.evaluate(call.func)
            module = getattr(callee, "__module__", None) or type(callee).__module__
            is_method = not isinstance(getattr(callee, "__self__", None), ModuleType | None)
            if callee is MISSING or is_method or str(module).partition(".")[0] not in _LIBRARIES:
                continue
            if not any(map(self.is_runtime, [*call.args, *call.keywords])):
                continue
            name = str(getattr(callee, "__name__", ""))
            advice, habits = self.advise(name, call, call.args)
            is_inner = isinstance(self.error, Mistake) and module == "builtins" and name != "len"
            if is_inner and (advice is None or self.plain.code != "not-constant"):
                return None  # As in `sum([x, A])`, it has only passed the values on.
            help, fix = advice or Advice(habits.otherwise)
            if name == "range":
                help, fix = "write it directly after `for ... in`; a step of -1 counts down", None
                if isinstance(self.excerpt.parent_of(call), ast.comprehension):
                    help = "Python unrolls a comprehension, so write a `for` statement with an accumulator"
            elif name == "pow" and is_inner and "T.pow(" not in str(self.plain.help):
                return None
            message = f"{self.quote(call.func)} runs in Python, which cannot use a run-time value"
            if name == "len":
                message = f"Python's `len` does not work on {self.quote(call.args[0])}"
            code = self.plain.code if self.plain.code != "python-error" else "type-mismatch"
            return Mistake(code, message, help, self.excerpt.span_of(call), fix)
        return None

    def other_dialects_call(self) -> Mistake | None:
        """`T.exp` of a tensor, or `R.exp` of a scalar."""
        call = self.node
        if not isinstance(call, ast.Call) or self.plain.code != "type-mismatch":
            return None
        alias, *path = ast.unparse(call.func).split(".")
        letter = next((letter for letter, name in self.aliases.items() if name == alias), None)
        if letter is None or not path:
            return None
        advice, habits = self.advise(path[-1], call, call.args)
        if advice is None or advice.fix is None or habits.letter in ("", letter):
            return None
        message = f"{self.quote(call.func)} belongs to another dialect, and does not take this value"
        return Mistake("type-mismatch", message, advice.help, None, advice.fix._replace(is_safe=False))

    def misplaced_arguments(self) -> Mistake | None:
        """A dtype in the place of a value, or a shape that is no tuple or has a wildcard."""
        call = self.node
        if not isinstance(call, ast.Call) or call.keywords or not 0 < len(call.args) < 9:
            return None
        names = [each.partition("=")[0] for each in _parameters_of(self.site.evaluate(call.func)) or ()]
        texts = [isinstance(each, ast.Constant) and isinstance(each.value, str) for each in call.args]
        wants_text = [name in ("dtype", "kinds") for name in names[:2]]
        fields = [f"{{{index + 1}}}" for index in range(len(call.args))]
        start = next((at for at, name in enumerate(names[:2]) if name in _SEQUENCES), len(texts))
        end = (*texts[start:], True).index(True) + start
        values = [self.site.evaluate(each) for each in call.args[start:end]]
        if len(texts) == 2 and any(wants_text) and texts == [not each for each in wants_text]:
            problem, fields = "its arguments have changed places", fields[::-1]
        elif len(values) > 1 and all(isinstance(each, (int, Operators)) for each in values):
            problem = f"its `{names[start]}` is one tuple"
            fields[start:end] = [f"({', '.join(fields[start:end])})"]
        elif values and isinstance(shape := values[0], tuple):
            if not any(each is None or (type(each) is int and each < 0) for each in shape):
                return None
            help = 'for a size that each call gives, write a name as a string, such as `"n"`'
            return Mistake(self.plain.code, self.plain.message, help)
        else:
            return None
        code, fix = self.excerpt.rewrite(call, f"{{0}}({', '.join(fields)})", [call.func, *call.args])
        message = f"{self.quote(call.func)} is called wrongly: {problem}"
        return Mistake(self.plain.code, message, f"write `{shorten(code)}`", None, fix)

    def wrong_arguments(self) -> Mistake | None:
        """Python's complaint about a call, with the callee as the script names it, and its signature."""
        call = self.node
        if not isinstance(call, ast.Call) or self.plain.code != "wrong-arguments":
            return None
        callee, name = self.site.evaluate(call.func), shorten(self.excerpt.code_of(call.func))
        message, help, parameters = self.plain.message, self.plain.help, _parameters_of(callee)
        if isinstance(self.error, TypeError) and (complaint := _ARITY.fullmatch(str(self.error))):
            is_own = str(self.error).startswith(f"{getattr(callee, '__qualname__', '')}(")
            if not is_own and not _fails_to_bind(callee, call):
                return None
            message = f"`{name}` {complaint[1]}".replace("` missing", "` is missing").replace("'", "`")
            help = (
                f"call it as `{name}({', '.join(parameters or ())})`"
                if _fails_to_bind(callee, call)
                else None
            )
            help_with_habit, fix = self.advise(name.rpartition(".")[2], call, call.args)[0] or Advice()
            if fix is not None and fix.edits[0].new != name:
                return Mistake("wrong-arguments", message, help_with_habit, None, fix._replace(is_safe=False))
            if help and "positional argument" in message and " but " in message:
                keywords = _parameters_of(callee, inspect.Parameter.KEYWORD_ONLY)
                help += f", and give by name: {', '.join(keywords)}" if keywords else ""
        known = [each.partition("=")[0] for each in parameters or ()]
        for keyword in call.keywords:
            if (wrong := keyword.arg) and wrong not in known and f"`{wrong}`" in message:
                right = _KEYWORDS[wrong] if _KEYWORDS.get(wrong) in known else find_misspelt(wrong, known)
                if right:
                    fix = Fix.replace(f"{wrong}=", f"{right}=")
                    return Mistake("wrong-arguments", message, f"did you mean `{right}`?", None, fix)
        return Mistake("wrong-arguments", message, help, self.plain.span, self.plain.fix)

    def uncallable(self) -> Mistake | None:
        call = self.node
        if not (isinstance(call, ast.Call) and str(self.error).endswith("object is not callable")):
            return None
        callee = self.site.evaluate(call.func)
        advice = Advice()
        if hasattr(callee, "__getitem__") and 0 < len(call.args) < 9:
            template = f"{{0}}[{', '.join(f'{{{index + 1}}}' for index in range(len(call.args)))}]"
            code, fix = self.excerpt.rewrite(call, template, [call.func, *call.args])
            advice = Advice(f"index it with brackets: `{shorten(code)}`", fix)
        return Mistake(
            "type-mismatch", f"{self.quote(call.func)} is not a function", advice.help, None, advice.fix
        )

    def uncalled_frame(self) -> Mistake | None:
        """`with T.init:`."""
        is_refused = "context manager" in str(self.error) or str(self.error) == "__enter__"
        if not is_refused or (manager := self.site.operand) is None:
            return None
        parameters = _parameters_of(self.site.evaluate(manager))
        if parameters is None:
            return Mistake(
                "type-mismatch", f"{self.quote(manager)} does not open a block", "remove the `with`"
            )
        code, span = self.excerpt.code_of(manager), self.excerpt.span_of(manager)
        fix = Fix("Add `()`", (Edit(None, f"{code}()", span),), is_safe=not parameters)
        return Mistake(
            "type-mismatch", f"`{code}` is named here, but not called", f"write `{code}()`", span, fix
        )


def _parameters_of(callee: object, kind: object = None) -> list[str] | None:
    """Those of one kind, or else those that can be given by position; None if it has no signature."""
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(callee).parameters.values()  # type: ignore[arg-type]
        chosen = (
            each for each in parameters if (each.kind is kind if kind else each.kind < each.KEYWORD_ONLY)
        )
        shown = (each.replace(annotation=each.empty) for each in chosen)
        return [str(each).replace("'", '"') for each in shown]
    return None


def _fails_to_bind(callee: object, call: ast.Call) -> bool:
    """Whether the arguments do not suit this callee, as opposed to one that it calls."""
    try:
        signature = inspect.signature(callee)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    try:
        signature.bind(*call.args, **{str(each.arg): None for each in call.keywords})
    except TypeError:
        return True
    return False
