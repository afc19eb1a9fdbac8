"""The formats of files of weights. Nothing in one is ever run or unpickled."""

from __future__ import annotations

import math
import os
import struct
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import tensor_bytes
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.runtime.weights.hashed_file import HashedFile
from tvmscript_tx.runtime.weights.weight import Weight, read_region, tensor_dtype, weight_of_array

_PARAMETERS_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_COUNT = struct.Struct("<Q")
_ZIP_HEADER = struct.Struct("<26xHH")  # The lengths of the name and the extra field, which follow it.
_LONGEST_TENSOR_HEADER = 1024
_LONGEST_SAFETENSORS_HEADER = 101_000_000  # Its library refuses a longer one.
_CHUNK = 1 << 18  # Bytes. It stays in the processor's cache from being read to being checked and copied.

_SAFETENSORS_DTYPES = {
    **{
        f"{short}{bits}": f"{long}{bits}"
        for short, long in (("I", "int"), ("U", "uint"))
        for bits in (8, 16, 32, 64)
    },
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


def read_weights(file: IO[bytes], path: str) -> dict[str, Weight]:
    """The weights in an open file, whose first bytes tell its format. Only their headers are read now.

    `path` is for messages.
    """
    file.seek(0)
    start = file.read(9)
    file.seek(0)
    if start.startswith(_PARAMETERS_MAGIC):
        read: Callable[[], dict[str, Weight]] = partial(_read_parameters, file)
    elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        read = partial(_read_archive, file, path)
    elif start[8:] == b"{":
        read = partial(_read_safetensors, file)
    else:
        raise InputError(
            f"{path} is not a .npz, a .safetensors or a TVM parameter file; "
            "save the arrays by name, as `numpy.savez(path, **arrays)` does"
        )
    with _naming_damage(path):
        weights = read()

    def read_into(name: str, target: memoryview) -> None:
        with _naming_damage(path, f" at `{name}`"):
            weights[name].read_into(target)

    return {name: each._replace(read_into=partial(read_into, name)) for name, each in weights.items()}


@contextmanager
def _naming_damage(path: str, where: str = "") -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read{where}: {error.strerror or error}") from None
    except Exception as error:  # zipfile, zlib, NumPy and safetensors each raise several kinds.
        raise InputError(f"{path} is damaged{where}: {error}") from None


def _read_archive(file: IO[bytes], path: str) -> dict[str, Weight]:
    archive = zipfile.ZipFile(file)
    if other := next((each for each in archive.namelist() if not each.endswith(".npy")), None):
        raise InputError(
            f"{path} holds `{other}`, which is no NumPy array; "
            "a checkpoint of PyTorch's is a pickle, so save it with `safetensors.torch.save_file`"
        )
    lock = threading.Lock()  # zipfile guards its reads, but not its count of open members.

    @contextmanager
    def open_member(member: str) -> Iterator[IO[bytes]]:
        with lock:
            stream = archive.open(member)
        try:
            yield stream
        finally:
            with lock:
                stream.close()

    def describe(member: str) -> Weight:
        name, npy = member.removesuffix(".npy"), np.lib.format
        with open_member(member) as stream:
            is_old = npy.read_magic(stream) == (1, 0)
            shape, by_column, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(
                stream
            )
            start = stream.tell()
        if dtype.kind == "V" and dtype.names is None:
            raise InputError(
                f"the weight `{name}` in {path} is raw bytes, as NumPy saves bfloat16 and float8; "
                "a .safetensors file keeps such dtypes"
            )
        ours = tensor_dtype(name, dtype)
        if (
            min(shape, default=0) < 0
            or start + math.prod(shape) * ours.bytes != archive.getinfo(member).file_size
        ):
            raise ValueError(f"`{name}` does not have the length that its shape gives")

        def read_into(target: memoryview) -> None:
            info = archive.getinfo(member)
            is_plain = info.compress_type == zipfile.ZIP_STORED and dtype.isnative and not by_column
            if is_plain and isinstance(file, HashedFile):
                _read_stored(file, info, start, target)
                return
            with open_member(member) as stream:
                if by_column or not dtype.isnative:
                    weight_of_array(name, npy.read_array(stream, allow_pickle=False)).read_into(target)
                    return
                stream.read(start)
                for offset in range(0, len(target), _CHUNK):
                    target[offset : offset + _CHUNK] = stream.read(_CHUNK)

        return Weight(shape, ours, read_into)

    return {member.removesuffix(".npy"): describe(member) for member in archive.namelist()}


def _read_stored(file: HashedFile, member: zipfile.ZipInfo, start: int, target: memoryview) -> None:
    """A member from `start` on. zipfile would copy it three times, for one thread at a time."""
    header, skipped = bytearray(_ZIP_HEADER.size), bytearray(start)
    file.read_at(member.header_offset, memoryview(header))
    offset = member.header_offset + len(header) + sum(_ZIP_HEADER.unpack(header))
    file.read_at(offset, memoryview(skipped))
    file.read_at(offset + start, target)
    if zlib.crc32(target, zlib.crc32(skipped)) != member.CRC:
        raise ValueError(f"Bad CRC-32 for file {member.filename!r}")


def _read_safetensors(file: IO[bytes]) -> dict[str, Weight]:
    """Its library reads the header. The elements follow that, in its order and with no gaps."""
    import tempfile

    from safetensors import safe_open

    length, lock = file.seek(0, os.SEEK_END), threading.Lock()
    file.seek(0)
    offset = _COUNT.size + _COUNT.unpack(file.read(_COUNT.size))[0]
    file.seek(0)
    weights = {}
    # The library opens a file by its name, which may by now lead to another. So it gets one with no elements.
    with tempfile.NamedTemporaryFile() as hollow:
        hollow.write(file.read(min(offset, _LONGEST_SAFETENSORS_HEADER)))
        hollow.truncate(length)
        opened: Any = safe_open(hollow.name, "numpy")
        for name in opened.offset_keys():
            tensor = opened.get_slice(name)
            if (dtype := _SAFETENSORS_DTYPES.get(tensor.get_dtype())) is None:
                raise InputError(
                    f"the weight `{name}` has the dtype {tensor.get_dtype()}, which no tensor has"
                )
            read_into = partial(read_region, file, lock, offset)
            weights[name] = Weight(tuple(tensor.get_shape()), DType(dtype), read_into)
            offset += weights[name].size
    return weights


def _read_parameters(file: IO[bytes]) -> dict[str, Weight]:
    length, lock = file.seek(0, os.SEEK_END), threading.Lock()
    file.seek(2 * _COUNT.size)

    def take(size: int) -> bytes:
        if size > length - file.tell():
            raise ValueError("it is cut short")
        return file.read(size)

    def take_count() -> int:
        return int(_COUNT.unpack(take(_COUNT.size))[0])

    names = [take(take_count()).decode() for _ in range(take_count())]
    if take_count() != len(set(names)):
        raise ValueError("its names and its tensors differ in number")
    weights, offset = {}, file.tell()
    for name in names:
        file.seek(offset)
        try:
            header = tensor_bytes.read_header(file.read(_LONGEST_TENSOR_HEADER))
        except tensor_bytes.DamagedTensor as damage:
            raise ValueError(f"of the tensor `{name}`, {damage}") from None
        weight = Weight(header.shape, header.dtype, partial(read_region, file, lock, offset + header.start))
        if weight.dtype.is_vector or weight.size != header.end - header.start:
            raise InputError(f"the weight `{name}` has the dtype {weight.dtype}, which no array has")
        if offset + header.end > length:
            raise ValueError(f"the tensor `{name}` is cut short")
        weights[name], offset = weight, offset + header.end
    return weights


def write_parameters(weights: Mapping[str, Weight]) -> bytes:
    """The content of a TVM parameter file."""
    count, names = _COUNT.pack(len(weights)), [name.encode() for name in weights]
    parts = [
        _PARAMETERS_MAGIC,
        _COUNT.pack(0),
        count,
        *(_COUNT.pack(len(each)) + each for each in names),
        count,
    ]
    for weight in weights.values():
        parts += tensor_bytes.write_header(weight.shape, weight.dtype, weight.size), weight.read().tobytes()
    return b"".join(parts)
