"""Makes a function's arguments from `PARAM=VALUE` settings. What is not given is seeded random."""

from __future__ import annotations

import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tvmscript_tx.analysis.accesses import collect_accesses
from tvmscript_tx.analysis.flops import facts_from_values
from tvmscript_tx.analysis.polynomial import Polynomial
from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import relax
from tvmscript_tx.ir.buffer import BufferType
from tvmscript_tx.ir.dtype import DType
from tvmscript_tx.ir.expr import Expr, Var
from tvmscript_tx.ir.function import PrimFunc
from tvmscript_tx.ir.traversal import find
from tvmscript_tx.ir.types import PointerType, PrimType, TupleType, Type

Array: TypeAlias = NDArray[np.generic]
Value: TypeAlias = "Array | int | float | tuple[Value, ...]"

DEFAULT_SIZE = 16


class Arguments(NamedTuple):
    values: dict[str, Value]
    """By the parameter's name, in order."""

    sizes: dict[Var, int]
    """The symbolic sizes and the integer parameters."""

    defaulted: tuple[str, ...]
    """The sizes that nothing determined, and that so are `DEFAULT_SIZE`."""

    written: frozenset[str]
    """The parameters that the call may change."""

    read: frozenset[str]
    """Those whose contents may matter to it."""

    random_integers: tuple[str, ...]
    """The integer arrays that were made up, which may not suit as indices."""


def make_arguments(
    function: PrimFunc | relax.Function,
    settings: Sequence[str],
    seed: int = 0,
    stored: Mapping[str, Array] | None = None,
) -> Arguments:
    """Raises `InputError` for a setting that is wrong, and for a parameter whose value cannot be made up.

    `stored` holds the arguments after an earlier call. Those that a call leaves alone serve again.
    """
    slots, symbols = _settable(function)
    names = [*slots, *(symbol.name for symbol in symbols)]
    archives = [each for each in settings if each.endswith(".npz") and not re.match(r"[\w.]+=", each)]
    if archives[1:]:
        raise InputError(f"the inputs come from one .npz file, not from both {archives[0]} and {archives[1]}")
    given = _load_archive(archives[0], list(slots), names) if archives else {}
    given |= _parse([each for each in settings if each not in archives], names)
    read, written = _usage(function)
    given = {key: value for key, value in (stored or {}).items() if key in slots.keys() - written} | given
    sizes, defaulted = _solve(symbols, slots, given)
    given |= {var.name: number for var, number in sizes.items() if var in function.params}
    maker = _Maker(given, sizes, seed, read)
    values = {param.name: maker.value(param.name, param.ty) for param in function.params}
    read = frozenset(values) if read is None else read
    return Arguments(values, sizes, defaulted, written, read, tuple(maker.random_integers))


def expand_sizes(function: PrimFunc | relax.Function, settings: Sequence[str]) -> list[list[str]]:
    """The settings for each combination of the sizes that are given several values, as in `n=64,128`."""
    sizes = {symbol.name for symbol in _settable(function)[1]}
    choices: dict[str, list[str]] = {}
    others = []
    for setting in settings:
        name, equals, text = setting.partition("=")
        if equals and name in sizes and not text.endswith(".npy"):
            values = filter(None, map(str.strip, text.split(",")))
            choices.setdefault(name, []).extend([f"{name}={value}" for value in values] or [setting])
        else:
            others.append(setting)
    return [[*others, *each] for each in itertools.product(*map(dict.fromkeys, choices.values()))]


def _settable(function: PrimFunc | relax.Function) -> tuple[dict[str, Type], list[Var]]:
    """The parameters and their fields; and the symbolic sizes, with the integer parameters."""
    slots = dict(slot for param in function.params for slot in _slots(param.name, param.ty))
    symbols = [var for ty in slots.values() for size in _sizes(ty) for var in find(size, Var)]
    symbols += [
        param for param in function.params if isinstance(param.ty, PrimType) and param.dtype.is_integer
    ]
    return slots, list(dict.fromkeys(symbols))


def _slots(name: str, ty: Type) -> Iterator[tuple[str, Type]]:
    """What can be set: a parameter, or each field of a tuple as `name.0`, `name.1`."""
    if isinstance(ty, TupleType):
        for index, field in enumerate(ty.fields):
            yield from _slots(f"{name}.{index}", field)
    else:
        yield name, ty


def _shape(ty: Type) -> tuple[Expr, ...] | None:
    match ty:
        case BufferType():
            return ty.shape
        case relax.TensorType(shape=Expr(ty=relax.ShapeType(values=values))) | relax.ShapeType(values=values):
            return values
    return None


def _sizes(ty: Type) -> tuple[Expr, ...]:
    return _shape(ty) or ()


def _usage(function: PrimFunc | relax.Function) -> tuple[frozenset[str] | None, frozenset[str]]:
    """The parameters that may be read (None for all), and those that may be written."""
    if not isinstance(function, PrimFunc):
        return None, frozenset()
    accesses = collect_accesses(function.body, once=True)
    read = {each.storage for each in accesses if each.may_read}
    written = {each.storage for each in accesses if each.may_write}
    return (
        frozenset(param.name for param in function.params if param in read),
        frozenset(p.name for p in function.params if p in written or isinstance(p.ty, PointerType)),
    )


def _parse(settings: Sequence[str], names: Sequence[str]) -> dict[str, Value]:
    given: dict[str, Value] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"`{setting}` is not of the form PARAM=VALUE")
        if name not in names:
            close = nearest(name, names)
            advice = (
                f"did you mean `{close}`?" if close else f"it has {', '.join(dict.fromkeys(names)) or 'none'}"
            )
            raise InputError(f"the function has no parameter or size `{name}`; {advice}")
        if name in given:
            raise InputError(f"`{name}` is given twice")
        given[name] = _load(text) if text.endswith(".npy") else _numbers(name, text)
    return given


def _load_archive(path: str, slots: Sequence[str], names: Sequence[str]) -> dict[str, Value]:
    """Its arrays by name, or in order if they are `arr_0`, `arr_1`, ... What `--save` wrote will do."""
    given: dict[str, Value] = {}
    unnamed = {f"arr_{position}": slot for position, slot in enumerate(slots)}
    for key, array in read_archive(path).items():
        if (name := key if key in names else unnamed.get(key)) is not None:
            if name in given:
                raise InputError(f"{path} gives `{name}` twice: by its name, and by its position")
            given[name] = array
        elif not re.fullmatch(r"result_*(\.\d+)*", key):
            raise InputError(f"{path} holds `{key}`, but the inputs are {', '.join(slots) or 'none'}")
    return given


def read_archive(path: str) -> dict[str, Array]:
    """The arrays of a `.npz` file. That of a `.npy` file is called `arr_0`."""
    if path.endswith(".npy"):
        return {"arr_0": _load(path)}
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                key = member.removesuffix(".npy")
                with archive.open(member) as file:
                    arrays[key] = _read_array(file, f"`{key}` in {path}")
    except (zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an archive of NumPy's: {error}") from error
    return arrays


def _load(path: str) -> Array:
    with open(path, "rb") as file:
        return _read_array(file, path)


def _read_array(file: IO[bytes], origin: str) -> Array:
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{origin}: not an array of numbers in NumPy's format: {error}") from error
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _numbers(name: str, text: str) -> Value:
    if "," in text:
        return tuple(_numbers(name, part) for part in text.strip("()[], ").split(",") if part)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, lambda text: int(text, 0), float):
        try:
            return parse(text)
        except ValueError:
            continue
    raise InputError(f"`{name}={text}`: a value is a number, a shape such as 2,3, or a .npy file")


def _solve(
    symbols: Sequence[Var], slots: Mapping[str, Type], given: Mapping[str, Value]
) -> tuple[dict[Var, int], tuple[str, ...]]:
    """A number for each symbol, from the settings or the arrays; and the names of those left to default."""
    sizes = {symbol: _whole(symbol, given[symbol.name]) for symbol in symbols if symbol.name in given}
    dimensions = list(_given_dimensions(slots, given))
    _require_agreement(sizes, dimensions)
    defaulted = []
    while unknown := [symbol for symbol in symbols if symbol not in sizes]:
        facts = facts_from_values(sizes)
        solutions = (_solution(facts.polynomial(declared), actual) for _, declared, actual in dimensions)
        if (solution := next(filter(None, solutions), None)) is None:
            solution = {unknown[0]: DEFAULT_SIZE}
            defaulted.append(unknown[0].name)
        sizes |= solution
    return sizes, tuple(defaulted)


def _given_dimensions(
    slots: Mapping[str, Type], given: Mapping[str, Value]
) -> Iterator[tuple[str, Expr, int]]:
    """For each axis of a given array or shape: its parameter, its declared size and its actual one."""
    for name, ty in slots.items():
        match given.get(name):
            case np.ndarray(shape=shape) as array:
                actual: Sequence[object] = (
                    array.ravel().tolist() if isinstance(ty, relax.ShapeType) else shape
                )
            case tuple(shape):
                actual = shape
            case int(size) if isinstance(ty, relax.ShapeType):
                actual = (size,)
            case _:
                continue
        pairs = zip(_sizes(ty), actual, strict=False)  # The call says so if the rank is wrong.
        yield from ((name, declared, size) for declared, size in pairs if isinstance(size, int))


def _require_agreement(sizes: Mapping[Var, int], dimensions: Sequence[tuple[str, Expr, int]]) -> None:
    """The call would take a size from its array, and the number that was given would be lost."""
    facts = facts_from_values(sizes)
    for name, declared, actual in dimensions:
        settings = dict.fromkeys(f"{var.name}={sizes[var]}" for var in find(declared, Var) if var in sizes)
        if settings and (expected := facts.polynomial(declared).value) not in (None, actual):
            raise InputError(f"with {' '.join(settings)}, `{name}` needs an axis of {expected}, not {actual}")


def _solution(declared: Polynomial, actual: int) -> dict[Var, int] | None:
    """The `n` of `factor * n + offset`. If that is not exact, the call says which array is wrong."""
    if len(declared.variables) != 1:
        return None
    [var] = declared.variables
    factor = declared.coefficient(var)
    if factor is None or not factor.value:
        return None
    return {var: max(0, (actual - declared.constant) // factor.value)}


def _whole(symbol: Var, value: Value) -> int:
    low, high = symbol.dtype.limits
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"`{symbol.name}` must be a whole number that fits {symbol.dtype}")
    return value


class _Maker:
    def __init__(
        self, given: Mapping[str, Value], sizes: Mapping[Var, int], seed: int, read: frozenset[str] | None
    ) -> None:
        self._given, self._facts, self._seed, self._read = given, facts_from_values(sizes), seed, read
        self.random_integers: list[str] = []

    def value(self, name: str, ty: Type) -> Value:
        given = self._given.get(name)
        match ty:
            case TupleType():
                return tuple(self.value(f"{name}.{index}", field) for index, field in enumerate(ty.fields))
            case BufferType() | relax.TensorType() if not isinstance(given, tuple):
                array = given if isinstance(given, np.ndarray) else self._array(name, ty, given)
                is_raw = array.dtype.type is np.void and not array.dtype.names
                if is_raw and ty.dtype is not None and 8 * array.itemsize == ty.dtype.bits:
                    array = array.view(_numpy_dtype(ty.dtype.element))  # A file forgets dtypes like bfloat16.
                return self._laid_out(array, ty) if isinstance(ty, BufferType) else array
            case relax.ShapeType() if isinstance(given, int):
                return (given,)
            case relax.ShapeType(values=values) if given is None and values is not None:
                return self._extents(name, values)
            case relax.ShapeType() if isinstance(given, np.ndarray) and given.ndim == 1:
                return tuple(given.tolist())
            case PrimType() if given is None or (isinstance(given, np.ndarray) and given.ndim == 0):
                number: int | float = (self._random(name, (), ty.dtype) if given is None else given).item()
                return number
        if given is None:
            raise InputError(
                f"the type of `{name}` does not say what to make up; give it, as in {name}=FILE.npy"
            )
        return given

    def _array(self, name: str, ty: BufferType | relax.TensorType, fill: float | None) -> Array:
        sizes = _shape(ty)
        if sizes is None or ty.dtype is None or ty.dtype.kind in ("void", "handle"):
            raise InputError(f"the shape or dtype of `{name}` is open; give it, as in {name}=FILE.npy")
        shape = self._extents(name, sizes) + ((ty.dtype.lanes,) if ty.dtype.is_vector else ())
        dtype = _numpy_dtype(ty.dtype.element)
        if fill is not None and not ty.dtype.is_float and not _holds(ty.dtype, fill):
            raise InputError(f"`{name}` holds {ty.dtype}, which {fill} is not")
        try:
            if fill is None and (self._read is None or name in self._read):
                if ty.dtype.element.is_integer:
                    self.random_integers.append(name)
                return self._random(name, shape, ty.dtype).astype(dtype, copy=False)
            return np.full(shape, fill or 0, dtype)
        except (MemoryError, ValueError, OverflowError) as error:
            raise InputError(f"`{name}`, of shape {shape}, cannot be made: {error}") from error

    def _extents(self, name: str, sizes: Sequence[Expr]) -> tuple[int, ...]:
        extents = tuple(self._facts.polynomial(size).value for size in sizes)
        known = tuple(extent for extent in extents if extent is not None and extent >= 0)
        if len(known) < len(extents):
            raise InputError(f"with these sizes `{name}` would have the shape {extents}; give others")
        return known

    def _random(self, name: str, shape: tuple[int, ...], dtype: DType) -> Array:
        """Floats in [0, 1), and integers from 1 to 7, which divide and mostly index without an error."""
        # Seeded by name, so that giving one argument does not change the others.
        generator = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
        if dtype.is_float:
            return generator.random(shape, np.float64 if dtype.bits == 64 else np.float32)
        return generator.integers(*((0, 2) if dtype.is_bool else (1, 8)), shape, np.int8)

    def _laid_out(self, array: Array, ty: BufferType) -> Array:
        """The same elements at a buffer's declared strides; an open stride is compact."""
        if array.ndim != len(ty.strides) or array.size == 0 or not ty.strides:
            return array
        strides: list[int] = []
        reach = 1
        for extent, stride in zip(array.shape[::-1], ty.strides[::-1], strict=True):
            declared = self._facts.polynomial(stride).value
            strides.insert(0, reach if declared is None else declared)
            reach += abs(strides[0]) * (extent - 1)
        start = sum(
            -stride * (extent - 1) for stride, extent in zip(strides, array.shape, strict=True) if stride < 0
        )
        memory = np.zeros(reach, array.dtype)[start:]
        view = np.lib.stride_tricks.as_strided(
            memory, array.shape, [each * array.itemsize for each in strides]
        )
        view[...] = array
        return view


def _holds(dtype: DType, number: float) -> bool:
    return math.isfinite(number) and number == int(number) and dtype.limits[0] <= number <= dtype.limits[1]


def _numpy_dtype(dtype: DType) -> np.dtype[np.generic]:
    if dtype in np.sctypeDict:
        return np.dtype(str(dtype))
    try:
        import ml_dtypes

        element: type[np.generic] = getattr(ml_dtypes, dtype)
        return np.dtype(element)
    except ImportError as error:
        raise InputError(f"an array of {dtype} needs ml_dtypes: install tvmscript-tx[dtypes]") from error
    except AttributeError as error:
        raise InputError(f"NumPy has no arrays of {dtype}") from error
