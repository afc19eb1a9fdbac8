"""The formats of files of weights."""

import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tvmscript_tx import tvm
from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.weights.sources import open_source

ARRAYS = {
    "layer.w": np.arange(6, dtype="float32").reshape(2, 3),
    "flag": np.array([True, False]),
    "scalar": np.array(-3, "int64"),
    "empty": np.zeros((0, 2), "float16"),
    "bytes": np.arange(5, dtype="uint8"),
}
NARROW = {"narrow": np.array([1.5, -2], ml_dtypes.bfloat16)}


def saving(function):
    def save(arrays, path):
        with path.open("wb") as file:
            function(file, **arrays)

    return save


FORMATS = {
    "npz": (saving(np.savez), ARRAYS | {"columns": ARRAYS["layer.w"].T, "swapped": np.array([1, 2], ">i4")}),
    "compressed": (saving(np.savez_compressed), ARRAYS),
    "safetensors": (save_file, ARRAYS | NARROW),
    "params": (tvm.runtime.save_param_dict_to_file, ARRAYS | NARROW),
}


def read(path):
    return {name: weight.read() for name, weight in open_source(path).weights.items()}


@pytest.mark.parametrize("padding", [0, 5 << 20])
@pytest.mark.parametrize("name", FORMATS)
def test_format_is_told_by_content(tmp_path, name, padding):
    save, arrays = FORMATS[name]
    arrays = arrays | {"padding": np.random.default_rng(0).integers(0, 256, padding, "uint8")}
    save(arrays, tmp_path / "weights.bin")
    found = read(tmp_path / "weights.bin")
    assert found.keys() == arrays.keys()
    for key, array in arrays.items():
        assert (found[key].dtype.name, found[key].shape) == (array.dtype.name, array.shape)
        assert (found[key] == array).all()


@pytest.mark.parametrize("name", FORMATS)
def test_file_that_is_cut_short_is_refused(tmp_path, name):
    save, arrays = FORMATS[name]
    save(arrays, path := tmp_path / "weights.bin")
    content = path.read_bytes()
    for length in range(0, len(content), len(content) // 25):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"weights\.bin is (damaged|not a)"):
            read(path)


def test_damaged_array_is_named(tmp_path):
    np.savez(path := tmp_path / "w.npz", w=np.full(10_000, 7, "uint8"))
    path.write_bytes(path.read_bytes().replace(b"\7" * 10_000, b"\7" * 9_999 + b"\6"))
    with pytest.raises(InputError, match="is damaged at `w`"):
        read(path)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", w=np.array([{}], object))
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(ARRAYS))
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(ARRAYS))
    messages = {"objects.npz": "`w` has the dtype object", "plain.pkl": "is not a", "model.pt": "safetensors"}
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)


def test_parameter_file_has_tvms_layout():
    content = tvm.runtime.save_param_dict({"ab": tvm.runtime.tensor(np.int16([1, 2]))})
    assert content == bytes.fromhex(
        "b79c04054f8de5f7 0000000000000000 0100000000000000 0200000000000000 6162 0100000000000000"
        "3fa1b496f0405edd 0000000000000000 01000000 00000000 01000000 00 10 0100"
        "0200000000000000 0400000000000000 01000200"
    )
    assert tvm.runtime.load_param_dict(content)["ab"].numpy().tolist() == [1, 2]
