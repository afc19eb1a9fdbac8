"""What `tvm.tir` and `tvm.tirx` offer to the Python around a script: the functions that make expressions."""

from __future__ import annotations

from tvmscript_tx.dialects.tir import names as _names
from tvmscript_tx.dialects.tir import values as _values
from tvmscript_tx.dialects.tir.names import objects as _objects
from tvmscript_tx.ir.dtype import DType as _DType
from tvmscript_tx.ir.function import PrimFunc

PrimExpr = Expr = _values.Value
_HOMONYMS = frozenset({"Buffer", "decl_buffer"})
"""Names that mean something else in `tvm.tir` than in `T`."""


class IndexMap:
    AXIS_SEPARATOR = _objects.AXIS_SEPARATOR
    from_func = staticmethod(_objects.index_map)


def DataType(name: object) -> _DType:
    """A dtype, with its `bits` and `lanes`."""
    return _values.as_dtype(name)


def __dir__() -> list[str]:
    own = ("DataType", "Expr", "IndexMap", "PrimExpr", PrimFunc.__name__)
    return sorted([*own, *(name for name in _names.all_names() if name not in _HOMONYMS)])


def __getattr__(name: str) -> object:
    if name in _HOMONYMS:
        raise AttributeError(f"`{name}` is not among the expression helpers of TVM that work here", name=name)
    return _names.lookup(name)
