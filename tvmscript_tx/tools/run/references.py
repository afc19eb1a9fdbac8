"""Finds the Python function that `--reference` names, and gets from it what a call should give."""

from __future__ import annotations

import inspect
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tvmscript_tx.builder.positions import source_of
from tvmscript_tx.diagnostics import ScriptError
from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.load import load
from tvmscript_tx.loading.transpiling.origins import is_installed
from tvmscript_tx.tools.run.arguments import Arguments
from tvmscript_tx.tools.run.comparison import name_results


class Reference(NamedTuple):
    name: str
    function: Callable[..., object]

    def expect(self, arguments: Arguments, results: Sequence[str]) -> dict[str, object]:
        """What it makes of `arguments`, which it may change, by the names of the `results`."""
        names, by_name = self._choose(arguments)
        known = {var.name: size for var, size in arguments.sizes.items()} | arguments.values
        given = {name: known[name] for name in names}
        with _blame(self.name):
            returned = self.function(**given) if by_name else self.function(*given.values())
        if returned is None:
            if not (filled := {name: given[name] for name in results if name in given}):
                raise InputError(f"{self.name} returns nothing, and takes no array that the function writes")
            return dict(filled)
        if isinstance(returned, Mapping):
            return name_results(returned, results, f"what {self.name} returns")
        values = list(_fields(returned)) if len(results) > 1 else [returned]
        if (
            len(results) == 1
            and isinstance(returned, tuple)
            and [np.ndim(it) > 0 for it in returned] == [True]
        ):
            values = list(returned)
        if len(values) != len(results):
            raise InputError(
                f"the function's results are {', '.join(results) or 'none'}, but {self.name} returns "
                f"{len(values)}; return them all in that order, or some in a dict by their names"
            )
        return dict(zip(results, values, strict=True))

    def _choose(self, arguments: Arguments) -> tuple[Sequence[str], bool]:
        """The arguments and sizes that it takes, and whether it takes them by name."""
        signature = _signature(self.function)
        known = {*arguments.values, *(var.name for var in arguments.sizes)}
        named = [name for name in signature.parameters if name in known]
        with suppress(TypeError):
            if named and signature.bind(**dict.fromkeys(named)):
                return named, True
        read = [name for name in arguments.values if name not in arguments.written - arguments.read]
        unchanged = [name for name in read if name not in arguments.written]
        choices = [unchanged, read, list(arguments.values)]
        choices += [[name for name in each if not np.isscalar(arguments.values[name])] for each in choices]
        for names in sorted(choices, key=lambda each: not each):
            with suppress(TypeError):
                signature.bind(*names)
                return names, False
        raise InputError(
            f"{self.name}{signature} takes neither the function's inputs, ({', '.join(unchanged)}), nor all "
            f"its arguments, ({', '.join(arguments.values)}); give its parameters names from among those"
        )


def find_reference(name: str, script: Path) -> Reference:
    """`MODULE` is a file, a module beside the script or in the working folder, or an installed one."""
    module, _, path = name.rpartition(":")
    if not module or not path or (module.startswith(".") and not module.endswith(".py")):
        raise InputError(
            f"--reference takes MODULE:FUNCTION, such as numpy:matmul or checks.py:blur, not {name}"
        )
    relative = module if module.endswith(".py") else module.replace(".", os.sep) + ".py"
    file = next(filter(Path.is_file, (Path(relative), script.parent / relative)), None)
    if file is None and module.endswith(".py"):
        raise InputError(f"--reference {name}: there is no file {module}")
    with _blame(name):
        # A file is loaded as a script is, so it may be the script itself.
        function = reduce(getattr, path.split("."), import_module(module) if file is None else load(file))
    if not callable(function):
        raise InputError(f"--reference {name} is not a Python function")
    return Reference(name, function)


def _signature(function: Callable[..., object]) -> inspect.Signature:
    kind = inspect.Parameter
    if isinstance(function, np.ufunc):
        return inspect.Signature([kind(f"x{index}", kind.POSITIONAL_ONLY) for index in range(function.nin)])
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.Signature([kind("args", kind.VAR_POSITIONAL)])


def _fields(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list):
        for field in value:
            yield from _fields(field)
    else:
        yield value


@contextmanager
def _blame(name: str) -> Iterator[None]:
    """An error in the user's reference is a wrong call, at the last line of theirs that it passed."""
    try:
        yield
    except (InputError, ScriptError):
        raise
    except (Exception, SystemExit) as error:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            file = frame.f_globals.get("__file__")
            if isinstance(file, str) and not is_installed(file):
                origins = getattr(source_of(frame), "origins", ())
                place = f" at {os.path.relpath(file)}:{origins[line - 1] if origins else line}"
        raise InputError(f"--reference {name} failed{place}: {type(error).__name__}: {error}") from error
