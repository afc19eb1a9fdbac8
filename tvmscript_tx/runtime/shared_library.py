"""Calls the functions of an exported library from Python, through their TVM-FFI entries."""

from __future__ import annotations

import ctypes
import shutil
import struct
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir.packed import ERROR_HOOK, TypeIndex
from tvmscript_tx.runtime.arguments import Packed, convert
from tvmscript_tx.runtime.errors import UnknownFunction, native_exception
from tvmscript_tx.runtime.functions import PackedFunc
from tvmscript_tx.runtime.module import Module
from tvmscript_tx.runtime.tensor import unwrap_arrays

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int32, ctypes.c_char_p)
_RESULT_FORMATS = {TypeIndex.INT: "q", TypeIndex.BOOL: "?", TypeIndex.FLOAT: "d", TypeIndex.POINTER: "Q"}
_raised = threading.local()


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)  # type: ignore[untyped-decorator, unused-ignore]
def _record_error(kind: bytes, message: bytes) -> None:
    _raised.error = native_exception(kind, message)


class _Entry(PackedFunc):
    def __init__(self, entry: Callable[..., int]) -> None:
        super().__init__(lambda *args: self.bind(*args)())
        self._entry = entry

    def bind(self, *args: object) -> Callable[[], object]:
        packed = [convert(unwrap_arrays(each)) for each in args]  # They keep alive what they point to.
        return partial(self._call, packed, b"".join(packed), ctypes.create_string_buffer(16))

    def _call(self, packed: list[Packed], arguments: bytes, result: ctypes.Array[ctypes.c_char]) -> object:
        if self._entry(None, arguments, len(packed), result):
            raise vars(_raised).pop("error", None) or RuntimeError("the call failed")
        form = _RESULT_FORMATS.get(struct.unpack_from("i", result)[0])
        return struct.unpack_from(form, result, 8)[0] if form else None


class SharedLibrary(Module):
    """A library that this package has exported."""

    kind = "library"

    def __init__(self, path: Path) -> None:
        self._path = path
        with tempfile.TemporaryDirectory() as folder:
            # The system's loader knows a library by its path, and would give the old code of a new export.
            copy = shutil.copy(path, folder)
            try:
                self._library = ctypes.CDLL(str(copy))
                hook = ctypes.c_void_p.in_dll(self._library, ERROR_HOOK)
            except (OSError, ValueError) as error:
                reason = str(error).replace(f"{copy}: ", "")
                raise InputError(
                    f"{path} is not a library that this tvmscript-tx has exported for this machine "
                    f"({reason}); export it again, or load it with TVM itself"
                ) from None
        hook.value = ctypes.cast(_record_error, ctypes.c_void_p).value

    def _find_function(self, name: str) -> PackedFunc:
        try:
            return _Entry(_ENTRY((f"__tvm_ffi_{name}", self._library)))
        except AttributeError:
            raise UnknownFunction(f"{self._path} has no function `{name}`") from None
