"""Every script of the corpus computes its recorded values, or is refused at its line."""

import json
from pathlib import Path

import pytest

from tests.corpus import run

CASES = sorted(Path(run.__file__).parent.glob("*/*.json"))


@pytest.mark.parametrize("options", [{}, {"checked": False}], ids=["default", "unchecked"])
@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(case, options):
    run.run_case(run.Tx(options), case, json.loads(case.read_text()))
