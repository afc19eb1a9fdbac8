"""Calls one function of a script once, or times it."""

from __future__ import annotations

import io
import statistics
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, cast

import numpy as np

from tvmscript_tx.analysis.flops import count_flops
from tvmscript_tx.diagnostics import ScriptError
from tvmscript_tx.driver.compile import compile
from tvmscript_tx.driver.program import Options, Program
from tvmscript_tx.errors import InputError
from tvmscript_tx.ir import relax
from tvmscript_tx.ir.function import WEIGHTS, PrimFunc
from tvmscript_tx.ir.packed import BOUND
from tvmscript_tx.ir.stmt import sequence
from tvmscript_tx.ir.types import UNIT_TYPE
from tvmscript_tx.loading.scripts import EntryPoint
from tvmscript_tx.runtime.weights.weight import Weight
from tvmscript_tx.storage import write_atomically
from tvmscript_tx.tools.run.arguments import Arguments, Array, Value

RESULT = "result"
_SHORTEST_BATCH = 1e-3  # Seconds. Reading the clock must not show in the time of a tiny function.
_FEWEST_BATCHES = 3


class CallFailed(Exception):
    """The function took its arguments, and then raised an error, which is `__cause__`."""


class Timing(NamedTuple):
    """Seconds for each call."""

    median: float
    least: float
    calls: int


@contextmanager
def failures_named() -> Iterator[None]:
    try:
        yield
    except ScriptError:  # A Relax function may compile a part of itself only once it is called.
        raise
    except Exception as error:
        raise CallFailed(f"{type(error).__name__}: {error}") from error


def drop_bound_parameters(target: EntryPoint, weights: str | None) -> tuple[EntryPoint, dict[str, Weight]]:
    """`target` with the signature that is left once its weights are bound, and those by name."""
    program = Program(target.ir, weights)
    module, key, bound = program.bind(program.resolve(target.symbol), program.module)
    if not bound:
        return target, {}
    function = module[key]
    assert isinstance(function, PrimFunc | relax.Function)
    params = [param for position, param in enumerate(function.params) if position not in bound]
    named = {function.params[position].name: weight for position, weight in bound.items()}
    function = function.replace(params=params).without_attr(BOUND).without_attr(WEIGHTS)
    return target._replace(function=function), named


def call(target: EntryPoint, compiled: Callable[..., Value | None], arguments: Arguments) -> dict[str, Value]:
    """Every argument and result of one call, by name. A tuple's fields are `name.0`, `name.1`.

    Raises `InputError` if the arguments do not suit the signature, and `CallFailed` if the body raises.
    """
    try:
        with failures_named():
            result = compiled(*arguments.values.values())
    except CallFailed as failure:
        if isinstance(failure.__cause__, TypeError | ValueError) and _refuses(target.function, arguments):
            raise InputError(str(failure.__cause__)) from failure
        if isinstance(failure.__cause__, IndexError) and (names := arguments.random_integers):
            raise CallFailed(
                f"{failure}; the integers in {', '.join(f'`{name}`' for name in names)} were random, "
                f"so give any that are indices, as in {names[-1]}=0 or {names[-1]}=FILE.npy"
            ) from failure.__cause__
        raise
    named = dict(arguments.values)
    if result is not None:
        name = RESULT
        while name in named:
            name += "_"
        named[name] = result
    return dict(field for name, value in named.items() for field in _flatten(name, value))


def results_among(values: Mapping[str, Value], arguments: Arguments) -> dict[str, Value]:
    """Of what `call` gives, the arrays that the function writes and then what it returns."""
    inputs = arguments.values.keys() - arguments.written
    return {name: value for name, value in values.items() if name.partition(".")[0] not in inputs}


def has_nan(values: Iterable[object]) -> bool:
    fields = (field for value in values for _, field in _flatten("", cast("Value", value)))
    return any(isinstance(each, np.ndarray | np.generic | float) and np.any(each != each) for each in fields)


def _refuses(function: PrimFunc | relax.Function, arguments: Arguments) -> bool:
    """Whether the call fails even without the body, which can raise the same errors by calling others."""
    if isinstance(function, PrimFunc):
        empty = compile(function.replace(body=sequence(), ret_type=UNIT_TYPE), schedule=False)
    else:
        empty = compile(function.replace(body=relax.Tuple(()), ret_ty=UNIT_TYPE), schedule=False)
    try:
        empty(*arguments.values.values())
    except (TypeError, ValueError):
        return True
    return False


def _flatten(name: str, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, tuple) and not all(isinstance(field, int) for field in value):
        for index, field in enumerate(value):
            yield from _flatten(f"{name}.{index}", field)
    else:
        yield name, value


def save(path: str, values: Mapping[str, Value]) -> None:
    """Write a `.npz` file. `numpy.savez` would take a parameter called `file` for its own."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _plain(np.asarray(value)), allow_pickle=False)
    write_atomically(path, content.getvalue())


def _plain(array: Array) -> Array:
    """The format has no name for bfloat16 and the like, so they are stored as raw bytes."""
    return array if array.dtype.type.__module__ == "numpy" else array.view(f"V{array.itemsize}")


def measure(compiled: Callable[..., Value | None], arguments: Arguments, seconds: float) -> Timing:
    """Time calls for about `seconds`, in batches. The arrays are not reset between calls."""
    values = tuple(arguments.values.values())

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            compiled(*values)
        return time.perf_counter() - start

    with failures_named():
        batch(1)
        size = 1
        while batch(size) < _SHORTEST_BATCH:
            size *= 4
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while len(times) < _FEWEST_BATCHES or time.perf_counter() < deadline:
            times.append(batch(size) / size)
    return Timing(statistics.median(times), min(times), size * len(times))


def operations(target: EntryPoint, arguments: Arguments) -> int | None:
    """The floating-point operations of one call, as the script writes them; None if that cannot be told."""
    program = Program(target.ir)
    module, key = program.module, program.public[program.resolve(target.symbol)]
    if not isinstance(target.function, PrimFunc):
        from tvmscript_tx.driver.relax import as_tensorir

        try:
            module = as_tensorir(module, [key], Options())
        except ScriptError:  # It has branches or shapes that only the data decides.
            return None
    function = module[key]
    return count_flops(function, arguments.sizes, module) if isinstance(function, PrimFunc) else None


def bytes_moved(values: Mapping[str, Value]) -> int:
    """The least that a call moves to and from memory if it touches each element: every array once."""
    return sum(value.nbytes for value in values.values() if isinstance(value, np.ndarray))
