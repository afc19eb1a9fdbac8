"""Syntax facts about callables and import paths, which plugins register and the transpiler reads.

A fact is kept on the callable's identity, so aliases and bound methods share it. Nothing here calls what it
describes, or holds a frame or a result, and a failed build leaves it as it was. Needs only the standard
library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType, MappingProxyType, MethodType
from typing import NamedTuple, NoReturn, TypeVar, cast

__all__ = [
    "ArgsPolicy",
    "DeclarationArguments",
    "ExprStrPolicy",
    "FunctionDecoratorInfo",
    "MacroDecoratorInfo",
    "Namespace",
    "Scoping",
    "args_policy",
    "constexpr",
    "copy_function_info",
    "direct_call",
    "function_info",
    "get_args_policy",
    "get_result_members",
    "get_type_var_decl",
    "is_binding_decl",
    "is_direct_call",
    "is_export",
    "is_module_decorator",
    "is_mutable_var_decl",
    "is_scope_var_query_or_decl",
    "is_template",
    "macro_info",
    "namespaces",
    "register_binding_decl",
    "register_export",
    "register_function",
    "register_macro",
    "register_module",
    "register_mutable_var_decl",
    "register_namespace",
    "register_result_members",
    "register_scope_var_query_or_decl",
    "register_template",
    "register_type_var_decl",
]

_C = TypeVar("_C")
_R = TypeVar("_R")


def constexpr(value: object) -> NoReturn:
    """Marks a condition that Python decides, or a compile-time parameter. The transpiler removes it."""
    raise TypeError(
        "constexpr is a syntax marker: use it in a script, around a condition or as an annotation"
    )


class Scoping(NamedTuple):
    """The rules of a dialect's generation that decide syntax. It is the `scoping` of a registered builder."""

    mutable_bindings: bool = False
    """A plain `x = e` may make a mutable scalar, so the builder decides whether a later one stores."""

    mutable_annotations: bool = True
    """An annotation that is registered as a mutable declaration is one."""

    mutable_macro_parameters: bool = False
    """Assigning a macro's parameter stores to the caller's mutable scalar."""

    rebinding: bool = True
    """A constant binding may be replaced by another in the same scope."""

    loops_end_names: bool = False
    """A name that a loop's body binds anew cannot be used after the loop, though it was bound before it."""

    host_conditions: bool = False
    """An `if` on a Python value reads only the chosen branch, even without `constexpr`."""

    host_branches_keep_names: bool = False
    """The names that such a branch binds outlive it."""

    if_has_value: bool = False
    """Both branches of an `if` end by binding one name, which is then bound to the result."""

    fresh_symbols: bool = False
    """Declaring a symbolic size a second time makes another variable."""

    lost_assignment_help: str = "use another name, or keep a value that changes in a buffer"
    """What to do about assigning `{name}` in an inner block, where that makes a new one."""

    out_of_scope_help: str = "bind it before that block, move this use into it, or keep the value in a buffer"
    """What to do about using a name after the block that binds it."""

    undefined_help: tuple[tuple[str, str], ...] = ()
    """Names that scripts are known to leave undefined, each with what to do about it."""

    implicit_imports: tuple[tuple[str, str], ...] = ()
    """Names that a script may leave undefined, each with the dotted path of the builder's that it then is."""

    captured_strings: bool = False
    """A size given as a string works even where the string is computed or comes from outside the script."""

    python_functions: bool = False
    """A `def` with no decorator, inside a function, is plain Python."""


def scoping_of(builder: object) -> Scoping:
    """The rules of a registered builder, which need not state any."""
    return getattr(builder, "scoping", None) or Scoping()


def supports_mutable_declarations(builder: object) -> bool:
    """Whether the marks of `register_mutable_var_decl` apply in the functions of `builder`."""
    return bool(getattr(builder, "supports_mutable_declarations", True))


# Argument policies


class ExprStrPolicy(NamedTuple):
    """The parameters whose strings are expressions, and the dtype of the symbols that those name."""

    fields: tuple[str, ...]
    dtype: object = None
    scalar_strings: bool = True
    """Whether a bare string is an expression too. One inside a tuple or a list always is."""


class ArgsPolicy(NamedTuple):
    """How the source text of a callable's arguments is rewritten."""

    fields: Mapping[str, str]
    expression: ExprStrPolicy
    positions: tuple[str, ...] = ()
    """The names of the positional parameters, in order. A final `*name` takes all the rest."""

    def field_at(self, index: int) -> str | None:
        """The parameter that takes positional argument number `index`."""
        if index < len(self.positions):
            return self.positions[index].lstrip("*")
        return self.positions[-1][1:] if self.positions and self.positions[-1][0] == "*" else None


_POLICIES: dict[object, ArgsPolicy] = {}
_CO_VARARGS = 0x04


def args_policy(
    fields: Mapping[str, str], *, scalar_strings: bool = True, dtype: object = None, as_type: bool = False
) -> Callable[[_C], _C]:
    """A decorator that marks parameters as `"expr_str"` or `"global_info"`.

    With an expression field or `as_type`, it returns an adapter that shares the policy and deals with strings
    that reach it unresolved. `as_type` makes the adapter a class, for `A | None` and `A[...]`.
    """
    kinds = MappingProxyType(dict(fields))
    if unsupported := sorted(set(kinds.values()) - {"expr_str", "global_info"}):
        raise ValueError(f"Unknown argument policies: {unsupported}")
    strings = tuple(name for name, kind in kinds.items() if kind == "expr_str")

    def decorate(constructor: _C) -> _C:
        if not callable(constructor):
            raise TypeError(f"an argument policy needs a callable, not {constructor!r}")
        positions, keywords = _parameters(constructor)
        if unknown := sorted(set(kinds) - {name.lstrip("*") for name in (*positions, *keywords)}):
            raise ValueError(f"Unknown argument policy fields: {unknown}")
        policy = ArgsPolicy(kinds, ExprStrPolicy(strings, dtype, bool(scalar_strings)), positions)
        result: object = constructor
        if strings or as_type:
            from tvmscript_tx.builder.adapter import adapt

            result = adapt(constructor, policy, as_type=as_type)
        _POLICIES[constructor] = _POLICIES[result] = policy
        return cast(_C, result)

    return decorate


def get_args_policy(constructor: object) -> ArgsPolicy | None:
    """The policy of a callable, if it has one."""
    try:
        return _POLICIES.get(_underlying(constructor))
    except TypeError:
        return None


def _parameters(constructor: Callable[..., object]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the positional and of the keyword-only parameters."""
    if isinstance(constructor, FunctionType) and not hasattr(constructor, "__wrapped__"):
        code = constructor.__code__  # Saves importing `inspect`.
        end = code.co_argcount + code.co_kwonlyargcount
        rest = ("*" + code.co_varnames[end],) if code.co_flags & _CO_VARARGS else ()
        return code.co_varnames[: code.co_argcount] + rest, code.co_varnames[code.co_argcount : end]
    from inspect import signature

    parameters = signature(constructor).parameters.values()
    positional = [each for each in parameters if each.kind <= each.VAR_POSITIONAL]
    return (
        tuple("*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in positional),
        tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY),
    )


# Declarations and calls


class DeclarationArguments(NamedTuple):
    """A call that leaves out `value_parameter` declares a symbolic variable of `dtype`."""

    value_parameter: str
    dtype: object = None


def register_type_var_decl(constructor: _C, *, value_parameter: str = "expr", dtype: object = None) -> _C:
    """Make `n = constructor()` declare a symbolic variable."""
    return _mark(constructor, "__tvm_type_var_decl__", DeclarationArguments(value_parameter, dtype))


def get_type_var_decl(constructor: object) -> DeclarationArguments | None:
    """What a call of `constructor` without its value declares, if anything."""
    return _read(constructor, "__tvm_type_var_decl__", DeclarationArguments)


def register_binding_decl(constructor: _C) -> _C:
    """Make `x = constructor(...)` a new binding, even where `x` is a mutable variable."""
    return _mark(constructor, "__tvm_binding_decl__", True)


def is_binding_decl(constructor: object) -> bool:
    """Whether assigning a call of `constructor` always binds anew."""
    return bool(_read(constructor, "__tvm_binding_decl__", bool))


def register_mutable_var_decl(constructor: _C, *, syntax: str = "call") -> _C:
    """Make `constructor` declare a mutable variable as a `"call"`, an `"annotation"` or a `"parameter"`."""
    if syntax not in ("call", "annotation", "parameter"):
        raise ValueError(f"the syntax of a mutable declaration is call, annotation or parameter: {syntax!r}")
    known = _read(constructor, "__tvm_mutable_var_decl__", frozenset) or frozenset()
    return _mark(constructor, "__tvm_mutable_var_decl__", known | {syntax})


def is_mutable_var_decl(constructor: object, *, syntax: str) -> bool:
    """Whether `constructor` declares a mutable variable in the position `syntax`."""
    return syntax in (_read(constructor, "__tvm_mutable_var_decl__", frozenset) or ())


def register_scope_var_query_or_decl(constructor: _C) -> _C:
    """Mark a call whose variables exist already: assigning them names them, and binds and stores nothing."""
    return _mark(constructor, "__tvm_scope_var_query_or_decl__", True)


def is_scope_var_query_or_decl(constructor: object) -> bool:
    """Whether `constructor` owns the variables that it returns."""
    return bool(_read(constructor, "__tvm_scope_var_query_or_decl__", bool))


def direct_call(constructor: _C) -> _C:
    """Mark a call whose result stays as it is: it is neither bound nor emitted."""
    return _mark(constructor, "__tvm_direct_call__", True)


def is_direct_call(constructor: object) -> bool:
    """Whether the result of calling `constructor` is left alone."""
    return bool(_read(constructor, "__tvm_direct_call__", bool))


def register_export(constructor: _C) -> _C:
    """Make the names that are passed to `constructor` outlive the `with` block that the call is in."""
    return _mark(constructor, "__tvm_export__", True)


def is_export(constructor: object) -> bool:
    """Whether names passed to `constructor` outlive their block."""
    return bool(_read(constructor, "__tvm_export__", bool))


def register_result_members(constructor: _C, members: object) -> _C:
    """Say that the attributes of `members` are the methods of whatever `constructor` makes or annotates."""
    return _mark(constructor, "__tvm_result_members__", members)


def get_result_members(constructor: object) -> object | None:
    """The namespace that describes the result of a callable, a bound method or a property."""
    return _read(constructor, "__tvm_result_members__", object)


# Decorators


class FunctionDecoratorInfo(NamedTuple):
    """What a function decorator builds with. Treat the mappings as read-only."""

    builder: object
    option_map: dict[str, str] | None = None
    """The decorator's keywords, each with its name in `builder.function`."""

    defaults: dict[str, object] | None = None
    """Keywords for `builder.function` that apply unless the decorator gives them."""

    python: bool = False
    """The function stays Python, and goes to its module's `__pyfuncs__`."""


def register_function(
    decorator: _C,
    builder: object,
    *,
    option_map: Mapping[str, str] | None = None,
    defaults: Mapping[str, object] | None = None,
    python: bool = False,
) -> _C:
    """Make a function that `decorator` decorates a script, built by `builder`."""
    info = FunctionDecoratorInfo(builder, dict(option_map or {}), dict(defaults or {}), bool(python))
    return _mark(decorator, "__tvm_function_info__", info)


def function_info(decorator: object) -> FunctionDecoratorInfo | None:
    """The record of a function decorator, if it is one."""
    return _read(decorator, "__tvm_function_info__", FunctionDecoratorInfo)


def copy_function_info(source: object, target: object) -> None:
    """Give `target` the very record that `source` has. Raises `AttributeError` if there is none."""
    if (info := function_info(source)) is None:
        raise AttributeError(f"{source!r} has no attribute '__tvm_function_info__'")
    _mark(target, "__tvm_function_info__", info)


def register_template(decorator: _C) -> _C:
    """Make the functions of a function decorator wait for `specialize` to give their `constexpr` values."""
    return _mark(decorator, "__tvm_template__", True)


def is_template(decorator: object) -> bool:
    """Whether the functions of `decorator` are built only when specialised."""
    return bool(_read(decorator, "__tvm_template__", bool))


class MacroDecoratorInfo(NamedTuple):
    """What a macro decorator expands with."""

    builder: object
    returns_value: bool = True
    """Whether `return e` gives the value of the call. If not, it returns from the calling function."""

    late_closure: bool = False
    """Whether it reads the variables of the Python functions around it as they are when it is called."""


def register_macro(
    decorator: _C, builder: object, *, returns_value: bool = True, late_closure: bool = False
) -> _C:
    """Make a function that `decorator` decorates a macro, whose statements go where it is called."""
    return _mark(decorator, "__tvm_macro_info__", MacroDecoratorInfo(builder, returns_value, late_closure))


def macro_info(decorator: object) -> MacroDecoratorInfo | None:
    """The record of a macro decorator, if it is one."""
    return _read(decorator, "__tvm_macro_info__", MacroDecoratorInfo)


def register_module(decorator: _C) -> _C:
    """Make a class that `decorator` decorates a module of functions."""
    return _mark(decorator, "__tvm_module__", True)


def is_module_decorator(decorator: object) -> bool:
    """Whether `decorator` makes a module of a class."""
    return bool(_read(decorator, "__tvm_module__", bool))


def _underlying(constructor: object) -> object:
    if isinstance(constructor, property):
        return constructor.fget
    return constructor.__func__ if isinstance(constructor, MethodType) else constructor


def _mark(constructor: _C, marker: str, fact: object) -> _C:
    setattr(_underlying(constructor), marker, fact)
    return constructor


def _read(constructor: object, marker: str, kind: type[_R]) -> _R | None:
    fact = getattr(_underlying(constructor), marker, None)
    return fact if isinstance(fact, kind) else None


# Import paths


class Namespace(NamedTuple):
    """What an import path in a script stands for."""

    path: str
    target: str
    """`module` or `module:attribute`. It is imported only when a script imports `path`."""

    letter: str | None = None
    """The name that a script may use without an import, such as `T`. Its generations share it."""

    generation: str | None = None


_NAMESPACES: dict[str, Namespace] = {}


def register_namespace(
    path: str, target: str | None = None, *, letter: str | None = None, generation: str | None = None
) -> None:
    """Let scripts import `target`, by default the module `path` itself, as `path`."""
    entry = Namespace(path, target or path, letter, generation)
    if _NAMESPACES.setdefault(path, entry) != entry:
        raise ValueError(f"the import path `{path}` already stands for `{_NAMESPACES[path].target}`")


def namespaces() -> Mapping[str, Namespace]:
    """Every registered import path, in the order of registration."""
    return MappingProxyType(_NAMESPACES)


COMPARISON_HOOKS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
"""The dialect's hook for each of Python's comparisons."""
