"""Every script of the corpus computes its recorded values with no warning, or is refused at its line."""

import json
from pathlib import Path

import pytest

from tests.corpus import run
from tvmscript_tx.builder.base import collect_warnings

CASES = sorted(Path(run.__file__).parent.glob("*/*.json"))


@pytest.mark.parametrize("options", [{}, {"checked": False}], ids=["default", "unchecked"])
@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(case, options):
    expected = json.loads(case.read_text())
    with collect_warnings() as warnings:
        run.run_case(run.Tx(options), case, expected)
    assert "rejected" in expected or warnings == []
