"""Builds scripts of the dummy dialect."""

from textwrap import dedent, indent

import pytest

import tvmscript_tx as tx
from tests.transpiler import dummy
from tvmscript_tx import registry
from tvmscript_tx.builder import collect_warnings

registry.register_namespace(dummy.__name__)
IMPORT = "from tests.transpiler import dummy as D\n"


def function(body, decorator="script", parameters="A: D.Scalar", before=""):
    """A file that defines `main` with this body."""
    header = f"@D.{decorator}\ndef main({parameters}):\n"
    return (
        IMPORT + dedent(before).strip("\n") + "\n" + header + indent(dedent(body).strip("\n"), "    ") + "\n"
    )


def listing(text, **extra_vars):
    """The lines that the last definition builds, without its parameters. It must give no warning."""
    with collect_warnings() as warnings:
        lines = tx.parse(text, extra_vars).lines
    assert warnings == []
    return [line for line in lines if not line.startswith("arg ")]


def run(body, *args, **keywords):
    return listing(function(body, *args, **keywords))


def marked(text, span):
    """The text of a span that is on one line."""
    assert span.line == span.end_line
    return text.split("\n")[span.line - 1][span.column - 1 : span.end_column - 1]


def refuse(text, attempt=tx.parse):
    """Each error's code and the text that it marks."""
    with pytest.raises(tx.ScriptError) as caught:
        attempt(text)
    return [(each.code, marked(text, each.span)) for each in caught.value.diagnostics]


def warned(text):
    """Each warning's code and line."""
    with collect_warnings() as warnings:
        tx.parse(text)
    return [(each.code, text.split("\n")[each.span.line - 1].strip()) for each in warnings]
