"""The `T` of one generation: its decorators, and every other name on demand."""

from __future__ import annotations

from collections.abc import Callable

from tvmscript_tx.builder.decorators import Decorator, function_decorator, macro_decorator
from tvmscript_tx.builder.failures import OurFramesHidden, missing_member
from tvmscript_tx.dialects.tir.dialect import TensorIR
from tvmscript_tx.dialects.tir.generations import Generation
from tvmscript_tx.dialects.tir.names import all_names, lookup
from tvmscript_tx.ir.function import PrimFunc

_OPTIONS = {"private": "private", "s_tir": "s_tir", "is_stir": "s_tir", "persistent": "persistent"}


class Namespace:
    """Fills `members`, the globals of a public module, which takes `find` as its `__getattr__`."""

    def __init__(self, rules: Generation, members: dict[str, object]) -> None:
        self.members = members
        self.builder = builder = TensorIR(rules)
        self.function: Decorator[PrimFunc] = function_decorator(
            "prim_func", builder, option_map=_OPTIONS, doc="Makes a TensorIR function of a definition."
        )
        self.jit: Decorator[object] = function_decorator(
            "jit",
            builder,
            option_map=_OPTIONS,
            template=True,
            doc="A function that is built once `specialize` gives its `T.constexpr` parameters.",
        )
        self.macro: Decorator[Callable[..., object]] = macro_decorator(
            "macro", builder, returns_value=False, doc="Statements that are put wherever they are called."
        )
        self.inline: Decorator[Callable[..., object]] = macro_decorator(
            "inline",
            builder,
            late_closure=rules.inlines_bind_late,
            doc="A macro whose `return` gives the value of the call.",
        )

    def find(self, name: str) -> object:
        try:
            self.members[name] = value = self.public_names() if name == "__all__" else lookup(name)
        except AttributeError:
            with OurFramesHidden():
                raise missing_member(str(self.members["__name__"]), name) from None
        return value

    def public_names(self) -> list[str]:
        return sorted([*all_names(), "builder", "function", "inline", "jit", "macro", "prim_func"])
