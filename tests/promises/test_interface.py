"""Whatever a release has offered, every later one offers: names, arguments, flags and diagnostic codes.

`data/*.txt` is the record. Running this file adds what is new to it, and changes no line that is there.
"""

import ast
import inspect
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import click
import pytest

from tvmscript_tx.cli.app import COMMANDS, app
from tvmscript_tx.diagnostics import CODES
from tvmscript_tx.ir.node import Node

DATA = Path(__file__).parent / "data"
MODULES = ["", "builder", "diagnostics", "ir", "registry", "relax", "testing"]
MODULES += ["script.ir", "script.relax", "script.tirx"]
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


def described(namespace, names, prefix=""):
    for name in names:
        value = getattr(namespace, name)
        yield f"{prefix}{name}{signature_of(value) or ''}".replace("=Ellipsis", "=...")
        if isinstance(value, ModuleType | SimpleNamespace):
            yield from described(value, offered_by(value), f"{prefix}{name}.")
        elif isinstance(value, type) and not isinstance(namespace, type):
            own = [each for each in vars(value) if not each.startswith("_")]
            is_enum = hasattr(value, "__members__")
            members = list(value.__members__) if is_enum else [each for each in own if not each.isupper()]
            yield from described(value, sorted(members), f"{prefix}{name}.")


def names_today():
    for name in MODULES:
        yield from (f"{name}:{line}" for line in described(module_of(name), offered_by(module_of(name))))


def flags_today():
    """Each flag of each command, with whether it takes a value, and each choice of value."""
    context = click.Context(app)
    for name, command in [("", app), *((each, app.get_command(context, each)) for each in COMMANDS)]:
        for option in (each for each in command.get_params(context) if isinstance(each, click.Option)):
            values = [""] if option.is_flag else getattr(option.type, "choices", ["VALUE"])
            flags = sorted([*option.opts, *option.secondary_opts])
            yield from (f"{name} {flag} {value}".strip() for flag in flags for value in values)


@pytest.mark.parametrize("name", [*MODULES, "script.tir", "script.tvm_tirx"])
def test_every_public_name_is_kept_with_its_arguments(name):
    record = name if name in MODULES else "script.tirx"  # The generations share their names.
    lines = [line.partition(":")[2] for line in recorded("names") if line.startswith(f"{record}:")]
    assert lines
    assert [line for line in lines if not is_kept(line, module_of(name))] == []


def test_every_flag_is_kept():
    assert set(recorded("flags")) - set(flags_today()) == set()


def test_every_code_is_kept():
    assert set(recorded("codes")) - CODES == set()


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
    for record, lines in {"names": names_today(), "flags": flags_today(), "codes": CODES}.items():
        (DATA / f"{record}.txt").touch()
        text = "".join(f"{line}\n" for line in sorted({*recorded(record), *lines}))
        (DATA / f"{record}.txt").write_text(text, encoding="utf-8")
