"""Copies that keep a call which overwrites an array from changing any value but the one that it is given."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tvmscript_tx.runtime.relax.values import copy_array


def is_constant(value: object) -> bool:
    """A constant's array is over its bytes, which every later call reads."""
    base = value
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(value, np.ndarray) and isinstance(base, bytes)


def separate_arguments(arguments: list[object], overwritten: Iterable[int]) -> None:
    """Replace by a copy each argument that shares memory with one at the positions `overwritten`."""
    for position in overwritten:
        if isinstance(target := arguments[position], np.ndarray) and is_constant(target):
            target = arguments[position] = copy_array(target)
        for index, other in enumerate(arguments):
            if index != position and isinstance(other, np.ndarray) and np.may_share_memory(target, other):
                arguments[index] = copy_array(other)
