"""Writes the JSON in the layout of TVM 0.27."""

from __future__ import annotations

import json
from binascii import b2a_base64
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import INT64, DType
from tvmscript_tx.ir.expr import FloatImm, IntImm, StringImm
from tvmscript_tx.ir.relax import Constant, ConstantData
from tvmscript_tx.ir.tensor_bytes import write_header

CONSTANT, TENSOR = "ir.GenericConst", "ffi.Tensor"
"""The types of a `Constant` and of a `ConstantData`."""

_VERSION = "0.27.0"


def write_graph(root: object) -> list[str]:
    """The JSON for `root` in pieces, so that the caller copies its tensors once."""
    graph = _Graph()
    index = graph.add(root)
    return [
        f'{{"root_index": {index}, "nodes": [',
        *graph.pieces,
        f'\n], "metadata": {{"tvm_version": "{_VERSION}"}}}}',
    ]


class _Graph:
    """Each node has a line. Equal nodes are written once, but for constants and tensors."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._count = 0
        self._indices: dict[str, int] = {}

    def add(self, value: Any) -> int:
        match value:
            case None:
                return self._add_node("None")
            case bool():
                return self._add_node("bool", value)
            case Integral():
                return self._add_node("int", int(value))
            case Real():
                return self._add_node("float", float(value))
            case str():
                return self._add_node("ffi.String", str(value))
            case IntImm():
                return self._add_object(
                    "ir.IntImm", ty=self._add_type(value.dtype), value=self.add(value.value)
                )
            case FloatImm():
                return self._add_object("ir.FloatImm", ty=self._add_type(value.dtype), value=value.value)
            case StringImm():
                return self._add_object(
                    "ir.StringImm", ty=self._add_object("ir.StringType"), value=self.add(value.value)
                )
            case Constant():
                return self._add_constant(value.data)
            case ConstantData():
                return self._add_tensor(value)
            case Mapping():
                return self._add_node("ffi.Map", [self.add(each) for pair in value.items() for each in pair])
            case list() | tuple():
                return self._add_node("ffi.Array", [self.add(each) for each in value])
        if hasattr(value, "__array__"):
            return self._add_tensor(ConstantData.from_array(value))
        raise Mistake(
            "needs-tvm",
            f"tvmscript-tx cannot write TVM's JSON for a {type(value).__name__}",
            "it writes constants, tensors, strings, numbers, lists and maps; "
            "keep other IR as its `script(show_meta=True)`, or copy it with `pickle`",
        )

    def _add_type(self, dtype: DType) -> int:
        return self._add_object("ir.PrimType", dtype=dtype)

    def _add_constant(self, data: ConstantData) -> int:
        rank, sizes = len(data.shape), self.add([IntImm(INT64, size) for size in data.shape])
        shape_type = self._add_object("relax.ShapeType", values=sizes, ndim=rank)
        shape = self._add_object("relax.expr.ShapeExpr", ty=shape_type, values=sizes)
        dtype = self._add_type(data.dtype)
        ty = self._add_object("relax.TensorType", shape=shape, dtype=dtype, vdevice=self.add(None), ndim=rank)
        return self._add_object(CONSTANT, ty=ty, value=self._add_tensor(data))

    def _add_tensor(self, data: ConstantData) -> int:
        header = write_header(data.shape, data.dtype, len(data.content))
        joined = -len(header) % 3  # Base64 goes by three bytes.
        parts = header + data.content[:joined], memoryview(data.content)[joined:]
        digits = (b2a_base64(part, newline=False).decode() for part in parts)
        return self._add_line(f'{{"type": "{TENSOR}", "data": "', *digits, '"}')

    def _add_object(self, type_name: str, **fields: object) -> int:
        return self._add_node(type_name, {"span": self.add(None), **fields})

    def _add_node(self, type_name: str, data: object = None) -> int:
        line = json.dumps({"type": type_name} if data is None else {"type": type_name, "data": data})
        if line not in self._indices:
            self._indices[line] = self._add_line(line)
        return self._indices[line]

    def _add_line(self, *pieces: str) -> int:
        self.pieces += ",\n  " if self._count else "\n  ", *pieces
        self._count += 1
        return self._count - 1
