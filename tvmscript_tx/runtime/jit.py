"""Makes object code a Python built-in function, over the support library that all such functions share."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from tvmscript_tx.runtime import arguments, llvm
from tvmscript_tx.runtime.errors import native_exception
from tvmscript_tx.runtime.objects import ObjectCode, cached

NativeFunction = Callable[..., Any]
"""A script's signature is not known to a type checker."""

_ENTRY = "tvmscript_tx_call"

_METHOD = struct.Struct("PPiP")  # PyMethodDef: name, function, flags, docstring
_CALLEE = struct.Struct("Pqq")  # the packed function, its number of parameters, the threads
_METH_FASTCALL = 0x80
_BYTES_DATA = bytes.__basicsize__ - 1

_NEW_FUNCTION = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class CompiledCode(bytes):
    """The `self` of a compiled function: its `PyMethodDef`, and what the entry calls. It owns the code."""

    owners: tuple[object, ...]

    def __repr__(self) -> str:
        return "<compiled code>"


def native_function(name: str, code: ObjectCode, arity: int, threads: int) -> NativeFunction:
    """Link `code` into this process. It stays there as long as the function that is returned."""
    support = _support()
    linked = llvm.Linked(code.code, support.addresses, code.symbols)
    texts = [ctypes.create_string_buffer(text.encode(errors="replace")) for text in (name, code.signature)]
    name_address, doc_address = map(ctypes.addressof, texts)
    owner = CompiledCode(
        _METHOD.pack(name_address, support.addresses[_ENTRY], _METH_FASTCALL, doc_address)
        + _CALLEE.pack(linked.addresses[code.symbols[0]], arity, threads)
    )
    owner.owners = (linked, texts)
    function: NativeFunction = _NEW_FUNCTION(id(owner) + _BYTES_DATA, owner, None)
    return function


def missing_symbols(names: Iterable[str]) -> list[str]:
    """The C functions among `names` that nothing in this process defines."""
    process = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")

    def defined(name: str) -> bool:
        try:
            process[name]
        except (AttributeError, ValueError):
            return False
        return True

    return [name for name in names if not defined(name)]


@cache
def _support() -> llvm.Linked:
    """The thread pool, the heap and the entry."""
    objects = {
        "int": int,
        "float": float,
        "none": None,
        "true": True,
        "false": False,
        "convert": arguments.convert,
        "exception": native_exception,
    }
    imports = {f"python.{name}": id(value) for name, value in objects.items()}
    imports["python.arrays"] = ctypes.addressof(arguments.KNOWN_ARRAYS)
    code = cached(("support",), _compile_support)
    support = llvm.Linked(code.code, imports, code.symbols)
    # Never freed, not even as the interpreter exits: workers go on running this code.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((support, objects, arguments.KNOWN_ARRAYS)))
    return support


def _compile_support() -> ObjectCode:
    from tvmscript_tx.codegen import abi
    from tvmscript_tx.codegen.entry import PythonLayout, define_python_entry
    from tvmscript_tx.codegen.heap import define_heap
    from tvmscript_tx.codegen.module import ModuleText
    from tvmscript_tx.codegen.pool import define_pool
    from tvmscript_tx.runtime.targets import target_for

    module = ModuleText(target_for(None))
    define_pool(module)
    define_heap(module)
    layout = PythonLayout(object.__basicsize__, _BYTES_DATA, _METHOD.size, arguments.TYPE_NUMBERS)
    define_python_entry(module, _ENTRY, layout)
    symbols = (_ENTRY, abi.PARALLEL_FOR, abi.ALLOCATE, abi.RELEASE)
    with llvm.optimized([module.text()], module.target, symbols, level=1) as support:
        return ObjectCode(support.object_code(), symbols)
