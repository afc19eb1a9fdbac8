"""Links the objects that LLVM makes for x86-64 Linux into this process, without loading LLVM.

They are position-independent and have no constructors or thread-local data, so a few kinds of relocation
are enough. Anything else is `Unsupported`, and is left to LLVM's own linker.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

RUNS_HERE = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 2**32


class Unsupported(Exception):
    """The object needs something that this linker does not do."""


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    section: int
    value: int


_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<16xHH20xQ12xH2x")  # type, machine, where the sections are, how many
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend

_RELOCATABLE, _X86_64 = 1, 62
_DATA, _SYMBOLS, _RELOCATIONS, _ZEROS, _UNWINDING = 1, 2, 4, 8, 0x70000001
_WRITABLE, _ALLOCATED, _EXECUTABLE, _THREAD_LOCAL = 1, 2, 4, 0x400
_UNDEFINED = 0
_ABSOLUTE, _RELATIVE, _CALL, _THROUGH_TABLE = 1, 2, 4, (9, 41, 42)

_MAY_READ, _MAY_WRITE, _MAY_RUN = 1, 2, 4
_PROTECTIONS = {_EXECUTABLE: _MAY_READ | _MAY_RUN, 0: _MAY_READ, _WRITABLE: _MAY_READ | _MAY_WRITE}

# Each symbol gets a stub: a jump through the address that follows it. A call reaches a far function by
# the jump, and the address serves as the symbol's entry in the global offset table.
_JUMP = bytes.fromhex("ff25 02000000 cccc")
_STUB_SIZE = len(_JUMP) + 8


class _Object:
    """The parts of an object file that linking needs."""

    def __init__(self, code: bytes) -> None:
        kind, machine, start, count = _HEADER.unpack_from(code)
        if not code.startswith(_MAGIC) or (kind, machine) != (_RELOCATABLE, _X86_64) or not count:
            raise Unsupported
        self._code = code
        self.sections = [
            _Section(*row) for row in _SECTION.iter_unpack(code[start:][: count * _SECTION.size])
        ]
        [table] = (section for section in self.sections if section.kind == _SYMBOLS)
        names = self.contents(self.sections[table.link])
        self.symbols = [
            _Symbol(names[name : names.index(0, name)].decode(errors="replace"), section, value)
            for name, section, value in _SYMBOL.iter_unpack(self.contents(table))
        ]

    def contents(self, section: _Section) -> bytes:
        return self._code[section.offset : section.offset + section.size]

    def loaded(self) -> dict[int, _Section]:
        """The sections that go into memory, by number. No exception ever unwinds our code."""
        found = {
            number: section
            for number, section in enumerate(self.sections)
            if section.flags & _ALLOCATED and section.kind != _UNWINDING
        }
        for section in found.values():
            plain = section.kind in (_DATA, _ZEROS) and not section.flags & _THREAD_LOCAL
            if not plain or _access(section) not in _PROTECTIONS or section.alignment > mmap.PAGESIZE:
                raise Unsupported
        return found


class Linked:
    """Object code in this process's memory. It is unmapped when this object is collected."""

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        file = _Object(code)
        sections = file.loaded()
        offsets, segments = _lay_out(sections, len(file.symbols) * _STUB_SIZE)
        size = segments[_WRITABLE].stop
        base = _map(size)
        # Not at exit, for other threads may still be running the code.
        weakref.finalize(self, _process().munmap, ctypes.c_void_p(base), ctypes.c_size_t(size)).atexit = False
        image = memoryview((ctypes.c_ubyte * size).from_address(base)).cast("B")

        @cache
        def address(number: int) -> int:
            symbol = file.symbols[number]
            if symbol.section == _UNDEFINED:
                return imports[symbol.name] if symbol.name in imports else _in_process(symbol.name)
            if symbol.section not in offsets:
                raise Unsupported
            return base + offsets[symbol.section] + symbol.value

        def stub(number: int) -> int:
            struct.pack_into("<8sQ", image, number * _STUB_SIZE, _JUMP, address(number))
            return base + number * _STUB_SIZE

        def relocate(place: int, kind: int, number: int, addend: int) -> None:
            if kind == _ABSOLUTE:
                struct.pack_into("<Q", image, place, (address(number) + addend) % 2**64)
                return
            if kind in _THROUGH_TABLE:
                target = stub(number) + len(_JUMP)
            elif kind in (_RELATIVE, _CALL) and file.symbols[number].section != _UNDEFINED:
                target = address(number)
            elif kind == _CALL:
                target = stub(number)
            else:
                raise Unsupported
            struct.pack_into("<i", image, place, target + addend - (base + place))

        for number, section in sections.items():
            if section.kind == _DATA:
                image[offsets[number] : offsets[number] + section.size] = file.contents(section)
        for table in file.sections:
            if table.kind == _RELOCATIONS and table.info in sections:
                for offset, *relocation in _RELOCATION.iter_unpack(file.contents(table)):
                    relocate(offsets[table.info] + offset, *relocation)
        for access, segment in segments.items():
            _protect(base + segment.start, len(segment), _PROTECTIONS[access])
        defined = {each.name: number for number, each in enumerate(file.symbols) if each.section in offsets}
        if not defined.keys() >= set(exports):
            raise Unsupported
        self.addresses = {name: address(defined[name]) for name in exports}


def _access(section: _Section) -> int:
    return section.flags & (_WRITABLE | _EXECUTABLE)


def _lay_out(sections: Mapping[int, _Section], stubs: int) -> tuple[dict[int, int], dict[int, range]]:
    """The offset of each section, and the whole pages for each kind of access. The stubs come first."""
    offsets, segments, start, end = {}, {}, 0, stubs
    for access in _PROTECTIONS:
        for number, section in sections.items():
            if _access(section) == access:
                # A cache line at least, so that the speed of a loop does not depend on the number of stubs.
                offsets[number] = _rounded_up(end, max(section.alignment, 64))
                end = offsets[number] + section.size
        segments[access] = range(start, _rounded_up(end, mmap.PAGESIZE))
        start = end = segments[access].stop
    if end >= 2**31:
        raise Unsupported
    return offsets, segments


def _rounded_up(value: int, multiple: int) -> int:
    return value + -value % multiple


@cache
def _process() -> ctypes.CDLL:
    process = ctypes.CDLL(None)
    process.mmap.restype = ctypes.c_ssize_t
    return process


def _in_process(name: str) -> int:
    try:
        return ctypes.cast(_process()[name], ctypes.c_void_p).value or 0
    except (AttributeError, ValueError):
        raise Unsupported from None


def _map(size: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    base: int = _process().mmap(
        None, ctypes.c_size_t(size), _PROTECTIONS[_WRITABLE], flags, -1, ctypes.c_long(0)
    )
    if base == -1:
        raise MemoryError("there is no memory left for compiled code")
    return base


def _protect(address: int, size: int, protection: int) -> None:
    if _process().mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), protection):
        raise Unsupported
