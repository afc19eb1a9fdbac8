"""Makes object code a Python built-in function, over the entry and the services that all of them share."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from tvmscript_tx import forks
from tvmscript_tx.runtime import arguments, llvm
from tvmscript_tx.runtime.errors import native_exception
from tvmscript_tx.runtime.objects import ObjectCode, load_or_compile

if TYPE_CHECKING:
    from mmap import mmap

NativeFunction = Callable[..., Any]
"""A script's signature is not known to a type checker."""

_ENTRY = "tvmscript_tx_call"

_SHARED_LOCK = forks.new_lock()  # Threads that compile at once must not get a pool each.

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


def native_function(name: str, code: ObjectCode, threads: int, block: mmap | None = None) -> NativeFunction:
    """Link `code` into this process. It stays there as long as the function that is returned.

    `block` holds its weights.
    """
    with _SHARED_LOCK:
        services, entry = _services(), _entry()
    imports = dict(services.addresses)
    if block is not None:
        imports[code.block_symbol] = ctypes.addressof(ctypes.c_char.from_buffer(block))
    linked = llvm.Linked(code.files, imports, code.symbols)
    texts = [ctypes.create_string_buffer(text.encode(errors="replace")) for text in (name, code.signature)]
    name_address, doc_address = map(ctypes.addressof, texts)
    owner = CompiledCode(
        _METHOD.pack(name_address, entry.addresses[_ENTRY], _METH_FASTCALL, doc_address)
        + _CALLEE.pack(linked.addresses[code.symbols[0]], code.arity, threads)
    )
    owner.owners = (linked, texts, block)
    function: NativeFunction = _NEW_FUNCTION(id(owner) + _BYTES_DATA, owner, None)
    return function


def missing_symbols(names: Iterable[str]) -> list[str]:
    """The C functions among `names` that nothing in this process defines."""
    process = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")

    def is_defined(name: str) -> bool:
        try:
            process[name]
        except (AttributeError, ValueError):
            return False
        return True

    return [name for name in names if not is_defined(name)]


@cache
def _services() -> llvm.Linked:
    """The thread pool, the heap and the bounds of the stack."""
    return _link_for_ever(load_or_compile(("services",), _compile_services), {})


@cache
def _entry() -> llvm.Linked:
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
    return _link_for_ever(
        load_or_compile(("entry",), _compile_entry), imports, objects, arguments.KNOWN_ARRAYS
    )


def _link_for_ever(code: ObjectCode, imports: dict[str, int], *needed: object) -> llvm.Linked:
    """It is not freed even as the interpreter exits, for other threads may still be running it."""
    linked = llvm.Linked(code.files, imports, code.symbols)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((linked, needed)))
    return linked


def _compile_services() -> ObjectCode:
    from tvmscript_tx.backend.support import SERVICES, services
    from tvmscript_tx.target.record import target_for

    # Their time goes to atomics and system calls, so optimising would only slow a first run.
    target = target_for(None)
    return ObjectCode((llvm.translate(llvm.Job(services(target), target, SERVICES, level=0)),), SERVICES)


def _compile_entry() -> ObjectCode:
    from tvmscript_tx.backend.entry import PythonLayout, python_entry
    from tvmscript_tx.target.record import target_for

    layout = PythonLayout(object.__basicsize__, _BYTES_DATA, _METHOD.size, arguments.TYPE_NUMBERS)
    module = python_entry(target_for(None), _ENTRY, layout)
    return ObjectCode(
        (llvm.translate(llvm.Job([module.text()], module.target, [_ENTRY], level=1)),), (_ENTRY,)
    )
