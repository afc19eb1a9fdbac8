"""What a release's user docs show still works from where they show it: names, arguments, flags and codes."""

import inspect
import re
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name

import click
import pytest

from tvmscript_tx.cli.app import app
from tvmscript_tx.diagnostics import CODES

DATA = Path(__file__).parent / "data"


def read_record(name):
    return re.sub(r"(?m)^#.*\n", "", (DATA / f"{name}.txt").read_text(encoding="utf-8"))


def read_sections(record):
    """Each namespace, with the names and parameter lists under it."""
    _, *parts = re.split(r"(?m)^\[(.+)\]$", read_record(record))
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        entries = re.findall(r"([\w.]+)(\((?:[^()]|\([^()]*\))*\))?", text)
        yield from (pytest.param(each, entries, id=f"{record}-{each}") for each in heading.split())


def parse_signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def accepts(actual, shown):
    """Whether each way to call the signature `shown` suits `actual`, and means the same."""
    parameters = list(shown.parameters.values())
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    required = [each for each in parameters if each.default is each.empty]

    def bind(given, by_position):
        args = [each.name for each in given if each in by_position]
        keywords = {each.name: each.name for each in given if each in named and each not in by_position}
        return actual.bind(*args, **keywords).arguments

    try:
        bind(required, positional)
        by_keyword = bind(parameters, [each for each in positional if each not in named])
        if by_keyword != bind(parameters, positional):
            return False
    except TypeError:
        return False
    defaults = {name: each.default for name, each in actual.parameters.items()}
    stated = [each for each in named if each.default not in (each.empty, ...)]
    return all(defaults.get(each.name, each.default) == each.default for each in stated)


def is_kept(namespace, name, parameters):
    try:
        value = attrgetter(name)(namespace)
    except AttributeError:
        return False
    if not parameters:
        return True
    if hasattr(value, "script"):
        with suppress(TypeError):
            value()  # A node's class gets its constructor when it is first called.
    return accepts(inspect.signature(value), parse_signature(parameters[1:-1]))


@pytest.mark.parametrize(("path", "entries"), [*read_sections("names"), *read_sections("operators")])
def test_documented_names_take_their_documented_arguments(path, entries):
    namespace = resolve_name(path)
    assert entries
    assert ["".join(each) for each in entries if not is_kept(namespace, *each)] == []


@pytest.mark.parametrize("line", read_record("flags").splitlines(), ids=lambda line: line.split()[0])
def test_documented_commands_take_their_documented_flags(line):
    name, *flags = line.split()
    command = app.get_command(click.Context(app), name)
    options = {flag: each for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    for flag, _, values in (each.partition("=") for each in flags):
        assert flag in options
        for value in filter(None, values.split(",")):
            options[flag].type.convert(value, options[flag], None)


def test_documented_codes_exist():
    assert set(read_record("codes").split()) - set(CODES) == set()


@pytest.mark.parametrize(
    ("shown", "actual", "is_accepted"),
    [
        ("a, b=1", "a, b=1, c=2, *, d=3", True),
        ("a, *, b", "a, b=1", True),
        ("a, /", "x, *others", True),
        ("a=...", "a=2", True),
        ("a, b", "b, a", False),
        ("a, b", "a", False),
        ("a", "a, b", False),
        ("a", "a, /", False),
        ("a", "*, a", False),
        ("a=1", "a=2", False),
        ("a=...", "a", False),
    ],
)
def test_an_addition_is_told_from_a_break(shown, actual, is_accepted):
    assert accepts(parse_signature(actual), parse_signature(shown)) == is_accepted
