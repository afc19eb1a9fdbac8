"""What pytest loads, in every project where this package is installed; so it imports little."""

from __future__ import annotations

import pytest

from tvmscript_tx.testing import Golden


def pytest_addoption(parser: pytest.Parser) -> None:
    help = "write the golden files that `tx_golden` would compare"
    parser.getgroup("tvmscript-tx").addoption("--tx-update-golden", action="store_true", help=help)


@pytest.fixture
def tx_golden(request: pytest.FixtureRequest) -> Golden:
    """Compares a script (`.script(path)`) or IR (`.ir(node)`) with its golden file."""
    name = request.node.nodeid.partition("::")[2].replace("::", ".")
    return Golden(request.path, name, update=request.config.getoption("--tx-update-golden"))
