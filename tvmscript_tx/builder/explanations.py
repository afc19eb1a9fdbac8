"""Says what an exception means for the expression that raised it, and what to write in its place."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from types import ModuleType, SimpleNamespace

from tvmscript_tx.builder.base import MISSING
from tvmscript_tx.builder.sites import Site
from tvmscript_tx.diagnostics import Edit, Fix, Mistake
from tvmscript_tx.ir.function import IRModule, NotCompiled
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.transpiler.advice import (
    Advice,
    Habits,
    advise_on_habit,
    explain_member,
    find_aliases,
    find_misspelt,
    habits_of,
)
from tvmscript_tx.transpiler.excerpts import shorten

_LIBRARIES = frozenset({"builtins", "cmath", "math", "numba", "numpy", "scipy", "statistics", "torch"})
_ABOUT_THE_STATEMENT = frozenset(
    {"misplaced", "duplicate", "lost-assignment", "wrong-count", "host-mutation"}
)
_KEYWORDS = {"dim": "axis", "dims": "axes", "axis": "axes", "size": "shape"}
_SEQUENCES = ("shape", "tensors", "axes", "bindings")
_ARITY = re.compile(r"[\w.<>]+\(\) ((?:missing|takes|got) .*)")


def explain(error: Exception, site: Site, dialect: object) -> Mistake:
    """`error`, which left the user's code at `site` while `dialect` was building, with its span."""
    explainer = _Explainer(error, site, dialect)
    mistake = explainer.explain()
    if mistake.span in (None, site.statement):
        node = explainer.blame(mistake)
        span = site.statement if node is None else site.excerpt.span_of(node)
        mistake = Mistake(mistake.code, mistake.message, mistake.help, span, mistake.fix)
    if mistake.fix is not None and not site.is_script:  # A Python function may serve arrays too.
        mistake.fix = mistake.fix._replace(is_safe=False)
    return mistake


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


class _Explainer:
    """Each method that is named after a kind of mistake returns None unless the error is of that kind."""

    def __init__(self, error: Exception, site: Site, dialect: object) -> None:
        self.error, self.site, self.dialect = error, site, dialect
        self.excerpt, self.node = site.excerpt, site.node
        self.plain = restate(error)
        self.aliases = find_aliases(site.visible())

    def explain(self) -> Mistake:
        if self.plain.code in ("limit-exceeded", "needs-tvm", "host-mutation"):
            return self.plain
        kinds: Sequence[Callable[[], Mistake | None]] = (
            self.undefined_name,
            self.unknown_attribute,
            self.uncompiled_call,
            self.foreign_call,
            self.other_dialects_call,
            self.python_operator,
            self.misplaced_arguments,
            self.wrong_arguments,
            self.uncallable,
            self.unsubscriptable,
            self.uncalled_frame,
            self.python_container,
            self.python_annotation,
        )
        return next(filter(None, (kind() for kind in kinds)), self.plain)

    def blame(self, mistake: Mistake) -> ast.expr | None:
        """The narrowest expression that is at fault."""
        if mistake.code == "unsupported-syntax" and "has no meaning" in mistake.message:
            return None
        if mistake.blames_value or (self.node is None and mistake.code not in _ABOUT_THE_STATEMENT):
            return self.annotation() if mistake.code == "bad-annotation" else self.site.operand or self.node
        return self.node

    def annotation(self) -> ast.expr | None:
        declarations = (each for each in self.excerpt.nodes if isinstance(each, (ast.AnnAssign, ast.arg)))
        return next((each.annotation for each in declarations), None)

    def quote(self, node: ast.expr) -> str:
        return f"`{shorten(self.excerpt.code_of(node))}`"

    def advise(self, name: str, node: ast.expr, operands: Sequence[ast.expr]) -> tuple[Advice | None, Habits]:
        habits = habits_of(self.dialect, [self.site.evaluate(each) for each in operands])
        return advise_on_habit(habits, name, self.excerpt, node, operands, self.aliases), habits

    def is_runtime(self, node: ast.AST) -> bool:
        """Whether it mentions a value of the script."""
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        return any(isinstance(self.site.evaluate(each), Operators) for each in names)

    def calls(self) -> Iterator[ast.Call]:
        """The call that failed; where Python does not tell which one that is, any of them."""
        nodes = [self.node] if self.site.knows_columns else reversed(self.excerpt.nodes)
        return (each for each in nodes if isinstance(each, ast.Call))

    # Names

    def undefined_name(self) -> Mistake | None:
        if not isinstance(self.error, NameError):
            return None
        name = self.error.name or str(self.error).partition("'")[2].partition("'")[0]
        node = self.excerpt.find(name)
        close = find_misspelt(name, dict(self.site.visible()))
        advice = Advice(f"did you mean `{close}`?", Fix.replace(name, close)) if close else Advice()
        if self.site.is_defined_below(name):
            advice = Advice("a script is built where it stands, so move that definition above it")
        span = None if node is None else self.excerpt.span_of(node)
        return Mistake("undefined-name", f"`{name}` is not defined", advice.help, span, advice.fix)

    def unknown_attribute(self) -> Mistake | None:
        error = self.error
        if isinstance(error, Mistake) or not isinstance(error, AttributeError) or error.name is None:
            return None
        name, owner = error.name, error.obj
        found = (each for each in (self.node, *self.excerpt.nodes) if isinstance(each, ast.Attribute))
        if (node := next((each for each in found if each.attr == name), None)) is None:
            return None
        span, code = self.excerpt.span_of(node), ast.unparse(node)
        root = self.site.global_value(code.partition(".")[0])
        if isinstance(owner, (ModuleType, SimpleNamespace)) and find_aliases([("", root)]):
            mistake = explain_member(code.split("."), root, self.excerpt, self.aliases)
            return Mistake(mistake.code, mistake.message, mistake.help, span, mistake.fix)
        if isinstance(owner, Operators) and isinstance(node.value, ast.Name) and find_aliases([("", root)]):
            message = f"{self.quote(node.value)} is the script's own variable here, and hides the namespace"
            return Mistake("unknown-name", message, "rename that variable", self.excerpt.span_of(node.value))
        advice, habits = None, Habits()
        if isinstance(owner, Operators):
            call = self.excerpt.call_of(node)
            advice, habits = self.advise(name, call or node, [node.value, *(call.args if call else ())])
        elif isinstance(owner, IRModule) and name in owner:
            written, fix = self.excerpt.rewrite(node, f'{{0}}["{name}"]', [node.value], is_safe=True)
            advice = Advice(f"outside the module, its function is `{written}`", fix)
        if advice is None and (close := find_misspelt(name, dir(owner))):
            advice = Advice(
                f"did you mean `{close}`?", Fix.replace(code, code.removesuffix(name) + close, span)
            )
        help, mend = advice or Advice(habits.otherwise)
        return Mistake("unknown-name", f"{self.quote(node.value)} has no `{name}`", help, span, mend)

    # Calls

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
            elif name == "pow" and isinstance(self.error, Mistake) and "T.pow(" not in str(self.error.help):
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

    def python_operator(self) -> Mistake | None:
        node = self.node
        if not (isinstance(node, ast.BinOp) and isinstance(self.error, Mistake)):
            return None
        advice = None
        is_power = isinstance(node.op, ast.Pow) and self.plain.code == "not-constant"
        parent = self.excerpt.parent_of(node)
        if is_power and "T.pow(" in str(self.plain.help):
            advice = self.advise("pow", node, [node.left, node.right])[0]
        elif isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):
            advice = self.advise("pow", node, [node.left, node.right])[0]
            if advice is not None and advice.fix is not None:
                advice = Advice(
                    f"`^` is exclusive or; for a power, {advice.help}", advice.fix._replace(is_safe=False)
                )
        elif isinstance(node.op, (ast.BitAnd, ast.BitOr)) and isinstance(parent, ast.Compare):
            symbol, word = ("&", "and") if isinstance(node.op, ast.BitAnd) else ("|", "or")
            if len(parent.ops) > 1:
                fix = Fix.replace(symbol, word)
                advice = Advice(f"`{symbol}` binds tighter than a comparison; write `{word}`", fix)
        return advice and Mistake(self.plain.code, self.plain.message, advice.help, None, advice.fix)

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

    def unsubscriptable(self) -> Mistake | None:
        node = self.node
        is_refused = str(self.error).endswith(("is not subscriptable", "does not support item assignment"))
        if not (isinstance(node, ast.Subscript) and is_refused):
            return None
        is_function = callable(self.site.evaluate(node.value)) and isinstance(node.ctx, ast.Load)
        help = "call it with parentheses" if is_function else None
        return Mistake(
            "type-mismatch", f"{self.quote(node.value)} is not a buffer, and takes no such index", help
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

    # Python's own values

    def python_container(self) -> Mistake | None:
        node = self.node
        if not isinstance(node, ast.Subscript) or not self.site.is_script:
            return None
        container = self.site.evaluate(node.value)
        if not (isinstance(container, (list, tuple)) or hasattr(type(container), "__array_interface__")):
            return None
        if (
            self.plain.code == "python-error"
            and isinstance(self.error, IndexError)
            and isinstance(index := self.site.evaluate(node.slice), int)
        ):
            count = len(container)  # type: ignore[arg-type]
            message = (
                f"{self.quote(node.value)} has {count} item{'s' * (count != 1)}, so it has no item {index}"
            )
            return Mistake(self.plain.code, message, "indices start at 0")
        if not self.is_runtime(node.slice) or self.plain.code not in ("not-constant", "python-error"):
            return None
        message = (
            f"{self.quote(node.value)} is a Python {type(container).__name__}, "
            "so its index cannot be a value that is known only at run time"
        )
        advice = (
            "keep the values in a buffer, from `T.alloc_buffer` or a parameter; "
            "for an index that Python knows, write `k = T.meta_var(3)`"
        )
        return Mistake("not-constant", message, advice)

    def python_annotation(self) -> Mistake | None:
        if self.plain.code != "bad-annotation" or (node := self.annotation()) is None:
            return None
        name = self.excerpt.code_of(node).partition("(")[0].rpartition(".")[2]
        is_array = isinstance(node, ast.Subscript) and ":" in self.excerpt.code_of(node)  # As in Numba.
        right = habits_of(self.dialect).annotations.get("ndarray" if is_array else name)
        if right is None:
            return None
        if isinstance(node, ast.Call):
            code, fix = self.excerpt.rewrite(node, right.partition("(")[0], node.args)
        else:
            code, fix = self.excerpt.rewrite(node, right)
        if "(" in right and not isinstance(node, ast.Call):
            return Mistake(self.plain.code, self.plain.message, f"give its shape and dtype, as in `{code}`")
        return Mistake(self.plain.code, self.plain.message, f"write `{code}`", None, fix)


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
