"""`tvmscript-tx explain`."""

from __future__ import annotations

import re
from textwrap import fill, indent

import click

from tvmscript_tx.cli.output import paint, say, show_code, show_table, write
from tvmscript_tx.diagnostics import advice_on_code
from tvmscript_tx.errors import InputError
from tvmscript_tx.tools.explain import read_pages

_WIDTH = 100


@click.command()
@click.argument("code", required=False)
def explain(code: str | None) -> None:
    """Print the page on a finding's CODE, or list every code."""
    pages = read_pages()
    if code is None:
        show_table([("code", "meaning"), *((page.code, page.summary) for page in pages.values())])
        return
    code = re.sub(r"^\w*\[|\]:?$", "", code).lower().replace("_", "-")  # As copied from a report.
    if code not in pages:
        advice = advice_on_code(code) or "one with a dot is a plugin's, whose own documentation explains it"
        raise InputError(f"there is no page on `{code}`; {advice}")
    page = pages[code]
    write([paint(code, bold=True), ""])
    for paragraph in page.plain_text.split("\n\n"):
        is_list = paragraph.startswith(("|", "- "))
        say(paragraph if is_list else fill(paragraph, _WIDTH, break_on_hyphens=False))
        say("")
    say("For example:\n")
    show_code(indent(page.example, "    "))
    if page.remedy:
        say("\nTo mend it:\n")
        show_code(page.remedy, "diff")
