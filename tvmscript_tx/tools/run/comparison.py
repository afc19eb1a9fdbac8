"""Compares a call's results with what was expected of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tvmscript_tx.diagnostics import nearest
from tvmscript_tx.errors import InputError
from tvmscript_tx.tools.run.arguments import Array, Value

_RELATIVE_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_NARROW_FLOAT_TOLERANCE = 0.25
_WORST_SHOWN = 5


class Difference(NamedTuple):
    position: tuple[int, ...]
    actual: float
    expected: float


class Comparison(NamedTuple):
    """An element agrees if it is within `atol + rtol * abs(expected)`, or if both are NaN."""

    name: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    """The actual one and the expected one. If they differ, no element was compared."""

    rtol: float = 0
    atol: float = 0
    largest_error: float = 0
    wrong: int = 0
    worst: Sequence[Difference] = ()

    @property
    def agrees(self) -> bool:
        return self.shapes[0] == self.shapes[1] and not self.wrong


def compare_results(
    actual: Mapping[str, Value], expected: Mapping[str, object], rtol: float | None, atol: float | None
) -> Iterator[Comparison]:
    """Compare each result that `expected` has. A tolerance that is None follows from the dtype."""
    for name, value in actual.items():
        if name in expected:
            ours = np.asarray(value)
            yield _compare(name, ours, _as_numbers(name, expected[name], ours), rtol, atol)


def name_results(given: Mapping[str, object], results: Sequence[str], origin: str) -> dict[str, object]:
    """`given` by the names of the results, which `arr_0`, `arr_1`, ... stand for in order."""
    if list(given) == [f"arr_{index}" for index in range(len(results))] and given.keys().isdisjoint(results):
        return dict(zip(results, given.values(), strict=True))
    listed = ", ".join(results) or "none"
    for name in given:
        if name not in results:
            close = nearest(name, results)
            advice = f"did you mean `{close}`?" if close else f"the results are {listed}"
            raise InputError(f"{origin} has `{name}`, which is no result of the function; {advice}")
    if not given:
        raise InputError(f"{origin} has none of the function's results, which are {listed}")
    return dict(given)


def _as_numbers(name: str, value: object, actual: Array) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.type is np.void and not array.dtype.names and array.itemsize == actual.itemsize:
            return array.view(actual.dtype)  # A .npz file forgets dtypes like bfloat16.
        if np.can_cast(array.dtype, np.float64, "same_kind"):
            return array
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"what is expected of `{name}` is no array: {error}") from error
    raise InputError(f"what is expected of `{name}` holds {array.dtype}, and not real numbers")


def _relative_tolerance(array: Array) -> float:
    is_float = "float" in array.dtype.name
    return _RELATIVE_TOLERANCES.get(array.dtype.name, _NARROW_FLOAT_TOLERANCE) if is_float else 0


def _compare(name: str, actual: Array, expected: Array, rtol: float | None, atol: float | None) -> Comparison:
    shapes = actual.shape, expected.shape
    if actual.size == expected.size == 1:  # As `A.sum()` is for a buffer of one element.
        expected, shapes = expected.reshape(actual.shape), (actual.shape, actual.shape)
    if shapes[0] != shapes[1]:
        return Comparison(name, shapes)
    ours, theirs = actual.ravel(), expected.ravel()
    got, wanted = ours.astype(np.float64), theirs.astype(np.float64)
    with np.errstate(all="ignore"):
        errors = np.abs(got - wanted)
    if ours.dtype.kind in "biu" and theirs.dtype.kind in "biu":  # Past 2 ** 53, floats would hide an error.
        unequal = np.flatnonzero(ours != theirs)
        errors[unequal] = np.maximum(errors[unequal], 1)
    else:
        errors[(got == wanted) | (np.isnan(got) & np.isnan(wanted))] = 0
    errors[np.isnan(errors)] = np.inf
    sizes = np.where(np.isfinite(wanted), np.abs(wanted), 0)
    if rtol is None:
        rtol = _relative_tolerance(actual) and max(map(_relative_tolerance, (actual, expected)))
    if atol is None:  # Where terms cancel, the error is still in proportion to a usual element.
        atol = rtol * float(np.median(sizes[sizes > 0])) if sizes.any() else rtol
    wrong = np.flatnonzero(errors > atol + rtol * sizes)
    worst = [
        Difference(tuple(map(int, np.unravel_index(at, actual.shape))), ours[at].item(), theirs[at].item())
        for at in wrong[np.argsort(-errors[wrong], kind="stable")[:_WORST_SHOWN]]
    ]
    return Comparison(name, shapes, rtol, atol, float(errors.max(initial=0)), len(wrong), worst)
