"""Writes the table of names at the end of docs/tvm-programs.md, from the modules of `tvmscript_tx.tvm`."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tvmscript_tx import tvm
from tvmscript_tx.tvm._absent import Absent

PAGE = Path(__file__).parent.parent / "docs" / "tvm-programs.md"
MARK = "<!-- `python scripts/tvm_reference.py` writes the rest of this page. -->\n"


def list_rows(path: str, module: ModuleType) -> Iterator[str]:
    """A row for the module and for each below it. Every name is looked up, so a wrong spelling fails here."""
    names, aliases, below = [], [], []
    for name in getattr(module, "__all__", None) or dir(module):
        value = getattr(module, name)
        if not isinstance(value, ModuleType):
            names.append(f"`{name}`")
        elif value.__name__ == f"tvmscript_tx.{path}.{name}":
            below += [] if isinstance(value, Absent) else [(f"{path}.{name}", value)]
        elif value.__name__.startswith("tvmscript_tx.tvm."):
            aliases.append(f"`{name}` is `{value.__name__.removeprefix('tvmscript_tx.')}`")
        else:
            names.append(f"`{name}`")
    if names or aliases:
        yield f"| `{path}` | {'; '.join(filter(None, [', '.join(names), *aliases]))} |"
    for each in below:
        yield from list_rows(*each)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    stored = PAGE.read_text(encoding="utf-8")
    table = "\n".join(["", "| module | names |", "| --- | --- |", *list_rows("tvm", tvm), ""])
    current = stored.partition(MARK)[0] + MARK + table
    if not parser.parse_args().check:
        PAGE.write_text(current, encoding="utf-8")
    elif stored != current:
        sys.exit("docs/tvm-programs.md is out of date: run `python scripts/tvm_reference.py`")


if __name__ == "__main__":
    main()
