"""Weights that were read while the code was compiled reach the same places as those read later."""

import threading

import numpy as np
import pytest

from tvmscript_tx.errors import InputError
from tvmscript_tx.runtime.objects import Layout
from tvmscript_tx.runtime.weights import block
from tvmscript_tx.runtime.weights.sources import open_source
from tvmscript_tx.runtime.weights.weight import weight_of_array

SIZES = [1001, (9 << 20) + 3, (8 << 20) + 5, 77]


@pytest.fixture(scope="module")
def arrays():
    return [np.random.default_rng(size).integers(1, 256, size, np.uint8) for size in SIZES]


def read_ahead(weights, monkeypatch):
    """Lets the reader come to the last weight, which is the smallest."""
    monkeypatch.setattr(block, "usable_cores", lambda: 2)
    has_come, last = threading.Event(), weights[3]

    def read_last(target):
        has_come.set()
        last.read_into(target)

    source = block.SourceBlock({**weights, 3: last._replace(read_into=read_last)})
    source.start_reading()
    assert has_come.wait(60)
    source.stop_reading()
    return source


@pytest.mark.parametrize("is_early", [False, True])
def test_moving_a_weight_keeps_its_neighbours(arrays, is_early, monkeypatch, tmp_path):
    np.savez(tmp_path / "w.npz", *arrays)
    weights = dict(enumerate(open_source(tmp_path / "w.npz").weights.values()))
    source = read_ahead(weights, monkeypatch) if is_early else block.SourceBlock(weights)
    kept = tuple((at, source.offsets[at]) for at in (0, 2))
    seen = []

    def prepare(given, _):
        seen.extend(given[offset : offset + SIZES[at]].copy() for at, offset in kept)

    layout = Layout(len(source.block), kept, 10 << 20, ((3, 0), (1, 128)))
    prepared = np.frombuffer(block.prepare_block(layout, source, prepare), np.uint8)
    found = [seen[0], prepared[128 : 128 + SIZES[1]], seen[1], prepared[: SIZES[3]]]
    assert all(map(np.array_equal, found, arrays))


def test_an_error_of_the_reader_is_raised_for_whoever_needs_that_weight(arrays, monkeypatch):
    def fail(target):
        raise InputError("damaged")

    weights = {at: weight_of_array("w", each) for at, each in enumerate(arrays)}
    source = read_ahead({**weights, 3: weights[3]._replace(read_into=fail)}, monkeypatch)
    with pytest.raises(InputError, match="damaged"):
        block.prepare_block(Layout(len(source.block), (), 128, ((3, 0),)), source, lambda *_: None)


def test_a_flipped_bit_in_a_large_archive_is_found(arrays, tmp_path):
    np.savez(path := tmp_path / "w.npz", w=arrays[1])
    content = bytearray(path.read_bytes())
    content[5 << 20] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged at `w`"):
        open_source(path).weights["w"].read()
