"""The editor's settings have their documented names and defaults."""

from tvmscript_tx.lsp.settings import Settings


def test_the_editors_settings():
    given = {"trusted": True, "generate": "always", "timeLimit": 5}
    assert Settings()[:3] == (False, "existing", 30)
    assert Settings().merge(given)[:3] == Settings().merge({"tvmscript-tx": given})[:3] == (True, "always", 5)
