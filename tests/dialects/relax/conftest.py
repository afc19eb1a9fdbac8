from textwrap import dedent

import pytest

import tvmscript_tx as tx


@pytest.fixture
def build():
    """Parses a script, having checked that it prints and parses back equal."""

    def build(text):
        ir = tx.parse(dedent(text))
        tx.assert_structural_equal(ir, tx.parse(ir.script()))
        return ir

    return build


@pytest.fixture
def refuse():
    """The one error of a script, and the line that it is reported at."""

    def refuse(text):
        with pytest.raises(tx.ScriptError) as caught:
            tx.parse(dedent(text))
        [error] = caught.value.diagnostics
        return error, dedent(text).splitlines()[error.span.line - 1].strip()

    return refuse
