"""Describes the names that dialects offer, for the `plugins` command and for editors."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from inspect import Signature, cleandoc, signature
from types import ModuleType

from tvmscript_tx import registry
from tvmscript_tx.transpiler.paths import (
    UNKNOWN,
    attribute_of,
    by_letter,
    load_namespace,
    resolve_path,
    split_path,
)

_IMPORT = re.compile(
    r"^[ \t#]*(?:from[ \t]+(?P<package>[\w.]+)[ \t]+)?import[ \t]+(?P<names>\([^)]*\)|[^\n#;]*)", re.MULTILINE
)
_ALIAS = re.compile(r"([\w.]+)(?:\s+as\s+(\w+))?")

_FACTS: dict[str, Callable[[object], object]] = {
    "function decorator": registry.function_info,
    "template": registry.is_template,
    "macro decorator": registry.macro_info,
    "module decorator": registry.is_module_decorator,
    "declares a size": registry.get_type_var_decl,
    "declares a binding": registry.is_binding_decl,
    "declares a mutable variable": lambda value: any(
        registry.is_mutable_var_decl(value, syntax=each) for each in ("call", "annotation", "parameter")
    ),
    "names variables of its scope": registry.is_scope_var_query_or_decl,
    "direct call": registry.is_direct_call,
    "exports names": registry.is_export,
    "argument policy": registry.get_args_policy,
    "result members": registry.get_result_members,
}


def facts_of(value: object) -> list[str]:
    """What the registry knows of a callable, in words."""
    return [fact for fact, holds in _FACTS.items() if holds(value) not in (None, False)]


def members_of(namespace: object) -> dict[str, object]:
    """The names that a script may write after `namespace.`, sorted."""
    exported = (
        getattr(namespace, "__all__", None) if "__dir__" not in getattr(namespace, "__dict__", ()) else None
    )
    values = {
        name: attribute_of(namespace, name)
        for name in sorted(exported or dir(namespace))
        if name.strip("_") == name
    }
    return {
        name: value
        for name, value in values.items()
        if value is not UNKNOWN and not _is_import(value, namespace)
    }


def _is_import(value: object, namespace: object) -> bool:
    """Whether a module merely imported `value` from another package for its own use."""
    home = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    package = str(getattr(namespace, "__name__", "")).partition(".")[0]
    return home == "__future__" or (sys.modules.get(home) is value and home.partition(".")[0] != package)


def dialect_names(entry: registry.Namespace) -> dict[str, list[str]]:
    """Each name of a namespace, with its registered facts."""
    return {name: facts_of(value) for name, value in members_of(load_namespace(entry)).items()}


def documentation_of(value: object) -> str:
    """A value's own docstring, and not that of a built-in type."""
    text = getattr(value, "__doc__", None)
    is_inherited = type(value).__module__ in ("builtins", "types") and text == type(value).__doc__
    return cleandoc(text) if isinstance(text, str) and not is_inherited else ""


def parameters_of(value: object) -> list[str] | None:
    """The parameters as a caller writes them, such as `dtype='float32'`; None if they are not known."""
    if not callable(value):
        return None
    try:
        return [
            str(each.replace(annotation=Signature.empty)) for each in signature(value).parameters.values()
        ]
    except (TypeError, ValueError):
        return None


class Imports:
    """What dotted names mean in a text that is being typed, and so need not parse. None of it is run."""

    def __init__(self, text: str, generation: str | None = None) -> None:
        self._generation = generation
        self._paths: dict[str, str] = {}
        for statement in _IMPORT.finditer(text):
            for name, alias in _ALIAS.findall(statement["names"]):
                path = f"{statement['package']}.{name}" if statement["package"] else name
                root = name.partition(".")[0]
                self._paths[alias or root] = path if alias or statement["package"] else root

    def resolve(self, dotted: str) -> object | None:
        """The object of a registered namespace that `dotted` stands for."""
        root, dot, rest = dotted.partition(".")
        path = self._paths.get(root)
        if path is None and (entry := by_letter(root, self._generation or self._implied_generation())):
            path = entry.path
        value = UNKNOWN if path is None else resolve_path(path + dot + rest, self._generation)
        return None if value is UNKNOWN else value

    def _implied_generation(self) -> str | None:
        found = (split_path(path, None) for path in self._paths.values())
        return next((each[0].generation for each in found if each and each[0].generation), None)
