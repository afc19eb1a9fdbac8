"""The page on each code. `codes.md` holds them all, and docs/diagnostics.md is written from it."""

from __future__ import annotations

import re
from importlib.resources import files
from typing import NamedTuple

_ENTRY = re.compile(
    r"^### (?P<code>\S+)\n\n(?P<text>.*?)\n\n```py\n(?P<example>.*?)```\n"
    r"(?:\n```diff\n(?P<remedy>.*?)```\n)?",
    re.DOTALL | re.MULTILINE,
)
_LINK = re.compile(r"\[([^][]+)\]\(([^)]+)\)")


class Page(NamedTuple):
    code: str
    text: str
    example: str
    """A whole file, which gives the code at the line marked `# here`."""

    remedy: str | None
    """The lines of a diff that mends the example."""

    @property
    def summary(self) -> str:
        """The first sentence."""
        return re.split(r"(?<=\.)\s", _LINK.sub(r"\1", self.text))[0].replace("\n", " ")

    @property
    def plain_text(self) -> str:
        """`text` with each link as a reference to the manual."""
        return _LINK.sub(
            lambda link: link[1] if link[2][0] == "#" else f"{link[1]} (docs/{link[2]})", self.text
        )


def read_source() -> str:
    return files(__package__).joinpath("codes.md").read_text(encoding="utf-8")


def read_pages() -> dict[str, Page]:
    """By code, in the manual's order."""
    source = read_source()
    imports = source.partition("```py\n")[2].partition("```")[0]
    pages = (Page(**entry.groupdict()) for entry in _ENTRY.finditer(source))
    return {
        page.code: page if " import " in page.example else page._replace(example=f"{imports}\n{page.example}")
        for page in pages
    }
