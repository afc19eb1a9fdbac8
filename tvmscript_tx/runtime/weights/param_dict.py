"""TVM's functions that save and load tensors by name."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path

from tvmscript_tx.runtime.tensor import wrap_arrays
from tvmscript_tx.runtime.weights.files import read_weights, write_parameters
from tvmscript_tx.runtime.weights.weight import weight_of_array
from tvmscript_tx.storage import write_atomically


def save_param_dict(params: Mapping[str, object]) -> bytes:
    """The bytes of a parameter file that holds these arrays or tensors."""
    return write_parameters({name: weight_of_array(name, value) for name, value in params.items()})


def save_param_dict_to_file(params: Mapping[str, object], path: str | os.PathLike[str]) -> None:
    write_atomically(path, save_param_dict(params))


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, object]:
    """The tensors in the bytes of a parameter file."""
    weights = read_weights(io.BytesIO(param_bytes), "the data")
    return {name: wrap_arrays(weight.read()) for name, weight in weights.items()}


def load_param_dict_from_file(path: str | os.PathLike[str]) -> dict[str, object]:
    with Path(path).open("rb") as file:
        weights = read_weights(file, os.fspath(path))
        return {name: wrap_arrays(weight.read()) for name, weight in weights.items()}
