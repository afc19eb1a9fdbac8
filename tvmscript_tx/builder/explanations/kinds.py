"""Tries each kind of mistake in turn. Those of names, operators and Python's own values are here."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace

from tvmscript_tx.builder.explanations.calls import Calls
from tvmscript_tx.builder.sites import Site
from tvmscript_tx.diagnostics import Fix, Mistake
from tvmscript_tx.ir.function import IRModule
from tvmscript_tx.ir.overloading import Operators
from tvmscript_tx.transpiler.advice import (
    Advice,
    Habits,
    explain_member,
    find_aliases,
    find_misspelt,
    habits_of,
)

_ABOUT_THE_STATEMENT = frozenset(
    {"misplaced", "duplicate", "lost-assignment", "wrong-count", "host-mutation"}
)


def explain(error: Exception, site: Site, dialect: object) -> Mistake:
    """`error`, which left the user's code at `site` while `dialect` was building, with its span."""
    explainer = _Explainer(error, site, dialect)
    mistake = explainer.explain()
    if mistake.span in (None, site.statement):
        node = explainer.blame(mistake)
        span = site.statement if node is None else site.excerpt.span_of(node)
        mistake = Mistake(mistake.code, mistake.message, mistake.help, span, mistake.fix)
    # A Python function may serve arrays too; and without columns, which call failed is a guess.
    if mistake.fix is not None and not (site.is_script and site.knows_columns):
        mistake.fix = mistake.fix._replace(is_safe=False)
    return mistake


class _Explainer(Calls):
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

    # Python's own operators and values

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
