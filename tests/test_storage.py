import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tvmscript_tx.storage import Store, digest, write_atomically


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", disk_full)
    with pytest.raises(OSError, match="No space") as raised:
        write_atomically(tmp_path / "a", b"new")
    assert raised.value.filename == str(tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_writing_follows_a_link_and_keeps_permissions(tmp_path):
    (tmp_path / "real").write_bytes(b"old")
    (tmp_path / "real").chmod(0o750)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o750


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        write_atomically(tmp_path / "pipe", b"data")
        assert received.result() == b"data"
    assert (tmp_path / "pipe").is_fifo()


def test_a_digest_depends_on_where_the_parts_end():
    assert digest("ab", "c") != digest("a", "bc")


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(cache, damage):
    store = Store("test")
    store.put("key", b"value")
    assert store.get("key") == b"value"
    [entry] = files_in(cache)
    entry.write_bytes(damage(entry.read_bytes()))
    assert store.get("key") is None


def test_an_entry_under_another_key_is_a_miss(cache):
    store = Store("test")
    store.put("a", b"one")
    store.put("b", b"two")
    first, second = files_in(cache)
    second.write_bytes(first.read_bytes())
    assert [store.get("a"), store.get("b")] in ([b"one", None], [None, b"two"])


def test_the_store_keeps_to_its_limit_and_keeps_the_newest(cache):
    store = Store("test", limit=16_000)
    for number in range(200):
        store.put(str(number), bytes(300))
        assert store.get(str(number)) == bytes(300)
    assert sum(path.stat().st_size for path in files_in(cache)) <= 16_000


def test_a_cache_that_cannot_be_written_only_forgets(cache):
    cache.write_text("a file where the folder should be")
    store = Store("test")
    store.put("key", b"value")
    assert store.get("key") is None


def test_concurrent_writers_never_show_a_mixture(cache):
    store = Store("test")
    values = [bytes([number]) * 50_000 for number in range(4)]

    def write_and_read(value):
        store.put("key", value)
        return store.get("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, values * 10)) <= set(values)


def test_a_read_only_file_is_refused(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("data", [b"", b"longer than before"])
def test_hard_links_stay_together(tmp_path, data):
    (tmp_path / "a").write_bytes(b"old")
    os.link(tmp_path / "a", tmp_path / "b")
    write_atomically(tmp_path / "a", data)
    assert (tmp_path / "b").read_bytes() == data


def test_a_linked_file_survives_a_write_that_stops_halfway(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    os.link(tmp_path / "a", tmp_path / "b")
    code = (
        "import resource; from tvmscript_tx.storage import write_atomically\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); write_atomically('a', bytes(200))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert (tmp_path / "b").read_bytes() == b"old"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_the_owner_stays(tmp_path, monkeypatch, may_give_away):
    def refuse(*_):
        raise PermissionError

    (path := tmp_path / "a").write_bytes(b"old")
    os.chown(path, 1234, 5678)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"new", 1234, 5678)
    assert list(tmp_path.iterdir()) == [path]
