"""Write docs/diagnostics.md from the pages that `tvmscript-tx explain` prints."""

from __future__ import annotations

import re
from pathlib import Path

from tvmscript_tx.tools.explain import read_source

PAGE = Path(__file__).parents[1] / "docs" / "diagnostics.md"
NOTICE = (
    "<!-- Written by scripts/diagnostics_reference.py. "
    "Change tvmscript_tx/tools/explain/codes.md, then run it. -->\n\n"
)


def page() -> str:
    return NOTICE + re.sub(r"\n```diff\n.*?```\n", "", read_source(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
