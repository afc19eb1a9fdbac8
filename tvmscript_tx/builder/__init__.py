"""Frames, and the hooks that generated code calls. `dialect.py` says how to write a dialect."""

from tvmscript_tx.builder.base import (
    MISSING,
    AlreadyEmitted,
    Frame,
    IRBuilder,
    annotation_value_,
    at_,
    collect_warnings,
    current_span,
    require_defined,
    warn,
    with_at_group_,
)
from tvmscript_tx.builder.decorators import function_decorator, macro_decorator
from tvmscript_tx.builder.dialect import Dialect
from tvmscript_tx.builder.frames import FunctionFrame, GlobalFunction, ModuleFrame

__all__ = [
    "MISSING",
    "AlreadyEmitted",
    "Dialect",
    "Frame",
    "FunctionFrame",
    "GlobalFunction",
    "IRBuilder",
    "ModuleFrame",
    "annotation_value_",
    "at_",
    "collect_warnings",
    "current_span",
    "function_decorator",
    "macro_decorator",
    "require_defined",
    "warn",
    "with_at_group_",
]
