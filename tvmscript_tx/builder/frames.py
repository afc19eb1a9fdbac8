"""The frames that every dialect shares: a module, and the base of a function."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tvmscript_tx.builder.active import enclosing_function
from tvmscript_tx.builder.base import Frame, IRBuilder
from tvmscript_tx.diagnostics import Mistake, nearest
from tvmscript_tx.ir.expr import GlobalVar, Var
from tvmscript_tx.ir.function import BaseFunc, IRModule
from tvmscript_tx.ir.types import Type

if TYPE_CHECKING:
    from tvmscript_tx.builder.dialect import Dialect


class Abandoned(Exception):
    """Building cannot go on because of a mistake that has been reported already."""


class FunctionFrame(Frame):
    """A function. A subclass collects its parameters and body, and implements `signature` and `finish`.

    With `decl`, the frame is entered twice: for the signature, and later for the body. This class tells the
    two apart and hands the result to the module or the builder, so a subclass does not override `exit`.
    """

    is_function = True

    def __init__(self, dialect: Dialect, *, decl: bool = False, local: bool = False) -> None:
        super().__init__()
        self.dialect = dialect
        self.name: str | None = None
        self.local = local
        """Whether it is defined inside another function."""
        self.declaring = decl
        """True until the signature of a `decl` frame is complete."""
        self.symbols: dict[str, object] = {}
        """The symbolic sizes by name, as scripts see them."""
        self.reference: object = None
        """What its own body and its siblings call it by, once it is declared."""

    @abstractmethod
    def signature(self) -> Type:
        """The function's type, as far as its parameters and its return annotation tell it."""

    def varies(self, var: Var) -> bool:
        """Whether `var` may take several values in one call, as a size does not."""
        return False

    def infers_result(self) -> bool:
        """Whether only its body tells the type of a call of it, so that it is built before its callers."""
        return False

    @abstractmethod
    def finish(self) -> object:
        """The finished function. The parent frame, if any, is on top of the stack."""

    def declare_local(self) -> object:
        """The value by which a local function's own body calls it."""
        raise Mistake("misplaced", "this kind of function cannot be defined inside another", "move it out")

    def define_local(self, function: object) -> object:
        """Bind a finished local function in the enclosing one; returns the value of its name."""
        return self.declare_local()

    def exit(self) -> None:
        builder = IRBuilder.current()
        module = None if self.local else builder.find(ModuleFrame)
        if module is not None and self.name is None:
            raise Mistake("misplaced", "a function of a module needs a name", "call `func_name_` in it")
        if self.declaring:
            self.declaring = False
            if self.local:
                self.reference = self.declare_local()
            elif module is not None and self.name is not None:
                self.reference = module.declare(self.name, self.signature(), self)
            return
        self.result = self.finish()
        if self.local:
            self.reference = self.define_local(self.result)
            return
        builder.functions.append(self)
        if module is not None and self.name is not None:
            self.reference = module.define(self.name, self.result)
        else:
            builder.set_result(self.result)


class GlobalFunction:
    """A function of the module being built, as scripts see it: the value of `Module.name`."""

    __slots__ = ("frame", "function", "var")

    def __init__(self, var: GlobalVar, frame: FunctionFrame | None) -> None:
        self.var = var
        """Its `ty` is the declared signature until the body is built. The module keeps this very variable."""
        self.frame = frame
        """The frame that declared it; None for a function that was built elsewhere."""
        self.function: BaseFunc | None = None
        """The function, once its body is built."""

    def __call__(self, *args: object, **keywords: object) -> object:
        if keywords:
            raise Mistake(
                "wrong-arguments", f"`{self.var.name}` takes no keyword arguments", "pass them by position"
            )
        return current_function().dialect.call_global_(self, args)

    def __repr__(self) -> str:
        return f"<function {self.var.name} of the module>"


class ModuleFrame(Frame):
    """A module: its attributes, then every signature, then every body."""

    def __init__(self, name: str = "Module") -> None:
        super().__init__()
        self.name = name
        self.functions: dict[str, GlobalFunction] = {}
        self.attrs: dict[str, object] = {}
        self.global_infos: dict[str, Sequence[object]] = {}
        self.pyfuncs: dict[str, object] = {}
        self.failed: set[str] = set()
        """The functions whose signatures or bodies were wrong."""
        self.generation: str | None = None

    def declare(self, name: str, signature: Type, frame: FunctionFrame | None = None) -> GlobalFunction:
        """Reserve `name`, so that calls to it can be built before its body is."""
        if name in self.functions:
            raise Mistake("duplicate", f"the module already has a function `{name}`", "rename one of them")
        self.functions[name] = declared = GlobalFunction(GlobalVar(name, signature), frame)
        if frame is not None:
            self.generation = self.generation or frame.dialect.generation
        return declared

    def define(self, name: str, function: object) -> GlobalFunction:
        """Give the declared or new name `name` its function."""
        if not isinstance(function, BaseFunc):
            raise Mistake("type-mismatch", f"`{name}` is not a function that a module can hold")
        declared = self.functions.get(name)
        if declared is None or declared.function is not None:
            declared = self.declare(name, function.ty)
        declared.function = function
        # Calls hold this variable already, and only the body tells the whole type.
        object.__setattr__(declared.var, "ty", function.ty)
        return declared

    def exit(self) -> None:
        functions: dict[str, BaseFunc] = {}
        for name, declared in self.functions.items():
            if declared.function is None:
                raise Mistake("misplaced", f"`{name}` is declared but has no body", "enter its frame again")
            functions[name] = declared.function
        empty = IRModule()
        self.result = empty.replace(
            functions=functions,
            attrs=self.attrs,
            global_infos=self.global_infos,
            name=self.name,
            generation=self.generation or empty.generation,
            global_vars={name: declared.var for name, declared in self.functions.items()},
            pyfuncs=self.pyfuncs,
            span=self.span,
        )
        IRBuilder.current().set_result(self.result)


class _NoSuchFunction(Mistake, AttributeError):
    """Also an `AttributeError`, so that `getattr` with a default works on a module."""


class ModuleReference:
    """The module's name inside its own functions. Its attributes are `GlobalFunction`s."""

    __slots__ = ("__frame",)

    def __init__(self, frame: ModuleFrame) -> None:
        self.__frame = frame

    def __getattr__(self, name: str) -> GlobalFunction:
        frame = self.__frame
        if name in frame.functions:
            return frame.functions[name]
        if name.startswith("__"):
            raise AttributeError(name)
        if name in frame.failed:
            raise Abandoned
        mistake = unknown_name(f"the module `{frame.name}` has no function `{name}`", name, frame.functions)
        raise _NoSuchFunction(mistake.code, mistake.message, mistake.help)

    def __getitem__(self, name: str) -> GlobalFunction:
        return self.__getattr__(name)

    def __repr__(self) -> str:
        return f"<module {self.__frame.name}>"


def unknown_name(message: str, name: str, known: Iterable[str]) -> Mistake:
    """A mistake that suggests the known name nearest to `name`."""
    close = nearest(name, known)
    return Mistake("unknown-name", message, f"did you mean `{close}`?" if close else None)


def current_function() -> FunctionFrame:
    """The innermost function that is being built; a `Mistake` if there is none."""
    if (frame := enclosing_function()) is not None:
        return frame
    raise Mistake("misplaced", "this can only be used inside a script function", "move it into one")
