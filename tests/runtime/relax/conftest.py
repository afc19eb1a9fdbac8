from textwrap import dedent, indent

import pytest

import tvmscript_tx as tx


@pytest.fixture
def module():
    """Parses the body of a module's class. Its first line is line 3."""
    return lambda text: tx.parse("@I.ir_module\nclass Module:" + indent(dedent(text), "    "))


@pytest.fixture
def main(module):
    return lambda text: tx.compile(module(text), checked=True)["main"]
