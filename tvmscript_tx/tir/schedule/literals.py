"""The arguments of steps as Python text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping

from tvmscript_tx.ir.expr import FloatImm, IntImm, StringImm, Var
from tvmscript_tx.ir.node import Node
from tvmscript_tx.tir.schedule.handles import Handle, RandomVariable


def python_literal(value: object, names: Mapping[RandomVariable, str]) -> str:
    if isinstance(value, Handle | Var):
        return names.get(value, "_")
    if isinstance(value, list | tuple):
        return f"[{', '.join(python_literal(item, names) for item in value)}]"
    if isinstance(value, Mapping):
        entries = (f"{python_literal(key, names)}: {python_literal(value[key], names)}" for key in value)
        return f"{{{', '.join(entries)}}}"
    value = _number_or_text(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def to_json(value: object, names: Mapping[RandomVariable, str] | None = None) -> object:
    """Among inputs, which have `names`, text is quoted so that it cannot be taken for one of those."""
    if names is not None and isinstance(value, Handle | Var):
        return names[value]
    if isinstance(value, list | tuple):
        return [to_json(item, names) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item, names) for key, item in value.items()}
    value = _number_or_text(value)
    if isinstance(value, Node):
        raise TypeError(f"a trace cannot store {value!r} as JSON")
    return f'"{value}"' if names is not None and isinstance(value, str) else value


def input_from_json(value: object, handles: Mapping[str, RandomVariable]) -> object:
    if isinstance(value, str):
        return value[1:-1] if value.startswith('"') else handles[value]
    if isinstance(value, list):
        return [input_from_json(item, handles) for item in value]
    if isinstance(value, Mapping):
        return {key: input_from_json(item, handles) for key, item in value.items()}
    return value


def _number_or_text(value: object) -> object:
    if isinstance(value, IntImm) and value.dtype.is_bool:
        return bool(value.value)
    return value.value if isinstance(value, IntImm | FloatImm | StringImm) else value
