"""Reads the three layouts of the JSON: up to TVM 0.20, in 0.21, and from 0.22."""

from __future__ import annotations

import json
import re
from binascii import Error as Base64Error
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import FloatImm, IntImm, StringImm
from tvmscript_tx.ir.relax import Constant, ShapeExpr, TensorType
from tvmscript_tx.ir.tensor_bytes import MAGIC_IN_BASE64, DamagedTensor, describe_length, read_header

_CHUNK = 1 << 18
_TENSORS = ("NDArray", "Tensor")
_STRINGS = ("String", "SmallStr")
_CONSTANTS = ("Constant", "GenericConst")


class DamagedGraph(Exception):
    """`line` counts from the first of the JSON, which is 0."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Excerpt(NamedTuple):
    """A stretch of a text that is too large to be copied lightly."""

    text: Any  # `str` or `bytes`.
    start: int
    end: int

    def find(self, word: str, start: int) -> int:
        return int(self.text.find(word if isinstance(self.text, str) else word.encode(), start, self.end))

    def read(self, start: int, end: int) -> bytes:
        piece: str | bytes = self.text[start : min(end, self.end)]
        return piece.encode(errors="replace") if isinstance(piece, str) else piece


class Unreadable(NamedTuple):
    """Stands for an object of a type that has no reader, so that only its use is a mistake."""

    type_name: str

    def refuse(self) -> Mistake:
        return Mistake(
            "type-mismatch",
            f"tvmscript-tx cannot read TVM's JSON for an object of type `{self.type_name}`",
            "it reads constants, tensors, strings, numbers, lists and maps; keep other IR as its `script()`",
        )


def read_graph(source: Excerpt, unescape: Callable[[bytes], str] = bytes.decode) -> object:
    """The root object. A tensor becomes a `Constant`. `unescape` turns `source` into JSON.

    The tensors go round both `unescape` and the JSON parser.
    """
    outline, tensors = _cut_tensors(source)
    try:
        text = unescape(outline)
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise DamagedGraph(
            f"this is not valid JSON: {error.msg.removesuffix(' at')}", error.lineno - 1
        ) from None
    except (ValueError, SyntaxError, RecursionError) as error:
        raise DamagedGraph(f"this is not valid JSON: {error}", 0) from None
    if not (isinstance(document, dict) and isinstance(document.get("nodes"), list)):
        raise DamagedGraph("this JSON has no list of `nodes`, so TVM did not write it", 0)
    if "root_index" in document:
        return _Graph(document, text, tensors).read_root(document["root_index"])
    return _ClassicGraph(document, text, tensors).read_root(document.get("root"))


def _cut_tensors(source: Excerpt) -> tuple[bytes, dict[str, Excerpt]]:
    """The text with a short name in place of each tensor's digits, and those by their names."""
    pieces: list[bytes] = []
    tensors: dict[str, Excerpt] = {}
    done = source.start
    while (quote := source.find(f'"{MAGIC_IN_BASE64}', done)) >= 0:
        if (end := source.find('"', quote + 1)) < 0:
            break
        end -= source.read(end - 1, end) == b"\\"
        name = f"{MAGIC_IN_BASE64}#{len(tensors)}"
        tensors[name] = Excerpt(source.text, quote + 1, end)
        pieces += source.read(done, quote + 1), name.encode()
        done = end
    return b"".join([*pieces, source.read(done, source.end)]), tensors


def _decode_chunks(digits: Excerpt) -> Iterator[bytes]:
    pending = b""
    for start in range(digits.start, digits.end, _CHUNK):
        chunk = pending + digits.read(start, start + _CHUNK).replace(b"\\", b"")  # The JSON escapes `/`.
        whole = len(chunk) // 4 * 4
        pending = chunk[whole:]
        try:
            yield a2b_base64(chunk[:whole])
        except Base64Error:
            raise DamagedTensor("it is not base64") from None


def _decode_tensor(digits: Excerpt) -> Constant:
    chunks = _decode_chunks(digits)
    header = read_header(first := next(chunks, b""))
    elements = BytesIO()  # It hands over its bytes without a copy.
    elements.write(first[header.start :])
    elements.writelines(chunks)
    if elements.tell() != header.end - header.start:
        raise DamagedTensor(describe_length(header, elements.tell()))
    shape: Any = header.shape
    return Constant(elements.getvalue(), TensorType(ShapeExpr(shape), header.dtype))


class _Graph:
    """The layout from TVM 0.22."""

    TYPE_KEY = "type"

    def __init__(self, document: dict[str, Any], text: str, tensors: dict[str, Excerpt]) -> None:
        self.document, self._text, self._tensors = document, text, tensors
        self._objects: dict[int, object] = {}
        self._open: list[int] = []

    def read_root(self, index: Any) -> object:
        try:
            return self.read(index)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError, Mistake) as error:
            if not self._open:
                raise DamagedGraph("the JSON's root is none of its nodes", 0) from None
            keys = re.finditer(f'"{self.TYPE_KEY}"\\s*:', self._text)
            offset = next((key.start() for key in islice(keys, self._open[-1], None)), 0)
            message = f"node {self._open[-1]} of the JSON lacks a field, or points at a wrong node"
            raise DamagedGraph(message, self._text.count("\n", 0, offset)) from error

    def read(self, index: Any) -> Any:
        if index not in self._objects:
            node = self.find_node(index)
            self._open.append(index)
            self._objects[index] = self.read_node(node[self.TYPE_KEY], node)
            self._open.pop()
        return self._objects[index]

    def find_node(self, index: Any) -> Any:
        if type(index) is not int or index < 0 or index in self._open:
            raise IndexError(index)
        return self.document["nodes"][index]

    def read_node(self, type_name: str, node: Any) -> object:
        kind, data = type_name.rpartition(".")[2], node.get("data")
        if kind in ("None", "bool", "int", "float", *_STRINGS):
            return float(data) if kind == "float" else data
        if kind in _TENSORS:
            return self.read_tensor(data)
        if kind == "Array":
            return [self.read(each) for each in data]
        if kind == "Map":
            return dict(zip(map(self.read, data[::2]), map(self.read, data[1::2]), strict=True))
        if kind in _CONSTANTS:
            return self.read_constant(data["value" if "value" in data else "data"])
        if kind == "StringImm":
            return StringImm(self.read(data["value"]))
        if kind in ("IntImm", "FloatImm"):
            dtype = data["dtype"] if "dtype" in data else self.find_node(data["ty"])["data"]["dtype"]
            is_index = kind == "IntImm" and "dtype" not in data
            return _make_number(kind, dtype, self.read(data["value"]) if is_index else data["value"])
        return Unreadable(type_name)

    def read_constant(self, index: int) -> Constant:
        if not isinstance(tensor := self.read(index), Constant):
            raise TypeError(tensor)
        return tensor

    def read_tensor(self, digits: str) -> Constant:
        try:
            return _decode_tensor(self._tensors.get(digits) or Excerpt(digits, 0, len(digits)))
        except DamagedTensor as error:
            line = self._text.count("\n", 0, max(self._text.find(f'"{digits}"'), 0))
            raise DamagedGraph(f"this tensor is damaged: {error}", line) from None


class _ClassicGraph(_Graph):
    """The layouts up to TVM 0.21, in which every field is a string."""

    TYPE_KEY = "type_key"

    def read_node(self, type_name: str, node: Any) -> object:
        kind, fields = type_name.rpartition(".")[2], node.get("attrs", {})
        if not kind:
            return None
        if kind in _STRINGS:
            return (
                node["repr_str"] if "repr_str" in node else a2b_base64(node.get("repr_b64", ""))[8:].decode()
            )
        if kind in _TENSORS:
            return self.read_tensor(node["repr_str"])
        if kind == "Array":
            return [self.read(each) for each in node.get("data", ())]
        if kind == "Map":
            items = [self.read(each) for each in node.get("data", ())]
            pairs = (node["keys"], items) if node.get("keys") else (items[::2], items[1::2])
            return dict(zip(*pairs, strict=True))
        if kind in _CONSTANTS:
            if listed := self.document.get("b64ndarrays"):
                return self.read_tensor(dict(enumerate(listed))[int(fields["data"])])
            return self.read_constant(int(fields["data"]))
        if kind == "StringImm":
            return StringImm(fields["value"])
        if kind in ("IntImm", "FloatImm"):
            return _make_number(kind, fields["dtype"], fields["value"])
        return Unreadable(type_name)


def _make_number(kind: str, dtype: str, value: Any) -> IntImm | FloatImm:
    return IntImm(DType(dtype), int(value)) if kind == "IntImm" else FloatImm(DType(dtype), float(value))
