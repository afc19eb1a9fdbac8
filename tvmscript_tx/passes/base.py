"""What a pass is, and the decorators that make one from a function or a class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.node import Node
from tvmscript_tx.passes.context import PassContext

Subject = TypeVar("Subject", bound=Node)
Func = TypeVar("Func", bound=BaseFunc)
ModuleTransform = Callable[[IRModule, PassContext], IRModule]


class PassInfo(NamedTuple):
    opt_level: int
    """A `Sequential` skips the pass in a context of a lower level."""
    name: str
    required: tuple[str, ...] = ()


class Pass:
    """A named function from a module to a module. It takes valid IR, and leaves valid IR."""

    def __init__(self, transform: ModuleTransform, info: PassInfo) -> None:
        self._transform, self.info = transform, info

    def __call__(self, module: IRModule) -> IRModule:
        """The transformed module. `module` stays as it is."""
        if not isinstance(module, IRModule):
            raise TypeError(
                f"the pass {self.info.name} takes a module, not a {type(module).__name__}; "
                "`IRModule.from_expr(function)` makes one"
            )
        return self.run(module, PassContext.current())

    def run(self, module: IRModule, context: PassContext) -> IRModule:
        if self.info.name not in context.required_pass:
            votes = [instrument.should_run(module, self.info) for instrument in context.instruments]
            if not all(votes):
                return module
        for instrument in context.instruments:
            instrument.run_before_pass(module, self.info)
        result = self._transform(module.replace(), context)  # A copy, which the pass may edit.
        if not isinstance(result, IRModule):
            raise TypeError(f"the pass {self.info.name} must return a module, not {type(result).__name__}")
        for instrument in context.instruments:
            instrument.run_after_pass(result, self.info)
        return result

    def __repr__(self) -> str:
        return f"<Pass {self.info.name}>"


class Sequential(Pass):
    """Runs in order those of `passes` that the context enables."""

    def __init__(
        self,
        passes: Iterable[Pass] | None = None,
        opt_level: int = 0,
        name: str = "sequential",
        required: Sequence[str] | None = None,
    ) -> None:
        self.passes = tuple(passes or ())
        for each in self.passes:
            if not isinstance(each, Pass):
                raise TypeError(f"`Sequential` takes passes, not {each!r}; if that makes a pass, call it")
        super().__init__(self._run_each, PassInfo(opt_level, name, tuple(required or ())))

    def _run_each(self, module: IRModule, context: PassContext) -> IRModule:
        for each in self.passes:
            if context.enables(each.info):
                module = each.run(module, context)
        return module


class PassDecorator(Generic[Subject]):
    """Makes a pass of a function; or, of a class that has `method`, a class whose instances are passes."""

    def __init__(self, method: str, lift: Callable[[Callable[..., Subject]], ModuleTransform]) -> None:
        self._method, self._lift = method, lift

    @overload
    def __call__(
        self,
        pass_func: Callable[..., Subject],
        opt_level: int = 0,
        name: str | None = None,
        required: Sequence[str] | None = None,
    ) -> Pass: ...

    @overload
    def __call__(
        self, *, opt_level: int = 0, name: str | None = None, required: Sequence[str] | None = None
    ) -> Callable[[Callable[..., Subject]], Pass]: ...

    def __call__(
        self,
        pass_func: Callable[..., Subject] | None = None,
        opt_level: int = 0,
        name: str | None = None,
        required: Sequence[str] | None = None,
    ) -> object:
        def decorate(definition: Callable[..., Subject]) -> object:
            info = PassInfo(opt_level, name or definition.__name__, tuple(required or ()))
            if isinstance(definition, type):
                return self._pass_class(definition, info)
            return Pass(self._lift(definition), info)

        return decorate if pass_func is None else decorate(pass_func)

    def _pass_class(self, cls: type, info: PassInfo) -> type[Pass]:
        method, lift = self._method, self._lift
        if not hasattr(cls, method):
            raise TypeError(f"the class {cls.__name__} needs a method `{method}` to be a pass")

        class ClassPass(Pass):
            def __init__(self, *args: object, **keywords: object) -> None:
                self._instance = cls(*args, **keywords)
                super().__init__(lift(getattr(self._instance, method)), info)

            def __getattr__(self, name: str) -> Any:
                return getattr(object.__getattribute__(self, "_instance"), name)

        ClassPass.__name__, ClassPass.__qualname__ = cls.__name__, cls.__qualname__
        ClassPass.__doc__, ClassPass.__module__ = cls.__doc__, cls.__module__
        return ClassPass


module_pass: PassDecorator[IRModule] = PassDecorator("transform_module", lambda transform: transform)
"""Makes a pass of `transform(module, context)`."""


def function_pass_for(kind: type[Func]) -> PassDecorator[Func]:
    """The decorator that makes a pass of `transform(function, module, context)`, for one dialect."""

    def lift(transform: Callable[..., Func]) -> ModuleTransform:
        def transform_one(function: Func, module: IRModule, context: PassContext) -> BaseFunc:
            try:
                result = transform(function, module, context)
            except Mistake as mistake:
                mistake.span = mistake.span or function.span
                raise
            if not isinstance(result, BaseFunc):
                raise TypeError(f"a function pass must return a function, not {type(result).__name__}")
            return result

        return lambda module, context: module.with_functions(
            {
                name: transform_one(function, module, context)
                for name, function in module.functions.items()
                if isinstance(function, kind)
            }
        )

    return PassDecorator("transform_function", lift)
