"""The arguments of steps as Python text and as JSON."""

from __future__ import annotations

import json
import keyword
from collections.abc import Mapping
from typing import Any

from tvmscript_tx import ir
from tvmscript_tx.ir import build
from tvmscript_tx.ir.tir_extras import IndexMap
from tvmscript_tx.tir.schedule.handles import Handle, RandomVariable

_NODE = "$node"
"""The key under which JSON holds a node: its class, and its fields."""
_STORED = {
    kind.__name__: kind
    for kind in (
        *(IndexMap, ir.IntImm, ir.FloatImm, ir.Cast, ir.Not, ir.Select, ir.ShiftLeft, ir.ShiftRight),
        *build.INTEGER_MEANINGS,
    )
}


def python_literal(value: object, names: Mapping[RandomVariable, str]) -> str:
    if isinstance(value, Handle) or (isinstance(value, ir.Var) and value in names):
        return names.get(value, "_")
    if isinstance(value, list | tuple):
        return f"[{', '.join(python_literal(item, names) for item in value)}]"
    if isinstance(value, Mapping):
        entries = (f"{python_literal(key, names)}: {python_literal(value[key], names)}" for key in value)
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, IndexMap):
        return _lambda(value, names)
    value = _number_or_text(value)
    if isinstance(value, ir.Expr):
        return repr(ir.substitute(value, {var: _rename(var, names) for var in ir.free_vars(value)}))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _rename(var: ir.Var, names: Mapping[RandomVariable, str]) -> ir.Var:
    return var.replace(name=names[var]) if var in names else var


def _lambda(index_map: IndexMap, names: Mapping[RandomVariable, str]) -> str:
    own = [var.name for var in index_map.initial]
    if len(set(own)) < len(own) or not all(
        each.isidentifier() and not keyword.iskeyword(each) for each in own
    ):
        own = [f"i{position}" for position in range(len(own))]
    inner: dict[RandomVariable, str] = {**names, **dict(zip(index_map.initial, own, strict=True))}
    results = [f"{python_literal(each, inner)}," for each in index_map.final]
    for position in reversed(index_map.separators):
        results.insert(position, '"axis_separator",')
    return f"lambda {', '.join(own)}: ({' '.join(results)})"


def to_json(value: object, names: Mapping[RandomVariable, str] | None = None) -> object:
    """Among inputs, which have `names`, text is quoted so that it cannot be taken for one of those."""
    if names is not None and isinstance(value, Handle | ir.Var) and value in names:
        return names[value]
    if isinstance(value, list | tuple):
        return [to_json(item, names) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item, names) for key, item in value.items()}
    value = _number_or_text(value)
    if isinstance(value, ir.Node):
        return {_NODE: _encode(value, names or {}, {})}
    return f'"{value}"' if names is not None and isinstance(value, str) else value


def from_json(value: object, handles: Mapping[str, RandomVariable] | None = None) -> object:
    """The inverse of `to_json`. Inputs have `handles`."""
    if isinstance(value, str) and handles is not None:
        return value[1:-1] if value.startswith('"') else handles[value]
    if isinstance(value, list):
        return [from_json(item, handles) for item in value]
    if isinstance(value, Mapping):
        if _NODE in value:
            return _decode(value[_NODE], handles or {}, {})
        return {key: from_json(item, handles) for key, item in value.items()}
    return value


def _encode(value: object, names: Mapping[RandomVariable, str], numbers: dict[ir.Var, int]) -> object:
    if isinstance(value, ir.Var):
        if value in names:
            return {"Sample": names[value]}
        return {"Var": [numbers.setdefault(value, len(numbers)), value.name, str(value.dtype)]}
    if isinstance(value, ir.Node):
        if type(value).__name__ not in _STORED:
            raise TypeError(f"a trace cannot store {value!r} as JSON")
        fields = (getattr(value, field.name) for field in value.COMPARED)
        return {type(value).__name__: [_encode(each, names, numbers) for each in fields]}
    if isinstance(value, tuple):
        return [_encode(each, names, numbers) for each in value]
    return str(value) if isinstance(value, ir.DType) else value


def _decode(value: Any, handles: Mapping[str, RandomVariable], variables: dict[int, ir.Var]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(each, handles, variables) for each in value)
    if not isinstance(value, Mapping):
        return value
    [(kind, fields)] = value.items()
    if kind == "Sample":
        return handles[fields]
    if kind == "Var":
        return variables.setdefault(fields[0], build.variable(fields[1], ir.DType(fields[2])))
    return _STORED[kind](*_decode(fields, handles, variables))


def _number_or_text(value: object) -> object:
    value = getattr(value, "node", value)
    if isinstance(value, ir.IntImm) and value.dtype.is_bool:
        return bool(value.value)
    return value.value if isinstance(value, ir.IntImm | ir.FloatImm | ir.StringImm) else value
