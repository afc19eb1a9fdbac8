"""Reads weights from a mapping or a file."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np

from tvmscript_tx.runtime.weights.weight import Weight, weight_of_array


def read_weights(given: Mapping[str, object] | str | os.PathLike[str]) -> dict[str, Weight]:
    if isinstance(given, Mapping):
        return {name: weight_of_array(name, value).snapshot() for name, value in given.items()}
    with np.load(given, allow_pickle=False) as arrays:
        return {name: weight_of_array(name, value) for name, value in arrays.items()}
