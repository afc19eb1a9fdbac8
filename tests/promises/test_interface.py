"""Whatever a release has offered, every later one offers: names, arguments, base classes, flags and codes.

`data/*.txt` is the record. Running this file adds what is new to it, and changes no line that is there.
"""

import ast
import inspect
import os
import pkgutil
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import click
import pytest

import tvmscript_tx
from tvmscript_tx.cli.app import COMMANDS, app
from tvmscript_tx.diagnostics import CODES
from tvmscript_tx.ir.node import Node

DATA = Path(__file__).parent / "data"
MODULES = ["", "builder", "diagnostics", "ir", "registry", "relax", "testing"]
MODULES += ["script.ir", "script.relax", "script.tirx"]
PROTOCOLS = {"__call__", "__contains__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}
BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def module_of(name):
    return import_module(f"tvmscript_tx.{name}".rstrip("."))


def recorded(name):
    return (DATA / f"{name}.txt").read_text(encoding="utf-8").splitlines()


def signature_of(value):
    """Without annotations, and with `...` for a default that is no plain literal. None if there is none."""
    is_enum = hasattr(value, "__members__") and isinstance(value, type)
    if not callable(value) or is_enum:
        return None
    if isinstance(value, type) and issubclass(value, Node):
        with suppress(TypeError):
            value()  # A node's class gets its constructor when it is first called.
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return None

    def default(value):
        is_plain = value is inspect.Parameter.empty or type(value) in (bool, int, float, str, type(None))
        return value if is_plain else ...

    return inspect.Signature(
        [each.replace(annotation=each.empty, default=default(each.default)) for each in parameters]
    )


def breaks(old, new):
    """Whether some call that suited the signature `old` fails with `new`, or means something else."""
    before, after = list(old.parameters.values()), list(new.parameters.values())
    kept = []
    for position, was in enumerate(before):
        if was.kind in VARIADIC:
            now = next((each for each in after if each.kind is was.kind), None)
        elif was.kind in BY_POSITION:
            now = after[position] if position < len(after) and after[position].kind in BY_POSITION else None
        else:
            now = new.parameters.get(was.name)
        if now is None or was.default not in (was.empty, now.default):
            return True
        if was.kind in (was.POSITIONAL_OR_KEYWORD, was.KEYWORD_ONLY) and (
            now.name != was.name or now.kind not in (was.POSITIONAL_OR_KEYWORD, was.kind)
        ):
            return True
        if was.kind is was.VAR_POSITIONAL and after.index(now) != position:
            return True
        kept.append(now)
    return any(each.default is each.empty and each.kind not in VARIADIC for each in after if each not in kept)


def parsed(parameters):
    function = ast.parse(f"lambda {parameters}: None", mode="eval")
    return inspect.signature(eval(compile(function, "<record>", "eval")))


def is_kept(line, module):
    path, is_call, parameters = line.partition("(")
    first, *rest = path.split(".")
    if first not in offered_by(module):
        return False
    try:
        value = reduce(getattr, rest, getattr(module, first))
    except AttributeError:
        return False
    now = signature_of(value)
    return not is_call or (now is not None and not breaks(parsed(parameters[:-1]), now))


def offered_by(namespace):
    names = (
        dir(namespace) if "__dir__" in vars(namespace) else vars(namespace).get("__all__") or dir(namespace)
    )
    return [name for name in names if not name.startswith("_")]


def offered(namespace, prefix):
    """The path and the value of each name, also in the namespaces within."""
    for name in offered_by(namespace):
        value = getattr(namespace, name)
        yield prefix + name, value
        if isinstance(value, ModuleType | SimpleNamespace):
            yield from offered(value, f"{prefix}{name}.")


@cache
def public_values():
    return {path: value for name in MODULES for path, value in offered(module_of(name), f"{name}:")}


@cache
def public_classes():
    """Each under the first of its paths."""
    return {value: path for path, value in reversed(public_values().items()) if isinstance(value, type)}


def members_of(cls):
    """Its own, and those that it inherits from a private class of ours."""
    if hasattr(cls, "__members__"):
        return set(cls.__members__)
    ours = [each for each in cls.__mro__ if each.__module__.startswith("tvmscript_tx")]
    shown = {each for base in ours[1:] if base in public_classes() for each in base.__mro__}
    names = {name for each in ours if each not in shown for name in vars(each)}
    return {name for name in names if name in PROTOCOLS or not (name.startswith("_") or name.isupper())}


def names_today():
    members = {
        f"{path}.{name}": getattr(cls, name)
        for cls, path in public_classes().items()
        for name in members_of(cls)
    }
    for path, value in (public_values() | members).items():
        signature = None if path.rpartition(".")[2] in PROTOCOLS else signature_of(value)
        yield f"{path}{signature or ''}".replace("=Ellipsis", "=...")


def bases_today():
    """What `isinstance` and `except` may rely on."""
    for cls, path in public_classes().items():
        for base in cls.__mro__[1:-1]:
            if base in public_classes() or issubclass(base, Exception):
                yield f"{path} is a {base.__name__}"


def flags_today():
    """Each flag of each command, with each choice of value, and what holds if it is not given."""
    context = click.Context(app, **app.context_settings)
    for name, command in [("", app), *((each, app.get_command(context, each)) for each in COMMANDS)]:
        for option in (each for each in command.get_params(context) if isinstance(each, click.Option)):
            values = [""] if option.is_flag else getattr(option.type, "choices", ["VALUE"])
            flags = [*option.opts, *option.secondary_opts]
            yield from (f"{name} {flag} {value}".strip() for flag in flags for value in values)
            is_switch = option.is_flag and not option.secondary_opts
            if not is_switch and type(option.default) in (bool, int, float, str):
                yield f"{name} {max(option.opts, key=len)} defaults to {option.default}"


RECORDS = {"names": names_today, "bases": bases_today, "flags": flags_today, "codes": lambda: CODES}


@pytest.mark.parametrize("name", [*MODULES, "script.tir", "script.tvm_tirx"])
def test_every_public_name_is_kept_with_its_arguments(name):
    record = name if name in MODULES else "script.tirx"  # The generations share their names.
    lines = [line.partition(":")[2] for line in recorded("names") if line.startswith(f"{record}:")]
    assert lines
    assert [line for line in lines if not is_kept(line, module_of(name))] == []


@pytest.mark.parametrize("record", ["bases", "flags", "codes"])
def test_all_else_on_record_is_kept(record):
    assert set(recorded(record)) - set(RECORDS[record]()) == set()


def test_nothing_becomes_public_by_accident(tmp_path):
    """Recording runs in a fresh process, where no other test has registered anything."""
    environment = os.environ | {"PYTHONPATH": str(Path(tvmscript_tx.__file__).parents[1])}
    subprocess.run([sys.executable, shutil.copy(__file__, tmp_path)], env=environment, check=True)
    for record in RECORDS:
        today = (tmp_path / "data" / f"{record}.txt").read_text(encoding="utf-8").splitlines()
        known = {line.partition("(")[0] for line in recorded(record)}
        new = [line for line in today if line.partition("(")[0] not in known]
        assert new == [], "make it private, or run `python tests/promises/test_interface.py`"


def test_every_other_package_says_that_it_is_private():
    public = {name.partition(".")[0] for name in MODULES} | {"__main__"}
    others = [each.name for each in pkgutil.iter_modules(tvmscript_tx.__path__) if each.name not in public]
    assert [name for name in others if not module_of(name).__doc__.startswith("Private.")] == []


@pytest.mark.parametrize(
    ("old", "new", "is_broken"),
    [
        ("a, b=1", "a, b=1, c=2, *, d=3", False),
        ("a, *, b", "a, b=1", False),
        ("a, /, *rest", "x, *others", False),
        ("a, b", "b, a", True),
        ("a, b", "a", True),
        ("a", "a, b", True),
        ("a", "a, /", True),
        ("a", "*, a", True),
        ("a=1", "a=2", True),
        ("a=1", "a", True),
        ("*rest", "a=1, *rest", True),
        ("**options", "a=1", True),
    ],
)
def test_an_addition_is_told_from_a_break(old, new, is_broken):
    assert breaks(parsed(old), parsed(new)) == is_broken


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    for record, lines in RECORDS.items():
        (DATA / f"{record}.txt").touch()
        text = "".join(f"{line}\n" for line in sorted({*recorded(record), *lines()}))
        (DATA / f"{record}.txt").write_text(text, encoding="utf-8")
