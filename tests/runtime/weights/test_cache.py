"""Prepared weights on disk: a second start uses them, and never stale or damaged ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import tvmscript_tx as tx
from tvmscript_tx import tvm
from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.weights import block
from tvmscript_tx.runtime.weights.sources import open_source

SIZE = 5 << 18  # Of int32: too large to be copied, or to be kept in the small store.
MODEL = f"""
from tvmscript_tx.script import relax as R

@R.function
def main(i: R.Tensor((2,), "int64"), w: R.Tensor(({SIZE},), "int32")):
    return R.take(w, i)
"""
ENDS = np.int64([0, SIZE - 1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    (folder / "model.py").write_text(MODEL)
    return folder


@pytest.fixture
def start(folder, monkeypatch):
    """Compiles the model. `start.prepared` counts the blocks that were made."""
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(folder / "cache"))
    function, prepare = tx.load(folder / "model.py").main, block.prepare_block
    for path in blocks(folder):
        path.unlink()

    def start(weights):
        return tx.compile(function, weights=weights)["main"]

    def count(*args):
        start.prepared += 1
        return prepare(*args)

    start.prepared = 0
    monkeypatch.setattr(block, "prepare_block", count)
    return start


def blocks(folder):
    return [path for path in folder.glob("cache/*/weights/*") if not path.suffix]


def save(path, value):
    np.savez(path, w=np.full(SIZE, value, "int32"))
    return path


def test_second_process_neither_compiles_nor_parses_the_file(start, folder):
    start(save(folder / "w.npz", 3))
    program = f"""
import sys, numpy as np, tvmscript_tx as tx
main = tx.compile(tx.load({str(folder / "model.py")!r}).main, weights={str(folder / "w.npz")!r})["main"]
assert main(np.int64([0, 9])).tolist() == [3, 3]
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    heavy = (
        "relax.lowering",
        "tir.transform",
        "tir.autoschedule",
        "backend.functions",
        "runtime.weights.files",
    )
    assert not [name for name in done.stdout.split() if name.removeprefix("tvmscript_tx.").startswith(heavy)]


def test_changed_weights_are_never_served(start, folder):
    path, link = save(folder / "w.npz", 1), folder / "link.npz"
    first, before = start(path), path.stat()
    assert (start(path)(ENDS).tolist(), start.prepared) == ([1, 1], 1)
    save(path, 2)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
    assert start(path)(ENDS).tolist() == [2, 2]
    for target, value in (path, 2), (save(folder / "other.npz", 4), 4):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        assert start(link)(ENDS).tolist() == [value, value]
    arrays = {"w": np.zeros(SIZE, "int32")}
    for value in 0, 5:
        arrays["w"][-1] = value
        assert start(arrays)(ENDS).tolist() == [0, value]
    assert first(ENDS).tolist() == [1, 1]


@pytest.mark.parametrize("write", [save_file, tvm.runtime.save_param_dict_to_file])
def test_write_through_a_mapping_is_noticed(start, folder, write):
    write({"w": np.full(SIZE, 1, "int32")}, path := folder / "mapped.bin")
    last = np.memmap(path, "int32", "r+", offset=path.stat().st_size - 4)
    for value in 2, 3, 2:  # Only the first write to a page changes the file's times.
        last[0] = value
        assert start(path)(ENDS).tolist() == [1, value]
    assert start.prepared == 2
    source = open_source(path)
    last[0] = 4
    with pytest.raises(InputError, match="has changed since `compile` opened it"):
        source.weights["w"].read()


def test_same_content_is_served_under_any_name(start, folder):
    start(path := save(folder / "w.npz", 9))
    (folder / "copy.npz").write_bytes(path.read_bytes())
    assert (start(folder / "copy.npz")(ENDS).tolist(), start.prepared) == ([9, 9], 1)


def test_file_that_is_replaced_keeps_its_weights(folder):
    save_file({"w": np.full(SIZE, 1, "int32")}, path := folder / "w.safetensors")
    source = open_source(path)
    path.unlink()
    save_file({"v": np.full(SIZE, 2, "float32")}, path)
    assert source.weights["w"].read()[-1] == 1


def test_file_that_changes_while_it_is_read_is_refused(folder):
    weight = open_source(save(folder / "w.npz", 1)).weights["w"]
    save(folder / "w.npz", 2)
    with pytest.raises(InputError, match="has changed since `compile` opened it"):
        weight.read()
    weight = open_source(folder / "w.npz").weights["w"]
    (folder / "w.npz").unlink()
    assert weight.read()[-1] == 2


@pytest.mark.parametrize("damage", ["truncated", "overwritten", "unsealed"])
def test_damaged_block_is_made_again(start, folder, damage):
    start(path := save(folder / "w.npz", 6))
    (stored,) = blocks(folder)
    status = stored.stat()
    stored.chmod(0o600)
    stored.write_bytes(bytes(status.st_size // (2 if damage == "truncated" else 1)))
    os.utime(stored, ns=(status.st_atime_ns, status.st_mtime_ns))
    if damage == "unsealed":
        stored.with_suffix(".seal").unlink()
    assert [start(path)(ENDS).tolist() for _ in range(2)] == [[6, 6]] * 2
    assert start.prepared == 2


def test_limit_evicts_the_oldest_and_spares_those_who_map_it(start, folder, monkeypatch):
    monkeypatch.setenv("TVMSCRIPT_TX_WEIGHTS_CACHE_MB", "11")
    functions = [start(save(folder / f"{value}.npz", value)) for value in range(3)]
    assert len(blocks(folder)) == 2
    assert [each(ENDS)[1] for each in functions] == [0, 1, 2]
    start(folder / "2.npz")
    assert start.prepared == 3
    monkeypatch.setenv("TVMSCRIPT_TX_WEIGHTS_CACHE_MB", "lots")
    with pytest.raises(InputError, match="whole number of megabytes"):
        start(folder / "0.npz")


def test_cache_that_cannot_be_written_only_costs_time(start, folder, monkeypatch):
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(folder / "model.py" / "cache"))
    assert start({"w": np.full(SIZE, 8, "int32")})(ENDS).tolist() == [8, 8]
