"""The elements of a constant array as bytes and back, without NumPy."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from tvmscript_tx.diagnostics import Mistake
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.relax import Constant

_FORMATS = {
    "bool": "?",
    **{f"int{bits}": code for bits, code in zip((8, 16, 32, 64), "bhiq", strict=True)},
    **{f"uint{bits}": code for bits, code in zip((8, 16, 32, 64), "BHIQ", strict=True)},
    "float16": "e",
    "float32": "f",
    "float64": "d",
    "bfloat16": "f",  # The high half of a float32.
}


def can_unpack(dtype: DType) -> bool:
    return dtype in _FORMATS


def _format(dtype: DType | None) -> str:
    if dtype not in _FORMATS:
        advice = "give it a wider scalar dtype, and convert it where it is used"
        raise Mistake("type-mismatch", f"a constant cannot be {dtype}", advice)
    return _FORMATS[str(dtype)]


def pack(elements: Sequence[float], dtype: DType) -> bytes:
    """Floats are rounded to `dtype`; an integer that does not fit is a mistake."""
    code = _format(dtype)
    if dtype.is_float:
        elements = [dtype.round(float(each)) for each in elements]
    elif dtype.is_integer:
        low, high = dtype.limits
        for each in elements:
            if not low - 1 < each < high + 1:
                raise Mistake(
                    "literal-range", f"{each} does not fit in {dtype}", "give the constant a wider dtype"
                )
        elements = [int(each) for each in elements]
    content = struct.pack(f"<{len(elements)}{code}", *elements)
    if dtype == "bfloat16":
        return b"".join(content[start + 2 : start + 4] for start in range(0, len(content), 4))
    return content


def unpack(content: bytes, dtype: DType | None) -> tuple[float, ...]:
    """The elements as Python's bools, integers or floats."""
    code = _format(dtype)
    if dtype == "bfloat16":
        content = b"".join(b"\0\0" + content[start : start + 2] for start in range(0, len(content), 2))
    return struct.unpack(f"<{len(content) // struct.calcsize('<' + code)}{code}", content)


def constant_elements(constant: Constant) -> tuple[float, ...]:
    """The elements in row-major order."""
    return unpack(constant.content, constant.tensor_ty.dtype)
