import pytest

from tvmscript_tx.loading.transpiling.cache import Entry, fingerprint_file


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMSCRIPT_TX_CACHE", str(tmp_path / "cache"))


def test_an_entry_is_stale_once_a_file_that_it_depends_on_changes(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("one")
    Entry("kind", b"source").write(("code", 1), depends_on={str(plugin): fingerprint_file(str(plugin))})
    assert Entry("kind", b"source").read() == ("code", 1)
    plugin.write_text("two")
    assert Entry("kind", b"source").read() is None


def test_installing_a_package_makes_entries_stale(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Entry("kind").write("code")
    assert Entry("kind").read() == "code"
    (tmp_path / "new_plugin-1.0.dist-info").mkdir()
    assert Entry("kind").read() is None
