"""What `tvm.tir` and `tvm.tirx` offer to the Python around a script: the functions that make expressions."""

from __future__ import annotations

import operator as _operator
import re as _re

import tvmscript_tx.analysis  # noqa: F401  It gives `IndexMap` its arithmetic.
from tvmscript_tx.diagnostics import Mistake as _Mistake
from tvmscript_tx.dialects.tir import names as _names
from tvmscript_tx.dialects.tir import values as _values
from tvmscript_tx.dialects.tir.names import buffers as _buffers
from tvmscript_tx.dialects.tir.names import expressions as _expressions
from tvmscript_tx.ir.dtype import DType as _DType
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.index_map import IndexMap as IndexMap

PrimExpr = Expr = _values.Value
add, subtract, multiply = _operator.add, _operator.sub, _operator.mul
_HOMONYMS = frozenset({"Bind", "Buffer", "LetStmt", "While", "comm_reducer"})
"""Names that mean something else in `tvm.tir` than in `T`."""


def Let(var: object, value: object, body: object) -> _values.Value:
    """`body`, with `var` bound to `value`. `T.Let` takes these in another form."""
    return _expressions.let_expression(body, {var: value})


def DataType(name: object) -> _DType:
    """A dtype, with its `bits` and `lanes`."""
    if isinstance(name, str) and _re.fullmatch(r"u?int[3567]", name):
        raise _Mistake("needs-tvm", f"only TVM has the dtype {name!r}", "run this part with TVM itself")
    return _values.as_dtype(name)


class DataTypeCode:
    """The values of a dtype's `type_code`."""

    INT, UINT, FLOAT, HANDLE, BFLOAT, BOOL = (
        _DType(name).type_code for name in ("int32", "uint32", "float32", "handle", "bfloat16", "bool")
    )
    Float8E4M3FN, Float8E5M2 = _DType("float8_e4m3fn").type_code, _DType("float8_e5m2").type_code


def convert(value: object) -> object:
    """`value` as TVM would hold it. Scripts take Python's own values, so only a list changes, to a tuple."""
    return tuple(map(convert, value)) if isinstance(value, list | tuple) else value


def decl_buffer(shape: object, dtype: object = None, name: str = "", **options: object) -> _values.Value:
    """A buffer that has no memory, as `PrimFunc.specialize` takes. `T.decl_buffer` is a statement."""
    return _buffers.buffer(shape, dtype, buffer_name=name, **options)


def __dir__() -> list[str]:
    own = ("DataType", "Expr", "IndexMap", "PrimExpr", PrimFunc.__name__, "add", "multiply", "subtract")
    return sorted([*own, *(name for name in _names.all_names() if name not in _HOMONYMS)])


def __getattr__(name: str) -> object:
    if name in _HOMONYMS:
        raise AttributeError(f"`{name}` is not among the expression helpers of TVM that work here", name=name)
    return _names.lookup(name)
